import fc from "fast-check";
import { expect, test } from "vitest";
import { canonical, rangeOf } from "../../../machines/endpoints/plan/address.ts";
import { createPolicy } from "../../../machines/endpoints/plan/policy.ts";

const allowed = (flags: Parameters<typeof createPolicy>[0], addresses: string[]) =>
  addresses.filter((address) => createPolicy(flags)(address));

test("by default, only loopback, link-local, unspecified, multicast and broadcast addresses are denied", () => {
  const denied = "127.0.0.1 127.255.0.9 ::1 169.254.7.7 fe80::1 febf::1 0.0.0.0 :: 239.1.1.1 ff02::1 255.255.255.255";
  const others = ["10.0.0.1", "192.0.2.1", "128.0.0.0", "169.255.0.1", "2001:db8::1", "fd00::1"];
  expect(allowed({}, [...denied.split(" "), ...others])).toEqual(others);
});

test("the narrowest range decides, and deny wins a tie", () => {
  const flags = { allow: ["10.0.0.0/8", "10.1.1.1", "10.2.0.0/16"], deny: ["10.1.0.0/16", "10.2.0.0/16"] };
  expect(allowed(flags, ["10.0.0.1", "10.1.0.1", "10.1.1.1", "10.2.0.1"])).toEqual(["10.0.0.1", "10.1.1.1"]);
});

test("once a range is allowed, all others are denied, in both families", () => {
  expect(allowed({ allow: ["::/0"] }, ["192.0.2.1", "2001:db8::1"])).toEqual(["2001:db8::1"]);
  expect(allowed({ allow: ["0.0.0.0/0"] }, ["192.0.2.1", "2001:db8::1"])).toEqual(["192.0.2.1"]);
});

test("a default is lifted only by a range that is as narrow", () => {
  expect(allowed({ allow: ["0.0.0.0/0", "::/0"] }, ["127.0.0.1", "::1", "169.254.7.7"])).toEqual([]);
  expect(allowed({ allow: ["127.0.0.0/8"] }, ["127.0.0.1", "::1"])).toEqual(["127.0.0.1"]);
});

test("no other spelling of an address gets past the policy", () => {
  const spellings = "::ffff:127.0.0.1 ::FFFF:7f00:1 0:0:0:0:0:ffff:7f00:1 127.1 0x7f.0.0.1 0177.0.0.1 2130706433";
  for (const text of [...spellings.split(" "), "localhost", " 127.0.0.1", "[::1]", "fe80::1%lo", ""]) {
    expect([text, canonical(text)]).toEqual([text, undefined]);
  }
  expect(["0:0:0:0:0:0:0:1", "2001:DB8:0::01"].map(canonical)).toEqual(["::1", "2001:db8::1"]);
});

test("a range holds just the addresses that share its prefix", () => {
  const text = (address: number) => [24, 16, 8, 0].map((shift) => (address >>> shift) & 255).join(".");
  fc.assert(
    fc.property(fc.nat(2 ** 32 - 1), fc.nat(32), fc.nat(31), (start, bits, flipped) => {
      const isInside = 31 - flipped >= bits;
      expect(createPolicy({ allow: [text(start ^ (1 << flipped))] })(text(start))).toBe(false);
      expect(rangeOf(`${text(start)}/${bits}`)?.has(text(start ^ (1 << flipped)))).toBe(isInside);
    }),
    { seed: 1 },
  );
});

test("what is not a range is refused", () => {
  for (const text of ["10.0.0.0/33", "::/129", "10.0.0.0/", "10/8", "example.com", "10.0.0.0/8,10.1.0.0/16"]) {
    expect(() => createPolicy({ deny: [text] })).toThrow(`"${text}" is not an address range`);
  }
});

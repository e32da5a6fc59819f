import { Readable } from "node:stream";
import fc from "fast-check";
import { expect, test } from "vitest";
import { canonicalize, indexRanges, parseRange } from "../../../machines/endpoints/plan/address.ts";
import { discoverServiceRanges } from "../../../machines/endpoints/plan/cluster-ranges.ts";
import { endpointsOperator } from "../../../machines/endpoints/operator.ts";
import { findOperatorDefinition } from "../../../src/runtime/operator.ts";
import { createPolicy, indexCluster } from "../../../machines/endpoints/plan/policy.ts";

const allowed = (flags: Parameters<typeof createPolicy>[0], addresses: string[]) =>
  addresses.filter((address) => createPolicy(flags)(address));

test("by default, loopback, link-local, unspecified, multicast and broadcast addresses are denied", () => {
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
    expect([text, canonicalize(text)]).toEqual([text, undefined]);
  }
  expect(["0:0:0:0:0:0:0:1", "2001:DB8:0::01"].map(canonicalize)).toEqual(["::1", "2001:db8::1"]);
});

test("a range holds just the addresses that share its prefix", () => {
  const text = (address: number) => [24, 16, 8, 0].map((shift) => (address >>> shift) & 255).join(".");
  fc.assert(
    fc.property(fc.nat(2 ** 32 - 1), fc.nat(32), fc.nat(31), (start, bits, flipped) => {
      const isInside = 31 - flipped >= bits;
      expect(createPolicy({ allow: [text(start ^ (1 << flipped))] })(text(start))).toBe(false);
      expect(parseRange(`${text(start)}/${bits}`)?.has(text(start ^ (1 << flipped)))).toBe(isInside);
    }),
    { seed: 1 },
  );
});

test("what is not a range is refused", () => {
  for (const text of ["10.0.0.0/33", "::/129", "10.0.0.0/", "10/8", "example.com", "10.0.0.0/8,10.1.0.0/16"]) {
    expect(() => createPolicy({ deny: [text] })).toThrow(`"${text}" is not an address range`);
  }
});

test("metadata services that are not link-local are denied until they are named", () => {
  const services = ["100.100.100.200", "168.63.129.16", "192.0.0.192", "fd00:ec2::254", "fd20:ce::254"];
  expect(allowed({}, services)).toEqual([]);
  expect(allowed({ allow: ["0.0.0.0/0", "fd00::/8", "168.63.129.16"] }, services)).toEqual(["168.63.129.16"]);
});

test("the cluster's own ranges are denied until a range names them", () => {
  const cluster = indexCluster({
    pods: ["10.244.1.0/24", "fd00:10:244:1::/64"],
    services: ["10.96.0.0/12", "fd00:10:96::/112"],
  });
  const [pod, pod6, service, service6, outside] = [
    "10.244.1.7",
    "fd00:10:244:1::7",
    "10.100.0.1",
    "fd00:10:96::a",
    "10.20.0.1",
  ];
  const allowedWith = (flags: object) =>
    [pod, pod6, service, service6, outside].filter((one) => createPolicy(flags)(one, cluster));
  expect(allowedWith({})).toEqual([outside]);
  expect(allowedWith({ allow: ["10.0.0.0/8", "fd00::/8"] })).toEqual([outside]);
  expect(allowedWith({ allow: ["10.244.0.0/16", "fd00:10:244::/56"] })).toEqual([pod, pod6]);
  expect(allowedWith({ allow: ["10.96.0.0/12", service6] })).toEqual([service, service6]);
  expect(allowedWith({ allow: ["10.244.0.0/16"], deny: [pod] })).toEqual([]);
});

test("the index of many ranges agrees with Node's own test of one", () => {
  const addresses = fc
    .oneof(fc.ipV4(), fc.ipV6())
    .map(canonicalize)
    .filter((address) => address !== undefined);
  fc.assert(
    fc.property(addresses, addresses, fc.nat(128), (start, other, length) => {
      const bits = start.includes(":") ? length : length % 33;
      for (const address of [start, other]) {
        const expected = parseRange(`${start}/${bits}`)!.has(address) ? bits : undefined;
        expect(indexRanges([`${start}/${bits}`, "no range"])(address)).toBe(expected);
      }
    }),
    { seed: 1, numRuns: 1000 },
  );
});

test("a server with no ServiceCIDRs tells its range when it refuses a dry run, and one that fails is not guessed at", async () => {
  const serverOf = (answer: (path: string, body?: string) => [number, string]): any => ({
    namespace: "operators",
    async send({ path, body }: any) {
      const [status, text] = answer(path, body);
      return { status, body: Readable.from([text]) };
    },
  });
  // The words of Kubernetes 1.30.
  const refusal = "the provided IP (192.0.2.1) is not in the valid range. The range of valid IPs is 10.96.0.0/16";
  const old = serverOf((path, body) => {
    if (path !== "/api/v1/namespaces/operators/services?dryRun=All") return [404, ""];
    return [422, JSON.stringify({ message: body?.includes("IPv4") ? refusal : "not configured on this cluster" })];
  });
  expect(await discoverServiceRanges(old)).toEqual({ fixed: ["10.96.0.0/16"] });
  await expect(discoverServiceRanges(serverOf(() => [503, ""]))).rejects.toThrow("Service ranges are not known");
});

test("while the Service range is unknown, the operator starts only if it is told what to deny or allow", async () => {
  const operator = endpointsOperator(
    () => () => () => {},
    undefined,
    async () => ({ fixed: [] }),
  );
  const { controllers, options } = findOperatorDefinition(operator) as any;
  const start = (flags: object) =>
    controllers({ options: options.parse(flags), connection: { namespace: "operators" }, log: { warn() {} } });
  await expect(start({})).rejects.toThrow("Give it with --deny");
  for (const flag of ["deny", "allow"]) expect(await start({ [flag]: ["10.96.0.0/16"] })).toHaveLength(1);
});

import fc from "fast-check";
import { expect, test } from "vitest";
import { generatePassword } from "../../../machines/secretgen/generators/password.ts";
import { expandVariables } from "../../../machines/secretgen/generators/secret-template.ts";
import { projection } from "../../../machines/secretgen/status.ts";

const NONE = { length: 0, digits: 0, symbols: 0, uppercaseLetters: 0, lowercaseLetters: 0, symbolCharSet: "!é🔑" };

test("a password meets its minimums, has exactly its symbols, and is as long as asked or as they need", () => {
  const count = fc.nat(12);
  fc.assert(
    fc.property(
      fc.record({
        length: fc.nat(60),
        digits: count,
        symbols: count,
        uppercaseLetters: count,
        lowercaseLetters: count,
      }),
      (spec) => {
        const password = generatePassword({ ...NONE, ...spec });
        const of = (pattern: RegExp) => password.match(pattern)?.length ?? 0;
        expect(of(/./gu)).toBe(
          Math.max(spec.length, spec.digits + spec.symbols + spec.uppercaseLetters + spec.lowercaseLetters),
        );
        expect([of(/[!é🔑]/gu), of(/[^!é🔑A-Za-z0-9]/gu)]).toEqual([spec.symbols, 0]);
        expect(of(/\d/g)).toBeGreaterThanOrEqual(spec.digits);
        expect(of(/[A-Z]/g)).toBeGreaterThanOrEqual(spec.uppercaseLetters);
        expect(of(/[a-z]/g)).toBeGreaterThanOrEqual(spec.lowercaseLetters);
      },
    ),
    { seed: 1 },
  );
});

test("a required character turns up in every place", () => {
  const places = Array.from({ length: 500 }, () =>
    generatePassword({ ...NONE, length: 4, symbols: 1, symbolCharSet: "!" }).indexOf("!"),
  );
  expect(new Set(places)).toEqual(new Set([0, 1, 2, 3]));
});

test.for([
  ["a $(value) b", "a $(value)$$ b"],
  ["$$(value)", "$(value)"],
  ["$$$(value)", "$$(value)$$"],
  ["$(unknown) $(constructor)", "$(unknown) $(constructor)"],
  ["$(value $$", "$(value $"],
  ["$value $ ${value}$", "$value $ ${value}$"],
] as const)("the template %s gives %s", ([template, result]) => {
  expect(expandVariables(template, { value: "$(value)$$" })).toBe(result);
});

test("a template that would outgrow a Secret is refused for good", () => {
  expect(() => expandVariables("$(value)".repeat(100_000), { value: "x".repeat(65_536) })).toThrow(
    expect.objectContaining({ name: "TerminalError" }),
  );
});

test.for([
  ["short", "Reconcile failed: short"],
  ["first\nsecond", "Reconcile failed: first..."],
  ["x".repeat(62), `Reconcile failed: ${"x".repeat(62)}`],
  ["x".repeat(63), `Reconcile failed: ${"x".repeat(62)}...`],
  [`x${"é".repeat(40)}`, `Reconcile failed: x${"é".repeat(30)}...`],
] as const)("the description of a failure is its first line, cut to 80 bytes (%#)", ([message, description]) => {
  expect(projection({ stalled: true, message } as any).friendlyDescription).toBe(description);
});

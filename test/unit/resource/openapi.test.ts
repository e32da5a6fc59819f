import { describe, expect, it } from "vitest";
import { z } from "zod";
import { toOpenApi } from "../../../src/resource/crd/openapi/convert.ts";

const convert = (schema: z.ZodType) => toOpenApi(schema, "Website spec");

describe("a schema that a CRD cannot express", () => {
  const tree: z.ZodType = z.object({
    get children() {
      return z.array(tree);
    },
  });
  const endless = (): z.ZodType => z.object({ next: z.lazy(endless) });
  const ruled = z.object({ a: z.int() }).meta({ "x-kubernetes-validations": [{ rule: "self.a > 0" }] });

  it.each<[string, z.ZodType, RegExp]>([
    ["recursion", tree, /field\.children\[\] is recursive.*z\.unknown\(\)/],
    ["recursion through fresh schemas", endless(), /field\.next.* is recursive/],
    ["z.json()", z.json(), /is recursive.*z\.unknown\(\)/],
    ["a mixed tuple", z.tuple([z.string(), z.int()]), /field is a tuple of mixed types.*z\.object\(\)/],
    ["a date", z.array(z.object({ at: z.date() })), /field\[\]\.at is a z\.date\(\).*z\.iso\.datetime\(\)/],
    ["a bigint", z.record(z.string(), z.bigint().default(1n)), /field\.\* is a z\.bigint\(\).*z\.int\(\)/],
    ["a bigint literal", z.literal(1n), /has a bigint literal/],
    ["a map", z.map(z.string(), z.string()), /z\.record\(\)/],
    ["a set", z.set(z.string()).optional(), /z\.array\(\)/],
    ["a symbol", z.symbol(), /is a z\.symbol\(\).*a type that JSON has/],
    ["an instance", z.instanceof(URL), /is an instance of a class/],
    ["an empty enum", z.enum([]), /allows no value/],
    ["a lookahead", z.string().regex(/^(?!-)\w+$/), /lookahead or lookbehind in \/\^\(\?!-\).*\.refine\(\)/],
    ["a lookbehind after a format", z.hostname().regex(/(?<=a)b/), /lookahead or lookbehind/],
    ["a backreference", z.string().regex(/(a)\1/), /a backreference/],
    ["a named backreference", z.string().regex(/(?<a>x)\k<a>/), /a backreference/],
    ["a long repeat", z.string().regex(/^a{1,2000}$/), /a repeat count over 1000/],
    ["a Unicode property that Go lacks", z.string().regex(/\p{Emoji}/u), /the escape \\p\{Emoji\}/],
    ["an impossible intersection", z.string().and(z.int()), /an intersection of string and integer/],
    ["a rule on one option", z.union([ruled, z.object({ b: z.int() })]), /differ in x-kubernetes-validations/],
    ["a misspelt extension", z.string().meta({ "x-kubernetes-validation": [] }), /unknown extension.*Use one of/],
  ])("is refused with its path and a fix: %s", (_, field, message) => {
    expect(() => convert(z.object({ field }))).toThrow(/^Website spec\.field/);
    expect(() => convert(z.object({ field }))).toThrow(message);
  });
});

describe("the generated schema", () => {
  it("has no bounds on an integer but the user's", () => {
    expect(convert(z.int())).toStrictEqual({ type: "integer" });
    expect(convert(z.int().positive())).toStrictEqual({ type: "integer", minimum: 0, exclusiveMinimum: true });
  });

  it("keeps descriptions through wrappers and checks, the outermost first", () => {
    const name = z.string().describe("Inner.");
    expect(convert(name.min(1).nullable().default("a")).description).toBe("Inner.");
    expect(convert(name.optional().describe("Outer.")).description).toBe("Outer.");
  });

  it("drops only the built-in pattern that Go cannot run", () => {
    expect(convert(z.hostname().regex(/\.example$/))).toStrictEqual({ type: "string", pattern: "\\.example$" });
  });

  it("spells a plain int-or-string as Kubernetes does", () => {
    expect(convert(z.union([z.int(), z.string()]))).toStrictEqual({ "x-kubernetes-int-or-string": true });
  });

  it("merges a discriminated union's fields, and keeps apart only what differs", () => {
    const schema = z.discriminatedUnion("kind", [
      z.object({ kind: z.literal("a"), size: z.int() }),
      z.object({ kind: z.literal("b") }),
    ]);
    expect(convert(schema)).toStrictEqual({
      type: "object",
      required: ["kind"],
      properties: { kind: { type: "string", enum: ["a", "b"] }, size: { type: "integer" } },
      oneOf: [
        { required: ["kind", "size"], properties: { kind: { enum: ["a"] } } },
        { properties: { kind: { enum: ["b"] } } },
      ],
    });
  });
});

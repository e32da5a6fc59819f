import fc from "fast-check";
import { defineResource } from "kubactor";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { installCrd } from "../../../src/kube/client/install.ts";
import { hasStatus } from "../../../src/kube/errors.ts";
import { CRD, toCrd } from "../../../src/resource/crd/crd.ts";
import { isExactInCrd } from "../../../src/resource/crd/openapi/is-exact.ts";
import { createWorld } from "../../support/world.ts";

/** A schema, its source text, and values of which many are near to fitting it. */
interface Sample {
  source: string;
  schema: z.ZodType;
  values: fc.Arbitrary<unknown>;
}

const TEXTS = ["", "a", "b", "ab", " a ", "A", "abcd", "\u{1F600}", "\u{1F600}\u{1F600}", "a\n", "5%", "a@b.io", "::1"];
const FORMATTED = ["10.0.0.1", "10.0.0.01", "2024-02-29", "2023-02-29", "4111111111111111", "4111111111111112", "a:"];
const texts = fc.constantFrom<unknown>(...TEXTS, ...FORMATTED);
const numbers = fc.constantFrom<unknown>(-1, 0, 0.5, 1, 2, 3, 6, 2 ** 31);
const scalars = fc.oneof(texts, numbers, fc.constantFrom(true, null));

const LEAVES: [fc.Arbitrary<unknown>, (() => z.ZodType)[]][] = [
  [
    texts,
    [
      () => z.string(),
      () => z.string().min(2),
      () => z.string().max(2),
      () => z.string().length(2),
      () => z.string().regex(/^[a-z]+$/i),
      () => z.string().startsWith("a").endsWith("b"),
      () => z.string().includes("b", { position: 1 }),
      () => z.string().lowercase(),
      () => z.string().trim().min(2),
      () => z.string().refine((text) => text !== "a"),
      () => z.string().transform(Number).pipe(z.int()),
      () => z.email(),
      () => z.url(),
      () => z.ipv4(),
      () => z.ipv6(),
      () => z.iso.date(),
      () => z.creditCard(),
      () => z.enum(["a", "b"]),
    ],
  ],
  [
    numbers,
    [
      () => z.int(),
      () => z.int32(),
      () => z.int().min(1).max(3),
      () => z.int().multipleOf(2).multipleOf(3),
      () => z.number().gt(0).lt(2),
      () => z.number().refine((count) => count !== 1),
    ],
  ],
  [
    scalars,
    [
      () => z.boolean(),
      () => z.unknown(),
      () => z.literal([1, "a", null]),
      () => z.union([z.literal("a"), z.literal(2), z.null()]),
      () => z.union([z.int(), z.string()]),
      () => z.union([z.int().min(1), z.string().regex(/^\d+%$/)]),
      () => z.union([z.int().max(1), z.email()]),
      () => z.union([z.int(), z.string().startsWith("a").endsWith("b")]),
      () => z.union([z.number(), z.string()]),
    ],
  ],
];

const same = (values: fc.Arbitrary<unknown>) => values;
const inList = (values: fc.Arbitrary<unknown>) => fc.array(values, { maxLength: 3 });
const inFields = (values: fc.Arbitrary<unknown>) => fc.record({ a: values, b: values }, { requiredKeys: [] });

const WRAPPERS: [typeof same, (inner: z.ZodType) => z.ZodType][] = [
  [same, (inner) => inner.optional()],
  [same, (inner) => inner.optional().nonoptional()],
  [same, (inner) => inner.nullable()],
  [same, (inner) => inner.default("a")],
  [same, (inner) => inner.prefault("a")],
  [same, (inner) => inner.catch("a")],
  [same, (inner) => z.lazy(() => inner)],
  [inList, (inner) => z.array(inner).min(1).max(2)],
  [inFields, (inner) => z.object({ a: inner })],
  [inFields, (inner) => z.strictObject({ a: inner })],
  [inFields, (inner) => z.strictObject({ a: inner }).meta({ "x-kubernetes-preserve-unknown-fields": true })],
  [inFields, (inner) => z.looseObject({ a: inner })],
  [inFields, (inner) => z.object({ a: inner }).catchall(inner)],
  [inFields, (inner) => z.object({}).catchall(inner)],
  [inFields, (inner) => z.record(z.string(), inner)],
  [inFields, (inner) => z.record(z.string().regex(/a/), inner)],
  [inFields, (inner) => z.record(z.enum(["a", "b"]), inner)],
  [inFields, (inner) => z.partialRecord(z.enum(["a"]), inner)],
  [inFields, (inner) => z.looseRecord(z.string(), inner)],
];

const leaves = LEAVES.flatMap(([near, makers]) =>
  makers.map((make): Sample => {
    const values = fc.oneof({ arbitrary: near, weight: 9 }, { arbitrary: scalars, weight: 1 });
    return { source: String(make), schema: make(), values };
  }),
);
const wrapped = fc
  .tuple(fc.constantFrom(...leaves), fc.array(fc.constantFrom(...WRAPPERS), { minLength: 1, maxLength: 2 }))
  .map(([leaf, wrappers]) =>
    wrappers.reduce<Sample>(
      ({ source, schema, values }, [wrapValues, wrap]) => ({
        source: `${source}, ${String(wrap)}`,
        schema: wrap(schema),
        values: wrapValues(values),
      }),
      leaf,
    ),
  );

const ROUNDS = 80;

test("if a schema is said to be exact in a CRD, zod accepts whatever the API server stores", async () => {
  const world = await createWorld();
  // One CRD holds every schema as a field, and one request tries a value for each.
  const fields = [...leaves, ...fc.sample(wrapped, { seed: 1, numRuns: 300, unbiased: true })]
    // The API server refuses a CRD whose default fits only through a catch.
    .filter(({ source, schema }) => isExactInCrd(schema) && !/\.catch.*fault\(/.test(source))
    .map(({ source, schema, values }, seed) => ({
      name: `f${seed}`,
      source,
      schema: z.object({ value: schema }),
      tries: fc.sample(fc.record({ value: values }, { requiredKeys: [] }), { seed, numRuns: ROUNDS, unbiased: true }),
    }));
  const spec = z.object(Object.fromEntries(fields.map(({ name, schema }) => [name, schema.optional()])));
  const Exact = defineResource({ group: "exact.webhooks.example.com", version: "v1", kind: "Exact", spec });
  const crd = toCrd(Exact);
  await installCrd(world.admin, crd);
  onTestFinished(async () => {
    await world.delete(CRD, crd.metadata.name);
  });

  /** Leaves out the fields that the server refuses, and returns the rest as it would store them. */
  async function store(given: Record<string, unknown>): Promise<Record<string, unknown>> {
    const body = { apiVersion: Exact.apiVersion, kind: Exact.kind, metadata: { name: "a" }, spec: given };
    const request = { method: "POST", query: { dryRun: "All", fieldValidation: "Ignore" }, body } as const;
    try {
      return (await world.admin.request<any>(Exact, { name: "a", namespace: world.namespace }, request)).spec;
    } catch (error) {
      const refused = new Set(hasStatus(error, 422) ? error.message.match(/(?<=spec\.)f\d+/g) : []);
      if (refused.size === 0) throw error;
      return store(Object.fromEntries(Object.entries(given).filter(([name]) => !refused.has(name))));
    }
  }
  const faults = new Map<string, unknown>();
  let compared = 0;
  for (let round = 0; round < ROUNDS; round++) {
    const stored = await store(Object.fromEntries(fields.map(({ name, tries }) => [name, tries[round]])));
    for (const { name, source, schema } of fields.filter((field) => field.name in stored)) {
      compared++;
      if (!schema.safeParse(stored[name]).success) faults.set(source, stored[name]);
    }
  }
  expect(Object.fromEntries(faults)).toEqual({});
  expect(compared).toBeGreaterThan(3000);
});

test("an integer or a string needs no webhook", () => {
  expect(isExactInCrd(z.union([z.int().min(0), z.string().regex(/^\d+%$/)]))).toBe(true);
});

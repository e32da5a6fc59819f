import fc from "fast-check";
import { expect, test } from "vitest";
import { z } from "zod";
import { arbitraryValue } from "../../../src/analysis/arbitrary-value.ts";
import { verifyKind } from "../../../src/analysis/verify/verify-kind.ts";
import { verifyChart } from "../../../src/analysis/verify/verify.ts";
import { defineResource } from "../../../src/resource/define-resource.ts";
import { CHANGED, chart, compile } from "../core/harness.ts";

const count = z.int().min(0).max(100);
const cron = z.string().refine((text) => text.split(" ").length === 5 && text.endsWith("* *"));

const define = (old: object = {}, current: object = {}) =>
  defineResource({
    group: "example.com",
    version: "v1",
    kind: "Cluster",
    spec: z.object({ replicas: count, zone: z.string().optional() }),
    previous: {
      v1alpha1: {
        spec: z.object({ size: count }),
        up: ({ size }) => ({ replicas: size }),
        down: ({ replicas }) => ({ size: replicas }),
        ...old,
      },
    },
    ...current,
  });
const list = async (...changes: Parameters<typeof define>) =>
  (await verifyKind(define(...changes))).map(({ rule, problem }) => `${rule}: ${problem}`);

test("a field that only the current version has is no finding", async () => {
  expect(await list()).toEqual([]);
});

test("a function that throws is shown with the smallest such spec", async () => {
  const up = ({ size }: any) => (size > 41 ? JSON.parse("") : { replicas: size });
  expect(await list({ up })).toEqual([
    'bad-conversion: The function up of v1alpha1 fails on {"size":42}: Unexpected end of JSON input.',
  ]);
});

test("a result that the other version refuses names the field", async () => {
  expect(await list({ spec: z.object({ size: count.max(9) }) })).toEqual([
    expect.stringContaining(
      'down of v1alpha1 turns {"replicas":10} into {"size":10}, which is not valid in v1alpha1: spec.size',
    ),
  ]);
});

test.for([
  () => String(Math.random()),
  () => String(new Date().getFullYear()),
  () => String(Date.now() > 0 && Date.now()),
])("a function that reads the clock or draws a number is not pure (%#)", async (zone) => {
  const real = Date;
  expect(await list({ up: ({ size }: any) => ({ replicas: size, zone: zone() }) })).toEqual([
    expect.stringContaining("bad-conversion: The function up of v1alpha1 is not pure"),
  ]);
  expect(Date).toBe(real);
});

test("a field that up drops is a finding, which the machine's root can waive", async () => {
  const resource = define({ spec: z.object({ size: count, legacy: z.boolean().optional() }) });
  const violations = await verifyKind(resource);
  expect(violations).toMatchObject([
    { rule: "lossy-conversion", problem: expect.stringContaining("changes spec.legacy") },
  ]);
  const machine = chart(
    { A: { on: { [CHANGED]: "A" } } },
    { meta: { waive: { "lossy-conversion": "It is unused." } } },
  );
  const controller = compile(machine, { resource });
  expect(verifyChart(controller, [], violations)).toMatchObject([
    { rule: "lossy-conversion", waived: "It is unused." },
  ]);
  expect(verifyChart(controller, [], [])).toMatchObject([{ rule: "bad-waiver" }]);
  expect(verifyChart(controller)).toEqual([]);
});

test("a schema that no generated spec meets is reported, until it has an example", async () => {
  const withSchedule = (schedule: z.ZodType) =>
    list({}, { spec: z.object({ replicas: count, schedule: schedule.optional(), other: schedule }) });
  expect(await withSchedule(cron)).toContainEqual(
    expect.stringContaining("unchecked-conversion: No valid spec of v1 "),
  );
  expect(await withSchedule(cron.meta({ example: "0 3 * * *" }))).toEqual([
    expect.stringContaining("which is not valid in v1: spec.other"),
  ]);
});

test("a scale path that names no field is a finding, in any version", async () => {
  const scale = { spec: "spec.replicas", status: "status.observedGeneration" };
  expect(await list({}, { scale })).toEqual([]);
  expect(await list({ scale })).toEqual([expect.stringContaining("bad-crd: scale.spec of Cluster v1alpha1 must be")]);
});

test.for<[string, z.ZodType]>([
  ["bounded numbers", z.number().gt(0).lt(1)],
  ["multiples", z.int().min(10).multipleOf(7)],
  ["a pattern", z.string().regex(/^\d+(Mi|Gi)$/)],
  ["long text", z.string().min(30)],
  ["formats", z.tuple([z.email(), z.email()])],
  ["times", z.object({ at: z.iso.datetime(), on: z.iso.date(), url: z.url(), id: z.uuid(), ip: z.ipv4() })],
  ["an enum or null", z.enum(["a", "b"]).nullable()],
  ["a number or text", z.union([z.int(), z.string()])],
  ["a map", z.record(z.string(), z.array(z.boolean()).min(1))],
  ["an optional refinement", z.object({ cron: cron.optional(), on: z.boolean() })],
  ["anything", z.unknown().refine((value) => value !== undefined)],
  [
    "a discriminated union",
    z.discriminatedUnion("type", [
      z.strictObject({ type: z.literal("git"), branch: z.string() }),
      z.strictObject({ type: z.literal("http"), port: z.int() }),
    ]),
  ],
])("the generator meets a schema with %s, in more than one way", ([, field]) => {
  const schema = z.object({ field });
  const values = fc.sample(arbitraryValue(schema, "spec"), { seed: 3, numRuns: 40 }).filter(Boolean);
  expect(values.length).toBeGreaterThan(15);
  expect(values.filter((value) => !schema.safeParse(value).success)).toEqual([]);
  expect(new Set(values.map((value) => JSON.stringify(value))).size).toBeGreaterThan(1);
});

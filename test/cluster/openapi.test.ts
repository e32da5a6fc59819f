import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import type { IncomingMessage } from "node:http";
import { request } from "node:https";
import { dirname, join } from "node:path";
import { json } from "node:stream/consumers";
import { promisify } from "node:util";
import { beforeAll, describe, expect, inject, it, vi } from "vitest";
import { z } from "zod";
import { toOpenApi } from "../../src/resource/crd/openapi/convert.ts";

const GROUP = "openapi.test.kubactor.dev";
const cluster = inject("cluster");

interface Case {
  schema: z.ZodType;
  /** Stored exactly as given. */
  good?: unknown[];
  /** Pairs of what is given and what is stored. `undefined` leaves the field out. */
  changed?: [unknown, unknown][];
  bad?: unknown[];
}

const rule = (text: string) => ({ "x-kubernetes-validations": [{ rule: text }] });
const port = z.int().min(1).max(65535).meta({ id: "Port" });
const source = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("git"), url: z.url(), ref: z.string().default("main"), depth: z.int().max(5).optional() }),
  z.object({ kind: z.literal("image"), image: z.string().min(1), depth: z.int().min(10).optional() }),
  z.object({ kind: z.enum(["none", "empty"]) }),
]);

const cases: Record<string, Case> = {
  "plain objects": {
    schema: z.object({ a: z.string(), b: z.boolean().optional(), constructor: z.string().optional() }),
    good: [{ a: "x", b: false, constructor: "y" }],
    changed: [
      [
        { a: "x", constructor: "y", extra: 1 },
        { a: "x", constructor: "y" },
      ],
    ],
    bad: [{}, { a: 1 }, "x", undefined],
  },
  "strict and empty objects": { schema: z.strictObject({ a: z.object({}) }), good: [{ a: {} }], bad: [{ a: [] }] },
  "loose objects": {
    schema: z.looseObject({ a: z.string() }),
    good: [{ a: "x", deep: { list: [1, null] } }],
    bad: [{ a: 1 }],
  },
  catchalls: {
    schema: z.object({ named: z.object({ a: z.string() }).catchall(z.int()), bare: z.object({}).catchall(z.int()) }),
    good: [{ named: { a: "x", b: 1 }, bare: { b: 1 } }],
    bad: [{ named: { a: "x" }, bare: { b: "x" } }],
  },
  records: {
    schema: z.record(z.string(), z.object({ n: z.int().default(1) })).meta({ maxProperties: 2 }),
    good: [{}, { "a.b/c": { n: 2 } }],
    changed: [[{ a: {} }, { a: { n: 1 } }]],
    bad: [{ a: 1 }, { a: {}, b: {}, c: {} }],
  },
  "records of anything": { schema: z.record(z.string(), z.unknown()), good: [{ a: { b: [1] }, c: null }], bad: [1] },
  "records with listed keys": {
    schema: z.object({
      all: z.record(z.enum(["a", "b"]), z.int()),
      some: z.partialRecord(z.enum(["a", "b"]), z.int()),
    }),
    good: [{ all: { a: 1, b: 2 }, some: { a: 1 } }],
    bad: [{ all: { a: 1 }, some: {} }],
  },
  arrays: { schema: z.array(z.string()).min(1).max(2).readonly(), good: [["a"]], bad: [[], ["a", "b", "c"], [1]] },
  tuples: {
    schema: z.tuple([z.number().min(0), z.int().max(-5), z.number().min(0).optional()]),
    good: [
      [0.5, -6],
      [0.5, -6, 1],
    ],
    bad: [[1], [1, -6, 1, 1], [1, -1], ["a", "b"]],
  },
  "tuples with a rest": { schema: z.tuple([z.string()], z.string()), good: [["a", "b", "c"]], bad: [[]] },
  enums: { schema: z.enum(["on", "off"]), good: ["on"], bad: ["maybe", true] },
  "numeric enums": { schema: z.enum({ Low: 1, High: 2 }), good: [1], bad: [3, "Low"] },
  "literal unions": { schema: z.union([z.literal("a"), z.literal(["b", "c"])]), good: ["a", "c"], bad: ["d"] },
  "mixed literals": { schema: z.literal([1, "auto", false]), good: [1, "auto", false], bad: [2, "x", true] },
  "nullable values": { schema: z.string().min(1).nullable(), good: ["a", null], bad: [""] },
  "nullable enums": { schema: z.enum(["a", "b"]).nullable(), good: ["a", null], bad: ["c"] },
  "null as a literal": {
    schema: z.object({ a: z.literal(["a", null]), b: z.null() }),
    good: [
      { a: null, b: null },
      { a: "a", b: null },
    ],
    bad: [
      { a: "b", b: null },
      { a: "a", b: "b" },
    ],
  },
  "unions with null": { schema: z.union([z.object({ a: z.int() }), z.null()]), good: [{ a: 1 }, null], bad: [{}] },
  defaults: { schema: z.array(z.string()).default(["a"]), good: [[]], changed: [[undefined, ["a"]]] },
  "nested defaults, through prefault": {
    schema: z
      .object({ min: z.int().default(1), max: z.int().default(3) })
      .meta(rule("self.min <= self.max"))
      .prefault({}),
    changed: [
      [undefined, { min: 1, max: 3 }],
      [{ max: 9 }, { min: 1, max: 9 }],
    ],
    bad: [{ min: 4 }],
  },
  "defaults that only zod can apply": {
    schema: z.object({
      length: z
        .string()
        .transform((text) => text.length)
        .default(0),
      id: z.string().default(() => crypto.randomUUID()),
      outOfBounds: z.int().min(1).default(0),
      nothing: z.string().nullable().default(null),
      caught: z.string().catch("x"),
    }),
    good: [{}],
  },
  "string lengths": { schema: z.string().min(2).max(3), good: ["ab"], bad: ["a", "abcd"] },
  "several patterns": {
    schema: z.string().startsWith("a/").endsWith(".z").regex(/\d/),
    good: ["a/1.z"],
    bad: ["1.z", "a/1", "a/b.z"],
  },
  "patterns in JavaScript's dialect": {
    schema: z.string().regex(/^(?<word>[a-z\u00e9]+)\u{1F600}?\p{Script=Greek}?\p{Nd}?[(?=]?\\1?;[^]?$/iu),
    good: ["Café\u{1F600}λ7=\\1;\n"],
    bad: ["1\\;"],
  },
  "template literals": { schema: z.templateLiteral([z.int(), z.enum(["Mi", "Gi"])]), good: ["5Gi"], bad: ["5", "Gi"] },
  "number bounds": { schema: z.number().gt(0).lt(1), good: [0.5], bad: [0, 1] },
  integers: { schema: z.int().positive().multipleOf(5), good: [5, 2 ** 40 * 5], bad: [0, 7, 5.5] },
  "sized numbers": {
    schema: z.object({ a: z.int32(), b: z.uint32(), c: z.float32(), d: z.float64() }),
    good: [{ a: -1, b: 2 ** 31, c: 0.5, d: 0.5 }],
    bad: [{ a: 2 ** 31, b: 0, c: 0, d: 0 }],
  },
  "int-or-string": { schema: z.union([z.int(), z.string()]), good: [80, "http"], bad: [0.5, true, {}] },
  "int-or-string with checks": {
    schema: z.union([z.int().min(0), z.string().regex(/^\d+%$/)]).default("25%"),
    good: [0, "10%"],
    changed: [[undefined, "25%"]],
    bad: [-1, "ten"],
  },
  "an integer or a word": {
    schema: z.union([z.int().min(1), z.literal("auto")]),
    good: [3, "auto"],
    bad: [0, "other"],
  },
  "unions of strings": { schema: z.union([z.ipv4(), z.literal("any")]), good: ["10.0.0.1", "any"], bad: ["x"] },
  "unions of unlike types": {
    schema: z.union([z.string(), z.array(z.string()), z.object({ a: z.int() })]),
    good: ["a", ["a"], { a: 1 }],
  },
  "unknown, any and custom": {
    schema: z.object({ a: z.unknown(), b: z.array(z.any()), c: z.custom<{ d: number }>() }),
    good: [{ a: null, b: [1, { x: [] }, null], c: { d: 1 } }],
  },
  "discriminated unions": {
    schema: source,
    good: [
      { kind: "git", url: "https://a.example", depth: 1 },
      { kind: "image", image: "i", depth: 10 },
      { kind: "none" },
    ],
    bad: [
      {},
      { kind: "git" },
      { kind: "other" },
      { kind: "image", image: "" },
      { kind: "image", image: "i", depth: 1 },
    ],
  },
  "nullable discriminated unions in a list": {
    schema: z.array(source.nullable()),
    good: [[null, { kind: "empty" }]],
    bad: [[{ kind: "git" }]],
  },
  "nested discriminated unions": {
    schema: z.discriminatedUnion("ok", [
      z.object({ ok: z.literal(true), value: z.string().nullable() }),
      z.discriminatedUnion("code", [
        z.object({ ok: z.literal(false), code: z.literal(1), value: z.object({ a: z.int().min(1) }) }),
        z.object({ ok: z.literal(false), code: z.literal(2), why: z.string() }),
      ]),
    ]),
    good: [
      { ok: true, value: null },
      { ok: false, code: 1, value: { a: 1 } },
      { ok: false, code: 2, why: "x" },
    ],
    bad: [{ ok: true }, { ok: false, code: 2 }],
  },
  "other object unions": {
    schema: z.union([z.object({ text: z.string() }), z.looseObject({ secret: z.object({ name: z.string() }) })]),
    good: [{ text: "a" }, { secret: { name: "s" }, more: 1 }, { text: "a", secret: { name: "s" } }],
    bad: [{}, { secret: {} }],
  },
  "unions of a record and an object": {
    schema: z.union([z.record(z.string(), z.string()), z.object({ a: z.int() })]),
    good: [{ a: "x", b: "y" }, { a: 1 }],
    bad: ["x"],
  },
  intersections: {
    schema: z.object({ a: z.int().min(1), b: z.string() }).and(z.object({ a: z.number().max(5), c: z.boolean() })),
    good: [{ a: 1, b: "x", c: true }],
    bad: [
      { a: 1, b: "x" },
      { a: 0, b: "x", c: true },
      { a: 6, b: "x", c: true },
    ],
  },
  "intersections with a union": {
    schema: z.object({ name: z.string() }).and(source),
    good: [{ name: "n", kind: "image", image: "i" }],
    bad: [{ kind: "none" }, { name: "n", kind: "image" }],
  },
  "intersections with a record": {
    schema: z.record(z.string(), z.string()).and(z.object({ app: z.string() })),
    good: [{ app: "a", tier: "b" }],
    bad: [{ tier: "b" }],
  },
  "the input of transforms and pipes": {
    schema: z.object({
      a: z.string().transform(Number).pipe(z.int()).prefault("1"),
      b: z.preprocess((value) => value, z.int()),
      c: z.stringbool(),
    }),
    changed: [
      [
        { b: 1, c: "yes" },
        { a: "1", b: 1, c: "yes" },
      ],
    ],
    bad: [{ a: 1, b: 1, c: "yes" }],
  },
  "reused and lazy schemas": {
    schema: z.object({ a: port, b: port.default(80), c: z.lazy(() => port) }),
    changed: [
      [
        { a: 1, c: 2 },
        { a: 1, b: 80, c: 2 },
      ],
    ],
    bad: [{ a: 1, c: 0 }],
  },
  "rules on a schema and on its wrapper": {
    schema: z.int().meta(rule("self != 1")).optional().meta(rule("self != 2")),
    good: [3],
    bad: [1, 2],
  },
  "list types": {
    schema: z
      .array(z.object({ name: z.string() }))
      .meta({ "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"] }),
    good: [[{ name: "a" }, { name: "b" }]],
    bad: [[{ name: "a" }, { name: "a" }]],
  },
  "embedded resources": {
    schema: z.looseObject({}).meta({ "x-kubernetes-embedded-resource": true }),
    good: [{ apiVersion: "v1", kind: "ConfigMap", data: { a: "b" } }],
    bad: [{ data: {} }],
  },
  "metadata that the server rejects": {
    schema: z.string().meta({ id: "Name", title: "Name", examples: ["a"], deprecated: true, readOnly: true, mine: 1 }),
    good: ["a"],
  },
};

/** Each format with a value that it accepts, and one that the API server refuses if it can check the format at all. */
const formats: [z.ZodType, string, string?][] = [
  [z.email(), "a+b@example.com", "a"],
  [z.url(), "postgres://user@db:5432/app?ssl=true", "no url"],
  [z.uuid(), "3f2b8c1e-5d4a-4b6f-9c7e-1a2b3c4d5e6f", "3f2b"],
  [z.hostname(), "db.team-1"],
  [z.ipv4(), "10.0.0.1", "10.0.0.256"],
  [z.ipv6(), "::ffff:10.0.0.1", "10.0.0.1"],
  [z.cidrv4(), "10.0.0.0/8", "10.0.0.0"],
  [z.cidrv6(), "::ffff:10.0.0.0/104"],
  [z.mac(), "00:1a:2b:3c:4d:5e", "00"],
  [z.base64(), "", "a"],
  [z.base64url(), "YQ", "+"],
  [z.hex(), "ff", "g"],
  [z.hash("sha256"), "a".repeat(64), "a"],
  [z.ulid(), "01ARZ3NDEKTSV4RRFFQ69G5FAV", "0"],
  [z.e164(), "+14155550100", "1"],
  [z.emoji(), "\u{1F600}"],
  [z.iso.date(), "2024-02-29", "2023-02-29"],
  [z.iso.time(), "23:59", "24:00"],
  [z.iso.datetime({ offset: true }), "2024-01-01T00:00:00+02:00", "2024-01-01"],
  [z.iso.datetime({ local: true }), "2024-01-01T00:00", "2024-01-01"],
  [z.iso.duration(), "P1Y"],
];
for (const [schema, good, bad] of formats) {
  const name = `the format ${(schema as z.ZodString).format}, such as "${good}"`;
  cases[name] = { schema, good: [good], bad: bad === undefined ? [] : [bad] };
}

async function post(path: string, body: object) {
  const headers = { authorization: `Bearer ${cluster.token}`, "content-type": "application/json" };
  const options = { method: "POST", ca: readFileSync(cluster.caFile), headers };
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    request(cluster.server + path, options, resolve)
      .on("error", reject)
      .end(JSON.stringify(body));
  });
  return { status: response.statusCode, body: (await json(response)) as any };
}

async function kubectl(args: string[], input?: object) {
  const cache = join(dirname(cluster.kubeconfig), "kubectl-cache");
  const run = promisify(execFile)(cluster.kubectl, ["--kubeconfig", cluster.kubeconfig, "--cache-dir", cache, ...args]);
  run.child.stdin?.end(JSON.stringify(input));
  return await run;
}

function crdOf(kind: string, schema: z.ZodType) {
  const plural = `${kind.toLowerCase()}s`;
  const openAPIV3Schema = { type: "object", properties: { spec: toOpenApi(schema, `${kind} spec`) } };
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `${plural}.${GROUP}` },
    spec: {
      group: GROUP,
      scope: "Cluster",
      names: { kind, plural },
      versions: [{ name: "v1", served: true, storage: true, schema: { openAPIV3Schema } }],
    },
  };
}

describe("a CRD made from a zod schema", () => {
  // One CRD holds every case as a field, since the API server does seconds of work for each CRD that it serves.
  const entries = Object.entries(cases).map(([name, each], index) => ({ name, field: `case${index}`, ...each }));
  const shape = Object.fromEntries(entries.map(({ field, schema }) => [field, z.object({ value: schema }).optional()]));
  const store = (spec: object) =>
    post(`/apis/${GROUP}/v1/samples`, {
      apiVersion: `${GROUP}/v1`,
      kind: "Sample",
      metadata: { generateName: "sample-" },
      spec,
    });

  beforeAll(async () => {
    await kubectl(["create", "--validate=strict", "--warnings-as-errors", "-f", "-"], crdOf("Sample", z.object(shape)));
    await vi.waitUntil(async () => (await store({}).catch(() => undefined))?.status === 201, { timeout: 60_000 });
    return () => kubectl(["delete", "crd", `samples.${GROUP}`, "--wait=false"]);
  });

  it.each(entries)("handles $name", async ({ field, schema, good = [], changed = [], bad = [] }) => {
    const parse = (value: unknown) => z.object({ value: schema }).safeParse(value === undefined ? {} : { value });
    for (const [given, stored] of [...good.map((value) => [value, value]), ...changed]) {
      expect(parse(given).error).toBeUndefined();
      const { body } = await store({ [field]: { value: given } });
      expect(body.message).toBeUndefined();
      expect(body.spec[field].value).toEqual(stored);
    }
    for (const value of bad) {
      const { status } = await store({ [field]: { value } });
      expect({ value, status }).toEqual({ value, status: 422 });
    }
  });
});

import { defineResource } from "kubactor";
import { afterAll, beforeAll, expect, test } from "vitest";
import { z } from "zod";
import { buildDeletionPolicies } from "../../../src/resource/crd/admission-policy.ts";
import { crdOf, eventually, namesIn, ok, openServer, type Reply, refusal, type Server, unique } from "./servers.ts";

const ruled = (schema: object, ...rules: (string | object)[]) => ({
  ...schema,
  "x-kubernetes-validations": rules.map((rule) => (typeof rule === "string" ? { rule } : rule)),
});
const text = { type: "string", maxLength: 40 };
const integer = { type: "integer" };
const object = (properties: object, rest = {}) => ({ type: "object", properties, ...rest });
const list = (items: object, rest = {}) => ({ type: "array", maxItems: 9, items, ...rest });
const range = object({ min: integer, max: integer });
const KEYED = { "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"] };

const SPEC = object({
  even: ruled(integer, "self % 2 == 0"),
  share: ruled({ type: "number" }, { rule: "self * 2.0 <= 3.0", message: "too much" }),
  fixed: ruled(text, { rule: "self == oldSelf", message: "cannot change" }),
  quoted: ruled(text, "self != 'oldSelf'"),
  once: ruled(integer, { rule: "oldSelf.hasValue() ? self >= oldSelf.value() : self == 1", optionalOldSelf: true }),
  range: ruled(range, {
    rule: "self.min <= self.max",
    messageExpression: "self.min > 50 ? '' : 'min is ' + (self.min > 9 ? 'far' : 'just') + ' above max'",
    message: "min is above max",
    fieldPath: ".min",
  }),
  optional: ruled(range, "self.?min.orValue(0) < 5"),
  forbidden: ruled(text, { rule: "self != 'x'", reason: "FieldValueForbidden", message: "no x" }),
  required: ruled(range, { rule: "has(self.min)", reason: "FieldValueRequired", fieldPath: ".min" }),
  duplicate: ruled(list(text), {
    rule: "self.all(a, self.exists_one(b, a == b))",
    reason: "FieldValueDuplicate",
  }),
  first: ruled(list(integer), "10 / self[0] > 1"),
  tags: ruled(list(text, { "x-kubernetes-list-type": "set" }), "self == oldSelf"),
  parts: list(
    object({ name: text, size: ruled(integer, "self >= oldSelf", "self < 9") }, { required: ["name"] }),
    KEYED,
  ),
  env: ruled(
    { type: "object", maxProperties: 9, additionalProperties: ruled(text, "self.startsWith('v')") },
    { rule: "!('a.b' in self)", fieldPath: "['a.b']" },
  ),
  escaped: ruled(object({ "a-b": integer, namespace: text }), "self.a__dash__b > 0 && self.__namespace__ != 'x'"),
  maybe: ruled(object({ note: ruled({ ...text, nullable: true }, "size(self) > 1") }), "has(self.note)"),
  port: ruled({ "x-kubernetes-int-or-string": true }, "type(self) == int ? self > 0 : self == 'http'"),
  timeout: ruled({ ...text, format: "duration" }, "self <= duration('1h')"),
  since: ruled({ ...text, format: "date-time" }, "self > timestamp('2020-01-01T00:00:00Z')"),
  host: ruled(text, "self.matches('^[a-z]+$') && self.split('.').size() == 1"),
  colour: { ...text, enum: ["red"] },
  small: { ...integer, maximum: 3 },
});
const SCHEMA = ruled(
  object({ spec: SPEC, status: object({ count: ruled(integer, "self >= 0"), phase: text }) }),
  { rule: "!self.metadata.name.startsWith('bad')", message: "a bad name" },
  { rule: "!has(self.spec.small) || self.spec.small != 2", fieldPath: ".spec.small" },
);

const group = `${unique("cel")}.test`;
const namespace = unique("cel");
let servers: Server[];
const ruledOf = (server: Server, kind = "Ruled") => server.within(namespace).of(`${group}/v1`, kind);
const withSchema = (kind: string, schema: object) => crdOf(group, kind, { schema: { openAPIV3Schema: schema } });

beforeAll(async () => {
  servers = await Promise.all(["real", "memory"].map((which) => openServer(which, group)));
  for (const server of servers) {
    await server.install(withSchema("Ruled", SCHEMA));
    await server.fresh(namespace);
  }
});
afterAll(() => servers.forEach((server) => server.close()));

/** The real server walks an object's members in no fixed order. */
const verdictOf = ({ code, body }: Reply) =>
  code < 300
    ? []
    : body.details.causes.map((cause: any) => `${cause.field}: ${cause.message} (${cause.reason})`).sort();

/** Both servers must give the same verdict, which is returned. */
async function askBoth(ask: (server: Server) => Promise<Reply>) {
  const [real, memory] = (await Promise.all(servers.map(ask))).map(verdictOf);
  expect(memory).toEqual(real);
  return real;
}

test.for<[object, number]>([
  [{ even: 2, share: 1, fixed: "a", once: 1, range: { min: 1, max: 2 }, optional: {}, first: [2], port: "http" }, 0],
  [{ timeout: "30m", since: "2024-01-01T00:00:00Z", host: "abc", port: 80, maybe: { note: "ab" } }, 0],
  [{ escaped: { "a-b": 1, namespace: "y" }, env: { a: "v1" }, duplicate: ["a", "b"] }, 0],
  [{ even: 3, share: 2, once: 2, quoted: "oldSelf" }, 4],
  [{ share: 1.75, optional: { min: 7 } }, 2],
  [{ range: { min: 3, max: 2 } }, 1],
  [{ range: { min: 60, max: 2 } }, 1],
  [{ range: { min: 1 } }, 1],
  [{ forbidden: "x", required: {}, duplicate: ["a", "a"] }, 3],
  [{ first: [] }, 1],
  [{ first: [0] }, 1],
  [{ parts: [{ name: "a", size: 9 }], env: { "a.b": "v", c: "w" } }, 3],
  [{ escaped: { "a-b": 1, namespace: "x" }, maybe: { note: null } }, 2],
  [{ port: 0, timeout: "90m", since: "2019-01-01T00:00:00Z", host: "A" }, 4],
  [{ port: "ftp", small: 2 }, 2],
  [{ small: 4, even: 1 }, 2],
  [{ colour: "blue", even: 1 }, 2],
])("a new object with %j", async ([spec, faults]) => {
  const name = unique("new");
  expect(await askBoth((server) => ruledOf(server).create(name, { spec }))).toHaveLength(faults);
});

test("a rule at the root reads the name, and the whole message is the same", async () => {
  const [real, memory] = await Promise.all(servers.map((server) => ruledOf(server).create("bad", { spec: {} })));
  expect(refusal(real!)).toContain("a bad name");
  expect(refusal(memory!)).toBe(refusal(real!));
});

const part = (name: string, size: number) => ({ name, size });

test.for<[object, object, number]>([
  [{ fixed: "a", once: 1 }, { fixed: "a", once: 5 }, 0],
  [{ fixed: "a", once: 1 }, { fixed: "b", once: 0 }, 2],
  [{}, { fixed: "b", once: 2 }, 1],
  [{ fixed: "a" }, { fixed: null }, 0],
  [{ tags: ["a", "b"] }, { tags: ["b", "a"] }, 0],
  [{ tags: ["a", "b"] }, { tags: ["a", "c"] }, 1],
  [{ parts: [part("a", 1), part("b", 5)] }, { parts: [part("b", 5), part("a", 2), part("c", 0)] }, 0],
  [{ parts: [part("a", 1), part("b", 5)] }, { parts: [part("b", 4)] }, 1],
])("an edit of %j with %j", async ([before, spec, faults]) => {
  const name = unique("edited");
  expect(await askBoth((server) => ruledOf(server).create(name, { spec: before }))).toEqual([]);
  expect(await askBoth((server) => ruledOf(server).merge(name, { spec }))).toHaveLength(faults);
  expect(await askBoth((server) => ruledOf(server).merge(`${name}/status`, { status: { count: -1 } }))).toHaveLength(1);
});

test("a new rule lets an unchanged value pass, unless it is at the root or cannot be evaluated", async () => {
  const schemaOf = (rule: (schema: object, text: string) => object) =>
    rule(
      object({
        spec: object({
          even: rule(integer, "self % 2 == 0"),
          all: list(rule(integer, "self > 0")),
          range: rule(range, "self.min > 0"),
          text,
        }),
        status: object({ phase: text }),
      }),
      "!has(self.spec.text) || self.spec.text != 'root'",
    );
  const stored = { field: { even: 1, all: [0] }, root: { text: "root" }, absent: { range: {} } };
  for (const server of servers) {
    const things = ruledOf(server, "Ratcheted");
    await server.install(
      withSchema(
        "Ratcheted",
        schemaOf((schema) => schema),
      ),
    );
    for (const [name, spec] of Object.entries(stored)) ok(await things.create(name, { spec }));
    await server.install(withSchema("Ratcheted", schemaOf(ruled)));
    await eventually(async () =>
      expect((await things.create("probe", { spec: { even: 1 } }, { dryRun: "All" })).code).toBe(422),
    );
  }
  const countFaults = async (target: string, body: object) =>
    (await askBoth((server) => ruledOf(server, "Ratcheted").merge(target, body))).length;
  const status = { status: { phase: "Ready" } };
  expect(await countFaults("field", { spec: { text: "other" } })).toBe(0);
  expect(await countFaults("field/status", status)).toBe(0);
  expect(await countFaults("field", { spec: { even: 3, all: [0, 1] } })).toBe(2);
  expect(await countFaults("root", { metadata: { labels: { a: "b" } } })).toBe(1);
  expect(await countFaults("root/status", status)).toBe(1);
  expect(await countFaults("absent/status", status)).toBe(1);
});

test("deletion rules refuse a deletion in the same words", async () => {
  const Thing = defineResource({
    group,
    version: "v1",
    kind: "Thing",
    spec: z.object({}),
    deletionRules: [{ rule: "self.spec.size < 5", message: "Shrink it first." }],
  });
  const verdicts = [];
  for (const server of servers) {
    const { things } = server.within(namespace);
    for (const [name, size] of Object.entries({ large: 7, small: 1, none: undefined })) {
      ok(await things.create(name, { spec: { size } }));
    }
    await server.addDeletionPolicies(buildDeletionPolicies(Thing));
    await eventually(async () => expect((await things.delete("large", { dryRun: ["All"] })).code).toBe(403));
    ok(await things.delete("small"));
    verdicts.push([refusal(await things.delete("large")), refusal(await things.delete("none"))]);
  }
  expect(verdicts[0]).toEqual([expect.stringContaining("Shrink it first."), expect.stringContaining("no such key")]);
  expect(verdicts[1]).toEqual(verdicts[0]);
});

test("both begin with the same namespaces, and keep the same ones from being deleted", async () => {
  const initial = ["default", "kube-node-lease", "kube-public", "kube-system"];
  for (const { namespaces } of servers) {
    expect(namesIn(await namespaces.list())).toEqual(expect.arrayContaining(initial));
    const replies = await Promise.all(initial.map((name) => namespaces.delete(name, { dryRun: ["All"] })));
    expect(replies.map(({ code }) => code)).toEqual([403, 200, 403, 403]);
  }
});

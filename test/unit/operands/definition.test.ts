import { ConfigMap, Deployment, Secret } from "kubactor";
import { defineComposite } from "kubactor/operands";
import { expect, test } from "vitest";
import { getCompiled } from "../../../src/core/controller.ts";
import { CHART_ANNOTATION, parseOutline } from "../../../src/core/outline/format.ts";
import { buildCrdWithOutline, buildOutline } from "../../../src/core/outline/outline.ts";
import { verifyChart } from "../../../src/analysis/verify/verify.ts";
import blog from "../../../machines/game/blog/index.ts";
import { config, Shop, workload } from "../../fixtures/operands/shop.ts";

const define = (operands: any, more: object = {}) => defineComposite({ resource: Shop, operands, ...more });
const needs = (name: string, ...requires: string[]) => ({ name, requires });
const chain = (length: number) =>
  Array.from({ length }, (_, index) =>
    workload(`operand-${index}`, { requires: index ? [`operand-${index - 1}`] : [] }),
  );

test.for<[string, any, string]>([
  ["a cycle below a root", [needs("a"), needs("b", "a", "d"), needs("c", "b"), needs("d", "c")], "b → d → c → b."],
  ["a cycle that no root leads to", [needs("a"), needs("b", "c"), needs("c", "b")], "in a cycle: b → c → b."],
  ["a cycle of one", [needs("a", "a")], "in a cycle: a → a."],
  ["a cycle through after", [needs("a", "b"), { name: "b", after: ["a"] }], "in a cycle: a → b → a."],
  ["an unknown name", [needs("db"), needs("web", "bd")], '"web" waits for "bd", which is not among db, web.'],
  ["a repeated name", [needs("a"), needs("b"), needs("a")], 'two are named "a".'],
  ["a name with a dot", [needs("a.b")], 'one word of up to 63 characters, such as "database", not "a.b"'],
  ["a misspelt option", [{ name: "a", require: ["b"] }], 'a: Unrecognized key: "require"'],
  ["one name in place of a list", [{ name: "a", requires: "b" }], "a.requires: Invalid input: expected array"],
  ["objects with no kind", [{ name: "a", objects: () => [] }], '"a" has objects, so it needs their kind'],
  ["a kind as text", [{ name: "a", kind: "Secret" }], "a.kind: must be a kind, such as Deployment"],
  ["a path in place of manifests", [{ name: "a", manifests: "dir" }], "must come from readManifests"],
  ["ready with no objects", [{ name: "a", ready: () => true }], "Use check instead"],
  ["a deadline of nothing", [{ name: "a", deadline: 0 }], "a.deadline: must be milliseconds above 0"],
  ["a record", { a: {} }, "operands must be a list of at least one operand"],
  ["too many", chain(201), "there are 201, over the limit of 200"],
])("%s fails at definition", ([, operands, message]) => {
  expect(() => define(operands)).toThrow(/^The operands of Shop cannot be defined: /);
  expect(() => define(operands)).toThrow(message);
});

test("the kinds of operands join owns, once each, and an entry of the author's own wins", () => {
  const when = () => true;
  const operands = [config("a"), config("b"), workload("c")];
  const compiled = getCompiled(define(operands, { owns: [Secret, { resource: Deployment, when }] }));
  expect(buildOutline(compiled).owns.map(({ kind }) => kind)).toEqual(["Secret", "Deployment", "ConfigMap"]);
  expect(compiled.options.owns).toMatchObject([Secret, { when }, { resource: ConfigMap }]);
});

test.for(["parallel", "serial"])("a %s chart with every kind of state passes verify", (execution) => {
  const hook = () => undefined;
  const operands = [config("a", { wanted: hook, check: hook, postReady: hook, delete: hook }), needs("b", "a")];
  const controller = define(operands, { execution, validate: hook, suspended: hook, resync: 1000 });
  expect(verifyChart(getCompiled(controller))).toEqual([]);
});

test("so does the Blog", () => {
  expect(verifyChart(getCompiled(blog))).toEqual([]);
});

test("so do thirty operands with clean-up, whose chart is published in the CRD", () => {
  const compiled = getCompiled(define(chain(30), { cleanUp: "finalizer" }));
  expect(verifyChart(compiled)).toEqual([]);
  const { metadata } = buildCrdWithOutline(compiled);
  const { states } = parseOutline((metadata as any).annotations[CHART_ANNOTATION]);
  expect(states.find(({ path }) => path === "Operating.Installing.operand-29.Waiting")?.transitions).toMatchObject([
    { on: "always", guard: "operand-28 ready" },
  ]);
});

import { and, assign, not, or } from "xstate";
import { expect, test } from "vitest";
import { explainObject } from "../../../src/core/explain.ts";
import { outlineOf } from "../../../src/core/outline.ts";
import { placeOf } from "../../../src/resource/errors.ts";
import { boom, chart, compile, started } from "./harness.ts";

test("a near miss of a held event or a tag is refused, and other names are not", () => {
  expect(() => compile(chart({ Idle: { on: { "dependent.changed": "Idle" } } }))).toThrow(
    'handles "dependent.changed", which is never sent',
  );
  expect(() => compile(chart({ Idle: { tags: "Ready" } }))).toThrow('Write "ready"');
  expect(
    compile(chart({ Idle: { tags: "Blue", on: { "resource.*": "Idle", "resourceful.idea": "Idle" } } })).name,
  ).toBeDefined();
});

test.for([
  [{}, {}, "Raise the machine's version above 1 and add a migrate"],
  [{ version: "2" }, {}, "Add a migrate that lifts this from version 1 to 2"],
  [{ version: "2" }, { migrate: () => ({}) }, "Make migrate lift this from version 1 to 2"],
] as const)("a renamed state gets the advice that fits (%#)", ([root, options, advice]) => {
  expect(() => started(chart({ Old: {} })).restart(chart({ New: {} }, root), options)).toThrow(advice);
});

test("a task with no onDone is pointed out", () => {
  const bench = started(chart({ Working: { invoke: { src: "work" } } }));
  bench.finish();
  expect(explainObject(bench.object, undefined, 0).waitsFor).toEqual([
    expect.stringContaining("no onDone or onError left its state"),
  ]);
});

test("a stall knows the place in the author's code that threw", () => {
  expect(placeOf(started(chart({ Idle: { entry: assign(boom) } })).last.stall?.cause)).toMatch(/harness\.ts:\d+$/);
});

test("combined guards are spelt out", () => {
  const guards = { a: () => false, b: () => false };
  const bench = started(
    chart({ Idle: { on: { Go: { guard: and(["a", not(or(["a", "b"]))]), target: "Idle" } } } }, {}, { guards }),
  );
  expect(explainObject(bench.object, outlineOf(bench.controller), 0).commands).toEqual(["Go (if a and not (a or b))"]);
});

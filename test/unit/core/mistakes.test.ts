import { assign } from "xstate";
import { expect, test } from "vitest";
import { findThrowSite } from "../../../src/resource/errors.ts";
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
  [{ version: "2" }, {}, "Add a migrate that upgrades the checkpoint from version 1 to 2"],
  [{ version: "2" }, { migrate: () => ({}) }, "Make migrate upgrade the checkpoint from version 1 to 2"],
] as const)("a renamed state gets the advice that fits (%#)", ([root, options, advice]) => {
  expect(() => started(chart({ Old: {} })).restart(chart({ New: {} }, root), options)).toThrow(advice);
});

test("a stall knows the place in the author's code that threw", () => {
  expect(findThrowSite(started(chart({ Idle: { entry: assign(boom) } })).last.stall?.cause)).toMatch(
    /harness\.ts:\d+$/,
  );
});

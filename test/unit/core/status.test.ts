import { isDeepStrictEqual } from "node:util";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { applyPatch, isApplied } from "../../../src/core/status/status.ts";
import { Deployment } from "../../../src/resource/built-in.ts";
import { TerminalError } from "../../../src/resource/errors.ts";
import { StepHarness, boom, chart, EPOCH, nest, started } from "./harness.ts";

const conditionsOf = ({ status }: StepHarness) =>
  status.conditions.map(({ type, status: value, reason }: any) => `${type}=${value} ${reason}`);
const circular: any = {};
circular.self = circular;
const ready = chart({ Live: { tags: "ready", invoke: { src: "work" } } });

describe("the standard projection", () => {
  it.each([
    ["ready", ["Ready=True Idle"]],
    ["stalled", ["Ready=False Idle", "Stalled=True Idle"]],
    ["other", ["Ready=False Idle", "Reconciling=True Idle"]],
  ])("turns the tag %s into kstatus conditions", (tags, conditions) => {
    expect(conditionsOf(started(chart({ Idle: { tags } })))).toEqual(conditions);
  });

  it("names the phase after the top-level state, unless the innermost meta says otherwise", () => {
    const meta = { phase: "Inner", reason: "Because", message: ({ resource }: any) => `size ${resource.spec.size}` };
    const harness = started(
      chart({
        Outer: nest({ Plain: { on: { Go: "Named" } }, Named: nest({ In: { meta } }, { meta: { phase: "Named" } }) }),
      }),
    );
    expect(harness.status.phase).toBe("Outer");
    harness.send("Go");
    expect([harness.status.phase, harness.condition("Ready")]).toMatchObject([
      "Inner",
      { reason: "Because", message: "size 1" },
    ]);
  });

  it("shows a failing task, and a terminal failure as a stall", () => {
    const harness = started(ready);
    harness.fail(new Error("down"));
    expect(conditionsOf(harness)).toEqual(["Ready=True Live", "Reconciling=True TaskFailed"]);
    harness.fail(new TerminalError("hopeless"));
    expect(conditionsOf(harness)).toEqual(["Ready=False TerminalError", "Stalled=True TerminalError"]);
  });

  it("ties a stall to the latest generation, so that kstatus reads it", () => {
    const harness = started(ready);
    harness.edit({ size: "" }).step();
    const generations = [harness.status, harness.condition("Ready"), harness.condition("Stalled")].map(
      (each) => each.observedGeneration,
    );
    expect(generations).toEqual([2, 2, 2]);
  });

  it("shows a pause for as long as it lasts", () => {
    const harness = started(ready);
    harness.pause().step();
    expect(conditionsOf(harness)).toEqual(["Ready=True Live", "Paused=True Paused"]);
    harness.pause(false).step();
    expect(conditionsOf(harness)).toEqual(["Ready=True Live"]);
  });

  it("shows why a machine never started, without asking the controller's status", () => {
    const harness = new StepHarness(ready, { status: boom }).edit({ size: "" });
    harness.step();
    expect([harness.status.phase, harness.status.observedGeneration, harness.condition("Stalled").reason]).toEqual([
      undefined,
      2,
      "InvalidSpec",
    ]);
  });

  it("is left out for a built-in kind", () => {
    const { machine: _, ...status } = started(ready, { resource: Deployment, checkpoint: "memory" }).status;
    expect(status).toEqual({});
  });
});

describe("a controller's own status", () => {
  it("adds fields and conditions to the standard ones", () => {
    const harness = started(ready, {
      status: ({ resource }: any) => ({
        size: resource.spec.size,
        conditions: { Sized: { status: "True", reason: "Yes" } },
      }),
    });
    expect([harness.status.size, conditionsOf(harness)]).toEqual([1, ["Ready=True Live", "Sized=True Yes"]]);
  });

  it("may replace the projection", () => {
    const { machine: _, ...status } = started(ready, { projection: (summary: any) => ({ up: summary.ready }) }).status;
    expect(status).toEqual({ up: true });
  });

  it.each([
    ["status throws", { status: boom }],
    ["status is not JSON", { status: () => ({ size: circular }) }],
    ["the projection throws", { projection: boom }],
    ["the projection is not JSON", { projection: () => ({ size: circular }) }],
  ])("is reported as failed if %s", (_, options) => {
    expect(conditionsOf(started(ready, options))).toEqual(["Ready=False StatusFailed", "Stalled=True StatusFailed"]);
  });

  it("survives a meta.message that throws", () => {
    expect(started(chart({ Idle: { meta: { message: boom } } })).condition("Ready").message).toBe(
      "meta.message failed: boom",
    );
  });
});

describe("applyPatch", () => {
  const then = "2020-01-01T00:00:00Z";
  const theirs = { type: "Theirs", status: "True", extra: 1 };
  const stored = { kept: 1, old: 2, conditions: [{ type: "Ready", status: "True", lastTransitionTime: then }, theirs] };

  it("changes only the keys that it is given, and removes those that are undefined", () => {
    expect(applyPatch(stored, { old: undefined, added: 3 }, EPOCH)).toStrictEqual({
      kept: 1,
      added: 3,
      conditions: stored.conditions,
    });
  });

  it("keeps other writers' conditions and the order, and moves the time only when the status flips", () => {
    const patched = (status: "True" | "False") =>
      applyPatch(stored, { conditions: { Ready: { status, reason: "New" } } }, EPOCH + 999).conditions;
    expect(patched("True")).toEqual([
      { type: "Ready", status: "True", reason: "New", lastTransitionTime: then },
      theirs,
    ]);
    expect(patched("False")).toEqual([
      { type: "Ready", status: "False", reason: "New", lastTransitionTime: "2030-01-01T00:00:00Z" },
      theirs,
    ]);
  });

  it("removes a condition, and adds no empty list for that", () => {
    expect(applyPatch(stored, { conditions: { Ready: undefined } }, EPOCH).conditions).toEqual([theirs]);
    expect(applyPatch({}, { conditions: { Ready: undefined } }, EPOCH)).toEqual({});
  });

  it.each([["text"], [[null, 1]]])("copes with the conditions %j, and leaves the time out if told to", (conditions) => {
    const patch = { conditions: { Ready: { status: "True" as const, lastTransitionTime: undefined } } };
    expect(applyPatch({ conditions }, patch, EPOCH)).toStrictEqual({ conditions: [{ type: "Ready", status: "True" }] });
  });
});

describe("isApplied", () => {
  it("agrees with applying the patch and comparing, also for values that JSON changes", () => {
    const leaves = [undefined, null, 0, 1, 1n, Number.NaN, "", "1970-01-01T00:00:00.000Z", new Date(0), new Map()];
    const { value } = fc.letrec((tie) => ({
      value: fc.oneof(
        { maxDepth: 2 },
        fc.constantFrom(...leaves),
        fc.array(tie("value"), { maxLength: 1 }),
        fc.dictionary(fc.constantFrom("0", "a", "toString"), tie("value"), { maxKeys: 2 }),
      ),
    }));
    fc.assert(
      fc.property(value, value, (before, wanted) => {
        const stored = applyPatch({}, { field: before }, EPOCH);
        const after = applyPatch(stored, { field: wanted }, EPOCH);
        expect(isApplied(stored, { field: before }, EPOCH)).toBe(true);
        expect(isApplied(stored, { field: wanted }, EPOCH)).toBe(isDeepStrictEqual(after, stored));
      }),
      { seed: 1, numRuns: 3000 },
    );
  });
});

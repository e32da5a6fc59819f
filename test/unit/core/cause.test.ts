import { expect, test } from "vitest";
import { describeCause } from "../../../src/analysis/describe/cause.ts";
import { explainObject } from "../../../src/analysis/describe/explain.ts";
import { summarizeObject } from "../../../src/analysis/describe/object-summary.ts";
import { buildOutline } from "../../../src/core/outline/outline.ts";
import { indexOutline } from "../../../src/core/outline/tree.ts";
import { Deployment } from "../../../src/resource/built-in.ts";
import { chart, type StepHarness, started } from "./harness.ts";

function ask({ controller, object, now }: StepHarness) {
  const tree = indexOutline(buildOutline(controller));
  const summary = summarizeObject(object, tree);
  const explanation = explainObject(summary, tree, { now });
  return { ...explanation, cause: describeCause(summary, tree, explanation, now) };
}

function guarded(state: object) {
  const states = { RollingOut: { ...state, always: { guard: "isAvailable", target: "Live" } }, Live: {} };
  return started(chart(states, {}, { guards: { isAvailable: () => false } }), { owns: [Deployment] });
}

test.for([
  [{ meta: { message: "0 of 1 replicas are ready" }, description: "It rolls out." }, "0 of 1 replicas are ready."],
  [{ description: "It rolls out." }, "It rolls out."],
  [{}, "Waiting for a guard to pass (isAvailable)."],
  [{ tags: "stalled", meta: { message: "The image is gone" } }, "The image is gone."],
  [{ tags: "stalled", description: "It gave up." }, "It gave up."],
  [{ tags: "stalled" }, "Stalled in RollingOut."],
] as const)("the cause of an object in the state %j", ([state, cause]) => {
  expect(ask(guarded(state)).cause).toBe(cause);
});

test("a change that is held back comes after the state's message", () => {
  expect(ask(guarded({ meta: { message: "0 of 1 replicas are ready" } }).edit()).cause).toMatch(
    /^0 of 1 replicas are ready\. The state RollingOut holds back the latest change/,
  );
});

test("a ready state does not name the guards that would end it", () => {
  expect(ask(guarded({ tags: "ready" }))).toMatchObject({
    why: "The resource is ready. Waiting for a change of a dependent.",
    waitsFor: [],
  });
});

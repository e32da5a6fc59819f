import { expect, test, vi } from "vitest";
import {
  type AnyActorLogic,
  fromCallback,
  fromEventObservable,
  fromObservable,
  fromPromise,
  fromTransition,
} from "xstate";
import { toWork } from "../../../src/core/chart/actor-logic.ts";

/** As from another build of XState: the same behaviour, with other source text. */
const rebuilt = (logic: AnyActorLogic): AnyActorLogic => ({ ...logic, transition: logic.transition.bind(logic) });

test.for<[string, (body: any) => AnyActorLogic, object]>([
  ["fromPromise", fromPromise, { type: "promise" }],
  ["fromCallback", fromCallback, { type: "callback" }],
  ["fromObservable", fromObservable, { type: "observable", emits: "snapshots" }],
  ["fromEventObservable", fromEventObservable, { type: "observable", emits: "events" }],
])("%s is recognised whatever its source text, and its function is not called", ([, factory, work]) => {
  const body = vi.fn();
  expect([toWork(factory(body)), toWork(rebuilt(factory(body)))]).toMatchObject([work, work]);
  expect(body).not.toHaveBeenCalled();
});

test("logic with state of its own is refused, and none of its functions is called", () => {
  const body = vi.fn();
  expect(toWork(fromTransition(body, body))).toBeUndefined();
  expect(body).not.toHaveBeenCalled();
});

test("logic that only resembles a promise is refused", () => {
  const promise = fromPromise(async () => 1) as AnyActorLogic;
  const counting: AnyActorLogic = {
    ...promise,
    transition: (...args) => ({ ...promise.transition(...args), count: 1 }),
  };
  expect(toWork(counting)).toBeUndefined();
});

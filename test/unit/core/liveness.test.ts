import { expect, test } from "vitest";
import { explainObject } from "../../../src/analysis/describe/explain.ts";
import type { Liveness } from "../../../src/analysis/describe/liveness.ts";
import { summarizeObject } from "../../../src/analysis/describe/object-summary.ts";
import { buildOutline } from "../../../src/core/outline/outline.ts";
import { indexOutline } from "../../../src/core/outline/tree.ts";
import { discountOldLease, judgeLeases } from "../../../src/remote/liveness.ts";
import { chart, EPOCH, started } from "./harness.ts";

const lease = (name: string, age: number, shards = 1): any => ({
  metadata: {
    name,
    namespace: "ops",
    annotations: { "kubactor.dev/controllers": "a,b", "kubactor.dev/shards": `${shards}` },
  },
  spec: { holderIdentity: "pod", leaseDurationSeconds: 15, renewTime: new Date(EPOCH - age).toISOString() },
});
const unknown = (words: string) => ({ is: "unknown", evidence: expect.stringContaining(words) });
const machine = chart({ Busy: { invoke: { src: "work", onDone: "Idle" } }, Idle: {} });

test.for<[string, any[] | undefined, object]>([
  ["no right to read them", undefined, unknown("Leases cannot be read")],
  ["none", [], unknown("no Lease to judge by")],
  ["a live one beside an old one", [lease("old", 1e6), lease("new", 0)], { is: "running" }],
  ["one that a standby may yet take", [lease("x", 19_000)], { is: "running" }],
  ["expired ones", [lease("x", 1e6), lease("y", 60_000)], { is: "expired", lease: "ops/y", at: EPOCH - 45_000 }],
  ["a shard that is down", [lease("x", 0, 2), lease("y", 1e6, 2)], unknown("only 1 of its 2 shards")],
])("Leases are judged with %s", ([, leases, expected]) => {
  expect(judgeLeases(leases, "b", EPOCH)).toMatchObject(expected);
});

test("an expired Lease is discounted only by an answer that came after it", () => {
  const expired = judgeLeases([lease("x", 60_000)], "a", EPOCH);
  expect(discountOldLease(expired, EPOCH - 45_000)).toBe(expired);
  expect(discountOldLease(expired, EPOCH - 44_999)).toEqual(unknown("ops/x was left by an earlier run"));
});

test("a write by the controller is an answer, and one by anyone else is not", () => {
  const { object, controller } = started(machine);
  const tree = indexOutline(buildOutline(controller));
  const answeredAt = (manager: string) => {
    const managedFields = [{ manager, time: new Date(EPOCH + 60_000).toISOString() }];
    return summarizeObject({ ...object, metadata: { ...object.metadata, managedFields } }, tree).answeredAt - EPOCH;
  };
  expect([`kubactor/${controller.name}`, "kubactor/other", "kubectl"].map(answeredAt)).toEqual([55_000, 0, 0]);
});

test.for<[Liveness, boolean, boolean]>([
  [{ is: "running", evidence: "" }, false, true],
  [{ is: "running", evidence: "" }, true, false],
  [{ is: "unknown", evidence: "" }, false, false],
  [{ is: "stopped", evidence: "It is down." }, false, false],
  [{ is: "expired", lease: "x", at: EPOCH }, false, false],
])("with %j and paused: %s, the claim that a task is being retried is %s", ([liveness, paused, expected]) => {
  const harness = started(machine);
  harness.fail(new Error("down"));
  if (paused) harness.pause();
  const explained = explainObject(summarizeObject(harness.object, undefined), undefined, { now: EPOCH, liveness });
  expect([explained.isRetrying, JSON.stringify(explained).includes("being retried")]).toEqual([expected, expected]);
  expect(JSON.stringify(explained)).toContain(": down");
});

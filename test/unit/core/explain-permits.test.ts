import { expect, test } from "vitest";
import { explainObject } from "../../../src/analysis/describe/explain.ts";
import { summarizeObject } from "../../../src/analysis/describe/object-summary.ts";
import { listHeldPermits, type LivePool } from "../../../src/analysis/describe/permits.ts";
import { readStoredRequests } from "../../../src/core/checkpoint/permit-requests.ts";
import { parseOutline } from "../../../src/core/outline/format.ts";
import { buildOutline } from "../../../src/core/outline/outline.ts";
import { indexOutline } from "../../../src/core/outline/tree.ts";
import { judgeObject, judgeState } from "../../../src/core/status/health.ts";
import { checkWindow, findNextOccurrence } from "../../../src/resource/formats/cron.ts";
import { CHANGED, chart, nest, started, type StepHarness, Widget } from "./harness.ts";

const NIGHT = { cron: "0 3 * * *", duration: "1h" };

function startQueued(window?: typeof NIGHT) {
  const turn = Widget.permit({ name: "upgrades", limit: 1, window: () => window });
  const Upgrading = nest({ Working: { invoke: { src: "work" } } }, { invoke: { src: "turn" } });
  return started(chart({ Upgrading }, {}, { actors: { turn } }));
}

function ask(harness: StepHarness, pool?: LivePool, hasChart = true) {
  const tree = hasChart ? indexOutline(parseOutline(JSON.stringify(buildOutline(harness.controller)))) : undefined;
  const summary = summarizeObject(harness.object, tree);
  const pools = new Map(pool && [["upgrades", pool]]);
  const { why, waitsFor } = explainObject(summary, tree, { now: harness.now, pools });
  return { why, waitsFor, holds: listHeldPermits(summary.permits, pools) };
}

test.for([true, false])("a permit is waited for and then held, and is no task (with a chart: %s)", (hasChart) => {
  const harness = startQueued();
  const waiting = "Waiting for the permit upgrades: 1 may hold it at once.";
  harness.step({}, [harness.report("turn", { type: "alive", waiting })]);
  expect(ask(harness, undefined, hasChart)).toEqual({ why: waiting, waitsFor: [], holds: [] });
  harness.finish("turn");
  expect(ask(harness, undefined, hasChart)).toEqual({
    why: expect.stringContaining("Waiting for the task Working/work"),
    waitsFor: [],
    holds: ["the permit upgrades"],
  });

  // This is what the controller says of a restored checkpoint that the pool does not list.
  Object.assign(harness.condition("Ready"), { reason: "WaitingForPermit", message: waiting });
  expect(ask(harness, undefined, hasChart)).toMatchObject({ why: waiting, holds: [] });
});

test("a state that waits for a permit is queued, and is working only after the grant", () => {
  const harness = startQueued();
  const tree = indexOutline(buildOutline(harness.controller));
  const judge = () => {
    const facts = { ...harness.checkpoint, leaves: ["Upgrading.Working"], whole: undefined, isDeleting: false };
    return [judgeState(facts, tree, "Upgrading.Working"), judgeObject(facts, tree, false)];
  };
  expect(judge()).toEqual(["queued", "waiting"]);
  harness.finish("turn");
  expect(judge()).toEqual(["working", "working"]);
});

test("a misspelt time zone key is refused, and not read as UTC", () => {
  const window = { ...NIGHT, timezone: "Europe/Berlin" };
  expect(() => checkWindow(window, 0)).toThrow('it has the key "timezone": write "timeZone"');
  expect(() => findNextOccurrence(window, 0)).toThrow('write "timeZone"');
});

test("the opening of a window is worked out from the checkpoint alone", () => {
  expect(ask(startQueued(NIGHT), undefined, false).why).toBe(
    "Waiting for the window of the permit upgrades, which opens in 3h, at 2030-01-01T03:00:00Z.",
  );
});

test("the place leaves out those who are passed over or whose window is shut, and a stalled holder is always named", () => {
  const harness = startQueued();
  const [own] = readStoredRequests("widgets", harness.object)!;
  const earlier = (name: string, rest: object = {}) => ({
    ...own!,
    object: { name, uid: name },
    since: "2029-01-01T00:00:00.000Z",
    ...rest,
  });
  const holding = ["a", "b", "c", "d", "e", "f", "g"].map((name) =>
    earlier(name, name === "g" ? { hindrance: "stalled" } : {}),
  );
  const holders = holding.map(({ object, kind, runId, controller }) => ({
    ...object,
    kind,
    runId,
    controller,
    writeId: "",
  }));
  const waiters = [earlier("first"), earlier("paused", { isPassedOver: true }), earlier("shut", { window: NIGHT })];
  expect(ask(harness, { holders, requests: [own!, ...holding, ...waiters], isComplete: false }).why).toBe(
    "Waiting for the permit upgrades, which is held by Widget g (stalled), Widget a, Widget b, Widget c, Widget d and 2 more. This resource is number 2 or later in the queue.",
  );
});

test("a child machine's permit is named", () => {
  const kid = startQueued().controller.chart.machine;
  expect(ask(started(chart({ Busy: { invoke: { id: "kid", src: "kid" } } }, {}, { actors: { kid } })))).toMatchObject({
    why: "Waiting for the permit upgrades.",
    waitsFor: ["the child machine kid in Upgrading.Working, which waits for the permit upgrades"],
  });
});

test("a schedule shows its next occurrence and no period, or that it is not set", () => {
  const nightly = Widget.schedule(({ spec }) =>
    spec.size > 0 ? { cron: "0 3 * * *", timeZone: "Europe/Berlin" } : undefined,
  );
  const Idle = { invoke: { src: "nightly", onDone: "Busy" }, on: { [CHANGED]: { actions: () => {} } } };
  const harness = started(
    chart({ Idle, Busy: { invoke: { src: "work", onDone: "Idle" } } }, {}, { actors: { nightly } }),
  );
  expect(ask(harness).why).toBe(
    "Waiting for the schedule Idle/nightly (0 3 * * * in Europe/Berlin), due in 2h, at 2030-01-01T02:00:00Z, or for a change of the resource.",
  );
  harness.edit({ size: 0 }).step();
  expect(ask(harness).why).toBe("Waiting for a change of the resource, or for the schedule Idle/nightly to be set.");
});

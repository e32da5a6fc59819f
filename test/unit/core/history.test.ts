import fc from "fast-check";
import { expect, test } from "vitest";
import { z } from "zod";
import { formatTimeline } from "../../../src/analysis/describe/timeline.ts";
import { parseCheckpoint, type TimelineEntry } from "../../../src/core/checkpoint/checkpoint.ts";
import { compactHistory, readTimeline } from "../../../src/core/checkpoint/history.ts";
import { unpackHistory } from "../../../src/core/checkpoint/packed-history.ts";
import { chart, EPOCH, type StepHarness, started } from "./harness.ts";

const machine = chart({ Off: { on: { Go: "On" } }, On: { on: { Stop: "Off", Go: { actions: () => {} } } } });
const toggle = (harness: StepHarness, times: number) => {
  for (let count = 0; count < times; count++) harness.send(harness.checkpoint.state === "Off" ? "Go" : "Stop");
  return harness;
};
const timelineOf = (harness: StepHarness) => readTimeline(parseCheckpoint(harness.status.machine));
const build = (entries: TimelineEntry[], limit: number) =>
  entries.reduce(
    (stored, entry) => compactHistory({ ...stored, history: [...stored.history, entry] }, limit),
    compactHistory({ history: [] }, limit),
  );

test("32 transitions are kept by default, and the gap before them is marked", () => {
  const harness = toggle(started(machine), 7);
  expect(harness.status.machine.packedHistory).toBeUndefined();
  expect(timelineOf(toggle(harness, 24)).map(({ event, afterGap }) => afterGap ?? event)).toEqual(
    ["start", ...Array(16).fill(["Go", "Stop"]).flat()].slice(0, 32),
  );
  const timeline = timelineOf(toggle(harness, 1));
  expect(timeline.map(({ afterGap }) => afterGap ?? false)).toEqual([true, ...Array(31).fill(false)]);
  expect(harness.status.machine.history).toEqual(timeline.slice(-8));
});

test("commands are listed in order with their outcomes, and only transitions are in history", () => {
  const harness = started(machine);
  for (const type of ["Stop", "Go", "Go"]) {
    harness.post(type).status.command.by = "ada";
    harness.step();
  }
  expect(formatTimeline(timelineOf(harness), EPOCH).map((line) => line.slice(10))).toEqual([
    "Off  (start)",
    "stayed in Off  (Stop from ada, refused: Off does not accept Stop.)",
    "Off → On  (Go from ada, accepted)",
    "stayed in On  (Go from ada, accepted)",
  ]);
  expect(harness.status.machine.history.map(({ event }: any) => event)).toEqual(["start", "Go"]);
});

test("refused commands displace no transition, and those that are dropped leave a gap", () => {
  const harness = started(machine, { history: 2 });
  for (const type of ["Stop", "Go", "A", "B"]) harness.send(type);
  expect(timelineOf(harness).map(({ event, afterGap }) => [event, afterGap])).toEqual([
    ["start", undefined],
    ["Go", true],
    ["A", undefined],
    ["B", undefined],
  ]);
  expect(formatTimeline(timelineOf(harness), EPOCH)[1]).toMatch(/^… +some steps are not on record$/);
});

test("history: 0 keeps no command either", () => {
  const harness = started(machine, { history: 0 });
  harness.send("Stop");
  expect(timelineOf(harness)).toEqual([]);
});

test("any timeline is read back as it was written", () => {
  const text = fc.oneof(fc.constantFrom("", "A", "B.c", "-", "~", ";,."), fc.string({ unit: "grapheme" }));
  const states = fc.array(text, { minLength: 1, maxLength: 4 }).map((leaves) => leaves.join(", "));
  const kind = fc.constantFrom<Partial<TimelineEntry>>(
    {},
    { outcome: "accepted" },
    { outcome: "accepted", stayed: true },
    { outcome: "refused", stayed: true },
  );
  const at = fc.integer({ min: 0, max: 4e12 }).map((time) => new Date(time).toISOString());
  const entry = fc
    .tuple(
      fc.record({ at, event: text, to: states, from: states, by: text }, { requiredKeys: ["at", "event", "to"] }),
      kind,
      text,
    )
    .map(([fields, rest, reason]) => ({ ...fields, ...rest, ...(rest.outcome === "refused" && { reason }) }));
  fc.assert(
    fc.property(fc.array(entry, { maxLength: 32, size: "max" }), (entries) => {
      const { packedHistory, history } = JSON.parse(JSON.stringify(build(entries, 32)));
      expect(unpackHistory(packedHistory, history)).toEqual(entries);
    }),
  );
});

test("a stored packed history keeps its meaning", () => {
  const names = ["start", "A.x", "B.x", "Go", "B.y", "ada", "Stop", "Not now."];
  const history = [{ at: "2030-01-01T00:00:09.000Z", event: "t.done", from: "A.x, B.y", to: "C" }];
  const steps = `${EPOCH.toString(36)},0,-,1.2;rs,3,,.4,c,5;~rs,6,,,r,5,7`;
  expect(readTimeline({ packedHistory: { names, steps }, history })).toEqual([
    { at: "2030-01-01T00:00:00.000Z", event: "start", to: "A.x, B.x" },
    { at: "2030-01-01T00:00:01.000Z", event: "Go", from: "A.x, B.x", to: "A.x, B.y", by: "ada", outcome: "accepted" },
    {
      at: "2030-01-01T00:00:02.000Z",
      event: "Stop",
      from: "A.x, B.y",
      to: "A.x, B.y",
      by: "ada",
      outcome: "refused",
      reason: "Not now.",
      stayed: true,
      afterGap: true,
    },
    ...history,
  ]);
});

test("a chart with 100 regions keeps 32 steps in less room than two that are written out", () => {
  const state = (moved: number) =>
    Array.from({ length: 100 }, (_, region) => `Installing.part${region}.${region < moved ? "Ready" : "Waiting"}`).join(
      ", ",
    );
  const at = new Date(EPOCH).toISOString();
  const entries = Array.from({ length: 32 }, (_, index) => ({
    at,
    event: "e",
    from: state(index),
    to: state(index + 1),
  }));
  const stored = build(entries, 32);
  expect([stored.history.length, readTimeline(stored).length]).toEqual([1, 32]);
  expect(JSON.stringify(stored.packedHistory).length).toBeLessThan(JSON.stringify(entries.slice(-2)).length);
});

test.for([
  7,
  { names: [], steps: "0,0,-,1" },
  { names: ["a"], steps: "!,0,-,0" },
  { names: ["a"], steps: ";".repeat(50) },
  { names: ["a".repeat(500_000)], steps: `0,0,-,${"0.".repeat(200_000)}0` },
])("a damaged packed history costs only its own steps (%#)", (packedHistory) => {
  const harness = toggle(started(machine), 10);
  harness.status.machine.packedHistory = packedHistory;
  harness.restart();
  expect(timelineOf(toggle(harness, 1)).map(({ afterGap }) => afterGap ?? false)).toEqual([
    true,
    ...Array(8).fill(false),
  ]);
});

test("release 0.1 can read the checkpoint, and what it writes back opens with a gap", () => {
  // That release checks `format` and `history` like this, and drops the members that it does not know.
  const entry = z.object({ at: z.iso.datetime(), event: z.string(), from: z.string().optional(), to: z.string() });
  const reader = z.object({ format: z.literal(1), version: z.int(), state: z.string(), history: z.array(entry) });
  const harness = toggle(started(machine), 40);
  harness.send("Stop");
  const timeline = readTimeline(parseCheckpoint(reader.parse(harness.status.machine)));
  expect(timeline.map(({ from, to }) => `${from} ${to}`)).toEqual(Array(4).fill(["Off On", "On Off"]).flat());
  expect(timeline[0]?.afterGap).toBe(true);
});

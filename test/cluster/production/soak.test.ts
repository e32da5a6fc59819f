import { expect, test } from "vitest";
import { audit, countMostAtOnce } from "../../../bench/soak/journal.ts";
import { soak } from "../../../bench/soak/soak.ts";

test("a short soak with each fault: every object converges, no finished task runs again, and nothing is left", async () => {
  const { wrong, faults, tasks, mostHolders } = await soak({
    seed: 1,
    objects: 30,
    seconds: 8,
    calm: 1.5,
    onProgress() {},
  });
  expect(wrong).toEqual({
    unconverged: [],
    reruns: [],
    finalizers: [],
    children: [],
    exits: [],
    overLimit: [],
    permitsLeft: [],
  });
  expect(Math.min(mostHolders.stored, mostHolders.working)).toBeGreaterThan(1);
  expect(Object.keys(faults)).toHaveLength(5);
  expect(tasks).toBeGreaterThan(90);
}, 300_000);

test("the audit tells a task that was cut off from one that had finished", () => {
  const start = { event: "start", uid: "a", finished: 0, task: "write", runId: "1" } as const;
  const renamed = { ...start, runId: "2" };
  expect(audit([start, start])).toEqual({ tasks: 1, repeats: 1, reruns: [] });
  expect(audit([start, { event: "stored", uid: "a", finished: 1 }, start]).reruns).toEqual([start]);
  expect(audit([start, renamed]).reruns).toEqual([renamed]);
});

test("the audit counts the attempts that were at work at once, without those that were killed", () => {
  const line = (event: "start" | "end", runId: string) => ({ event, runId, uid: runId, finished: 0, task: "confirm" });
  const [a, b] = [[line("start", "a"), line("end", "a")] as const, [line("start", "b"), line("end", "b")] as const];
  expect(countMostAtOnce([line("start", "killed"), ...a, ...b], "confirm")).toBe(1);
  expect(countMostAtOnce([a[0], ...b, a[1]], "confirm")).toBe(2);
});

import { expect, test } from "vitest";
import { NoAnswer, toApiError } from "../../../src/kube/errors.ts";
import { ReconcileScheduler } from "../../../src/runtime/actor/reconcile-scheduler.ts";
import { PriorityWorkQueue } from "../../../src/runtime/priority-work-queue.ts";
import { createVirtualTime } from "./support.ts";

const refusal = (code: number) => toApiError(code, { kind: "Status", code, message: `refused with ${code}` });

/** `times` has the moment at which each reconcile began. */
function createScheduler(reconcile: (count: number) => unknown = () => {}) {
  const time = createVirtualTime();
  const { environment, dedupLog, log } = time;
  const times: number[] = [];
  const context = {
    controller: { name: "widget", resource: { kind: "Widget" } } as any,
    reconcileQueue: new PriorityWorkQueue(1, environment.clock),
    environment,
    dedupLog,
    metrics: undefined,
  };
  const scheduler = new ReconcileScheduler(context, {
    reconcile: async () => {
      await reconcile(times.push(environment.clock.now()));
    },
    logger: () => log,
  });
  return { ...time, scheduler, times };
}

const failing = (failures: number, error: unknown) => (count: number) =>
  count <= failures ? Promise.reject(error) : undefined;

test("any number of requests during a reconcile lead to one more, which does not overlap it", async () => {
  let finish = () => {};
  const { scheduler, times, advance } = createScheduler(
    (count) => count === 1 && new Promise<void>((r) => (finish = r)),
  );
  scheduler.request("change");
  await advance(10);
  for (const priority of ["recheck", "change", "result"] as const) scheduler.request(priority);
  await advance(10);
  expect(times).toEqual([0]);
  finish();
  await advance(60_000);
  expect([times, scheduler.isActive]).toEqual([[0, 20], false]);
});

test("a failed reconcile is retried with a doubling delay of at most 30 s, and is logged once", async () => {
  const { scheduler, times, advance, lines } = createScheduler(failing(9, refusal(500)));
  scheduler.request("change");
  await advance(200_000);
  const delays = times.slice(1).map((time, index) => time - times[index]!);
  expect(delays).toEqual([250, 500, 1000, 2000, 4000, 8000, 16_000, 30_000, 30_000]);
  expect(lines).toEqual([expect.stringContaining("Cannot update a Widget")]);
});

test("a success resets the delay", async () => {
  const { scheduler, times, advance } = createScheduler(
    (count) => [1, 2, 4].includes(count) && Promise.reject(refusal(500)),
  );
  scheduler.request("change");
  await advance(1000);
  scheduler.request("change");
  await advance(1000);
  expect(times).toEqual([0, 250, 750, 1000, 1250]);
});

test("a conflict is retried at once three times, then every second, and is not logged", async () => {
  const { scheduler, times, advance, lines } = createScheduler(failing(6, refusal(409)));
  scheduler.request("change");
  await advance(60_000);
  expect([times, lines]).toEqual([[0, 0, 0, 0, 1000, 2000, 3000], []]);
});

test("a request during a backoff waits for its end", async () => {
  const { scheduler, times, advance } = createScheduler(failing(1, new NoAnswer("timed out")));
  scheduler.request("change");
  await advance(100);
  scheduler.request("result");
  await advance(60_000);
  expect(times).toEqual([0, 250]);
});

test("a deadline replaces the one before, and is read from the wall clock", async () => {
  const { scheduler, times, advance, environment, wall } = createScheduler();
  scheduler.requestAt(environment.wallTime() + 1000);
  scheduler.requestAt(environment.wallTime() + 5000);
  wall.offset -= 2000;
  await advance(60_000);
  expect(times).toEqual([7000]);
});

test("caughtUp waits for the requests so far, and not for later ones", async () => {
  const finishers: (() => void)[] = [];
  const { scheduler, advance } = createScheduler(() => new Promise<void>((resolve) => finishers.push(resolve)));
  let hasCaughtUp = false;
  scheduler.request("recheck");
  void scheduler.caughtUp().then(() => (hasCaughtUp = true));
  await advance();
  scheduler.request("change");
  expect(hasCaughtUp).toBe(false);
  finishers[0]!();
  await advance();
  expect([hasCaughtUp, scheduler.isActive]).toEqual([true, true]);
});

test("after stop there is no retry, no deadline and no further reconcile", async () => {
  const { scheduler, times, advance, environment } = createScheduler(failing(1, refusal(500)));
  scheduler.request("change");
  await advance();
  scheduler.stop();
  scheduler.request("change");
  scheduler.requestAt(environment.wallTime() + 1000);
  await advance(60_000);
  expect([times, scheduler.isActive]).toEqual([[0], false]);
});

import { asyncScheduler } from "rxjs";
import { expect, test } from "vitest";
import { type Priority, PriorityWorkQueue } from "../../../src/runtime/priority-work-queue.ts";

test("changes go before re-checks, and neither starves", async () => {
  const queue = new PriorityWorkQueue(1, asyncScheduler);
  const order: Priority[] = [];
  for (const priority of ["recheck", "change"] as const) {
    for (let count = 0; count < 100; count++) queue.push(priority, async () => void order.push(priority));
  }
  await expect.poll(() => order.length).toBe(200);
  expect(
    order
      .slice(0, 16)
      .map((priority) => priority[0])
      .join(""),
  ).toBe("cccccccrcccccccr");
});

test("results take every other turn while changes wait, and no priority starves", async () => {
  const queue = new PriorityWorkQueue(1, asyncScheduler);
  const order: Priority[] = [];
  for (const priority of ["recheck", "change", "result"] as const) {
    for (let count = 0; count < 100; count++) queue.push(priority, async () => void order.push(priority));
  }
  await expect.poll(() => order.length).toBe(300);
  const share = (priority: Priority) => order.slice(0, 80).filter((one) => one === priority).length;
  expect([share("result"), share("change"), share("recheck")]).toEqual([40, 30, 10]);
});

test("a long queue of jobs that never wait lets I/O through", async () => {
  const queue = new PriorityWorkQueue(4, asyncScheduler);
  let done = 0;
  for (let count = 0; count < 1000; count++) queue.push("recheck", async () => done++);
  await new Promise((resolve) => setImmediate(resolve));
  expect(done).toBeLessThan(1000);
  await expect.poll(() => done).toBe(1000);
});

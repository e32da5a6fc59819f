import { expect, test } from "vitest";
import { createMetrics } from "../../../src/runtime/observability/metrics.ts";
import { registerPermitGauges } from "../../../src/runtime/observability/permit-metrics.ts";

/** A pool with a stalled holder, and a waiter that asked at this time. */
function createPool(key: string, since: number): any {
  const local = [true, false].map((isGranted) => ({ object: { uid: `${isGranted}` }, runId: "1", isGranted }));
  const queue = new Map<string, object>([
    ["true/1", { hindrance: "stalled" }],
    ["false/1", { since: new Date(since).toISOString() }],
  ]);
  return { name: { name: "upgrades", key }, local, queue };
}

test("the keys beyond the first 50 share one series, and a pool that has emptied shows 0", async () => {
  const metrics = await createMetrics();
  const scrape = async () => (await metrics.registry.metrics()).match(/^kubactor_permit_.*/gm) ?? [];
  expect(await metrics.registry.metrics()).not.toContain("kubactor_permit");
  const update = registerPermitGauges(metrics);
  update(
    Array.from({ length: 1000 }, (_, index) => createPool(`zone-${index}`, index * 1000)),
    1_000_000,
  );
  expect(await scrape()).toHaveLength(51 * 5);
  expect(await scrape()).toEqual(
    expect.arrayContaining([
      'kubactor_permit_holders{permit="upgrades",key="zone-0",status="stalled"} 1',
      'kubactor_permit_holders{permit="upgrades",key="(other)",status="stalled"} 950',
      'kubactor_permit_waiters{permit="upgrades",key="(other)"} 950',
      'kubactor_permit_longest_wait_seconds{permit="upgrades",key="(other)"} 950',
    ]),
  );

  update([createPool("new", 0)], 1000);
  expect((await scrape()).filter((line) => !line.endsWith(" 0") && !line.includes("(other)"))).toEqual([]);
  expect(await scrape()).toHaveLength(51 * 5);
});

import { strictEqual } from "node:assert";
import { ConfigMap } from "kubactor";
import { type Cluster, explore, type Scenario, simulate } from "kubactor/testing";
import type { ClaimContext } from "../machines/terraform/context.ts";
import terraform from "../machines/terraform/index.ts";
import { TFApplyClaim } from "../machines/terraform/resource.ts";
import website from "../machines/website/index.ts";
import { Website } from "../machines/website/resource.ts";
import type { Benchmark, Figures } from "./harness.ts";

const UPDATES: Record<string, ClaimContext> = {
  adopt: {},
  check: {},
  initialize: {},
  plan: { plan: { hash: "1", commit: "c0ffee", resource: { added: 1 } } },
  verifyPlan: { mayOwn: true },
  apply: { apply: "Apply complete!" },
  destroy: { destroy: "Destroy complete!" },
  forget: {},
};
const [WARM_UP, LIFECYCLES, EXPLORATIONS] = [30, 100, 10];

/** From the start of the operator to the claim's deletion. */
async function lifecycle(): Promise<void> {
  const cluster = await simulate(terraform, { options: { runner: "local" } });
  for (const [task, updates] of Object.entries(UPDATES)) {
    cluster.replace(TFApplyClaim, task, () => ({ outcome: "succeeded", updates }));
  }
  const spec = { type: "public", url: "https://example.com/code.git", version: "1" } as const;
  await cluster.create(TFApplyClaim, { metadata: { name: "claim" }, spec });
  for (const command of ["Approve", "Plan", "Apply"] as const) await cluster.send(TFApplyClaim, "claim", command);
  await cluster.until(TFApplyClaim, "claim", "Applied");
  await cluster.edit(TFApplyClaim, "claim", { spec: { destroy: true } });
  await cluster.until(TFApplyClaim, "claim", "Destroyed");
  await cluster.delete(TFApplyClaim, "claim");
  await cluster.untilGone(TFApplyClaim, "claim");
  await cluster.stop();
}

async function publish(cluster: Cluster): Promise<void> {
  await cluster.create(Website, { metadata: { name: "hello" }, spec: { html: "one" } });
}

async function publishAndChange(cluster: Cluster): Promise<void> {
  await publish(cluster);
  await cluster.edit(Website, "hello", { spec: { html: "two" } });
  strictEqual((await cluster.get(ConfigMap, "hello"))?.data?.["index.html"], "two");
}

/** The milliseconds for each unit of work, of which `action` returns how many it has done. */
async function cost(times: number, action: () => Promise<number>): Promise<{ wall: number; cpu: number }> {
  const [start, usage] = [performance.now(), process.cpuUsage()];
  let units = 0;
  for (let count = 0; count < times; count++) units += await action();
  const { user, system } = process.cpuUsage(usage);
  return { wall: (performance.now() - start) / units, cpu: (user + system) / 1000 / units };
}

export const simulation: Benchmark = {
  name: "simulation",
  async run(): Promise<Figures> {
    const once = (): Promise<number> => lifecycle().then(() => 1);
    const exploring = (scenario: Scenario) => async (): Promise<number> => (await explore(website, scenario)).schedules;
    const first = await cost(1, once);
    await cost(WARM_UP, once);
    const claim = await cost(LIFECYCLES, once);
    const cold = await cost(1, exploring(publishAndChange));
    const changed = await cost(EXPLORATIONS, exploring(publishAndChange));
    const published = await cost(EXPLORATIONS, exploring(publish));
    return {
      "Terraform lifecycle, the first (ms)": first.wall,
      "Terraform lifecycle (ms)": claim.wall,
      "Terraform lifecycle (ms of CPU)": claim.cpu,
      "Website created and changed, first exploration (schedules/s)": 1000 / cold.wall,
      "Website created and changed (schedules/s)": 1000 / changed.wall,
      "Website created and changed (schedules/s of CPU)": 1000 / changed.cpu,
      "Website created (schedules/s)": 1000 / published.wall,
      "Website created (schedules/s of CPU)": 1000 / published.cpu,
    };
  },
};

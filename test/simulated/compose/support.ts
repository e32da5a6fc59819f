import { defineResource } from "kubactor";
import { type Simulation, simulate } from "kubactor/testing";
import { onTestFinished } from "vitest";
import { z } from "zod";

export const Farm = defineResource({
  group: "example.com",
  version: "v1",
  kind: "Farm",
  spec: z.object({ size: z.int().default(1), note: z.string().optional() }),
  commands: { Go: z.undefined(), Stop: z.undefined(), Poke: z.string() },
});

/** Starts the controllers, and creates the Farm `a`. */
export async function startFarm(subject: Parameters<typeof simulate>[0], spec: object = {}) {
  const cluster: Simulation = await simulate(subject);
  onTestFinished(() => cluster.stop());
  await cluster.create(Farm, { metadata: { name: "a" }, spec });
  const status = async (): Promise<any> => (await cluster.get(Farm, "a"))!.status;
  const condition = async (type = "Ready") => (await status()).conditions.find((one: any) => one.type === type);
  /** How many writes `action` leads to. */
  const countWrites = async (action: () => Promise<unknown>) => {
    const { length } = cluster.trace();
    await action();
    return (
      cluster
        .trace()
        .slice(length)
        .match(/ s {3}(write|apply|create|patch|delete) /g)?.length ?? 0
    );
  };
  return { cluster, status, condition, countWrites };
}

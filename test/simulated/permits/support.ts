import { defineController, defineResource } from "kubactor";
import { type Simulation, simulate } from "kubactor/testing";
import { onTestFinished } from "vitest";
import { setup } from "xstate";
import { z } from "zod";

export const Host = defineResource({
  group: "example.com",
  version: "v1",
  kind: "Host",
  spec: z.object({
    zone: z.string().optional(),
    rank: z.int().optional(),
    window: z.object({ cron: z.string(), duration: z.string(), timeZone: z.string().optional() }).optional(),
  }),
  commands: { Finish: z.undefined(), Halt: z.undefined(), Again: z.undefined() },
});

/** A Host upgrades under the permit until it is told to finish. */
export function createUpgrader(limit: number, upgrade: Parameters<typeof Host.task>[0] = () => {}) {
  const turn = Host.permit({
    name: "upgrades",
    limit,
    key: ({ spec }) => spec.zone,
    ...(limit !== Infinity && { rank: ({ spec }: any) => spec.rank }),
    window: ({ spec }) => spec.window,
  });
  const machine = setup({ types: Host.types(), actors: { turn, upgrade: Host.task(upgrade) } }).createMachine({
    context: ({ input }) => input,
    initial: "Upgrading",
    states: {
      Upgrading: {
        invoke: { src: "turn", onDone: ".Working" },
        on: { Finish: "Done", Halt: ".Halted" },
        initial: "Queued",
        states: { Queued: {}, Working: { invoke: { src: "upgrade" } }, Halted: { tags: "stalled" } },
      },
      Done: { tags: "ready", on: { Again: "Upgrading.Working" } },
    },
  });
  return defineController({ resource: Host, machine });
}

export async function startHosts(subject: Parameters<typeof simulate>[0], hosts: Record<string, object>) {
  const cluster: Simulation = await simulate(subject);
  onTestFinished(() => cluster.stop());
  const add = async (name: string, spec: object = {}) => {
    await cluster.create(Host, { metadata: { name }, spec });
    await cluster.advance(1000);
  };
  for (const [name, spec] of Object.entries(hosts)) await add(name, spec);
  const working = async () =>
    (await cluster.list(Host))
      .filter(({ status }: any) => status.machine?.state.Upgrading === "Working")
      .map(({ metadata }) => metadata.name);
  const message = async (name: string) => (await cluster.get(Host, name))!.status!.conditions![0]!.message;
  const pause = (name: string, value: string | null) =>
    cluster.edit(Host, name, { metadata: { annotations: { "kubactor.dev/paused": value } } });
  return { cluster, add, working, message, pause };
}

import { EndpointSlice, Endpoints } from "kubactor";
import { expect } from "vitest";
import { endpointsController } from "../../../machines/endpoints/controller.ts";
import { createPolicy } from "../../../machines/endpoints/plan/policy.ts";
import { network } from "../../../machines/endpoints/probes/send.ts";
import { MONOTONIC_CLOCK } from "../../../machines/endpoints/probing/clock.ts";
import { Prober } from "../../../machines/endpoints/probing/prober.ts";
import { createWorld } from "../../support/world.ts";

/** The controller on the real API server. A probe of a host goes to its port in `routes` on loopback, or nowhere. */
export async function setUp(routes: Record<string, { port: number }> = {}) {
  const world = await createWorld();
  const transport = network(({ host }) => ({ host: "127.0.0.1", port: routes[host]!.port }));
  const controller = () =>
    endpointsController(createPolicy(), new Prober({ transport, clock: MONOTONIC_CLOCK, limit: 16 }));
  await world.install(controller());

  const slices = async () => (await world.admin.list({ kind: EndpointSlice, namespace: world.namespace })) as any[];
  const line = (host: string, { name = "", port, protocol }: any) => `${name} ${host} ${port}/${protocol}`;
  const published = async (name: string) => ({
    endpoints: ((await world.get(Endpoints, name))?.subsets ?? [])
      .flatMap(({ addresses, ports }: any) =>
        addresses.flatMap(({ ip }: any) => ports.map((port: any) => line(ip, port))),
      )
      .sort(),
    slices: (await slices())
      .filter(({ metadata }) => metadata.labels["kubernetes.io/service-name"] === name)
      .flatMap(({ endpoints, ports }) => endpoints.map(({ addresses }: any) => line(addresses[0], ports[0])))
      .sort((a, b) => (a < b ? -1 : 1)),
  });
  return {
    world,
    slices,
    launch: async () => {
      const running = await world.launch(controller());
      await running.started;
      return running;
    },
    /** Waits until the Endpoints and the slices both list just these. */
    untilPublished: (lines: string[], name = "db") =>
      expect.poll(() => published(name), { interval: 100 }).toEqual({ endpoints: lines, slices: lines }),
  };
}

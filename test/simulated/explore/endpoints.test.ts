import { EndpointSlice, Endpoints } from "kubactor";
import { explore } from "kubactor/testing";
import { expect, test } from "vitest";
import { endpointsOperator } from "../../../machines/endpoints/operator.ts";
import { ClusterEndpoint } from "../../../machines/endpoints/resource.ts";
import { A, addressesIn, B, listed, portsOf, ScriptedHosts } from "../../unit/endpoints/scripted-hosts.ts";

test("one host comes and leaves while the other serves on, under every fault", async () => {
  const { schedules } = await explore<ScriptedHosts>(
    ({ clock, outside }) => endpointsOperator(outside.transport(clock), clock),
    async (cluster, script) => {
      const ports = [...portsOf([A], { tcpSocket: undefined }), ...portsOf([B], { failureThreshold: 1 })];
      await cluster.create(ClusterEndpoint, { metadata: { name: "db" }, spec: { periodSeconds: 1, ports } });
      await cluster.until(ClusterEndpoint, "db", "Healthy");
      cluster.invariant(
        "the healthy host serves",
        ({ get, list }) =>
          addressesIn(get(Endpoints, "db")).includes(A) && list(EndpointSlice)[0]?.endpoints?.[0]?.addresses[0] === A,
      );
      script.set(B, "refused");
      // By its path, since a write that is being retried has this phase too.
      await cluster.until(ClusterEndpoint, "db", "Serving.Settled.UnHealthy");
      expect(await listed(cluster)).toEqual([A]);
    },
    { outside: () => new ScriptedHosts(), combined: 10, volatile: ["EndpointSlice.metadata.generation"] },
  );
  expect(schedules).toBeGreaterThan(70);
});

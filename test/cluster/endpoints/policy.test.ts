import { Endpoints, Node } from "kubactor";
import { expect, onTestFinished, test } from "vitest";
import { endpointsController } from "../../../machines/endpoints/controller.ts";
import { discoverServiceRanges } from "../../../machines/endpoints/plan/cluster-ranges.ts";
import { createPolicy } from "../../../machines/endpoints/plan/policy.ts";
import { MONOTONIC_CLOCK } from "../../../machines/endpoints/probing/clock.ts";
import { Prober } from "../../../machines/endpoints/probing/prober.ts";
import { ClusterEndpoint } from "../../../machines/endpoints/resource.ts";
import { connect } from "../../../src/kube/transport/connect.ts";
import { addressesIn, portsOf, ScriptedHosts } from "../../unit/endpoints/scripted-hosts.ts";
import { createWorld, unique, type World } from "../../support/world.ts";

// The probes are scripted, so nothing is sent to any of these addresses.
const [SERVICE, ALLOWED_SERVICE, POD, OUTSIDE] = ["10.96.0.10", "10.96.7.7", "10.213.1.7", "192.0.2.1"];

async function discover(world: World) {
  const connection = await connect({ kubeconfig: world.kubeconfigFor() });
  onTestFinished(() => connection.close());
  return discoverServiceRanges(connection);
}

test("hosts in the cluster's Service and Pod ranges are neither probed nor published, as Nodes come and go", async () => {
  const world = await createWorld();
  const script = new ScriptedHosts();
  const prober = new Prober({ transport: script.transport(MONOTONIC_CLOCK), clock: MONOTONIC_CLOCK, limit: 16 });
  const policy = createPolicy({ allow: ["0.0.0.0/0", ALLOWED_SERVICE] });
  await world.start(endpointsController(policy, prober, await discover(world)));
  const published = async () => addressesIn(await world.get(Endpoints, "db")).sort();

  await world.create(ClusterEndpoint, "db", { spec: { ports: portsOf([SERVICE, ALLOWED_SERVICE, POD, OUTSIDE]) } });
  await expect.poll(published).toEqual([POD, ALLOWED_SERVICE, OUTSIDE]);

  const node = unique("node");
  await world.create(Node, node, { spec: { podCIDRs: ["10.213.1.0/24"] } });
  await expect.poll(published).toEqual([ALLOWED_SERVICE, OUTSIDE]);
  const message = expect.stringContaining(`${POD} is denied by the operator's address policy`);
  await world.untilCondition(ClusterEndpoint, "db", "SyncEndpointReady", { message });
  expect([script.times(SERVICE).length, script.times(POD).length]).toEqual([0, 1]);

  await world.delete(Node, node);
  await expect.poll(published).toEqual([POD, ALLOWED_SERVICE, OUTSIDE]);
});

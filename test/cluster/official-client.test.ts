import { Deployment, Pod, ServiceAccount, type TaskArgs } from "kubactor";
import { expect, onTestFinished, test } from "vitest";
import { connect } from "../../src/kube/transport/connect.ts";
import { defineWidget } from "../support/widget.ts";
import { createWorld, gate } from "../support/world.ts";

const { Widget, looping } = defineWidget();
const podSpec = { containers: [{ name: "main", image: "none" }] };

test("a task scales a Deployment and evicts a Pod through their subresources, over TLS", async () => {
  const world = await createWorld();
  const labels = { app: "web" };
  const spec = { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: podSpec } };
  await world.create(Deployment, "web", { spec });
  await world.create(ServiceAccount, "runner");
  await world.create(Pod, "old", { spec: { ...podSpec, serviceAccountName: "runner" } });
  const work = async ({ kube, resource }: TaskArgs<any>) => {
    const { AppsV1Api, CoreV1Api } = await import("@kubernetes/client-node");
    const config = await kube.clientConfig();
    const { namespace } = resource.metadata;
    const scale = { metadata: { name: "web", namespace }, spec: { replicas: 3 } };
    await config.makeApiClient(AppsV1Api).replaceNamespacedDeploymentScale({ name: "web", namespace, body: scale });
    await config
      .makeApiClient(CoreV1Api)
      .createNamespacedPodEviction({ name: "old", namespace, body: { metadata: { name: "old" } } });
  };
  const connection = await connect({ kubeconfig: world.cluster.kubeconfig });
  onTestFinished(() => connection.close());
  await world.start(looping(work), { connection });
  await world.create(Widget, "a");
  await world.untilPhase(Widget, "a", "Ready");
  expect((await world.get(Deployment, "web")).spec.replicas).toBe(3);
  expect(await world.get(Pod, "old")).toBeUndefined();
});

test("a credential that a task's error quotes is hidden", async () => {
  const world = await createWorld();
  const work = async ({ kube }: TaskArgs<any>) => {
    const options: { headers?: Record<string, string> } = {};
    await (await kube.clientConfig()).applyToHTTPSOptions(options);
    throw new Error(`Refused: ${options.headers?.Authorization}`);
  };
  await world.start(looping(work));
  await world.create(Widget, "a");
  await world.untilCondition(Widget, "a", "Ready", { message: "Refused: Bearer [hidden]" });
  expect(JSON.stringify(world.logs)).not.toContain(world.cluster.token);
});

test("the client sends nothing once the Lease is over, even before the task is aborted", async () => {
  const world = await createWorld();
  let isOver = false;
  const outcome = gate<unknown>();
  const work = async ({ kube }: TaskArgs<any>) => {
    const { VersionApi } = await import("@kubernetes/client-node");
    const api = (await kube.clientConfig()).makeApiClient(VersionApi);
    const { major } = await api.getCode();
    isOver = true;
    outcome.open([major, await api.getCode().catch((error: Error) => error.message)]);
  };
  await world.start(looping(work), { lease: { begun: Promise.resolve(), isOver: () => isOver } });
  await world.create(Widget, "a");
  expect(await outcome.passed).toEqual(["1", "This process has lost its Lease."]);
});

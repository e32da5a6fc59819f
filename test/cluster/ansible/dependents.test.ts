import { ConfigMap, Deployment, Redactor } from "kubactor";
import { expect, onTestFinished, test } from "vitest";
import { createAnsibleController } from "../../../machines/ansible/controller.ts";
import { Relay } from "../../../machines/ansible/proxy/relay.ts";
import { connect } from "../../../src/kube/transport/connect.ts";
import { installCrd } from "../../../src/kube/client/install.ts";
import { kindIn } from "../../fixtures/ansible/kinds.ts";
import { createSettings } from "../../simulated/explore/ansible-world.ts";
import { createWorld, unique } from "../../support/world.ts";

type Send = (method: string, path: string, body: object) => Promise<number>;

/** The real controller and relay, with a function in place of Ansible. */
async function setUp(playbook: (send: Send, namespace: string) => Promise<unknown>) {
  const world = await createWorld();
  const group = `${unique("ansible")}.example.com`;
  const Site = kindIn(group, "Site");
  await installCrd(world.admin, Site.crd);
  const connection = await connect({ kubeconfig: world.cluster.kubeconfig });
  onTestFinished(() => connection.close());
  const relay = new Relay(connection, true);
  let runs = 0;
  const controller = createAnsibleController(
    createSettings({ group }),
    async ({ resource: owner, observer, signal }) => {
      runs++;
      await playbook(async (method, path, given) => {
        const headers = { "content-type": method === "PATCH" ? "application/merge-patch+json" : "application/json" };
        const call = { method, path, headers, body: Buffer.from(JSON.stringify(given)), signal };
        return (await relay.forward(call, { owner, observer, signal, secrets: new Redactor() })).status;
      }, world.namespace);
      return {};
    },
  );
  await world.launch(controller);
  return { world, Site, runs: () => runs };
}

test("a dependent is still repaired when its watch failed at first", async () => {
  const { world, Site } = await setUp((send, namespace) =>
    send("POST", `/api/v1/namespaces/${namespace}/configmaps`, { metadata: { name: "page" } }),
  );
  const recover = world.proxy.intercept(
    ({ url }) => url.includes("/configmaps"),
    (request) => request.answer(500),
  );
  await world.create(Site, "web");
  await world.untilPhase(Site, "web", "Running");
  recover();
  await world.delete(ConfigMap, "page");
  await expect.poll(() => world.get(ConfigMap, "page")).toBeDefined();
});

test("a playbook's own write to `scale` starts no run, and a stranger's does", async () => {
  const labels = { app: "web" };
  const template = { metadata: { labels }, spec: { containers: [{ name: "web", image: "web" }] } };
  const { world, Site, runs } = await setUp(async (send, namespace) => {
    const path = `/apis/apps/v1/namespaces/${namespace}/deployments`;
    await send("POST", path, { metadata: { name: "web" }, spec: { selector: { matchLabels: labels }, template } });
    expect(await send("PATCH", `${path}/web/scale`, { spec: { replicas: 3 } })).toBe(200);
  });
  await world.create(Site, "web");
  await world.untilPhase(Site, "web", "Running");
  await world.settled({ tasksToo: true });
  expect(runs()).toBe(1);

  await world.kubectl("scale", "deployment", "web", "--replicas=5");
  await world.until(Deployment, "web", { spec: { replicas: 3 } });
  await world.settled({ tasksToo: true });
  expect(runs()).toBe(2);
});

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Namespace, Pod } from "kubactor";
import { expect, inject, onTestFinished } from "vitest";
import { parseAllDocuments } from "yaml";
import { WEBHOOK_CONFIGURATION } from "../../src/runtime/webhooks/configuration.ts";
import { startBalancer } from "./balancer.ts";
import { runCli, startCli } from "./cli.ts";
import type { World } from "./world.ts";

/**
 * Applies what `kubactor manifests` prints, into a namespace of its own at the restricted level. The API server admits
 * each Pod for real. Its arguments are then run as a process, with its service account's token, and on loopback.
 */
export async function deploy(world: World, args: string[], env: NodeJS.ProcessEnv = {}) {
  const home = await world.addNamespace();
  const labels = { "pod-security.kubernetes.io/enforce": "restricted" };
  await world.patch(Namespace, home, { metadata: { labels } });
  const { stdout, stderr, code } = await runCli([
    "manifests",
    ...args,
    "--image",
    "example.com/operator:1",
    "-n",
    home,
  ]);
  expect(code, stderr).toBe(0);
  const file = join(world.folder, "manifests.yaml");
  const objects = parseAllDocuments(stdout, { version: "1.1" }).map((document) => document.toJS());
  const configuration = objects.find(({ kind }) => kind === WEBHOOK_CONFIGURATION.kind);
  const balancer = await startBalancer();
  writeFileSync(file, configuration ? routeToLoopback(objects, balancer.port) : stdout);
  const apply = () => world.kubectl("-n", "", "apply", "--server-side", "--force-conflicts", "-f", file);
  await apply();
  if (configuration) {
    onTestFinished(async () => {
      await world.delete(WEBHOOK_CONFIGURATION, configuration.metadata.name);
    });
  }
  const crds = objects.filter(({ kind }) => kind === "CustomResourceDefinition");
  await world.established(...crds.map(({ metadata }) => metadata.name));
  return { home, objects, balancer, apply, ...(await preparePods(world, { home, objects, balancer }, env)) };
}

/** Lets a test start the Pods of a workload that has been applied. */
export async function preparePods(
  world: World,
  { home, objects, balancer }: { home: string; objects: any[]; balancer: Awaited<ReturnType<typeof startBalancer>> },
  env: NodeJS.ProcessEnv = {},
) {
  const configuration = objects.find(({ kind }) => kind === WEBHOOK_CONFIGURATION.kind);
  const { metadata, spec } = objects.find((object) => object.spec?.template).spec.template;
  const token = (await world.kubectl("create", "token", spec.serviceAccountName, "-n", home)).trim();

  async function startPod(name: string, { flags = [] as string[], awaited = "Leading" } = {}) {
    await world.create(Pod, name, { metadata, spec }, home);
    const expanded = (text: string) => text.replace(/\$\$|\$\(POD_NAME\)/g, (found) => (found === "$$" ? "$" : name));
    const local = spec.containers[0].args.map((text: string) => expanded(text).replace(/=0\.0\.0\.0:\d+$/, "=:0"));
    const running = startCli([...local, ...(configuration ? ["--webhook-bind-address=:0"] : []), ...flags], {
      KUBECONFIG: world.kubeconfigFor(token, home),
      PATH: inject("path"),
      HOME: world.folder,
      NODE_OPTIONS: spec.containers[0].env.find((variable: any) => variable.name === "NODE_OPTIONS")?.value,
      ...env,
    });
    if (configuration) {
      await running.untilSays("Serving webhooks");
      const leave = balancer.add(JSON.parse(/.*Serving webhooks.*/.exec(running.output.stderr)![0]).port);
      void running.ended.then(leave);
    }
    await running.untilSays(awaited);
    const [port, metricsPort] = running.output.stderr.split("\n", 2).map((line) => JSON.parse(line).port);
    const readMetrics = async () => (await fetch(`http://127.0.0.1:${metricsPort}/metrics`)).text();
    return {
      ...running,
      metricsPort,
      readMetrics,
      /** Waits until its metrics show no queued reconcile and no running task, and no reconcile since the last reading. */
      async settled() {
        let last: string | undefined;
        const isSettled = async () => {
          const metrics = await readMetrics();
          const [before, reconciles] = [last, metrics.match(/^controller_runtime_reconcile_total.*/gm)?.join()];
          last = reconciles;
          const isBusy = /^(workqueue_depth|controller_runtime_active_workers)\S* [1-9]/m.test(metrics);
          return !isBusy && reconciles !== undefined && reconciles === before;
        };
        await expect.poll(isSettled).toBe(true);
      },
      /** It has been refused nothing, is ready, and ends in good order. */
      async expectContent() {
        await expect.poll(async () => (await fetch(`http://127.0.0.1:${port}/readyz`)).text()).toBe("ok");
        const ended = await running.kill("SIGTERM");
        expect([ended.code, ended.stderr.match(/.*(forbidden|Cannot hand over).*/g)]).toEqual([0, null]);
      },
    };
  }
  return { token, startPod };
}

/** Nothing routes a Service's address here. So the webhooks' Service becomes an alias of loopback, and they get this port. */
function routeToLoopback(objects: any[], port: number) {
  const toBalancer = (key: string, value: any) =>
    key === "clientConfig" ? { service: { ...value.service, port } } : value;
  const toAlias = (object: any) =>
    object.kind === "Service" && object.metadata.name.endsWith("-webhook")
      ? { ...object, spec: { ports: object.spec.ports, type: "ExternalName", externalName: "localhost" } }
      : object;
  return JSON.stringify({ apiVersion: "v1", kind: "List", items: objects.map(toAlias) }, toBalancer);
}

import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import {
  ConfigMap,
  DaemonSet,
  Deployment,
  Job,
  PersistentVolumeClaim,
  Pod,
  Secret,
  Service,
  StatefulSet,
} from "kubactor";
import type { RunPod } from "kubactor/testing";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import blog, { Blog } from "../../machines/game/blog/index.ts";
import { findNotReadyReason } from "../../src/resource/readiness.ts";
import { type LocalControlPlane, startControlPlane } from "../../src/testing/control-plane/control-plane.ts";
import { startLocalNode } from "../../src/testing/node/local-node.ts";
import { runOn } from "../../src/testing/real.ts";
import { createWorld, gate, type World } from "../support/world.ts";

const ANNOTATION = "kubactor.dev/local-node";
const CLAIM = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } };
const runners = new Map<string | undefined, RunPod>();
let plane: LocalControlPlane;

beforeAll(async () => {
  plane = await startControlPlane({ runPod: (pod, context) => runners.get(pod.metadata.namespace)?.(pod, context) });
});
afterAll(() => plane.stop());

async function setUp(runPod?: RunPod) {
  const world = await createWorld(plane);
  if (runPod) runners.set(world.namespace, runPod);
  return world;
}

const podSpec = (container: object = {}, more: object = {}) => ({
  containers: [{ name: "main", image: "a:1", ...container }],
  ...more,
});
const workload = (app: string, more: object = {}) => ({
  spec: { selector: { matchLabels: { app } }, template: { metadata: { labels: { app } }, spec: podSpec() }, ...more },
});
const annotate = (value: string | null) => ({ metadata: { annotations: { [ANNOTATION]: value } } });
const listPods = (world: World) => world.admin.list({ kind: Pod, namespace: world.namespace }) as Promise<Pod[]>;
const untilUp = (world: World, kind: any, name: string) =>
  expect.poll(async () => findNotReadyReason(await world.get(kind, name))).toBeUndefined();
const untilWaiting = (world: World, name: string, waiting: object) =>
  world.until(Pod, name, { status: { containerStatuses: [{ state: { waiting } }] } });
const untilStopped = (signal: AbortSignal) => once(signal, "abort").then(() => 0);

/** A namespace of the shared control plane, whose controller manager has no workload controllers. */
async function setUpStandIns() {
  const world = await createWorld();
  const warnings: string[] = [];
  const { kubeconfig } = world.cluster;
  const warn = (line: string) => void warnings.push(line);
  const node = await startLocalNode({ kubeconfig, namespace: world.namespace, hasControllers: false, warn });
  onTestFinished(async () => {
    await node.stop();
    expect(warnings).toEqual([]);
  });
  return world;
}

describe.for([
  ["Kubernetes' controllers", () => setUp()],
  ["the stand-in controllers", setUpStandIns],
] as const)("with %s", ([, createOwnWorld]) => {
  test("workloads come up, roll out an edit, and take their Pods with them", async () => {
    const world = await createOwnWorld();
    const kinds = { web: Deployment, db: StatefulSet, agent: DaemonSet };
    const volumeClaimTemplates = [{ metadata: { name: "data" }, spec: CLAIM }];
    await world.create(Deployment, "web", workload("web", { replicas: 2 }));
    await world.create(StatefulSet, "db", workload("db", { replicas: 2, volumeClaimTemplates }));
    await world.create(DaemonSet, "agent", workload("agent"));
    for (const [name, kind] of Object.entries(kinds)) await untilUp(world, kind, name);
    await untilUp(world, PersistentVolumeClaim, "data-db-1");
    expect(new Set((await listPods(world)).map(({ status }) => status?.podIP)).size).toBe(5);

    const edit = { spec: { template: { spec: podSpec({ image: "a:2" }) } } };
    for (const [name, kind] of Object.entries(kinds)) await world.patch(kind, name, edit);
    for (const [name, kind] of Object.entries(kinds)) await untilUp(world, kind, name);
    await expect
      .poll(async () => (await listPods(world)).map(({ spec }) => spec?.containers[0]?.image))
      .toEqual(Array(5).fill("a:2"));

    await world.patch(Pod, "db-1", annotate("fail"));
    await world.until(StatefulSet, "db", { status: { readyReplicas: 1 } });
    await world.delete(PersistentVolumeClaim, "data-db-1");
    for (const [name, kind] of Object.entries(kinds)) await world.delete(kind, name);
    await expect.poll(() => listPods(world)).toEqual([]);
    await world.untilGone(PersistentVolumeClaim, "data-db-1");
  });

  test("a Job succeeds, fails by the annotation, or runs until its deadline", async () => {
    const world = await createOwnWorld();
    const spec = podSpec({}, { restartPolicy: "Never" });
    await world.create(Job, "good", { spec: { completions: 2, template: { spec } } });
    await world.create(Job, "bad", { spec: { backoffLimit: 0, template: { ...annotate("fail"), spec } } });
    await world.create(Job, "slow", { spec: { activeDeadlineSeconds: 2, template: { ...annotate("unready"), spec } } });
    await world.untilCondition(Job, "good", "Complete");
    expect((await world.get(Job, "good")).status.succeeded).toBe(2);
    await world.untilCondition(Job, "bad", "Failed", { reason: "BackoffLimitExceeded" });
    await world.untilCondition(Job, "slow", "Failed", { reason: "DeadlineExceeded" });
  });
});

test("a run waits for workloads with its clock stopped", async () => {
  await (await runOn(plane.kubeconfig, blog, {}, true)).play(async (cluster) => {
    await cluster.create(Blog, { metadata: { name: "diary" }, spec: { image: "blog:1" } });
    expect((await cluster.get(Deployment, "diary-web"))?.status?.availableReplicas).toBe(2);
    expect((await cluster.get(Blog, "diary"))?.status?.phase).toBe("Ready");
  });
});

test("runPod waits for references, and gets a command that needs only spawn", async () => {
  let seen: any;
  const world = await setUp(async (pod, { address, volumes, command }) => {
    const { args, env } = command();
    seen = { pod, address, volumes, args, env };
    expect(() => command("other")).toThrow("has no container other. It has: main.");
    const [code] = await once(spawn(args[0]!, args.slice(1), { env }), "exit");
    return code;
  });
  const container = {
    command: ["/bin/sh", "-c", "/bin/cat /etc/keys/password /etc/app.conf > $OUT; exit 3"],
    args: ["$(IP):$(X_mode)", "$$(IP) $(UNKNOWN)", "--dir=/data/wal,/database,/old/data,http://data/data"],
    envFrom: [{ prefix: "X_", configMapRef: { name: "settings" } }],
    env: [
      { name: "IP", valueFrom: { fieldRef: { fieldPath: "status.podIP" } } },
      { name: "APP", valueFrom: { fieldRef: { fieldPath: "metadata.labels['app']" } } },
      { name: "OUT", value: "/data/$(APP)" },
      { name: "PASSWORD", valueFrom: { secretKeyRef: { name: "keys", key: "password" } } },
      { name: "ABSENT", valueFrom: { configMapKeyRef: { name: "absent", key: "a", optional: true } } },
    ],
    volumeMounts: [
      { name: "data", mountPath: "/data" },
      { name: "keys", mountPath: "/etc/keys/" },
      { name: "settings", mountPath: "/etc/app.conf", subPath: "file" },
    ],
  };
  const volumes = [
    { name: "data", emptyDir: {} },
    { name: "keys", secret: { secretName: "keys" } },
    { name: "settings", configMap: { name: "settings", items: [{ key: "mode", path: "file" }] } },
  ];
  await world.create(ConfigMap, "settings", { data: { mode: "fast" } });
  const spec = podSpec(container, { volumes, restartPolicy: "Never" });
  await world.create(Pod, "a", { metadata: { labels: { app: "shop" } }, spec });
  await untilWaiting(world, "a", { message: "The Secret keys does not exist." });
  await world.create(Secret, "keys", { stringData: { password: "/data" } });

  const { status } = await world.untilPhase(Pod, "a", "Failed");
  const {
    address,
    volumes: { data },
  } = seen;
  expect(status.containerStatuses[0].state.terminated.exitCode).toBe(3);
  expect([status.podIP, seen.pod.status.podIP]).toEqual([address, address]);
  expect(seen.env).toEqual({ X_mode: "fast", IP: address, APP: "shop", OUT: `${data}/shop`, PASSWORD: "/data" });
  expect(seen.args.slice(3)).toEqual([
    `${address}:fast`,
    "$(IP) $(UNKNOWN)",
    `--dir=${data}/wal,/database,/old/data,http://data/data`,
  ]);
  expect(readFileSync(join(data, "shop"), "utf8")).toBe("/datafast");
  await world.delete(Pod, "a");
  await expect.poll(() => existsSync(data)).toBe(false);
});

test("a Pod is restarted by its policy, goes only after its process, and leaves its data to the claim", async () => {
  const found: boolean[] = [];
  const [aborted, ended] = [gate(), gate<number>()];
  const world = await setUp(async (_pod, { volumes, signal }) => {
    const file = join(volumes.data!, "file");
    found.push(existsSync(file));
    writeFileSync(file, "");
    if (found.length === 1) throw new Error("The first start fails.");
    await untilStopped(signal);
    aborted.open();
    return ended.passed;
  });
  const spec = podSpec({}, { volumes: [{ name: "data", persistentVolumeClaim: { claimName: "data" } }] });
  const start = async () => {
    await world.create(Pod, "a", { spec });
    await untilUp(world, Pod, "a");
  };
  await world.create(PersistentVolumeClaim, "data", { spec: CLAIM });
  await start();
  await world.until(Pod, "a", { status: { containerStatuses: [{ restartCount: 1, ready: true }] } });
  await world.delete(Pod, "a");
  await aborted.passed;
  await world.untilCondition(Pod, "a", "Ready", { status: "False" });
  ended.open(0);
  await world.untilGone(Pod, "a");

  await start();
  await world.patch(Pod, "a", annotate("fail"));
  await untilWaiting(world, "a", { reason: "CrashLoopBackOff" });
  await world.patch(Pod, "a", annotate(null));
  await untilUp(world, Pod, "a");

  await world.delete(PersistentVolumeClaim, "data");
  await world.delete(Pod, "a");
  await world.untilGone(PersistentVolumeClaim, "data");
  await world.untilGone(Pod, "a");
  await world.create(PersistentVolumeClaim, "data", { spec: CLAIM });
  await start();
  expect(found).toEqual([false, true, true, true, false]);
});

test.skipIf(process.platform !== "linux")("a Service forwards to the Pods whose probes pass", async () => {
  const healthy = new Set(["a"]);
  const world = await setUp(async ({ metadata: { name } }, { address, signal }) => {
    const server = createServer((request, response) => {
      response.writeHead(request.url === "/ready" && !healthy.has(name) ? 503 : 200, { connection: "close" }).end(name);
    }).listen(18_080, address);
    return untilStopped(signal).finally(() => server.close());
  });
  const ports = [{ name: "http", containerPort: 18_080 }];
  const addPod = (name: string, readinessProbe: object) =>
    world.create(Pod, name, { metadata: { labels: { app: "web" } }, spec: podSpec({ ports, readinessProbe }) });
  const addService = async (name: string, more: object = {}) => {
    const spec = { selector: { app: "web" }, ports: [{ port: 18_081, targetPort: "http" }], ...more };
    const { clusterIP } = (await world.create(Service, name, { spec })).spec;
    expect(clusterIP).toMatch(/^127\./);
    const ask = () =>
      fetch(`http://${clusterIP}:18081`).then(
        (response) => response.text(),
        () => "refused",
      );
    return async () => [...new Set([await ask(), await ask(), await ask()])].sort();
  };
  const [askReady, askAll] = [await addService("ready"), await addService("all", { publishNotReadyAddresses: true })];
  expect(await askReady()).toEqual(["refused"]);

  for (const name of ["a", "b"]) await addPod(name, { httpGet: { path: "/ready", port: "http" } });
  await addPod("c", { tcpSocket: { port: 18_080 } });
  await expect.poll(askAll).toEqual(["a", "b", "c"]);
  await expect.poll(askReady).toEqual(["a", "c"]);
  healthy.add("b").delete("a");
  await world.patch(Pod, "c", annotate("unready"));
  await expect.poll(askReady).toEqual(["b"]);
  await world.delete(Service, "all");
  await expect.poll(askAll).toEqual(["refused"]);
});

test("stopping the control plane aborts its Pods, and waits for them", async () => {
  let hasEnded = false;
  const world = await setUp(async (_pod, { signal }) => {
    await untilStopped(signal);
    hasEnded = (await world.get(Pod, "a")) !== undefined;
    return 0;
  });
  await world.create(Pod, "a", { spec: podSpec() });
  await untilUp(world, Pod, "a");
  await plane.stop();
  expect(hasEnded).toBe(true);
});

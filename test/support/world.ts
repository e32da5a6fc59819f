import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setImmediate as tick } from "node:timers/promises";
import { promisify } from "node:util";
import { type Controller, externalResource, Namespace } from "kubactor";
import { pino } from "pino";
import { expect, inject, onTestFinished, vi } from "vitest";
import { buildCrds } from "../../src/cli/commands/crds.ts";
import { installCrd } from "../../src/kube/client/install.ts";
import { Client } from "../../src/kube/client/client.ts";
import { connect } from "../../src/kube/transport/connect.ts";
import { realEnvironment, type Timing } from "../../src/kube/time.ts";
import { CRD } from "../../src/resource/crd/crd.ts";
import type { Kind } from "../../src/resource/object.ts";
import { type Runtime, type RuntimeOptions, startRuntime } from "../../src/runtime/runtime.ts";
import { Activity, hasCaughtUp } from "./activity.ts";
import { startProxy } from "./proxy.ts";

export const unique = (prefix: string) => `${prefix}-${randomBytes(4).toString("hex")}`;

/** A promise that the test resolves. */
export function gate<T = void>() {
  let open!: (value: T) => void;
  const passed = new Promise<T>((resolve) => {
    open = resolve;
  });
  return { open, passed };
}

/** Never settles by itself, and rejects when the signal is aborted. */
export const untilAborted = (signal: AbortSignal) =>
  new Promise<never>((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));

export const conditionOf = (object: any, type: string) =>
  object?.status?.conditions?.find((one: any) => one.type === type);

const QUICK: Partial<Timing> = { retry: [20, 200], taskRetry: [20, 200] };
const EVENT = externalResource("v1", "Event");

type Cluster = { server: string; token: string; caFile: string; kubeconfig: string; kubectl?: string };

/** One test's part of a real cluster: its own namespace, a fault proxy, and controllers that run behind it. */
export async function createWorld(cluster: Cluster = inject("cluster")) {
  const folder = mkdtempSync(join(tmpdir(), "kubactor-test-"));
  const proxy = await startProxy(cluster);
  const adminConnection = await connect({ kubeconfig: cluster.kubeconfig });
  const admin = new Client(adminConnection, realEnvironment());
  const logs: any[] = [];
  const activity = new Activity();
  const runtimes = new Set<Runtime>();
  const log = pino({ level: "info" }, { write: (line) => logs.push(JSON.parse(line)) });
  onTestFinished(({ task }) => {
    if (task.result?.state === "fail") console.log(logs.map(({ object = "", msg }) => `${object} ${msg}`).join("\n"));
    proxy.close();
    adminConnection.close();
    rmSync(folder, { recursive: true, force: true });
  });

  const addNamespace = async () => {
    const name = unique("test");
    await admin.request(Namespace, { name }, { method: "POST", body: { metadata: { name } } });
    return name;
  };
  const namespace = await addNamespace();

  /** A kubeconfig that leads through the proxy. */
  const kubeconfigFor = (token = cluster.token, home = namespace) => {
    const file = join(folder, unique("kubeconfig"));
    const config = {
      "current-context": "test",
      clusters: [{ name: "test", cluster: { server: proxy.url } }],
      users: [{ name: "test", user: { token } }],
      contexts: [{ name: "test", context: { cluster: "test", user: "test", namespace: home } }],
    };
    writeFileSync(file, JSON.stringify(config));
    return file;
  };

  const get = (kind: Kind, name: string, where = namespace) => admin.get<any>(kind, { name, namespace: where });
  const patch = (kind: Kind, name: string, body: object, subresource?: "status") =>
    admin.request<any>(kind, { name, namespace }, { method: "PATCH", patch: "merge", body, subresource });

  const world = {
    cluster,
    folder,
    namespace,
    proxy,
    admin,
    logs,
    addNamespace,
    kubeconfigFor,
    get,
    patch,
    errors: () => logs.filter(({ level }) => level >= 50).map(({ msg }) => msg as string),
    create: (kind: Kind, name: string, content: any = {}, where = namespace) => {
      const body = {
        apiVersion: kind.apiVersion,
        kind: kind.kind,
        ...content,
        metadata: { name, ...content.metadata },
      };
      return admin.request<any>(kind, { name, namespace: where }, { method: "POST", body });
    },
    patchStatus: (kind: Kind, name: string, status: object) => patch(kind, name, { status }, "status"),
    delete: (kind: Kind, name: string, where = namespace) =>
      admin.request(kind, { name, namespace: where }, { method: "DELETE" }),
    events: async () => (await admin.list({ kind: EVENT, namespace })) as any[],
    /** Waits until the object has these fields, and returns it. */
    async until(kind: Kind, name: string, fields: object) {
      let object: any;
      await expect.poll(async () => (object = await get(kind, name))).toMatchObject(fields);
      return object;
    },
    untilPhase: (kind: Kind, name: string, phase: string): Promise<any> =>
      world.until(kind, name, { status: { phase } }),
    untilGone: (kind: Kind, name: string, where = namespace) =>
      expect.poll(() => get(kind, name, where)).toBeUndefined(),
    /** Waits until the object has the condition with these fields, and returns the condition. */
    async untilCondition(kind: Kind, name: string, type: string, fields: object = { status: "True" }) {
      let condition: any;
      await expect.poll(async () => (condition = conditionOf(await get(kind, name), type))).toMatchObject(fields);
      return condition;
    },
    /** Sends a command as a person would, and returns its outcome. */
    async command(kind: Kind, name: string, type: string, rest: object = {}) {
      const id = unique("command");
      await world.patchStatus(kind, name, { command: { id, type, ...rest } });
      return (await world.until(kind, name, { status: { machine: { lastCommand: { id } } } })).status.machine
        .lastCommand;
    },
    /**
     * Waits until the controllers in this process have settled: their caches have caught up with the server, no request
     * is under way, the timers that were about to fire have fired, and none of that has led to another request.
     * What the test itself holds back does not count: a silenced watch, an intercepted request, or a task that waits.
     * With `tasksToo`, every task must have ended as well.
     */
    async settled({ tasksToo = false } = {}) {
      if (runtimes.size === 0) throw new Error("No controller runs in this process, so there is nothing to wait for.");
      const waitFor = (condition: () => boolean | Promise<boolean>) =>
        vi.waitUntil(condition, { timeout: 30_000, interval: 5 });
      const isIdle = () => activity.unanswered <= proxy.held() && !(tasksToo && activity.runningTasks > 0);
      const cachesHaveCaughtUp = async () => {
        const caches = [...runtimes].flatMap((runtime) => runtime.caches());
        for (const cache of caches.filter(({ isCurrent }) => isCurrent)) {
          const { plural } = await admin.locate(cache.spec.kind);
          if (!proxy.isSilenced(`/${plural}?`) && !(await hasCaughtUp(cache, admin))) return false;
        }
        return true;
      };
      for (let sent = -1; sent !== activity.sent; await tick()) {
        sent = activity.sent;
        await waitFor(isIdle);
        await waitFor(cachesHaveCaughtUp);
        await waitFor(activity.watchNearTimers());
        await waitFor(isIdle);
      }
    },
    async install(...controllers: Controller[]) {
      await Promise.all(buildCrds(controllers).map((crd) => installCrd(admin, crd)));
    },
    /** Starts controllers in this process, for this namespace unless told otherwise. */
    async launch(
      controllers: Controller | Controller[],
      { timing, token, ...options }: Partial<RuntimeOptions> & { timing?: Partial<Timing>; token?: string } = {},
    ) {
      const connection = await connect({ kubeconfig: kubeconfigFor(token) });
      const environment = realEnvironment({ ...QUICK, ...timing });
      const runtime = startRuntime([controllers].flat(), {
        connection: activity.trackRequests(connection),
        log,
        environment: { ...environment, clock: activity.trackTimers(environment.clock) },
        replaceWork: activity.trackTasks,
        scope: { namespaces: [namespace] },
        ...options,
      });
      runtimes.add(runtime);
      const stop = async (grace = 0) => {
        await runtime.stop(grace);
        connection.close();
      };
      onTestFinished(() => stop());
      return { started: runtime.started, runtime, stop };
    },
    /** Installs the CRDs, launches, and waits until the watches are open. */
    async start(controllers: Controller | Controller[], options?: Parameters<typeof world.launch>[1]) {
      await world.install(...[controllers].flat());
      const running = await world.launch(controllers, options);
      await running.started;
      return running;
    },
    /** `kubectl wait` cannot do this: it fails on a CRD that is so new that its conditions are still null. */
    async established(...crds: string[]) {
      for (const name of crds) {
        await expect
          .poll(async () => (await admin.request<any>(CRD, { name })).status?.conditions ?? [], { interval: 25 })
          .toContainEqual(expect.objectContaining({ type: "Established", status: "True" }));
      }
    },
    async kubectl(...args: string[]) {
      const flags = ["--kubeconfig", cluster.kubeconfig, "--cache-dir", folder, "-n", namespace];
      return (await promisify(execFile)(cluster.kubectl as string, [...flags, ...args])).stdout;
    },
  };
  return world;
}

export type World = Awaited<ReturnType<typeof createWorld>>;

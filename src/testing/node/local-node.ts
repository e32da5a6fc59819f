import { Subscription } from "rxjs";
import { Cache } from "../../kube/cache/cache.ts";
import { createListerWatcher, listAndWatch } from "../../kube/cache/list-watch.ts";
import { Client } from "../../kube/client/client.ts";
import { realEnvironment } from "../../kube/time.ts";
import { connect } from "../../kube/transport/connect.ts";
import { Node, PersistentVolumeClaim, Pod, Service } from "../../resource/built-in.ts";
import { messageOf } from "../../resource/errors.ts";
import type { Kind, KubeObject } from "../../resource/object.ts";
import { syncClaims } from "./claims.ts";
import { syncWorkloads, WORKLOAD_KINDS } from "./controllers/workloads.ts";
import { syncPods } from "./pods.ts";
import type { LoopbackRange } from "./processes/loopback-range.ts";
import { PodRunner } from "./processes/pod-runner.ts";
import type { RunPod } from "./processes/run-pod.ts";
import { ServiceProxy } from "./processes/service-proxy.ts";
import { SyncLoop } from "./sync-loop.ts";

export interface LocalNodeOptions {
  kubeconfig: string;
  /** Whether Kubernetes' own workload controllers run. If not, the node stands in for them. */
  hasControllers: boolean;
  /** Serves only this namespace, and registers no Node. */
  namespace?: string;
  /** What it takes to really run Pods. Their volumes are kept in `folder`. */
  processes?: { runPod: RunPod; range: LoopbackRange; folder: string } | undefined;
  /** Receives each problem once. */
  warn(this: void, line: string): void;
}

export interface LocalNode {
  /** Aborts the Pods that are really run, and resolves when they have ended. */
  stop(): Promise<void>;
}

const NODE_NAME = "kubactor";
const RETRY = 500;

/** Brings up the workloads of a real API server. */
export async function startLocalNode(options: LocalNodeOptions): Promise<LocalNode> {
  const { kubeconfig, hasControllers, namespace, processes } = options;
  const environment = realEnvironment({ retry: [100, 1000] });
  const connection = await connect({ kubeconfig });
  const client = new Client(connection, environment);
  if (!namespace) await registerNode(client);

  const warned = new Set<string>();
  const warn = (line: string): void => {
    if (!warned.has(line)) options.warn(line);
    warned.add(line);
  };
  const kinds = [
    Pod,
    PersistentVolumeClaim,
    ...(hasControllers ? [] : WORKLOAD_KINDS),
    ...(processes ? [Service] : []),
  ];
  const caches = new Map<Kind, Cache>(kinds.map((kind) => [kind, new Cache({ kind, namespace })]));
  const list = <T extends KubeObject>(kind: Kind<T>): T[] => (caches.get(kind)?.objects.list() ?? []) as T[];
  const runner = processes && new PodRunner({ ...processes, client, list, onChange: () => loop.wake() });
  const proxy = runner && new ServiceProxy(processes.range, () => runner.listRunning(), warn);
  const loop: SyncLoop = new SyncLoop({
    client,
    environment,
    list,
    plan(sync) {
      if (![...caches.values()].every(({ synced }) => synced.value)) return;
      proxy?.update(list(Service));
      runner?.update();
      syncClaims(sync);
      syncPods(sync, { nodeName: NODE_NAME, inspect: (pod) => runner?.inspect(pod) });
      if (!hasControllers) syncWorkloads(sync);
    },
    onError: (error) => warn(`A write of the local node failed: ${messageOf(error)}`),
    retryAfter: RETRY,
  });

  const watches = new Subscription();
  for (const cache of caches.values()) {
    const events = listAndWatch(createListerWatcher(client, cache.spec), environment);
    watches.add(
      events.subscribe((event) => {
        cache.applyEvent(event);
        loop.wake();
      }),
    );
  }
  return {
    async stop() {
      watches.unsubscribe();
      await loop.stop();
      await runner?.stop();
      proxy?.close();
      connection.close();
    },
  };
}

/** The DaemonSet controller makes Pods only for a Node that is ready and has no taint. */
async function registerNode(client: Client): Promise<void> {
  const name = { name: NODE_NAME };
  const labels = { "kubernetes.io/hostname": NODE_NAME, "kubernetes.io/os": "linux" };
  const status = { conditions: [{ type: "Ready", status: "True", reason: "KubeletReady" }] };
  await client.request(Node, name, { method: "POST", body: { metadata: { ...name, labels }, status } });
  await client.request(Node, name, { method: "PATCH", patch: "merge", body: { spec: { taints: null } } });
}

import { setTimeout as delay } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { buildCommandPolicies } from "../core/command-policies.ts";
import { buildCrdWithOutline } from "../core/outline/outline.ts";
import type { Cache } from "../kube/cache/cache.ts";
import { Client } from "../kube/client/client.ts";
import { connect } from "../kube/transport/connect.ts";
import { applyManifest, installCrd } from "../kube/client/install.ts";
import { realEnvironment } from "../kube/time.ts";
import { Namespace } from "../resource/built-in.ts";
import { type Crd, toCrd } from "../resource/crd/crd.ts";
import type { KubeObject } from "../resource/object.ts";
import { refuseUnknownOptions } from "../resource/options.ts";
import { buildDeletionPolicies, buildVersionPolicies } from "../resource/crd/admission-policy.ts";
import { findWebhookNeeds } from "../runtime/webhooks/needs.ts";
import { removeLocalWebhooks, serveLocalWebhooks } from "./local-webhooks.ts";
import { CLUSTER_OPTIONS, type Cluster, type ClusterOptions, type Subject } from "./cluster.ts";
import { type ControlPlaneOptions, startControlPlane as startPrograms } from "./control-plane/control-plane.ts";
import { VirtualClock } from "./harness/clock.ts";
import { LogRouter } from "./harness/trace/log-router.ts";
import type { ControllerProcess } from "./harness/controller-process.ts";
import { type TestServer, Harness } from "./harness/harness.ts";
import { toControllerFactory } from "./harness/controller-factory.ts";
import { HarnessCluster } from "./harness/cluster/harness-cluster.ts";

interface RunOptions extends ClusterOptions {
  /** Serves every namespace, and so also the objects that other runs have left. */
  allNamespaces?: boolean;
}

/** A real etcd and API server, private to the tests. */
export interface ControlPlane {
  /** The path of a kubeconfig with every permission. */
  readonly kubeconfig: string;
  /** The path of a kubectl, if one came with the programs or is on PATH. */
  readonly kubectl: string | undefined;
  /** Installs the CRDs, and runs the controllers in this process, for a new namespace. */
  run(subject: Subject, options?: RunOptions): Promise<Cluster>;
  /** Ends its runs, kills its programs and removes their data. Safe to call twice. */
  stop(): Promise<void>;
}

const PATIENCE = 60_000;
const POLL = 2;
/**
 * After the caches have been behind for this many milliseconds, the clock is moved, in case a watch is waiting to
 * retry.
 */
const STUCK_AFTER = 1000;

/** Starts a control plane on 127.0.0.1, fetching its programs if need be. It ends with this process at the latest. */
export async function startControlPlane(
  options: Pick<ControlPlaneOptions, "onProgress" | "signal" | "workloads" | "runPod"> = {},
): Promise<ControlPlane> {
  const programs = await startPrograms(options);
  const clusters: Cluster[] = [];
  return {
    kubeconfig: programs.kubeconfig,
    kubectl: programs.kubectl,
    async run(subject, given = {}) {
      const cluster = await runOn(
        programs.kubeconfig,
        subject,
        given,
        options.workloads ?? options.runPod !== undefined,
      );
      clusters.push(cluster);
      return cluster;
    },
    async stop() {
      await Promise.all(clusters.splice(0).map((cluster) => cluster.stop()));
      await programs.stop();
    },
  };
}

/** Runs controllers against the API server of a kubeconfig, in a new namespace. */
export async function runOn(
  kubeconfig: string,
  subject: Subject,
  options: RunOptions = {},
  hasNode: boolean = false,
): Promise<Cluster> {
  refuseUnknownOptions(options, { ...CLUSTER_OPTIONS, allNamespaces: true }, "run");
  const { patience = PATIENCE, allNamespaces } = options;
  const environment = realEnvironment();
  const connection = await connect({ kubeconfig });
  const client = new Client(connection, environment);
  const namespace = `test-${environment.newId()}`;
  const clock = new VirtualClock(Date.now());
  const isBusy = createBusyCheck(client, clock, patience);
  const workloadWait = hasNode ? await import("./node/workload-wait.ts") : undefined;
  let isValidating = false;
  const server: TestServer = {
    namespace,
    servedNamespace: allNamespaces ? undefined : namespace,
    client,
    connect: () => connect({ kubeconfig }),
    async install(crds, controllers) {
      const needs = findWebhookNeeds(controllers);
      const webhooks =
        needs && (await serveLocalWebhooks(namespace, needs, { client, isUp: () => harness.process !== undefined }));
      const policies = [
        ...controllers.flatMap(({ resource }) => [
          ...buildDeletionPolicies(resource),
          ...buildVersionPolicies(resource),
        ]),
        ...buildCommandPolicies(controllers),
      ];
      for (const policy of policies) await applyManifest(client, policy, policy);
      await applyManifest(client, Namespace, { apiVersion: "v1", kind: "Namespace", metadata: { name: namespace } });
      // A controller's own CRD is installed with the outline of its chart, which the command line reads, and with all its
      // versions.
      const complete = (crd: Crd): Crd => {
        const owner = controllers.find(
          ({ resource }) => resource.definition && isDeepStrictEqual(toCrd(resource).spec, crd.spec),
        );
        return owner ? buildCrdWithOutline(owner, webhooks?.conversion) : crd;
      };
      await Promise.all(crds.map((crd) => installCrd(client, complete(crd))));
      isValidating = webhooks !== undefined && options.webhooks !== false;
      if (isValidating) await webhooks?.enforce(server.servedNamespace);
    },
    isBusy: workloadWait?.alsoWaitForWorkloads(isBusy, client, allNamespaces ? undefined : namespace) ?? isBusy,
    async close() {
      // The control plane may have stopped already.
      if (isValidating) await removeLocalWebhooks(namespace, client).catch(() => {});
      isValidating = false;
      connection.close();
    },
  };
  const createControllers = toControllerFactory(subject, undefined, options);
  const harness: Harness = new Harness({
    server,
    clock,
    createControllers,
    crds: options.crds,
    logs: new LogRouter(),
    newId: environment.newId,
    patience,
  });
  const cluster = new HarnessCluster(harness);
  await cluster.start();
  return cluster;
}

/**
 * Returns the server's `isBusy`. Nothing is in flight if no request is open and each cache holds exactly what the
 * server lists.
 */
function createBusyCheck(
  client: Client,
  clock: VirtualClock,
  patience: number,
): (process: ControllerProcess) => Promise<boolean> {
  let last = { process: undefined as ControllerProcess | undefined, traffic: 0, at: 0 };
  return async (process) => {
    const { connection } = process;
    const { traffic } = connection;
    const behind =
      connection.pending > 0 ? [] : await Promise.all(process.caches.map((cache) => findStaleKind(client, cache)));
    const lags = behind.filter((lag) => lag !== undefined);
    if (
      process.hasStarted &&
      lags.length === 0 &&
      behind.length > 0 &&
      connection.pending === 0 &&
      connection.traffic === traffic
    ) {
      last.process = undefined;
      return false;
    }
    const now = performance.now();
    // Failed requests are traffic too, so traffic counts as progress only once the process has started.
    if (last.process !== process || (process.hasStarted && last.traffic !== traffic)) {
      last = { process, traffic, at: now };
    }
    if (now - last.at > patience) {
      const what = lags.length > 0 ? `their caches of ${lags.join(", ")} are behind` : "a request has no answer";
      throw new Error(
        `The controllers have not settled in ${patience / 1000} s of real time: ${what}. Check that the CRDs are installed, with the option crds.`,
      );
    }
    await delay(now - last.at > STUCK_AFTER ? 50 * POLL : POLL);
    if (now - last.at > STUCK_AFTER && connection.pending === 0) clock.moveTo(clock.now() + 50 * POLL);
    return true;
  };
}

/** Returns the cache's kind if the cache differs from what the server has. */
async function findStaleKind(client: Client, cache: Cache): Promise<string | undefined> {
  const collectVersions = (objects: readonly KubeObject[]): Set<string> =>
    new Set(objects.map(({ metadata }) => `${metadata.uid} ${metadata.resourceVersion}`));
  const listed = cache.synced.value ? await client.list(cache.spec) : undefined;
  const kept = listed?.filter((object) => cache.keep(object));
  return kept && isDeepStrictEqual(collectVersions(kept), collectVersions(cache.objects.list()))
    ? undefined
    : cache.spec.kind.kind;
}

import { setFlagsFromString } from "node:v8";
import type { Controller } from "../../core/controller.ts";
import { Client } from "../../kube/client/client.ts";
import { connect } from "../../kube/transport/connect.ts";
import { hasStatus } from "../../kube/errors.ts";
import { realEnvironment } from "../../kube/time.ts";
import type { LabelSelector } from "../../resource/object.ts";
import { fenceConnection } from "../../runtime/leader-election/leader-elector.ts";
import { type RuntimeOptions, startRuntime } from "../../runtime/runtime.ts";
import { startTracing } from "../../runtime/tracing/start.ts";
import { catchUncaughtErrors } from "../../runtime/actor/uncaught-errors.ts";
import { abortOnLoss, type ElectionFlags, createElector, readElectionPeriods } from "../run/leader-election.ts";
import { createControllers, type LoadedModule } from "../load.ts";
import { createLogger, type LogFlags } from "../log.ts";
import { startHttpServers, type HttpServerFlags, type ProbeTargets } from "../run/http-servers.ts";
import { findBuildId } from "../run/build-id.ts";
import { runMigration } from "../run/migration.ts";
import { startWebhooks, type WebhookFlags } from "../run/webhooks.ts";
import { abortOnSignal, whenAborted } from "../terminal.ts";

export interface RunFlags extends ElectionFlags, LogFlags, HttpServerFlags, WebhookFlags {
  kubeconfig?: string;
  context?: string;
  namespace?: string[];
  selector?: LabelSelector;
  protectRole?: string[];
  resyncPeriod?: number;
  buildId?: string;
  logLevel: string;
  gracefulShutdownTimeout: number;
}

interface RunHooks extends Pick<RuntimeOptions, "onStep"> {
  /** Called with the controllers before any of them starts. It must serve their webhooks itself. */
  prepare?(this: void, controllers: readonly Controller[], client: Client): Promise<void>;
}

/** While the caches fill, nearly all of the heap is in use. A collection then frees little, so V8 may wait longer. */
const HEAP_GROWTH_PERCENT = { untilSynced: 50, afterwards: 20 } as const;

/** `kubactor run`: runs the controllers until a signal arrives. It throws if the process loses its Lease. */
export async function run(
  modules: readonly LoadedModule[],
  flags: RunFlags,
  { prepare, onStep }: RunHooks = {},
): Promise<void> {
  limitHeapGrowth(HEAP_GROWTH_PERCENT.untilSynced);
  const periods = readElectionPeriods(flags);
  const log = await createLogger(flags.logLevel, flags);
  const tracing = await startTracing(log);
  const direct = await connect(flags);
  const environment = realEnvironment(
    flags.resyncPeriod === undefined ? {} : { resync: flags.resyncPeriod || Infinity },
  );
  const client = new Client(direct, environment);
  // A wrong address or login at start-up is a mistake, and is reported at once. Later failures are retried.
  await client.rest.request({ path: "/version" }).catch((error: unknown) => {
    if (!hasStatus(error, 403)) throw error;
  });

  const ended = new AbortController();
  const probeTargets: ProbeTargets = {};
  const connection = periods ? fenceConnection(direct, () => probeTargets.election) : direct;
  try {
    const metrics = await startHttpServers(flags, probeTargets, log, ended.signal);
    const context = { connection, log, signal: ended.signal, metrics: metrics?.registry };
    const controllers = await createControllers(modules, flags, context);
    const home = flags.leaderElectionNamespace ?? direct.namespace;
    if (prepare) await prepare(controllers, client);
    else probeTargets.webhooks = await startWebhooks(controllers, flags, { client, log, metrics, namespace: home });

    catchUncaughtErrors(log);
    const shutdown = abortOnSignal();
    const interrupted = whenAborted(shutdown);
    const { namespace, selector, shard } = flags;
    const scope = { namespaces: namespace?.length ? namespace : undefined, selector, shard };
    const dependencies = { connection: direct, environment, log, metrics };
    const election = (probeTargets.election =
      periods && createElector(controllers, { ...flags, ...periods }, dependencies));
    const runtime = (probeTargets.runtime = startRuntime(controllers, {
      connection,
      log,
      metrics,
      tracing,
      environment,
      scope,
      buildId: findBuildId(modules, controllers, flags, log),
      lease: election,
      permitNamespace: flags.leaderElectionNamespace,
      protectedRoles: flags.protectRole,
      installHint: `kubactor crds ${[...modules.map(({ name }) => name), ...(flags.webhookUrl ? ["--webhook-url", flags.webhookUrl] : [])].join(" ")} | kubectl apply -f -`,
      onStep,
    }));
    // The election starts only after the caches have synced, so that a process that cannot work does not keep the Lease
    // from one that can.
    void runtime.synced.then(() => election?.start());
    void runtime.allSynced.then(() => limitHeapGrowth(HEAP_GROWTH_PERCENT.afterwards));

    const serveUntilSignal = async (): Promise<void> => {
      const signal = AbortSignal.any([shutdown, ended.signal]);
      const migration = { client: new Client(connection, environment), environment, scope, log, signal };
      const working = runtime.started.then(() => runMigration(controllers, migration));
      await Promise.race([interrupted, working.then(() => interrupted)]);
      log.info("Shutting down.");
      await runtime.stop(flags.gracefulShutdownTimeout);
      await Promise.all([election?.release(), tracing?.shutDown()]);
    };
    await Promise.race([serveUntilSignal(), ...(election ? [abortOnLoss(election, runtime)] : [])]);
    election?.lost.throwIfAborted();
  } finally {
    ended.abort();
    // A process that has lost its Lease must end at once, because a task may be ignoring its signal.
    const closed = probeTargets.webhooks?.close();
    if (!probeTargets.election?.lost.aborted) await closed;
    direct.close();
  }
}

/** Left alone, V8 lets the heap grow to several times what is in use, and a Pod's memory limit has to allow for that. */
function limitHeapGrowth(percent: number): void {
  setFlagsFromString(`--heap-growing-percent=${percent}`);
}

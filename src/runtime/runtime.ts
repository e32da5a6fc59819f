import { setMaxListeners } from "node:events";
import type { Logger } from "pino";
import { Subscription } from "rxjs";
import { type Controller, getCompiled } from "../core/controller.ts";
import { ServiceAccountReader } from "../kube/client/service-account-reader.ts";
import type { Cache } from "../kube/cache/cache.ts";
import { Client } from "../kube/client/client.ts";
import type { Connection } from "../kube/transport/connection.ts";
import { CachingClient } from "../kube/cache/caching-client.ts";
import { type Environment, orAbort, realEnvironment, sleep } from "../kube/time.ts";
import type { Metrics } from "./observability/metrics.ts";
import { DedupLogger } from "./observability/dedup-logger.ts";
import { EventRecorder } from "./observability/event-recorder.ts";
import { ObjectGauges } from "./observability/object-gauges.ts";
import { registerPermitGauges } from "./observability/permit-metrics.ts";
import { Permits } from "./permits/permits.ts";
import { RoleProtection } from "./role-protection.ts";
import type { Scope } from "./scope.ts";
import type { Tracing } from "./tracing/tracing.ts";
import type { RuntimeContext, Leadership } from "./context.ts";
import { ControllerRunner } from "./controller-runner.ts";
import { ReadinessTracker } from "./observability/readiness-tracker.ts";

export interface RuntimeOptions {
  connection: Connection;
  log: Logger;
  metrics?: Metrics | undefined;
  tracing?: Tracing | undefined;
  environment?: Environment;
  scope?: Scope;
  buildId?: RuntimeContext["buildId"];
  /** If given, the caches are filled at once, but no actor starts until the Lease has been acquired. */
  lease?: Leadership | undefined;
  /** The names of the Roles and RoleBindings that give the process its rights in the namespaces of its `scope`. */
  protectedRoles?: readonly string[] | undefined;
  /** Where the Leases of the pools of permits are kept. By default that is the namespace of the connection. */
  permitNamespace?: string | undefined;
  /** The command that installs the controllers' CRDs, for the message about a missing one. */
  installHint?: string;
  /** Is called for every committed step, also one that is never stored. It must not throw. */
  onStep?: RuntimeContext["onStep"];
  /** For tests: returns what one attempt runs in place of its task's own work. It must be a promise if and only if that is. */
  replaceWork?: RuntimeContext["replaceWork"];
  /** For simulations: with `true`, the machines' custom actions are not run. */
  skipsActions?: boolean | undefined;
}

export interface Runtime {
  /** Resolves once a controller has synced its caches and so could begin, or shutdown has. */
  synced: Promise<void>;
  /** Resolves once every controller has synced its caches, also in a standby, or shutdown has begun. */
  allSynced: Promise<unknown>;
  /** Resolves once every controller has begun, or shutdown has. Until then each obstacle is logged and waited out. */
  started: Promise<void>;
  /** The caches that are open now. */
  caches(): Cache[];
  /** What keeps the process from being ready, in one sentence each. */
  readinessFaults(): string[];
  /** Brings the gauges up to date. */
  updateGauges(): void;
  /**
   * Stops taking work, gives running tasks `grace` milliseconds to finish and have their results stored,
   * and then aborts the rest and waits for them to settle. The connection is the caller's to close.
   */
  stop(grace: number): Promise<void>;
  /** Cuts off every task and request before it returns, also during `stop`. Resolves once the tasks have settled. */
  abort(reason: string): Promise<void>;
}

const SHUTDOWN_POLL = 20;
const EVENTS_GRACE = 2000;

/** Starts the controllers of one process, on one connection. They share caches, and stop together. */
export function startRuntime(controllers: readonly Controller[], options: RuntimeOptions): Runtime {
  const { log, metrics, tracing, lease, installHint, environment = realEnvironment() } = options;
  const connection = tracing?.traceRequests(options.connection) ?? options.connection;
  const { clock } = environment;
  const duplicate = controllers.find(
    ({ name }, index) => controllers.findIndex((other) => other.name === name) !== index,
  );
  if (duplicate) {
    throw new Error(`Two controllers are named ${duplicate.name}. Run each once, or give one a name of its own.`);
  }

  const [stopping, stopped] = [new AbortController(), new AbortController()];
  setMaxListeners(0, stopping.signal, stopped.signal);
  const dedupLog = new DedupLogger(log, clock);
  const withGauges = controllers.map(getCompiled).filter(({ options }) => options.gauges);
  const objectGauges = metrics && withGauges.length > 0 ? new ObjectGauges(metrics, withGauges, dedupLog) : undefined;
  const readiness = new ReadinessTracker({
    dedupLog,
    metrics,
    clock,
    installHint,
    host: connection.server.split("/")[2] ?? "",
  });
  const client = new Client(connection, environment, (request) => readiness.requestCompleted(request));
  const context: RuntimeContext = {
    client: new CachingClient(client, (query, event) => readiness.watchChanged(query, event)),
    accounts: new ServiceAccountReader(client),
    environment,
    scope: options.scope ?? {},
    buildId: options.buildId,
    lease,
    log,
    dedupLog,
    recorder: new EventRecorder(client, dedupLog, stopped.signal),
    metrics,
    tracing,
    onStep: options.onStep,
    replaceWork: options.replaceWork,
    skipsActions: options.skipsActions,
    stopping: stopping.signal,
    stopped: stopped.signal,
  };
  const lifetime = new Subscription();
  const withPermits = controllers.map(getCompiled).filter(({ permits }) => permits.length > 0);
  const permitNamespace = options.permitNamespace ?? connection.namespace;
  const permits = withPermits.length > 0 ? new Permits(context, withPermits, permitNamespace, lifetime) : undefined;
  const setPermitGauges = permits && metrics && registerPermitGauges(metrics);
  const runners = controllers
    .map(getCompiled)
    .map(
      (controller) => new ControllerRunner(controller, context, withPermits.includes(controller) ? permits : undefined),
    );
  stopped.signal.addEventListener("abort", () => lifetime.unsubscribe());
  const cleaning = controllers.map(getCompiled).filter(({ chart }) => chart.handlesDeletion);
  const { protectedRoles: names = [] } = options;
  const protections = (names.length > 0 && cleaning.length > 0 ? (context.scope.namespaces ?? []) : []).map(
    (namespace) => new RoleProtection(context, { namespace, names, controllers: cleaning }, lifetime),
  );
  const unsynced = new Set(controllers.map(({ name }) => name));
  const unlessStopping = (error: unknown): void => {
    if (!stopping.signal.aborted) throw error;
  };
  const syncs = runners.map((runner, index) =>
    runner.sync().finally(() => unsynced.delete(controllers[index]?.name ?? "")),
  );
  const starts = syncs.map(async (synced, index) => {
    const begin = await synced;
    if (lease) await orAbort(lease.begun, stopping.signal);
    const primaries = begin();
    const controller = cleaning.find(({ name }) => name === controllers[index]?.name);
    if (controller) for (const protection of protections) protection.begin(controller, primaries);
  });
  const abortTasks = (reason: string): Promise<unknown> => Promise.all(runners.map((runner) => runner.stop(reason)));

  return {
    synced: Promise.any(syncs).then(
      () => {},
      () => {},
    ),
    allSynced: Promise.allSettled(syncs),
    started: Promise.all(starts).then(() => {}, unlessStopping),
    caches: () => context.client.caches,
    readinessFaults: () => [
      ...readiness.listFaults(),
      ...[...unsynced].map((name) => `The caches of ${name} have yet to sync.`),
    ],
    updateGauges() {
      const now = environment.wallTime();
      metrics?.setGauges(
        runners.map((runner) => runner.readGauges()),
        now,
      );
      setPermitGauges?.(permits?.pools ?? [], now);
      objectGauges?.update(runners);
    },
    async stop(grace) {
      stopping.abort();
      const deadline = clock.now() + grace;
      while (clock.now() < deadline && !stopped.signal.aborted && runners.some(({ isWorking }) => isWorking)) {
        await sleep(clock, SHUTDOWN_POLL);
      }
      const settled = abortTasks("The controller is shutting down.");
      const timeLimit = sleep(clock, Math.min(grace, EVENTS_GRACE), stopped.signal).catch(() => {});
      await Promise.race([context.recorder.flushed(), timeLimit]);
      stopped.abort();
      await settled;
    },
    async abort(reason) {
      stopping.abort();
      const settled = abortTasks(reason);
      stopped.abort();
      await settled;
    },
  };
}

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
import { RoleProtection } from "./role-protection.ts";
import type { Scope } from "./scope.ts";
import type { RuntimeContext, Leadership } from "./context.ts";
import { ControllerRunner } from "./controller-runner.ts";
import { ReadinessTracker } from "./observability/readiness-tracker.ts";

export interface RuntimeOptions {
  connection: Connection;
  log: Logger;
  metrics?: Metrics | undefined;
  environment?: Environment;
  scope?: Scope;
  /** With one, the caches are kept warm and no actor starts until it has begun. */
  lease?: Leadership | undefined;
  /** The names of the Roles and RoleBindings that give the process its rights in the namespaces of its `scope`. */
  protectedRoles?: readonly string[] | undefined;
  /** The command that installs the controllers' CRDs, for the message about a missing one. */
  installHint?: string;
  /** Hears of every step, also those that are never stored. It must not throw. */
  onStep?: RuntimeContext["onStep"];
  /** Gives what one attempt runs in place of its task's own work, which must be of the same type. */
  replaceWork?: RuntimeContext["replaceWork"];
}

export interface Runtime {
  /** Resolves once a controller has synced its caches and so could begin, or shutdown has. */
  synced: Promise<void>;
  /** Resolves once every controller has begun, or shutdown has. Until then each obstacle is logged and waited out. */
  started: Promise<void>;
  /** The caches that are open now. */
  caches(): Cache[];
  /** What keeps it from being ready, in a sentence each. */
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

export function startRuntime(controllers: readonly Controller[], options: RuntimeOptions): Runtime {
  const { connection, log, metrics, lease, installHint, environment = realEnvironment() } = options;
  const { clock } = environment;
  const twin = controllers.find(({ name }, index) => controllers.findIndex((other) => other.name === name) !== index);
  if (twin) throw new Error(`Two controllers are named ${twin.name}. Run each once, or give one a name of its own.`);

  const [stopping, stopped] = [new AbortController(), new AbortController()];
  setMaxListeners(0, stopping.signal, stopped.signal);
  const notices = new DedupLogger(log, clock);
  const vitals = new ReadinessTracker({
    notices,
    metrics,
    clock,
    installHint,
    host: connection.server.split("/")[2] ?? "",
  });
  const client = new Client(connection, environment, (exchange) => vitals.requestCompleted(exchange));
  const services: RuntimeContext = {
    client: new CachingClient(client, (query, event) => vitals.watchChanged(query, event)),
    accounts: new ServiceAccountReader(client),
    environment,
    scope: options.scope ?? {},
    lease,
    log,
    dedupLog: notices,
    recorder: new EventRecorder(client, notices, stopped.signal),
    metrics,
    onStep: options.onStep,
    replaceWork: options.replaceWork,
    stopping: stopping.signal,
    stopped: stopped.signal,
  };
  const supervisors = controllers.map((controller) => new ControllerRunner(getCompiled(controller), services));
  const lifetime = new Subscription();
  stopped.signal.addEventListener("abort", () => lifetime.unsubscribe());
  const cleaning = controllers.map(getCompiled).filter(({ chart }) => chart.handlesDeletion);
  const { protectedRoles: names = [] } = options;
  const protections = (names.length > 0 && cleaning.length > 0 ? (services.scope.namespaces ?? []) : []).map(
    (namespace) => new RoleProtection(services, { namespace, names, controllers: cleaning }, lifetime),
  );
  const unsynced = new Set(controllers.map(({ name }) => name));
  const unlessStopping = (error: unknown): void => {
    if (!stopping.signal.aborted) throw error;
  };
  const syncs = supervisors.map((supervisor, index) =>
    supervisor.sync().finally(() => unsynced.delete(controllers[index]?.name ?? "")),
  );
  const starts = syncs.map(async (synced, index) => {
    const begin = await synced;
    if (lease) await orAbort(lease.begun, stopping.signal);
    const primaries = begin();
    const controller = cleaning.find(({ name }) => name === controllers[index]?.name);
    if (controller) for (const protection of protections) protection.begin(controller, primaries);
  });
  const abortTasks = (reason: string): Promise<unknown> =>
    Promise.all(supervisors.map((supervisor) => supervisor.stop(reason)));

  return {
    synced: Promise.any(syncs).then(
      () => {},
      () => {},
    ),
    started: Promise.all(starts).then(() => {}, unlessStopping),
    caches: () => services.client.caches,
    readinessFaults: () => [
      ...vitals.faults,
      ...[...unsynced].map((name) => `The caches of ${name} have yet to sync.`),
    ],
    updateGauges: () =>
      metrics?.setGauges(
        supervisors.map((supervisor) => supervisor.census()),
        environment.wallTime(),
      ),
    async stop(grace) {
      stopping.abort();
      const deadline = clock.now() + grace;
      while (clock.now() < deadline && !stopped.signal.aborted && supervisors.some(({ isWorking }) => isWorking)) {
        await sleep(clock, SHUTDOWN_POLL);
      }
      const settled = abortTasks("The controller is shutting down.");
      const impatience = sleep(clock, Math.min(grace, EVENTS_GRACE), stopped.signal).catch(() => {});
      await Promise.race([services.recorder.flushed(), impatience]);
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

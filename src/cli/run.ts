import { hostname } from "node:os";
import type { Logger } from "pino";
import type { Controller } from "../core/controller.ts";
import { Client } from "../kube/client.ts";
import { connect } from "../kube/connect.ts";
import { hasStatus } from "../kube/errors.ts";
import { realEnvironment, sleep } from "../kube/time.ts";
import { messageOf } from "../resource/errors.ts";
import type { LabelSelector } from "../resource/object.ts";
import { Election, fenced } from "../runtime/election/election.ts";
import { createMetrics, type Metrics } from "../runtime/metrics.ts";
import { type Runtime, type RuntimeOptions, startRuntime } from "../runtime/runtime.ts";
import type { Shard } from "../runtime/scope.ts";
import type { Address } from "./flags.ts";
import { controllersOf, type Loaded } from "./load.ts";
import { createLogger } from "./log.ts";
import { type Answer, serve } from "./serve.ts";
import { interruption, whenAborted } from "./terminal.ts";

export interface RunFlags {
  kubeconfig?: string;
  context?: string;
  namespace?: string[];
  selector?: LabelSelector;
  shard?: Shard;
  leaderElect?: boolean;
  leaderElectionId?: string;
  leaderElectionNamespace?: string;
  leaderElectLeaseDuration?: number;
  leaderElectRenewDeadline?: number;
  leaderElectRetryPeriod?: number;
  logLevel: string;
  gracefulShutdownTimeout: number;
  metricsBindAddress?: Address | false;
  healthProbeBindAddress?: Address | false;
}

interface Hooks extends Pick<RuntimeOptions, "onStep"> {
  /** Called with the controllers before any of them starts. */
  prepare?(this: void, controllers: readonly Controller[], client: Client): Promise<void>;
}

/** What the servers and the fence look at. It is filled in once the controllers have been made. */
interface Process {
  runtime?: Runtime;
  election?: Election | undefined;
}

/** Runs until a signal, or fails when its Lease is lost. */
export async function run(modules: readonly Loaded[], flags: RunFlags, { prepare, onStep }: Hooks = {}): Promise<void> {
  const periods = periodsOf(flags);
  const log = await createLogger(flags.logLevel);
  const direct = await connect(flags);
  const environment = realEnvironment();
  const client = new Client(direct, environment);
  // A wrong address or login is a mistake to report now. Later, trouble is waited out.
  await client.api.request({ path: "/version" }).catch((error: unknown) => {
    if (!hasStatus(error, 403)) throw error;
  });

  const ended = new AbortController();
  const own: Process = {};
  const connection = periods ? fenced(direct, () => own.election) : direct;
  try {
    const metrics = await openPorts(flags, own, log, ended.signal);
    const context = { connection, log, signal: ended.signal, metrics: metrics?.registry };
    const controllers = await controllersOf(modules, flags, context);
    await prepare?.(controllers, client);

    // One task's stray promise must not take every other object's actor down with it.
    process.on("unhandledRejection", (error) =>
      log.error(`A promise was rejected and nothing awaited it: ${messageOf(error)}`),
    );
    const interrupted = whenAborted(interruption());
    const { namespace, selector, shard } = flags;
    const election = (own.election =
      periods &&
      new Election(
        {
          ...periods,
          id: flags.leaderElectionId ?? controllers[0]?.name ?? "kubactor",
          namespace: flags.leaderElectionNamespace ?? direct.namespace,
          shard: shard ?? { index: 0, count: 1 },
          identity: `${hostname()}_${environment.newId()}`,
          controllers: controllers.map(({ name }) => name),
        },
        { connection: direct, environment, steady: () => performance.now(), log, metrics },
      ));
    const runtime = (own.runtime = startRuntime(controllers, {
      connection,
      log,
      metrics,
      environment,
      scope: { namespaces: namespace?.length ? namespace : undefined, selector, shard },
      lease: election,
      installHint: `kubactor crds ${modules.map(({ name }) => name).join(" ")} | kubectl apply -f -`,
      onStep,
    }));
    // A process that could serve nothing must not keep the Lease from one that can.
    void runtime.synced.then(() => election?.stand());

    const serveUntilSignal = async (): Promise<void> => {
      await Promise.race([interrupted, runtime.started.then(() => interrupted)]);
      log.info("Shutting down.");
      await runtime.stop(flags.gracefulShutdownTimeout);
      await election?.resign();
    };
    const deposed = new Promise<never>((_, reject) => {
      if (!election || !periods) return;
      election.lost.addEventListener("abort", () => {
        // A task that ignores its signal ends with the process, well before a standby may take over.
        const limit = sleep(environment.clock, (periods.leaseDuration - periods.renewDeadline) / 2);
        const settled = runtime.abort("The process has lost its Lease.");
        void Promise.race([settled, election.isExpired ? undefined : limit]).then(() => reject(election.lost.reason));
      });
    });
    await Promise.race([serveUntilSignal(), deposed]);
    election?.lost.throwIfAborted();
  } finally {
    ended.abort();
    direct.close();
  }
}

/** The times of the election, if there is to be one. */
function periodsOf(flags: RunFlags): Record<"leaseDuration" | "renewDeadline" | "retryPeriod", number> | undefined {
  if (!flags.leaderElect && !flags.shard) return undefined;
  const {
    leaderElectLeaseDuration: leaseDuration = 0,
    leaderElectRenewDeadline: renewDeadline = 0,
    leaderElectRetryPeriod: retryPeriod = 0,
  } = flags;
  if (renewDeadline >= leaseDuration) {
    throw new Error("--leader-elect-renew-deadline must be shorter than --leader-elect-lease-duration.");
  }
  if (retryPeriod <= 0 || retryPeriod * 2 > renewDeadline) {
    throw new Error("--leader-elect-retry-period must be above 0, and at most half of --leader-elect-renew-deadline.");
  }
  return { leaseDuration, renewDeadline, retryPeriod };
}

/** Starts the servers that the flags ask for. Returns the metrics, if those are served. */
async function openPorts(
  flags: RunFlags,
  own: Process,
  log: Logger,
  signal: AbortSignal,
): Promise<Metrics | undefined> {
  const { healthProbeBindAddress: probes, metricsBindAddress: scrapes } = flags;
  if (probes) {
    const readiness = (): Answer => {
      const faults = [...(own.runtime?.faults() ?? ["The controllers are starting."]), own.election?.fault].filter(
        Boolean,
      );
      return faults.length > 0 ? [503, `${faults.join("\n")}\n`] : [200, "ok"];
    };
    await serve(
      "--health-probe-bind-address",
      probes,
      { "/healthz": () => [200, "ok"], "/readyz": readiness },
      log,
      signal,
    );
  }
  if (!scrapes) return undefined;
  const metrics = await createMetrics();
  const scrape = async (): Promise<Answer> => {
    own.runtime?.measure();
    return [200, await metrics.registry.metrics(), metrics.registry.contentType];
  };
  await serve("--metrics-bind-address", scrapes, { "/metrics": scrape }, log, signal);
  return metrics;
}

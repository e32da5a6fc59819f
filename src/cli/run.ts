import { setFlagsFromString } from "node:v8";
import type { Controller } from "../core/controller.ts";
import { Client } from "../kube/client/client.ts";
import { connect } from "../kube/transport/connect.ts";
import { hasStatus } from "../kube/errors.ts";
import { realEnvironment } from "../kube/time.ts";
import type { LabelSelector } from "../resource/object.ts";
import { fenceConnection } from "../runtime/leader-election/leader-elector.ts";
import { type RuntimeOptions, startRuntime } from "../runtime/runtime.ts";
import { catchUncaughtErrors } from "../runtime/actor/uncaught-errors.ts";
import { abortOnLoss, type ElectionFlags, electionFor, periodsOf } from "./elect.ts";
import { controllersOf, type Loaded } from "./load.ts";
import { createLogger, type LogFlags } from "./log.ts";
import { openPorts, type PortFlags, type Served } from "./ports.ts";
import { interruption, whenAborted } from "./terminal.ts";

export interface RunFlags extends ElectionFlags, LogFlags, PortFlags {
  kubeconfig?: string;
  context?: string;
  namespace?: string[];
  selector?: LabelSelector;
  protectRole?: string[];
  resyncPeriod?: number;
  logLevel: string;
  gracefulShutdownTimeout: number;
}

interface Hooks extends Pick<RuntimeOptions, "onStep"> {
  /** Called with the controllers before any of them starts. */
  prepare?(this: void, controllers: readonly Controller[], client: Client): Promise<void>;
}

/** Runs until a signal, or fails when its Lease is lost. */
export async function run(modules: readonly Loaded[], flags: RunFlags, { prepare, onStep }: Hooks = {}): Promise<void> {
  // Left alone, V8 lets the heap grow to several times what is live, and a Pod's memory limit has to allow for that.
  setFlagsFromString("--heap-growing-percent=20");
  const periods = periodsOf(flags);
  const log = await createLogger(flags.logLevel, flags);
  const direct = await connect(flags);
  const environment = realEnvironment(
    flags.resyncPeriod === undefined ? {} : { resync: flags.resyncPeriod || Infinity },
  );
  const client = new Client(direct, environment);
  // A wrong address or login is a mistake to report now. Later, trouble is waited out.
  await client.rest.request({ path: "/version" }).catch((error: unknown) => {
    if (!hasStatus(error, 403)) throw error;
  });

  const ended = new AbortController();
  const own: Served = {};
  const connection = periods ? fenceConnection(direct, () => own.election) : direct;
  try {
    const metrics = await openPorts(flags, own, log, ended.signal);
    const context = { connection, log, signal: ended.signal, metrics: metrics?.registry };
    const controllers = await controllersOf(modules, flags, context);
    await prepare?.(controllers, client);

    catchUncaughtErrors(log);
    const interrupted = whenAborted(interruption());
    const { namespace, selector, shard } = flags;
    const setting = { connection: direct, environment, log, metrics };
    const election = (own.election = periods && electionFor(controllers, { ...flags, ...periods }, setting));
    const runtime = (own.runtime = startRuntime(controllers, {
      connection,
      log,
      metrics,
      environment,
      scope: { namespaces: namespace?.length ? namespace : undefined, selector, shard },
      lease: election,
      protectedRoles: flags.protectRole,
      installHint: `kubactor crds ${modules.map(({ name }) => name).join(" ")} | kubectl apply -f -`,
      onStep,
    }));
    // A process that could serve nothing must not keep the Lease from one that can.
    void runtime.synced.then(() => election?.start());

    const serveUntilSignal = async (): Promise<void> => {
      await Promise.race([interrupted, runtime.started.then(() => interrupted)]);
      log.info("Shutting down.");
      await runtime.stop(flags.gracefulShutdownTimeout);
      await election?.release();
    };
    await Promise.race([serveUntilSignal(), ...(election ? [abortOnLoss(election, runtime)] : [])]);
    election?.lost.throwIfAborted();
  } finally {
    ended.abort();
    direct.close();
  }
}

import type { Controller } from "../core/controller.ts";
import { Client } from "../kube/client.ts";
import { connect } from "../kube/connect.ts";
import { hasStatus } from "../kube/errors.ts";
import { realEnvironment } from "../kube/time.ts";
import { messageOf } from "../resource/errors.ts";
import { type RuntimeOptions, startRuntime } from "../runtime/runtime.ts";
import { controllersOf, type Loaded } from "./load.ts";
import { createLogger } from "./log.ts";
import { interruption, whenAborted } from "./terminal.ts";

export interface RunFlags {
  kubeconfig?: string;
  context?: string;
  namespace?: string;
  logLevel: string;
  gracefulShutdownTimeout: number;
  metricsBindAddress?: string;
}

interface Hooks extends Pick<RuntimeOptions, "onStep"> {
  /** Called with the controllers before any of them starts. */
  prepare?(this: void, controllers: readonly Controller[], client: Client): Promise<void>;
}

/** Runs until a signal. */
export async function run(modules: readonly Loaded[], flags: RunFlags, { prepare, onStep }: Hooks = {}): Promise<void> {
  const log = await createLogger(flags.logLevel);
  const connection = await connect(flags);
  const environment = realEnvironment();
  const client = new Client(connection, environment);
  // A wrong address or login is a mistake to report now. Later, trouble is waited out.
  await client.api.request({ path: "/version" }).catch((error: unknown) => {
    if (!hasStatus(error, 403)) throw error;
  });

  const ended = new AbortController();
  try {
    const address = flags.metricsBindAddress;
    const metrics =
      address && address !== "0"
        ? await (await import("./metrics-server.ts")).serveMetrics(address, log, ended.signal)
        : undefined;
    const controllers = await controllersOf(modules, flags, {
      connection,
      log,
      signal: ended.signal,
      metrics: metrics?.registry,
    });
    await prepare?.(controllers, client);

    // One task's stray promise must not take every other object's actor down with it.
    process.on("unhandledRejection", (error) =>
      log.error(`A promise was rejected and nothing awaited it: ${messageOf(error)}`),
    );
    const interrupted = whenAborted(interruption());
    const installHint = `kubactor crds ${modules.map(({ name }) => name).join(" ")} | kubectl apply -f -`;
    const runtime = startRuntime(controllers, {
      connection,
      log,
      metrics,
      environment,
      namespace: flags.namespace,
      installHint,
      onStep,
    });
    await Promise.race([interrupted, runtime.started.then(() => interrupted)]);
    log.info("Shutting down.");
    await runtime.stop(flags.gracefulShutdownTimeout);
  } finally {
    ended.abort();
    connection.close();
  }
}

import type { Logger } from "pino";
import { type CompiledController, type Controller, getCompiled } from "../core/controller.ts";
import type { Connection } from "../kube/transport/connection.ts";
import { createControllers, type LoadedModule } from "./load.ts";
import { createLogger } from "./log.ts";

const NO_CLUSTER: Connection = {
  server: "",
  trust: {},
  namespace: "default",
  send: () =>
    Promise.reject(
      new Error(
        "An operator made a request to the cluster, but this command runs without one. Skip the request when the operator's context has `offline` set.",
      ),
    ),
  close: () => {},
};

/** Creates the controllers of these modules with no cluster, for commands that only read or simulate them. */
export async function createControllersOffline(
  modules: readonly LoadedModule[],
  flags: object,
  verifying: boolean = false,
  given?: Logger,
): Promise<Controller[]> {
  const ended = new AbortController();
  const log = given ?? (await createLogger("warn"));
  const context = { connection: NO_CLUSTER, log, signal: ended.signal, metrics: undefined };
  return createControllers(modules, flags, { ...context, offline: true, verifying }).finally(() => ended.abort());
}

export async function compileOffline(modules: readonly LoadedModule[], flags: object): Promise<CompiledController[]> {
  return (await createControllersOffline(modules, flags)).map(getCompiled);
}

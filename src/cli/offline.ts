import { type CompiledController, type Controller, getCompiled } from "../core/controller.ts";
import type { Connection } from "../kube/transport/connection.ts";
import { controllersOf, type Loaded } from "./load.ts";
import { createLogger } from "./log.ts";

const NO_CLUSTER: Connection = {
  server: "",
  trust: {},
  namespace: "default",
  send: () =>
    Promise.reject(
      new Error("This command reads charts without a cluster, so an operator cannot ask one for its controllers."),
    ),
  close: () => {},
};

/** The controllers of these modules, to be read and never run. */
export async function controllersOffline(
  modules: readonly Loaded[],
  flags: object,
  verifying: boolean = false,
): Promise<Controller[]> {
  const ended = new AbortController();
  const context = { connection: NO_CLUSTER, log: await createLogger("warn"), signal: ended.signal, metrics: undefined };
  return controllersOf(modules, flags, { ...context, offline: true, verifying }).finally(() => ended.abort());
}

export async function compiledOffline(modules: readonly Loaded[], flags: object): Promise<CompiledController[]> {
  return (await controllersOffline(modules, flags)).map(getCompiled);
}

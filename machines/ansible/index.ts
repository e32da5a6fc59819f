import { dirname, resolve } from "node:path";
import { defineOperator, type Operator } from "kubactor";
import { createAnsibleController } from "./controller.ts";
import { options } from "./config/options.ts";
import { findProjectFolders, WATCHES_FILE, findWatchesFile } from "./config/project.ts";
import { startProxy } from "./proxy/server.ts";
import { buildRunEnvironment, requireAnsible, withFlags } from "./run/environment.ts";
import type { EventHandler } from "./run/job-event.ts";
import { startRunner } from "./run/runner.ts";
import { resolveSettings } from "./config/settings.ts";
import { readWatches } from "./watches/read.ts";

export type { EventHandler, JobEvent } from "./run/job-event.ts";

/** Creates the Ansible operator. Each of the `handlers` is called with every job event of every run. */
export function ansibleOperator({ handlers = [] }: { handlers?: readonly EventHandler[] } = {}): Operator {
  return defineOperator({
    options,
    async controllers({ options: given, connection, signal, metrics, log, offline = false, verifying = false }) {
      const file = findWatchesFile(given, offline && !verifying);
      const places = { projects: [process.cwd(), dirname(resolve(file))], env: withFlags(process.env, given) };
      const warn = verifying ? undefined : (message: string): void => log.warn(message);
      const entries = (await readWatches(file, places, warn)).map((watch) => resolveSettings(watch, given, places.env));
      if (offline) {
        return entries.map((entry) =>
          createAnsibleController(entry, () => Promise.reject(new Error("There is no cluster."))),
        );
      }

      requireAnsible(places.env);
      const proxy = await startProxy(connection, given, signal);
      let run = await startRunner({
        options: given,
        env: buildRunEnvironment(places),
        proxy,
        handlers,
        server: connection.server,
      });
      if (metrics) {
        run = (await import("./metrics/run-metrics.ts")).withRunMetrics(run, metrics);
        await (await import("./metrics/playbook-metrics.ts")).servePlaybookMetrics(
          metrics,
          given.playbookMetricsPort,
          signal,
        );
      }
      return entries.map((entry) => createAnsibleController(entry, run));
    },
    // A deployed operator must use the project's own watches file, and never fall back to the bundled example.
    deployed: () => ({ watchesFile: WATCHES_FILE }),
    crdPaths: ({ options: given }) => [findProjectFolders(findWatchesFile(given, false)).crds],
    dev: async (context) => (await import("./dev.ts")).dev(context),
  });
}

export default ansibleOperator();

import { setMaxListeners } from "node:events";
import type { Logger } from "pino";
import { type Controller, compiledOf } from "../core/controller.ts";
import { Accounts } from "../kube/accounts.ts";
import type { Cache } from "../kube/cache.ts";
import { Client, type Query } from "../kube/client.ts";
import type { Connection } from "../kube/connection.ts";
import { explain, hasStatus, NoAnswer } from "../kube/errors.ts";
import { Store } from "../kube/store.ts";
import { type Environment, realEnvironment, sleep } from "../kube/time.ts";
import type { AnyResource } from "../resource/resource.ts";
import type { Metrics } from "./metrics.ts";
import { Notices, UNREACHABLE } from "./notices.ts";
import { Recorder } from "./recorder.ts";
import type { Services } from "./services.ts";
import { Supervisor } from "./supervisor.ts";

export interface RuntimeOptions {
  connection: Connection;
  log: Logger;
  metrics?: Metrics | undefined;
  environment?: Environment;
  /** Serve one namespace only. */
  namespace?: string | undefined;
  /** The command that installs the controllers' CRDs, for the message about a missing one. */
  installHint?: string;
  /** Hears of every step, also those that are never stored. It must not throw. */
  onStep?: Services["onStep"];
  /** Gives what one attempt runs in place of its task's own work, which must be of the same type. */
  workOf?: Services["workOf"];
}

export interface Runtime {
  /** Resolves once every controller has begun, or shutdown has. Until then each obstacle is logged and waited out. */
  started: Promise<void>;
  /** The caches that are open now. */
  caches(): Cache[];
  /**
   * Stops taking work, gives running tasks `grace` milliseconds to finish and have their results stored,
   * and then aborts the rest and waits for them to settle. The connection is the caller's to close.
   */
  stop(grace: number): Promise<void>;
}

const SHUTDOWN_POLL = 20;
const EVENTS_GRACE = 2000;

export function startRuntime(controllers: readonly Controller[], options: RuntimeOptions): Runtime {
  const { connection, log, metrics, environment = realEnvironment() } = options;
  const { clock } = environment;
  const twin = controllers.find(({ name }, index) => controllers.findIndex((other) => other.name === name) !== index);
  if (twin) throw new Error(`Two controllers are named ${twin.name}. Run each once, or give one a name of its own.`);

  const [stopping, stopped] = [new AbortController(), new AbortController()];
  setMaxListeners(0, stopping.signal, stopped.signal);
  const client = new Client(connection, environment);
  const notices = new Notices(log, clock);
  const services: Services = {
    store: new Store(client, (query, error) => reportWatch(notices, query, error, options.installHint)),
    accounts: new Accounts(client),
    environment,
    namespace: options.namespace,
    log,
    notices,
    recorder: new Recorder(client, notices, stopped.signal),
    metrics,
    onStep: options.onStep,
    workOf: options.workOf,
    stopping: stopping.signal,
    stopped: stopped.signal,
  };
  const supervisors = controllers.map((controller) => new Supervisor(compiledOf(controller), services));

  return {
    started: Promise.all(supervisors.map((supervisor) => supervisor.start())).then(
      () => {},
      (error: unknown) => {
        if (!stopping.signal.aborted) throw error;
      },
    ),
    caches: () => services.store.caches,
    async stop(grace) {
      stopping.abort();
      const deadline = clock.now() + grace;
      while (clock.now() < deadline && supervisors.some(({ isWorking }) => isWorking)) {
        await sleep(clock, SHUTDOWN_POLL);
      }
      const settled = Promise.all(supervisors.map((supervisor) => supervisor.stop()));
      const impatience = sleep(clock, Math.min(grace, EVENTS_GRACE), stopped.signal).catch(() => {});
      await Promise.race([services.recorder.flushed(), impatience]);
      stopped.abort();
      await settled;
    },
  };
}

function reportWatch(notices: Notices, { kind, namespace }: Query, error: unknown, installHint?: string): void {
  const what = `${kind.kind} (${kind.apiVersion})${namespace ? ` in ${namespace}` : ""}`;
  if (error === undefined) {
    notices.over(UNREACHABLE, "The API server answers again.");
    notices.over(what, `The watch on ${what} works now.`);
  } else if (error instanceof NoAnswer) {
    notices.trouble(UNREACHABLE, `${explain(error)} Trying again until it answers.`);
  } else if (hasStatus(error, 404)) {
    const fix =
      (kind as AnyResource).definition && installHint
        ? `Install it with: ${installHint}`
        : "Install it, or check the kind's name.";
    notices.trouble(what, `The cluster has no CRD for ${what}, so the controller is waiting. ${fix}`);
  } else {
    notices.trouble(what, `Cannot watch ${what}: ${explain(error)} Trying again until it works.`);
  }
}

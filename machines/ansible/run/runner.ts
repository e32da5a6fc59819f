import { createHash } from "node:crypto";
import { once } from "node:events";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { messageOf, type TaskArgs, type UnknownObject } from "kubactor";
import { countOf } from "../annotations.ts";
import type { Options } from "../options.ts";
import type { ApiProxy } from "../proxy/server.ts";
import type { Witness } from "../proxy/witness.ts";
import type { Settings } from "../settings.ts";
import type { Content } from "../watches/schema.ts";
import { type LogStyle, logEvent } from "./event-log.ts";
import { extraVarsOf } from "./extra-vars.ts";
import { type Inputs, prepare } from "./inputs.ts";
import { type EventHandler, eventIn, type JobEvent } from "./job-event.ts";
import { Leash } from "./leash.ts";
import { execute } from "./process.ts";
import { Judge, type Verdict } from "./verdict.ts";

export interface Order extends Pick<TaskArgs<UnknownObject>, "resource" | "runId" | "log" | "signal" | "secrets"> {
  settings: Settings;
  content: Content;
  /** The `vars` of the watches file, which may contain Jinja. */
  vars: Record<string, unknown>;
  witness?: Witness | undefined;
}

/**
 * Runs a playbook or role once. Every failure is reported in the result. It rejects only if the request's signal is
 * aborted.
 */
export type Run = (order: Order) => Promise<Verdict>;

interface Equipment {
  options: Options;
  env: NodeJS.ProcessEnv;
  proxy: ApiProxy;
  handlers: readonly EventHandler[];
  /** The API server's URL, which keeps the runs for different clusters apart. */
  server: string;
}

/**
 * Removes what earlier processes have left behind, and returns the function that runs a playbook with ansible-runner.
 */
export async function startRunner(equipment: Equipment): Promise<Run> {
  const root = join(tmpdir(), `kubactor-ansible-${process.getuid?.()}`);
  await Leash.sweep(root);
  return async (order) => {
    const { resource, settings, signal, secrets } = order;
    const { name, namespace } = resource.metadata;
    const identity = JSON.stringify([equipment.server, settings.group, settings.kind, namespace, name]);
    const folder = join(root, createHash("sha256").update(identity).digest("hex").slice(0, 16));

    const { runTimeout } = equipment.options;
    const stop = new AbortController();
    const abort = (): void => stop.abort();
    const overdue = {
      failure: `The run was stopped after ${runTimeout / 1000} s. Raise --run-timeout if it needs longer.`,
    };
    const timer = setTimeout(() => stop.abort(overdue), runTimeout);
    signal.addEventListener("abort", abort);
    const verdict = await perform(order, equipment, { folder, stop }).catch(
      (error: unknown): Verdict => ({ failure: `Unable to run reconciliation: ${messageOf(error)}` }),
    );
    clearTimeout(timer);
    signal.removeEventListener("abort", abort);
    signal.throwIfAborted();
    const { failure, ...rest }: Verdict = stop.signal.reason === overdue ? overdue : verdict;
    return failure === undefined ? rest : { ...rest, failure: messageOf(secrets.redact(failure)) };
  };
}

async function perform(
  order: Order,
  equipment: Equipment,
  { folder, stop }: { folder: string; stop: AbortController },
): Promise<Verdict> {
  const { resource, runId, log, secrets, witness } = order;
  const { signal } = stop;
  const { style, ...inputs } = inputsOf(order, equipment);
  const stopped = once(signal, "abort");
  const judge = new Judge();
  const hear = async (event: JobEvent | undefined): Promise<void> => {
    if (!event || signal.aborted) return;
    judge.hear(event);
    logEvent(event, style, log);
    if (judge.early) stop.abort();
    for (const handler of equipment.handlers) {
      const handling = (async () => handler(event, { resource, runId, log, signal }))().catch((error: unknown) =>
        log.error(`An event handler failed on ${event.event}: ${messageOf(error)}`),
      );
      await Promise.race([handling, stopped]);
    }
  };

  const leash = await Leash.take(folder, signal);
  try {
    const kubeconfig = equipment.proxy.admit({ owner: resource, secrets, witness, signal });
    const command = await prepare(join(folder, "data"), { ...inputs, kubeconfig });
    const exit = await execute(command, leash, signal, (line) => hear(eventIn(line)));
    return judge.early ?? judge.verdict(exit);
  } finally {
    stop.abort();
    await leash.release();
  }
}

function inputsOf(order: Order, { options, env }: Equipment): Omit<Inputs, "kubeconfig"> & { style: LogStyle } {
  const { resource, settings, content, log } = order;
  const { vars, dropped } = extraVarsOf(resource, settings);
  if (dropped.length > 0) {
    log.warn(`A spec cannot set Ansible's own variables, so these are left out: ${dropped.join(", ")}.`);
  }
  const verbosity = countOf(order, "verbosity");
  const { ansibleLogEvents: level, artifactsDir } = options;
  const isVerbose = level === "tasks" && (verbosity ?? Number(env.ANSIBLE_VERBOSITY)) > 0;
  const isDebugged = level !== "everything" && /^(1|t|true)$/i.test(env.ANSIBLE_DEBUG_LOGS ?? "");
  const { name, namespace = "" } = resource.metadata;
  return {
    content,
    env,
    vars: { ...vars, ...order.vars },
    verbosity: verbosity ?? settings.verbosity,
    arguments: options.ansibleArgs,
    artifacts: artifactsDir
      ? {
          folder: resolve(artifactsDir, settings.group, settings.version, settings.kind, namespace, name),
          keep: countOf(order, "max-runner-artifacts") ?? settings.maxRunnerArtifacts,
        }
      : undefined,
    style: isVerbose || isDebugged ? "output" : level,
  };
}

import { createHash } from "node:crypto";
import { once } from "node:events";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { messageOf, type TaskArgs, type UnknownObject } from "kubactor";
import { readCountAnnotation } from "../config/annotations.ts";
import type { AnsibleOptions } from "../config/options.ts";
import type { ApiProxy } from "../proxy/server.ts";
import type { ProxyObserver } from "../proxy/observer.ts";
import type { WatchSettings } from "../config/settings.ts";
import type { PlaybookOrRole } from "../watches/schema.ts";
import { type LogStyle, logEvent } from "./event-log.ts";
import { buildExtraVars } from "./extra-vars.ts";
import { type RunnerInputs, prepareRunFolder } from "./inputs.ts";
import { type EventHandler, parseJobEvent, type JobEvent } from "./job-event.ts";
import { ProcessLock } from "./process-lock.ts";
import { executeRunner } from "./process.ts";
import { ResultCollector, type PlaybookResult } from "./result.ts";

export interface PlaybookRequest
  extends Pick<TaskArgs<UnknownObject>, "resource" | "runId" | "log" | "signal" | "secrets"> {
  settings: WatchSettings;
  content: PlaybookOrRole;
  /** The `vars` of the watches file, which may contain Jinja. */
  vars: Record<string, unknown>;
  observer?: ProxyObserver | undefined;
}

/**
 * Runs a playbook or role once. Every failure is reported in the result. It rejects only if the request's signal is
 * aborted.
 */
export type RunPlaybook = (request: PlaybookRequest) => Promise<PlaybookResult>;

interface RunnerOptions {
  options: AnsibleOptions;
  env: NodeJS.ProcessEnv;
  proxy: ApiProxy;
  handlers: readonly EventHandler[];
  /** The API server's URL, which keeps the runs for different clusters apart. */
  server: string;
}

/**
 * Removes what earlier processes have left behind, and returns the function that runs a playbook with ansible-runner.
 */
export async function startRunner(runner: RunnerOptions): Promise<RunPlaybook> {
  const root = join(tmpdir(), `kubactor-ansible-${process.getuid?.()}`);
  await ProcessLock.removeAbandoned(root);
  return async (request) => {
    const { resource, settings, signal, secrets } = request;
    const { name, namespace } = resource.metadata;
    const identity = JSON.stringify([runner.server, settings.group, settings.kind, namespace, name]);
    const folder = join(root, createHash("sha256").update(identity).digest("hex").slice(0, 16));

    const { runTimeout } = runner.options;
    const stop = new AbortController();
    const abort = (): void => stop.abort();
    const overdue = {
      failure: `The run was stopped after ${runTimeout / 1000} s. Raise --run-timeout if it needs longer.`,
    };
    const timer = setTimeout(() => stop.abort(overdue), runTimeout);
    signal.addEventListener("abort", abort);
    const result = await runInFolder(request, runner, { folder, stop }).catch(
      (error: unknown): PlaybookResult => ({ failure: `Unable to run reconciliation: ${messageOf(error)}` }),
    );
    clearTimeout(timer);
    signal.removeEventListener("abort", abort);
    signal.throwIfAborted();
    const { failure, ...rest }: PlaybookResult = stop.signal.reason === overdue ? overdue : result;
    return failure === undefined ? rest : { ...rest, failure: messageOf(secrets.redact(failure)) };
  };
}

async function runInFolder(
  request: PlaybookRequest,
  runner: RunnerOptions,
  { folder, stop }: { folder: string; stop: AbortController },
): Promise<PlaybookResult> {
  const { resource, runId, log, secrets, observer } = request;
  const { signal } = stop;
  const { style, ...inputs } = buildInputs(request, runner);
  const stopped = once(signal, "abort");
  const collector = new ResultCollector();
  const handleEvent = async (event: JobEvent | undefined): Promise<void> => {
    if (!event || signal.aborted) return;
    collector.addEvent(event);
    logEvent(event, style, log);
    if (collector.earlyResult) stop.abort();
    for (const handler of runner.handlers) {
      const handling = (async () => handler(event, { resource, runId, log, signal }))().catch((error: unknown) =>
        log.error(`An event handler failed on ${event.event}: ${messageOf(error)}`),
      );
      await Promise.race([handling, stopped]);
    }
  };

  const lock = await ProcessLock.acquire(folder, signal);
  try {
    const kubeconfig = runner.proxy.admit({ owner: resource, secrets, observer, signal });
    const command = await prepareRunFolder(join(folder, "data"), { ...inputs, kubeconfig });
    const exit = await executeRunner(command, lock, signal, (line) => handleEvent(parseJobEvent(line)));
    return collector.earlyResult ?? collector.buildResult(exit);
  } finally {
    stop.abort();
    await lock.release();
  }
}

function buildInputs(
  request: PlaybookRequest,
  { options, env }: RunnerOptions,
): Omit<RunnerInputs, "kubeconfig"> & { style: LogStyle } {
  const { resource, settings, content, log } = request;
  const { vars, dropped } = buildExtraVars(resource, settings);
  if (dropped.length > 0) {
    log.warn(`A spec cannot set Ansible's own variables, so these are left out: ${dropped.join(", ")}.`);
  }
  const verbosity = readCountAnnotation(request, "verbosity");
  const { ansibleLogEvents: level, artifactsDir } = options;
  const isVerbose = level === "tasks" && (verbosity ?? Number(env.ANSIBLE_VERBOSITY)) > 0;
  const isDebugged = level !== "everything" && /^(1|t|true)$/i.test(env.ANSIBLE_DEBUG_LOGS ?? "");
  const { name, namespace = "" } = resource.metadata;
  return {
    content,
    env,
    vars: { ...vars, ...request.vars },
    verbosity: verbosity ?? settings.verbosity,
    arguments: options.ansibleArgs,
    artifacts: artifactsDir
      ? {
          folder: resolve(artifactsDir, settings.group, settings.version, settings.kind, namespace, name),
          keep: readCountAnnotation(request, "max-runner-artifacts") ?? settings.maxRunnerArtifacts,
        }
      : undefined,
    style: isVerbose || isDebugged ? "output" : level,
  };
}

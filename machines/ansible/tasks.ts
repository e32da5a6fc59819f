import type { Dependents, Resource, TaskArgs, UnknownObject } from "kubactor";
import type { PromiseActorLogic } from "xstate";
import { readReconcilePeriod } from "./config/annotations.ts";
import { type DependentsFootprint, haveDependentsChanged, DependentsTracker } from "./dependents.ts";
import type { PlaybookTaskOutput } from "./context.ts";
import type { PlaybookRequest, RunPlaybook } from "./run/runner.ts";
import type { PlaybookResult } from "./run/result.ts";
import type { WatchSettings } from "./config/settings.ts";

export interface DependentsInput {
  footprint: DependentsFootprint | undefined;
  cached: Dependents;
}

export interface AnsibleTasks {
  /** Its output is undefined if the resource was deleted while the run waited for its turn. */
  reconcile: PromiseActorLogic<PlaybookTaskOutput | undefined, DependentsInput>;
  finalize: PromiseActorLogic<PlaybookTaskOutput, undefined>;
  compareDependents: PromiseActorLogic<boolean, DependentsInput>;
}

const counts = { ok: 3, changed: 1, skipped: 0, failures: 0, completion: "2030-01-01T00:00:00" };
/** The task has no timeout, because the runner has its own, after which the task can still return the footprint. */
const RUN = {
  timeout: Infinity,
  examples: {
    succeeded: { counts },
    failed: { counts: { ...counts, failures: 1 }, failure: "The task has failed." },
    requeued: { counts, requeueAfter: 30_000 },
  },
};

/** Creates the tasks that the chart invokes, for one entry of the watches file. */
export function createTasks(kind: Resource<UnknownObject>, settings: WatchSettings, run: RunPlaybook): AnsibleTasks {
  const runAndLog = async (
    args: TaskArgs<UnknownObject>,
    playbook: Pick<PlaybookRequest, "content" | "vars" | "observer">,
  ): Promise<PlaybookResult> => {
    const { resource, runId, log, signal, secrets } = args;
    const result = await run({ resource, runId, log, signal, secrets, settings, ...playbook });
    if (result.failure === undefined) log.info(result.counts, "The run succeeded.");
    else log.error(result.counts ?? {}, `The run failed: ${result.failure}`);
    return result;
  };

  return {
    reconcile: kind.task(
      async (args, { footprint, cached }: DependentsInput): Promise<PlaybookTaskOutput | undefined> => {
        const { resource, kube, log } = args;
        if (resource.metadata.deletionTimestamp) return undefined;
        const period = readReconcilePeriod(resource, settings.reconcilePeriod);
        if (typeof period === "string") {
          log.error(period);
          return { failure: period };
        }
        const observer = settings.watchDependentResources
          ? new DependentsTracker({ resource, kube, log, cached }, settings)
          : undefined;
        for (const scope of footprint?.scopes ?? []) await observer?.beforeCreate(scope);
        const result = await runAndLog(args, { content: settings.content, vars: settings.vars, observer });
        return { ...result, footprint: await observer?.footprint() };
      },
      RUN,
    ),

    finalize: kind.task((args): Promise<PlaybookTaskOutput> => {
      const { content, vars } = settings.finalizer ?? settings;
      return runAndLog(args, { content, vars: { ...settings.vars, ...vars } });
    }, RUN),

    compareDependents: kind.task(
      ({ resource, kube, log }, { footprint, cached }: DependentsInput) =>
        footprint !== undefined && haveDependentsChanged(footprint, { resource, kube, log, cached }),
      { clusterOnly: true, examples: { changed: true, unchanged: false } },
    ),
  };
}

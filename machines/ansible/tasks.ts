import type { Dependents, Resource, TaskArgs, UnknownObject } from "kubactor";
import type { PromiseActorLogic } from "xstate";
import { periodOf } from "./annotations.ts";
import { type Footprint, haveChanged, Tracker } from "./dependents.ts";
import type { Outcome } from "./memory.ts";
import type { Order, Run } from "./run/runner.ts";
import type { Verdict } from "./run/verdict.ts";
import type { Settings } from "./settings.ts";

export interface Known {
  footprint: Footprint | undefined;
  cached: Dependents;
}

export interface Tasks {
  /** Its output is undefined if the resource was deleted while the run waited for its turn. */
  reconcile: PromiseActorLogic<Outcome | undefined, Known>;
  finalize: PromiseActorLogic<Outcome, undefined>;
  compareDependents: PromiseActorLogic<boolean, Known>;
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
export function createTasks(kind: Resource<UnknownObject>, settings: Settings, run: Run): Tasks {
  const play = async (
    args: TaskArgs<UnknownObject>,
    what: Pick<Order, "content" | "vars" | "witness">,
  ): Promise<Verdict> => {
    const { resource, runId, log, signal, secrets } = args;
    const verdict = await run({ resource, runId, log, signal, secrets, settings, ...what });
    if (verdict.failure === undefined) log.info(verdict.counts, "The run succeeded.");
    else log.error(verdict.counts ?? {}, `The run failed: ${verdict.failure}`);
    return verdict;
  };

  return {
    reconcile: kind.task(async (args, { footprint, cached }: Known): Promise<Outcome | undefined> => {
      const { resource, kube, log } = args;
      if (resource.metadata.deletionTimestamp) return undefined;
      const period = periodOf(resource, settings.reconcilePeriod);
      if (typeof period === "string") {
        log.error(period);
        return { failure: period };
      }
      const witness = settings.watchDependentResources
        ? new Tracker({ resource, kube, log, cached }, settings)
        : undefined;
      for (const scope of footprint?.scopes ?? []) await witness?.creating(scope);
      const verdict = await play(args, { content: settings.content, vars: settings.vars, witness });
      return { ...verdict, footprint: await witness?.footprint() };
    }, RUN),

    finalize: kind.task((args): Promise<Outcome> => {
      const { content, vars } = settings.finalizer ?? settings;
      return play(args, { content, vars: { ...settings.vars, ...vars } });
    }, RUN),

    compareDependents: kind.task(
      ({ resource, kube, log }, { footprint, cached }: Known) =>
        footprint !== undefined && haveChanged(footprint, { resource, kube, log, cached }),
      { examples: { changed: true, unchanged: false } },
    ),
  };
}

import type { AnyActorLogic } from "xstate";
import { statusOf } from "../core/step/observe.ts";
import { ifMissing } from "../kube/errors.ts";
import { Job } from "../resource/built-in.ts";
import { shorten, TerminalError } from "../resource/errors.ts";
import type { EventDraft } from "../resource/kube.ts";
import { isRecord, type KubeObject } from "../resource/object.ts";
import { type Again, again, asLogic, findAgainDelay, type TaskArgs, type TaskOptions } from "../resource/task.ts";
import { applyObjects } from "./apply.ts";
import { childrenOf } from "./children.ts";
import type { Part } from "./graph.ts";
import { inContext } from "./in-context.ts";
import { isDueForTtl } from "./jobs.ts";
import type { Judge } from "./judge.ts";
import { deleteOrRelease } from "./keep.ts";
import type { Outcome } from "./operand.ts";
import { type Context, recordOf } from "./records.ts";

// Each task gets the context as its input. The view of the dependents in it follows the cache while the task runs.
type Run = (args: TaskArgs<KubeObject>, context: Context) => Promise<unknown>;

/** Keeps a hook that always reports a change from spinning. */
const REQUEUE_DELAY = 1000;
const CRD_POLL = 250;
const LONGEST_OBJECTION = 200;

/** Its output is what the operand's record is to hold of its objects. */
export function ensureTask(judge: Judge, part: Part): AnyActorLogic {
  return taskOf(judge, part, { spec: "taken" }, async (args, context) => {
    const applied = await applyObjects(judge, part, args, context);
    if (!applied) return again(CRD_POLL);
    return repeatAfter(part, args, await part.operand.ensure?.(args), applied.changed) ?? applied.record;
  });
}

/** Its output is what the check objects, if anything. */
export function checkTask(judge: Judge, part: Part): AnyActorLogic {
  const examples = { ready: undefined, "not ready": "its check fails" };
  return taskOf(judge, part, { spec: "taken", examples }, async (args) => {
    const verdict: unknown = await part.operand.check?.(args);
    if (verdict === true) return undefined;
    if (verdict === false || typeof verdict === "string") {
      return shorten(verdict || "its check fails", LONGEST_OBJECTION);
    }
    throw new TerminalError("Its check must return true, or else false or the reason.");
  });
}

export function postReadyTask(judge: Judge, part: Part): AnyActorLogic {
  return taskOf(judge, part, { spec: "taken" }, async (args) => {
    const outcome = await part.operand.postReady?.(args);
    if (isEvent(outcome)) args.kube.event(outcome);
    return findAgainDelay(outcome) === undefined ? undefined : outcome;
  });
}

/** Objects are found by their label, so neither the spec nor a checkpoint is needed. */
export function deleteTask(judge: Judge, part: Part): AnyActorLogic {
  return taskOf(judge, part, {}, async (args, { dependents }) => {
    const repeat = repeatAfter(part, args, await part.operand.delete?.(args), false);
    if (repeat) return repeat;
    const children = childrenOf(args.resource, dependents, judge.graph.kinds).values();
    for (const child of children) {
      if (child.operand === part.name) await deleteOrRelease(args.kube, args.resource, part.operand, child);
    }
    return undefined;
  });
}

/** Runs once all operands are settled. So a replacement is ready first, and an object may move between operands. */
export function pruneTask(judge: Judge): AnyActorLogic {
  const { graph } = judge;
  const run: Run = async ({ kube, resource }, context) => {
    const makers = new Map<string, string>();
    for (const part of graph.parts) {
      for (const key of recordOf(context, part).objects ?? []) {
        const rival = makers.get(key);
        if (rival) throw new TerminalError(`The operands ${rival} and ${part.name} both make ${key}. Leave it to one.`);
        makers.set(key, part.name);
      }
    }
    for (const [key, child] of childrenOf(resource, context.dependents, graph.kinds)) {
      if (makers.has(key)) continue;
      const { operand } = graph.parts.find(({ name }) => name === child.operand) ?? {};
      await inContext(`Cannot prune ${key}`, () =>
        deleteOrRelease(kube, judge.resourceOf({ resource }), operand, child),
      );
    }
  };
  return asLogic({ type: "promise", options: {}, run });
}

/** Lets Kubernetes remove the Jobs whose completion is stored. */
export function setTtlTask({ graph }: Judge): AnyActorLogic {
  const run: Run = async ({ kube, resource }, context) => {
    // With a checkpoint in memory, only the Job itself shows after a restart that it has run. So it must stay.
    if (!statusOf(resource).machine) return;
    const children = childrenOf(resource, context.dependents, [Job]);
    for (const [key, record] of graph.parts.flatMap((part) => Object.entries(recordOf(context, part).jobs ?? {}))) {
      const { metadata } = children.get(key)?.object ?? {};
      if (!isDueForTtl(record) || metadata?.uid !== record.uid) continue;
      const patch = { metadata: { uid: record.uid }, spec: { ttlSecondsAfterFinished: record.ttl } };
      await kube.patch(Job, metadata.name, patch, metadata.namespace).catch(ifMissing);
    }
  };
  return asLogic({ type: "promise", options: {}, run });
}

function taskOf(judge: Judge, { name, operand }: Part, options: TaskOptions, run: Run): AnyActorLogic {
  const resourceOf = (resource: KubeObject): KubeObject => {
    try {
      return judge.resourceOf({ resource });
    } catch (error) {
      // Clean-up must not hang on a spec that the defaults cannot make sense of.
      if (resource.metadata.deletionTimestamp) return resource;
      throw error;
    }
  };
  return asLogic({
    type: "promise",
    options: { ...options, timeout: operand.timeout },
    run: (args: TaskArgs<KubeObject>, context: Context) =>
      inContext(`Operand ${name}`, () => {
        // Read once, so that the whole attempt works on the spec that the machine has taken.
        const resource = { value: resourceOf(args.resource), enumerable: true };
        return run(Object.defineProperty(args, "resource", resource), context);
      }),
  });
}

/** Records a hook's Event, and returns when to call it again, if at all. */
function repeatAfter(part: Part, args: TaskArgs<KubeObject>, outcome: Outcome, changed: boolean): Again | undefined {
  if (findAgainDelay(outcome) !== undefined) return outcome as Again;
  if (isEvent(outcome)) args.kube.event(outcome);
  return part.operand.requeue === "always" && (changed || isEvent(outcome)) ? again(REQUEUE_DELAY) : undefined;
}

function isEvent(outcome: unknown): outcome is EventDraft {
  return isRecord(outcome) && typeof outcome.reason === "string" && typeof outcome.message === "string";
}

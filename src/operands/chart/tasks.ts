import type { AnyActorLogic } from "xstate";
import { statusOf } from "../../core/step/observe.ts";
import { ifMissing } from "../../kube/errors.ts";
import { Job } from "../../resource/built-in.ts";
import { shorten, TerminalError } from "../../resource/errors.ts";
import type { EventDraft } from "../../resource/kube.ts";
import { isRecord, type KubeObject } from "../../resource/object.ts";
import { type Again, again, asLogic, findAgainDelay, type TaskArgs, type TaskOptions } from "../../resource/task.ts";
import { applyObjects } from "../objects/apply.ts";
import { findChildren } from "../objects/children.ts";
import type { OperandNode } from "../graph.ts";
import { prefixErrors } from "../prefix-errors.ts";
import { isDueForTtl } from "../objects/jobs.ts";
import type { OperandEvaluator } from "./evaluator.ts";
import { deleteOrRelease } from "../objects/keep.ts";
import type { Outcome } from "../operand.ts";
import { type OperandsContext, recordOf } from "./records.ts";

// Each task gets the context as its input. The view of the dependents in that context stays up to date while the task
// runs.
type TaskBody = (args: TaskArgs<KubeObject>, context: OperandsContext) => Promise<unknown>;

/** This delay keeps a hook that always reports a change from running in a tight loop. */
const REQUEUE_DELAY = 1000;
const CRD_POLL = 250;
const MAX_CHECK_REASON_LENGTH = 200;

/**
 * The task that applies an operand's objects and calls its `ensure`. Its output is the objects and Jobs for the
 * operand's record.
 */
export function createEnsureTask(evaluator: OperandEvaluator, node: OperandNode): AnyActorLogic {
  const clusterOnly = node.operand.ensure ? undefined : true;
  return createOperandTask(evaluator, node, { spec: "taken", clusterOnly }, async (args, context) => {
    const applied = await applyObjects(evaluator, node, args, context);
    if (!applied) return again(CRD_POLL);
    return handleOutcome(node, args, await node.operand.ensure?.(args), applied.changed) ?? applied.record;
  });
}

/** The task that calls an operand's `check`. Its output is the reason why the operand is not ready, or `undefined`. */
export function createCheckTask(evaluator: OperandEvaluator, node: OperandNode): AnyActorLogic {
  const examples = { ready: undefined, "not ready": "its check fails" };
  return createOperandTask(evaluator, node, { spec: "taken", examples }, async (args) => {
    const result: unknown = await node.operand.check?.(args);
    if (result === true) return undefined;
    if (result === false || typeof result === "string") {
      return shorten(result || "its check fails", MAX_CHECK_REASON_LENGTH);
    }
    throw new TerminalError(
      "Its check returned something other than a boolean or text. Return true when it is ready, and otherwise false or the reason.",
    );
  });
}

/** The task that calls an operand's `postReady`. */
export function createPostReadyTask(evaluator: OperandEvaluator, node: OperandNode): AnyActorLogic {
  return createOperandTask(evaluator, node, { spec: "taken" }, async (args) => {
    const outcome = await node.operand.postReady?.(args);
    if (isEvent(outcome)) args.kube.event(outcome);
    return findAgainDelay(outcome) === undefined ? undefined : outcome;
  });
}

/**
 * The task that calls an operand's `delete`, and then deletes its objects. It finds them by their label, so it needs
 * neither the spec nor a checkpoint.
 */
export function createDeleteTask(evaluator: OperandEvaluator, node: OperandNode): AnyActorLogic {
  const clusterOnly = node.operand.delete ? undefined : true;
  return createOperandTask(evaluator, node, { clusterOnly }, async (args, { dependents }) => {
    const repeat = handleOutcome(node, args, await node.operand.delete?.(args), false);
    if (repeat) return repeat;
    const children = findChildren(args.resource, dependents, evaluator.graph.kinds).values();
    for (const child of children) {
      if (child.operand === node.name) await deleteOrRelease(args.kube, args.resource, node.operand, child);
    }
    return undefined;
  });
}

/**
 * The task that deletes the objects that no operand makes any more. It runs only when all operands are settled, so a
 * replacement is ready first, and an object can move between operands.
 */
export function createPruneTask(evaluator: OperandEvaluator): AnyActorLogic {
  const { graph } = evaluator;
  const run: TaskBody = async ({ kube, resource }, context) => {
    const makers = new Map<string, string>();
    for (const node of graph.nodes) {
      for (const key of recordOf(context, node).objects ?? []) {
        const otherOperand = makers.get(key);
        if (otherOperand) {
          throw new TerminalError(
            `The operands ${otherOperand} and ${node.name} both make ${key}. Remove it from one of them.`,
          );
        }
        makers.set(key, node.name);
      }
    }
    for (const [key, child] of findChildren(resource, context.dependents, graph.kinds)) {
      if (makers.has(key)) continue;
      const { operand } = graph.nodes.find(({ name }) => name === child.operand) ?? {};
      await prefixErrors(`Cannot prune ${key}`, () =>
        deleteOrRelease(kube, evaluator.applyDefaults({ resource }), operand, child),
      );
    }
  };
  return asLogic({ type: "promise", options: { clusterOnly: true }, run });
}

/**
 * The task that sets `ttlSecondsAfterFinished` on the Jobs whose completion is stored, so that Kubernetes may remove
 * them.
 */
export function createSetTtlTask({ graph }: OperandEvaluator): AnyActorLogic {
  const run: TaskBody = async ({ kube, resource }, context) => {
    // If the checkpoint is kept in memory, only the Job itself shows after a restart that it has run, so it must stay.
    if (!statusOf(resource).machine) return;
    const children = findChildren(resource, context.dependents, [Job]);
    for (const [key, record] of graph.nodes.flatMap((node) => Object.entries(recordOf(context, node).jobs ?? {}))) {
      const { metadata } = children.get(key)?.object ?? {};
      if (!isDueForTtl(record) || metadata?.uid !== record.uid) continue;
      const patch = { metadata: { uid: record.uid }, spec: { ttlSecondsAfterFinished: record.ttl } };
      await kube.patch(Job, metadata.name, patch, metadata.namespace).catch(ifMissing);
    }
  };
  return asLogic({ type: "promise", options: { clusterOnly: true }, run });
}

/** Makes a task of one operand. The task sees the resource with its defaults, and its errors name the operand. */
function createOperandTask(
  evaluator: OperandEvaluator,
  { name, operand }: OperandNode,
  options: TaskOptions,
  run: TaskBody,
): AnyActorLogic {
  const applyDefaults = (resource: KubeObject): KubeObject => {
    try {
      return evaluator.applyDefaults({ resource });
    } catch (error) {
      // Clean-up must not be blocked by a spec on which `defaults` throws.
      if (resource.metadata.deletionTimestamp) return resource;
      throw error;
    }
  };
  return asLogic({
    type: "promise",
    options: { ...options, timeout: operand.timeout, clusterOnly: operand.clusterOnly ?? options.clusterOnly },
    run: (args: TaskArgs<KubeObject>, context: OperandsContext) =>
      prefixErrors(`Operand ${name}`, () => {
        // The resource is read once, so that the whole attempt works on the spec that the machine has taken.
        const resource = { value: applyDefaults(args.resource), enumerable: true };
        return run(Object.defineProperty(args, "resource", resource), context);
      }),
  });
}

/** Records a hook's Event, and returns when to call it again, if at all. */
function handleOutcome(
  node: OperandNode,
  args: TaskArgs<KubeObject>,
  outcome: Outcome,
  changed: boolean,
): Again | undefined {
  if (findAgainDelay(outcome) !== undefined) return outcome as Again;
  if (isEvent(outcome)) args.kube.event(outcome);
  return node.operand.requeue === "always" && (changed || isEvent(outcome)) ? again(REQUEUE_DELAY) : undefined;
}

function isEvent(outcome: unknown): outcome is EventDraft {
  return isRecord(outcome) && typeof outcome.reason === "string" && typeof outcome.message === "string";
}

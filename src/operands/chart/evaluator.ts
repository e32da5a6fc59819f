import { messageOf } from "../../resource/errors.ts";
import type { KubeObject, UnknownObject } from "../../resource/object.ts";
import { type Child, findChildren, isCopy } from "../objects/children.ts";
import type { OperandGraph, OperandNode } from "../graph.ts";
import { hasCompleted, type JobRecord, RemovedJobs } from "../objects/jobs.ts";
import { memoize } from "./memoize.ts";
import { type NotReadyReason, findNotReadyReason } from "../../resource/readiness.ts";
import { type OperandsContext, type OperandRecord, type OperandState, recordOf, stateOf } from "./records.ts";

const DEFAULT_DEADLINE = 600_000;
const ENSURED: readonly OperandState[] = ["Starting", "Stalled", "Checking", "Finishing", "Ready"];

/**
 * Answers the questions that the chart's guards ask about operands, such as "is it ready?" and "may it start?". It
 * reads only the context and the cache.
 */
export class OperandEvaluator {
  readonly graph: OperandGraph;
  readonly removedJobs: RemovedJobs = new RemovedJobs();
  /** Returns the resource with the result of the `defaults` hook laid over its spec. */
  readonly applyDefaults: (context: Pick<OperandsContext, "resource">) => KubeObject;
  // These are memoized by the view of the dependents. The runtime makes a new view for each step, so a result is never
  // out of date.
  readonly #children: (context: OperandsContext) => ReadonlyMap<string, Child>;
  readonly #notReadyReasons: (context: OperandsContext) => Map<readonly string[], NotReadyReason | undefined>;
  readonly #unwanted: (context: OperandsContext) => ReadonlySet<OperandNode>;

  constructor(graph: OperandGraph, withDefaults: (resource: KubeObject) => KubeObject) {
    this.graph = graph;
    this.applyDefaults = memoize(
      ({ resource }) => resource,
      ({ resource }) => withDefaults(resource),
    );
    const perStep = ({ dependents }: OperandsContext): object => dependents;
    this.#children = memoize(perStep, ({ resource, dependents }) => findChildren(resource, dependents, graph.kinds));
    this.#notReadyReasons = memoize(perStep, () => new Map());
    this.#unwanted = memoize(perStep, (context) => {
      const unwanted = new Set<OperandNode>();
      for (const node of graph.nodes) {
        const { wanted } = node.operand;
        const orphaned = node.requires.some((other) => unwanted.has(other));
        if (orphaned || (wanted && !wanted(this.applyDefaults(context), context.dependents))) unwanted.add(node);
      }
      return unwanted;
    });
  }

  /** Whether an operand should exist: its own `wanted` hook, and those of all that it requires, say so. */
  isWanted(context: OperandsContext, node: OperandNode): boolean {
    return !node.optional || !this.#unwanted(context).has(node);
  }

  /** Why an operand that has been ensured is not ready, or `undefined` if it is. A failed object is reported first. */
  findNotReadyReason(context: OperandsContext, node: OperandNode): NotReadyReason | undefined {
    const { objects, objection } = recordOf(context, node);
    const reasons = this.#notReadyReasons(context);
    if (objects && !reasons.has(objects)) reasons.set(objects, this.#checkObjects(context, node, objects));
    return (objects && reasons.get(objects)) ?? (objection === undefined ? undefined : { why: objection });
  }

  /** The milliseconds that are left until an operand's deadline. */
  timeLeft(context: OperandsContext, node: OperandNode): number {
    const { since } = recordOf(context, node);
    return (node.operand.deadline ?? DEFAULT_DEADLINE) - (since ? context.now - Date.parse(since) : 0);
  }

  /** Whether an operand is not ready, and has either failed or missed its deadline. */
  isStalled(context: OperandsContext, node: OperandNode): boolean {
    const notReady = this.findNotReadyReason(context, node);
    return notReady !== undefined && (notReady.failed === true || recordOf(context, node).overdue === true);
  }

  /** Whether an operand needs no more work: it is wanted and ready, or unwanted and gone. */
  isSettled(context: OperandsContext, node: OperandNode): boolean {
    const state = stateOf(context, node);
    if (state === "Absent") return !this.isWanted(context, node);
    return state === "Ready" && this.isWanted(context, node) && !this.findNotReadyReason(context, node);
  }

  /**
   * Whether an operand has nothing left to wait for. Wanted operands are installed first, in the graph's order.
   * Unwanted ones are deleted after that, in reverse order.
   */
  mayStart(context: OperandsContext, node: OperandNode): boolean {
    const { nodes, serial } = this.graph;
    const isUnsettled = (other: OperandNode): boolean => !this.isSettled(context, other);
    const isWanted = (other: OperandNode): boolean => this.isWanted(context, other);
    if (isWanted(node)) {
      const earlier = serial ? nodes.slice(0, nodes.indexOf(node)) : node.earlier;
      return !earlier.findLast((other) => isWanted(other) && isUnsettled(other));
    }
    const later = serial ? nodes.filter((other, index) => isWanted(other) || index > nodes.indexOf(node)) : node.later;
    const mayTakeOver = (other: OperandNode): boolean => isWanted(other) && !ENSURED.includes(stateOf(context, other));
    return !later.some(isUnsettled) && !node.alternatives.some(mayTakeOver);
  }

  /** Whether the conditions that led to an operand's state no longer hold, so that it must go back to `Waiting`. */
  isOutdated(context: OperandsContext, node: OperandNode): boolean {
    const state = stateOf(context, node);
    if (state === "Waiting") return false;
    if (state === "Ready" || state === "Absent") return !this.isSettled(context, node);
    const isBeingDeleted = state === "Deleting" || state === "Leaving";
    if (this.isWanted(context, node) === isBeingDeleted) return true;
    if (state === "Stalled" && !this.isStalled(context, node)) return true;
    if ((state === "Checking" || state === "Finishing") && this.findNotReadyReason(context, node)) return true;
    if (this.graph.serial) return !this.mayStart(context, node);
    // Only a requirement that is not ready counts. One that is merely being ensured again must not abort this operand's
    // work.
    return (
      !isBeingDeleted &&
      node.earlier.some((other) => this.isWanted(context, other) && this.findNotReadyReason(context, other))
    );
  }

  /** Lists the objects of an operand that still exist. */
  listRemainingObjects(context: OperandsContext, node: OperandNode): Child[] {
    return [...this.#children(context).values()].filter(
      ({ operand, object }) => operand === node.name && !isCopy(object),
    );
  }

  /** Returns the records of an operand's Jobs, in which those that have since completed are marked as completed. */
  readJobRecords(context: OperandsContext, node: OperandNode): OperandRecord["jobs"] {
    const { jobs } = recordOf(context, node);
    const updated = Object.entries(jobs ?? {}).map(([key, record]): [string, JobRecord] => {
      const job = this.#children(context).get(key)?.object;
      return [key, job?.metadata.uid === record.uid && hasCompleted(job) ? { ...record, completed: true } : record];
    });
    return jobs && Object.fromEntries(updated);
  }

  #checkObjects(context: OperandsContext, node: OperandNode, keys: readonly string[]): NotReadyReason | undefined {
    let first: NotReadyReason | undefined;
    for (const key of keys) {
      const object = this.#children(context).get(key)?.object;
      const isGone = !object || object.metadata.deletionTimestamp !== undefined;
      if (isGone && recordOf(context, node).jobs?.[key]?.completed) continue;
      const notReady = this.#checkObject(context, node, object);
      if (!notReady || (first && !notReady.failed)) continue;
      first = { ...notReady, why: `${key.replace(/(\.[^/]*)?\//, " ")} ${notReady.why}` };
      if (notReady.failed) break;
    }
    return first;
  }

  #checkObject(
    context: OperandsContext,
    { operand }: OperandNode,
    object: KubeObject | undefined,
  ): NotReadyReason | undefined {
    if (!object) return { why: "is missing" };
    if (object.metadata.deletionTimestamp) return { why: "is being deleted" };
    try {
      const result = operand.ready?.(object as UnknownObject, this.applyDefaults(context));
      if (result === undefined) return findNotReadyReason(object);
      if (result === true) return undefined;
      if (result === false || typeof result === "string") {
        return { why: `is not ready${result ? `: ${result}` : ""}` };
      }
      throw new Error("ready must return a boolean, text or undefined. To await something, use check");
    } catch (error) {
      return { why: `cannot be judged: ${messageOf(error)}`, failed: true };
    }
  }
}

import { messageOf } from "../resource/errors.ts";
import type { KubeObject, UnknownObject } from "../resource/object.ts";
import { type Child, childrenOf, isCopy } from "./children.ts";
import type { Graph, Part } from "./graph.ts";
import { hasCompleted, type JobRecord, RemovedJobs } from "./jobs.ts";
import { memo } from "./memo.ts";
import { type Lack, lackOf } from "./readiness.ts";
import { type Context, type OperandRecord, type OperandState, recordOf, stateOf } from "./records.ts";

const DEADLINE = 600_000;
const ENSURED: readonly OperandState[] = ["Starting", "Stalled", "Checking", "Finishing", "Ready"];

/** Answers the chart's questions about operands, from the context and the cache alone. */
export class Judge {
  readonly graph: Graph;
  readonly removedJobs: RemovedJobs = new RemovedJobs();
  /** The resource with its defaults. */
  readonly resourceOf: (context: Pick<Context, "resource">) => KubeObject;
  // The runtime makes a new view of the dependents for each step, so what is kept under one is never out of date.
  readonly #children: (context: Context) => ReadonlyMap<string, Child>;
  readonly #lacks: (context: Context) => Map<readonly string[], Lack | undefined>;
  readonly #unwanted: (context: Context) => ReadonlySet<Part>;

  constructor(graph: Graph, withDefaults: (resource: KubeObject) => KubeObject) {
    this.graph = graph;
    this.resourceOf = memo(
      ({ resource }) => resource,
      ({ resource }) => withDefaults(resource),
    );
    const perStep = ({ dependents }: Context): object => dependents;
    this.#children = memo(perStep, ({ resource, dependents }) => childrenOf(resource, dependents, graph.kinds));
    this.#lacks = memo(perStep, () => new Map());
    this.#unwanted = memo(perStep, (context) => {
      const unwanted = new Set<Part>();
      for (const part of graph.parts) {
        const { wanted } = part.operand;
        const orphaned = part.requires.some((other) => unwanted.has(other));
        if (orphaned || (wanted && !wanted(this.resourceOf(context), context.dependents))) unwanted.add(part);
      }
      return unwanted;
    });
  }

  isWanted(context: Context, part: Part): boolean {
    return !part.optional || !this.#unwanted(context).has(part);
  }

  /** What keeps an operand that has been ensured from being ready. A failure is told before anything else. */
  lackOf(context: Context, part: Part): Lack | undefined {
    const { objects, objection } = recordOf(context, part);
    const lacks = this.#lacks(context);
    if (objects && !lacks.has(objects)) lacks.set(objects, this.#lackAmong(context, part, objects));
    return (objects && lacks.get(objects)) ?? (objection === undefined ? undefined : { why: objection });
  }

  /** The milliseconds until its deadline. */
  timeLeft(context: Context, part: Part): number {
    const { since } = recordOf(context, part);
    return (part.operand.deadline ?? DEADLINE) - (since ? context.now - Date.parse(since) : 0);
  }

  isStalled(context: Context, part: Part): boolean {
    const lack = this.lackOf(context, part);
    return lack !== undefined && (lack.failed === true || recordOf(context, part).overdue === true);
  }

  /** Whether it is as it should be: ready, or not wanted and gone. */
  isSettled(context: Context, part: Part): boolean {
    const state = stateOf(context, part);
    if (state === "Absent") return !this.isWanted(context, part);
    return state === "Ready" && this.isWanted(context, part) && !this.lackOf(context, part);
  }

  /** Whether nothing has to come before it. The wanted go first and forwards, and then the others backwards. */
  hasTurn(context: Context, part: Part): boolean {
    const { parts, serial } = this.graph;
    const isUnsettled = (other: Part): boolean => !this.isSettled(context, other);
    const isWanted = (other: Part): boolean => this.isWanted(context, other);
    if (isWanted(part)) {
      const earlier = serial ? parts.slice(0, parts.indexOf(part)) : part.earlier;
      return !earlier.findLast((other) => isWanted(other) && isUnsettled(other));
    }
    const later = serial ? parts.filter((other, index) => isWanted(other) || index > parts.indexOf(part)) : part.later;
    const mayTakeOver = (other: Part): boolean => isWanted(other) && !ENSURED.includes(stateOf(context, other));
    return !later.some(isUnsettled) && !part.alternatives.some(mayTakeOver);
  }

  /** Whether what led to its state no longer holds, so that it must wait for its turn again. */
  isOutdated(context: Context, part: Part): boolean {
    const state = stateOf(context, part);
    if (state === "Waiting") return false;
    if (state === "Ready" || state === "Absent") return !this.isSettled(context, part);
    const isGoing = state === "Deleting" || state === "Leaving";
    if (this.isWanted(context, part) === isGoing) return true;
    if (state === "Stalled" && !this.isStalled(context, part)) return true;
    if ((state === "Checking" || state === "Finishing") && this.lackOf(context, part)) return true;
    if (this.graph.serial) return !this.hasTurn(context, part);
    // A requirement that is merely being ensured again must not abort this one's work.
    return !isGoing && part.earlier.some((other) => this.isWanted(context, other) && this.lackOf(context, other));
  }

  /** Its objects that still exist. */
  remainsOf(context: Context, part: Part): Child[] {
    return [...this.#children(context).values()].filter(
      ({ operand, object }) => operand === part.name && !isCopy(object),
    );
  }

  /** The record of its Jobs, with those that have completed since it was made. */
  jobsOf(context: Context, part: Part): OperandRecord["jobs"] {
    const { jobs } = recordOf(context, part);
    const updated = Object.entries(jobs ?? {}).map(([key, record]): [string, JobRecord] => {
      const job = this.#children(context).get(key)?.object;
      return [key, job?.metadata.uid === record.uid && hasCompleted(job) ? { ...record, completed: true } : record];
    });
    return jobs && Object.fromEntries(updated);
  }

  #lackAmong(context: Context, part: Part, keys: readonly string[]): Lack | undefined {
    let first: Lack | undefined;
    for (const key of keys) {
      const object = this.#children(context).get(key)?.object;
      const isGone = !object || object.metadata.deletionTimestamp !== undefined;
      if (isGone && recordOf(context, part).jobs?.[key]?.completed) continue;
      const lack = this.#lackOfObject(context, part, object);
      if (!lack || (first && !lack.failed)) continue;
      first = { ...lack, why: `${key.replace(/(\.[^/]*)?\//, " ")} ${lack.why}` };
      if (lack.failed) break;
    }
    return first;
  }

  #lackOfObject(context: Context, { operand }: Part, object: KubeObject | undefined): Lack | undefined {
    if (!object) return { why: "is missing" };
    if (object.metadata.deletionTimestamp) return { why: "is being deleted" };
    try {
      const verdict = operand.ready?.(object as UnknownObject, this.resourceOf(context));
      if (verdict === undefined) return lackOf(object);
      if (verdict === true) return undefined;
      if (verdict === false || typeof verdict === "string") {
        return { why: `is not ready${verdict ? `: ${verdict}` : ""}` };
      }
      throw new Error("ready must return a boolean, text or undefined. To await something, use check");
    } catch (error) {
      return { why: `cannot be judged: ${messageOf(error)}`, failed: true };
    }
  }
}

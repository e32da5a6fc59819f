import { isDeepStrictEqual } from "node:util";
import { messageOf, shorten } from "../../resource/errors.ts";
import { parseJson, stringifyJson } from "../../resource/formats/json-text.ts";
import { type Condition, isRecord, type KubeObject } from "../../resource/object.ts";
import type { Redactor } from "../../resource/redaction/redactor.ts";
import type { Observed, StateMeta } from "../../resource/resource.ts";
import { activeNodes, type Chart } from "../chart/chart.ts";
import type { Checkpoint } from "../checkpoint/checkpoint.ts";
import { isSameJson } from "../checkpoint/json.ts";
import { PATH_SEPARATOR } from "../chart/child-actions.ts";
import { type ChartNode, formatStateValue } from "../chart/state-nodes.ts";
import { flattenRecords, listMachines } from "../checkpoint/machine-tree.ts";
import { buildContext } from "../step/advance.ts";
import { findPhase } from "./phase.ts";

/** The reason and message that the conditions show when something is wrong. */
export interface Problem {
  reason: string;
  message: string;
}

/** The reason of the Event about an object whose status or finalizers cannot be written. */
export const UPDATE_FAILED = "UpdateFailed";

/** The reason that is shown when another writer keeps undoing the controller's writes. */
export const WRITE_CONFLICT = "WriteConflict";

/** Whether a problem is one task's failure, which says nothing about the rest of the object. */
export function isTaskProblem({ reason }: Pick<Problem, "reason">): boolean {
  return reason === "TaskFailed" || reason === "TerminalError";
}

/** How an actor is doing, as a projection needs to know it. */
export interface Summary {
  /** Absent if the machine has not started, or its checkpoint cannot be read. */
  phase: string | undefined;
  ready: boolean;
  stalled: boolean;
  paused: boolean;
  /** Why the runtime has stalled the actor, the failure of a task that is being retried, or a conflict with another writer. */
  problem: Problem | undefined;
  /** The problem's reason and message, or else the state's. */
  reason: string;
  message: string;
  generation: number | undefined;
  /** The generation that the machine last took, or -1. */
  observedGeneration: number;
}

/** A `lastTransitionTime` is filled in unless the key is given, even as `undefined`. */
export type ConditionPatch = Omit<Condition, "type"> & Record<string, unknown>;

/** The status keys to change, and the conditions to change by type. `undefined` removes one; all others stay. */
export type StatusPatch<TStatus = Record<string, unknown>> = {
  [K in keyof TStatus as K extends "conditions" ? never : K]?: TStatus[K] | undefined;
} & { conditions?: Record<string, ConditionPatch | undefined> };

export interface SummaryInput {
  checkpoint: Checkpoint | undefined;
  /** The context to pass to `meta.message`. Absent if the spec is invalid, and so must not reach the author's code. */
  context: object | undefined;
  stall: Problem | undefined;
  warning?: Problem | undefined;
  secrets?: Redactor | undefined;
  paused: boolean;
  generation: number | undefined;
  observedGeneration: number;
}

/** Works out the phase, readiness and problem of an actor from its checkpoint. */
export function summarize(chart: Chart, input: SummaryInput): Summary {
  const { checkpoint, context, stall, warning, secrets, paused, generation, observedGeneration } = input;
  const toMessage = (text: string): string => shorten(secrets?.redact(text) ?? text);
  const active = checkpoint ? activeNodes(chart, checkpoint.state) : [];
  const tagged = (tag: string): boolean => active.some((node) => node.tags.includes(tag));
  const records = Object.values(flattenRecords(checkpoint, "tasks"));
  const failures = records.filter(({ error }) => error !== undefined);
  const children = checkpoint?.children ? describeChildren(chart, checkpoint, context) : [];
  const stalledChild = children.find((child) => child.isStalled);
  const failure = failures.find(({ terminal }) => terminal) ?? failures[0];
  const errors = shorten([...new Set([failure, ...failures].map((record) => record?.error))].join(" "));
  const problem = stall
    ? { reason: stall.reason, message: toMessage(stall.message) }
    : failure
      ? { reason: failure.terminal ? "TerminalError" : "TaskFailed", message: errors }
      : warning;
  const stalled = stall !== undefined || failure?.terminal === true || tagged("stalled") || stalledChild !== undefined;
  const { phase, states } = checkpoint ? findPhase(chart, checkpoint) : { phase: undefined, states: [] };
  const describeState = (): string =>
    stalledChild?.message() ||
    resolveStateMessage(states, context) ||
    records.flatMap(({ waiting }) => waiting ?? []).join(" ") ||
    (tagged("ready") ? "" : (children.find((child) => child.message())?.message() ?? ""));
  return {
    phase,
    ready: tagged("ready") && !stalled,
    stalled,
    paused,
    problem,
    reason: problem?.reason ?? stalledChild?.reason ?? findMeta(states, "reason") ?? toReason(phase),
    message: problem?.message ?? toMessage(describeState()),
    generation,
    observedGeneration,
  };
}

/** What the state of each running child machine has to say. A message is worked out only when it is needed. */
function describeChildren(
  rootChart: Chart,
  root: Checkpoint,
  rootContext: object | undefined,
): { isStalled: boolean; reason: string; message(): string }[] {
  const { resource, dependents, now } = (rootContext ?? {}) as Observed<KubeObject>;
  return listMachines(rootChart, root)
    .slice(1)
    .map(({ path, chart, machine }) => {
      const active = activeNodes(chart, machine.state);
      const isStalled = active.some((node) => node.tags.includes("stalled"));
      const message = (): string =>
        resolveStateMessage(active, rootContext && buildContext(machine, { resource, dependents, now })) ||
        (isStalled ? `The child machine ${path.join(PATH_SEPARATOR)} is in ${formatStateValue(machine.state)}.` : "");
      return { isStalled, reason: findMeta(active, "reason") ?? toReason(active[1]?.key), message };
    });
}

function toReason(phase: string | undefined): string {
  return phase?.replace(/[^A-Za-z0-9]/g, "") || "Pending";
}

function findMeta<K extends keyof StateMeta<object>>(active: readonly ChartNode[], key: K): StateMeta<object>[K] {
  return active.findLast((node) => node.meta?.[key] !== undefined)?.meta[key];
}

function resolveStateMessage(active: readonly ChartNode[], context: object | undefined): string {
  const message = findMeta(active, "message");
  try {
    return String((typeof message === "function" ? context && message(context) : message) ?? "");
  } catch (error) {
    return `meta.message failed: ${messageOf(error)}`;
  }
}

/** The default projection: `phase`, `observedGeneration`, and conditions that follow kstatus. */
export function standardProjection(summary: Summary): StatusPatch {
  const { phase, ready, stalled, paused, problem, reason, message, generation, observedGeneration } = summary;
  const taken = observedGeneration > 0 ? observedGeneration : undefined;
  const condition = (status: boolean, about: number | undefined): ConditionPatch => ({
    status: status ? "True" : "False",
    reason,
    message,
    observedGeneration: about,
  });
  // kstatus ignores the conditions while `observedGeneration` lags. So when the runtime stalls an actor, it reports the
  // current generation as observed.
  const isAnswered = stalled && problem !== undefined && !isTaskProblem(problem);
  return {
    ...(phase !== undefined && { phase }),
    ...(generation !== undefined && { observedGeneration: isAnswered ? generation : observedGeneration }),
    conditions: {
      // A ready object's problem appears in `Reconciling`, not as the reason for being ready.
      Ready: {
        ...condition(ready, isAnswered ? generation : taken),
        ...(ready && problem && { reason: toReason(phase), message: "" }),
      },
      Reconciling: !stalled && (!ready || problem) ? condition(true, taken) : undefined,
      // A problem, like a pause, is about the object as it is now, whether or not the machine has taken it.
      Stalled: stalled ? condition(true, problem ? generation : taken) : undefined,
      Paused: paused
        ? { ...condition(true, generation), reason: "Paused", message: "The kubactor.dev/paused annotation is set." }
        : undefined,
    },
  };
}

export function combinePatches(...patches: StatusPatch[]): StatusPatch {
  const conditions = Object.assign({}, ...patches.map((patch) => patch.conditions));
  return { ...Object.assign({}, ...patches), conditions };
}

/**
 * Returns the status with a patch applied. Other writers' fields and conditions are left alone, and keep their order.
 */
export function applyPatch(stored: Record<string, unknown>, patch: StatusPatch, now: number): Record<string, unknown> {
  // The round trip gives the status as the server will return it, so that the two can be compared.
  return parseJson(stringifyJson(buildPatchedStatus(stored, patch, now))) as Record<string, unknown>;
}

/** Whether applying the patch would leave the status as it is. */
export function isApplied(stored: Record<string, unknown>, patch: StatusPatch, now: number): boolean {
  // Most patches are plain JSON, and so need no round trip.
  return (
    isSameJson(buildPatchedStatus(stored, patch, now), stored) ||
    isDeepStrictEqual(applyPatch(stored, patch, now), stored)
  );
}

function buildPatchedStatus(stored: Record<string, unknown>, patch: StatusPatch, now: number): Record<string, unknown> {
  const { conditions = {}, ...fields } = patch;
  const status = { ...stored, ...fields };
  if (Object.keys(conditions).length > 0) {
    const before = (Array.isArray(stored.conditions) ? stored.conditions : []).filter(isRecord);
    const byType = new Map<unknown, object>(before.map((condition) => [condition.type, condition]));
    for (const [type, condition] of Object.entries(conditions)) {
      if (!condition) {
        byType.delete(type);
        continue;
      }
      const old = before.find((other) => other.type === type && other.status === condition.status);
      const lastTransitionTime = Object.hasOwn(condition, "lastTransitionTime")
        ? condition.lastTransitionTime
        : (old?.lastTransitionTime ?? `${new Date(now).toISOString().slice(0, 19)}Z`);
      byType.set(type, { type, lastTransitionTime, ...condition });
    }
    if (byType.size > 0 || before.length > 0) status.conditions = [...byType.values()];
  }
  return status;
}

import { messageOf } from "../../resource/errors.ts";
import { isRecord, type KubeObject } from "../../resource/object.ts";
import { RESOURCE_CHANGED, RESOURCE_DELETING } from "../../core/chart/chart.ts";
import { type Checkpoint, parseCheckpoint } from "../../core/checkpoint/checkpoint.ts";
import { identifyCommand } from "../../core/step/command.ts";
import { PAUSED_ANNOTATION } from "../../core/controller.ts";
import type { Countdown } from "./countdown.ts";
import { type HealthFacts, judgeObject, type ObjectHealth } from "../../core/status/health.ts";
import { listLeafPaths } from "../../core/chart/state-nodes.ts";
import { statusOf } from "../../core/step/observe.ts";
import { judgeAcceptance, listActiveStates, findOwningState, type OutlineTree } from "../../core/outline/tree.ts";
import { WRITE_CONFLICT } from "../../core/status/status.ts";

export type DisplayedHealth = ObjectHealth | "unanswered";

/** What an object says about its machine, without its controller's code. Nothing here depends on the time. */
export interface ObjectSummary {
  checkpoint: Checkpoint | undefined;
  /** Why the checkpoint cannot be read. */
  unreadable: string | undefined;
  /** The paths of the innermost active states. */
  leaves: string[];
  /** When the state was entered, or else when the object was made. */
  since: number;
  health: ObjectHealth;
  /** The `Stalled` condition, or the tag, in words. */
  stall: string | undefined;
  /** What the state has to say, in the standard conditions. */
  message: string | undefined;
  timers: Countdown[];
  /** A generation that the machine has yet to take. */
  held: number | undefined;
  command: string | undefined;
  /** The finalizers that keep an object that is being deleted. */
  finalizers: string[] | undefined;
  /** What a running controller would see to at once, and from when. */
  owed: { what: string; since: number } | undefined;
}

/** Never throws, whatever status holds. `live` is a checkpoint that is ahead of the stored one. */
export function summarizeObject(object: KubeObject, tree: OutlineTree | undefined, live?: Checkpoint): ObjectSummary {
  const { generation = 0, creationTimestamp = "", deletionTimestamp, finalizers = [], annotations } = object.metadata;
  const { machine, phase, observedGeneration, command } = statusOf(object);
  let checkpoint = live;
  let unreadable: string | undefined;
  try {
    checkpoint ??= machine === undefined || tree?.outline.memory ? undefined : parseCheckpoint(machine);
  } catch (error) {
    unreadable = messageOf(error);
  }
  const leaves = checkpoint ? leavesIn(checkpoint) : statesOfPhase(tree, phase);
  const tags = tree ? listActiveStates(tree, leaves).flatMap((state) => state.tags ?? []) : [];
  const conditions = conditionsOf(object);
  const holds = (type: string): Record<string, unknown> | undefined =>
    conditions.find((condition) => condition.type === type && condition.status === "True");
  const tasks = Object.values(checkpoint?.tasks ?? {});
  const isRetrying = tasks.some(({ error }) => error !== undefined);
  // A controller with a projection of its own has no Stalled condition, but by custom one whose type ends so.
  const failed = conditions.find(({ type, status }) => isText(type) && type.endsWith("Failed") && status === "True");
  const stalled = holds("Stalled") ?? (isRetrying || holds("Ready") ? undefined : failed);
  const stall = stalled ? [stalled.reason ?? stalled.type, stalled.message].filter(isText).join(": ") : undefined;
  const message = conditions.find(({ type }) => type === "Ready")?.message;

  const whole =
    annotations?.[PAUSED_ANNOTATION] === "true" ? "paused" : (stalled ?? unreadable) ? "stalled" : undefined;
  const isContested = holds("Reconciling")?.reason === WRITE_CONFLICT;
  const facts: HealthFacts = {
    leaves,
    tasks: checkpoint?.tasks ?? {},
    whole: whole ?? (isContested ? "failing" : undefined),
    isDeleting: deletionTimestamp !== undefined,
  };
  const standing: ObjectSummary = {
    checkpoint,
    unreadable,
    leaves,
    since: Date.parse(checkpoint?.history.at(-1)?.at ?? creationTimestamp) || 0,
    health: judgeObject(facts, tree, holds("Ready") !== undefined),
    stall: stall ?? (tags.includes("stalled") ? leaves.join(", ") : undefined),
    message: isText(message) ? message : undefined,
    timers: countdownsOf(checkpoint, tree),
    held: typeof observedGeneration === "number" && observedGeneration < generation ? generation : undefined,
    command: command ? identifyCommand(command).type : undefined,
    finalizers: deletionTimestamp ? finalizers : undefined,
    owed: undefined,
  };
  return { ...standing, owed: live ? undefined : owedTo(object, standing, tree) };
}

export function conditionsOf(object: KubeObject): Record<string, unknown>[] {
  const { conditions } = statusOf(object);
  return (Array.isArray(conditions) ? conditions : []).filter(isRecord);
}

function isText(value: unknown): value is string {
  return typeof value === "string" && value !== "";
}

/** A state value may be nested deep enough to overflow the stack. */
function leavesIn({ state }: Checkpoint): string[] {
  try {
    return listLeafPaths(state);
  } catch {
    return [];
  }
}

/** With checkpoints in memory, the phase is all that shows. */
function statesOfPhase(tree: OutlineTree | undefined, phase: unknown): string[] {
  if (!tree?.outline.memory || !isText(phase)) return [];
  const meant = [...tree.states.values()].filter((state) => (state.phase ?? state.path) === phase);
  return meant.length === 1 ? meant.map(({ path }) => path) : [];
}

function countdownsOf(checkpoint: Checkpoint | undefined, tree: OutlineTree | undefined): Countdown[] {
  return Object.entries(checkpoint?.timers ?? {})
    .filter(([, { fired }]) => !fired)
    .map(([id, { at, delay }]): Countdown => {
      const [state, name] = findOwningState(tree, id);
      const { repeats, computed: isComputed } = state?.timers?.find((timer) => timer.name === name) ?? {};
      return {
        id,
        at: Date.parse(at),
        delay,
        period: (repeats && delay) || undefined,
        isComputed,
        quiet: repeats === "quietly",
      };
    })
    .sort((a, b) => a.at - b.at);
}

function owedTo(object: KubeObject, standing: ObjectSummary, tree: OutlineTree | undefined): ObjectSummary["owed"] {
  const { checkpoint, leaves, health, held, command, finalizers, timers } = standing;
  const { managedFields = [], creationTimestamp, deletionTimestamp } = object.metadata;
  const times = [creationTimestamp, deletionTimestamp, ...managedFields.map(({ time }) => time)];
  const since = Math.max(0, ...times.map((time) => Date.parse(time ?? "") || 0));
  const surely = (event: string): boolean => {
    const taken = tree && judgeAcceptance(tree, leaves, event);
    return taken?.takes === true && !taken.guards;
  };
  const conditions = conditionsOf(object);

  if (command !== undefined) return { what: `the command ${command}`, since };
  if (health === "paused" || standing.unreadable) return undefined;
  if (!checkpoint) {
    const expected = tree && !tree.outline.memory && !tree.outline.narrowed && !finalizers && conditions.length === 0;
    return expected ? { what: "its creation", since } : undefined;
  }
  const cleaning = tree && listActiveStates(tree, leaves).some(({ cleanUp }) => cleanUp);
  if (finalizers?.includes(tree?.outline.finalizer ?? "") && !cleaning && surely(RESOURCE_DELETING)) {
    return { what: "its deletion", since };
  }
  // A spec that stalls the actor is answered by a condition alone.
  const answered = conditions.some(({ observedGeneration }) => observedGeneration === held);
  if (held !== undefined && !answered && surely(RESOURCE_CHANGED)) return { what: `generation ${held}`, since };
  const timer = tree && health !== "stalled" ? timers.find(({ quiet }) => !quiet) : undefined;
  return timer && { what: `the timer ${timer.id}`, since: timer.at };
}

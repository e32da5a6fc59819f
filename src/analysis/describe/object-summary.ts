import { messageOf } from "../../resource/errors.ts";
import { isRecord, type KubeObject } from "../../resource/object.ts";
import { RESOURCE_CHANGED, RESOURCE_DELETING } from "../../core/chart/chart.ts";
import { type Checkpoint, type MachineState, parseCheckpoint } from "../../core/checkpoint/checkpoint.ts";
import { identifyCommand } from "../../core/step/command.ts";
import { PAUSED_ANNOTATION } from "../../core/controller.ts";
import type { Countdown } from "./countdown.ts";
import { type HealthFacts, judgeObject, type ObjectHealth } from "../../core/status/health.ts";
import { flattenRecords, type MachinePath, qualify, ROOT_PATH } from "../../core/checkpoint/machine-tree.ts";
import { listOutlinedChildren, listStoredLeaves, type OutlinedChild } from "../../core/outline/child-machines.ts";
import { listMessages, type MessageSummary } from "./messages.ts";
import { listPermits, type PermitSummary } from "./permits.ts";
import { toFieldManager } from "../../kube/apply/managed-fields.ts";
import { statusOf } from "../../core/step/observe.ts";
import { judgeAcceptance, listActiveStates, findOwningState, type OutlineTree } from "../../core/outline/tree.ts";
import { WRITE_CONFLICT } from "../../core/status/status.ts";

/** The times of managed fields are by the API server's clock, which may be this far ahead of the controller's. */
const CLOCK_SKEW = 5000;

/** An object's health as tools show it. `unanswered` means that no controller seems to be running. */
export type DisplayedHealth = ObjectHealth | "unanswered";

/** What an object says about its machine, without its controller's code. Nothing here depends on the time. */
export interface ObjectSummary {
  checkpoint: Checkpoint | undefined;
  /** Why the checkpoint cannot be read. */
  unreadable: string | undefined;
  /** The paths of the innermost active states. */
  leaves: string[];
  /** When the current state was entered, or else when the object was created. */
  since: number;
  /** The last time at which a controller is known to have written the object, or 0. */
  answeredAt: number;
  health: ObjectHealth;
  /**
   * Why the object is stalled, from its `Stalled` condition. If only a state's tag says so, the reason is that state.
   */
  stall: { reason: string; message: string | undefined } | undefined;
  /** The message of the `Ready` condition. */
  message: string | undefined;
  /** The timers of all machines, the earliest first. */
  timers: Countdown[];
  children: OutlinedChild[];
  /** The permits that its machines ask for, or hold. */
  permits: PermitSummary[];
  /** The commands from other resources, oldest first. */
  mailbox: MessageSummary[];
  /** The object's generation, if the machine has not taken it yet. */
  held: number | undefined;
  /** The parallel regions that have taken the latest change, while others have yet to. */
  changeTakers: string[] | undefined;
  /** The type of the command that is waiting to be decided. */
  command: string | undefined;
  /** The finalizers that keep an object that is being deleted. */
  finalizers: string[] | undefined;
  /** Something that a running controller would have handled at once, and the time since which it has been pending. */
  owed: { what: string; since: number } | undefined;
}

/**
 * Reads an object's status. It never throws, whatever that holds.
 *
 * `live` is a checkpoint from the controller's memory, which may be ahead of the stored one.
 */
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
  const leaves = checkpoint ? listStoredLeaves(checkpoint) : inferStatesFromPhase(tree, phase);
  const tags = tree ? listActiveStates(tree, leaves).flatMap((state) => state.tags ?? []) : [];
  const conditions = listConditions(object);
  const holds = (type: string): Record<string, unknown> | undefined =>
    conditions.find((condition) => condition.type === type && condition.status === "True");
  const children = listOutlinedChildren(tree, checkpoint?.children);
  const tasks = Object.values(flattenRecords(checkpoint, "tasks"));
  const isRetrying = tasks.some(({ error }) => error !== undefined);
  // A controller with its own projection has no Stalled condition. By convention it has one whose type ends in
  // "Failed".
  const failed = conditions.find(({ type, status }) => isText(type) && type.endsWith("Failed") && status === "True");
  const stalled = holds("Stalled") ?? (isRetrying || holds("Ready") ? undefined : failed);
  const stall = stalled && {
    reason: [stalled.reason, stalled.type].find(isText) ?? "Stalled",
    message: isText(stalled.message) ? stalled.message : undefined,
  };
  const message = conditions.find(({ type }) => type === "Ready")?.message;

  const whole =
    annotations?.[PAUSED_ANNOTATION] === "true" ? "paused" : (stalled ?? unreadable) ? "stalled" : undefined;
  const isContested = holds("Reconciling")?.reason === WRITE_CONFLICT;
  const facts: HealthFacts = {
    leaves,
    tasks: checkpoint?.tasks ?? {},
    children: checkpoint?.children,
    whole: whole ?? (isContested ? "failing" : undefined),
    isDeleting: deletionTimestamp !== undefined,
  };
  const summary: ObjectSummary = {
    checkpoint,
    unreadable,
    leaves,
    since: Date.parse(checkpoint?.history.at(-1)?.at ?? creationTimestamp) || 0,
    answeredAt: findLastAnswer(object, checkpoint, tree),
    health: judgeObject(facts, tree, holds("Ready") !== undefined),
    stall: stall ?? (tags.includes("stalled") ? { reason: leaves.join(", "), message: undefined } : undefined),
    message: isText(message) ? message : undefined,
    timers: [
      ...listCountdowns(checkpoint, tree),
      ...children.flatMap((child) => listCountdowns(child.machine, child.tree, child.path)),
    ].sort((a, b) => a.at - b.at),
    children,
    permits: listPermits(object.metadata.uid, checkpoint, conditions),
    mailbox: listMessages(object),
    changeTakers: listChangeTakers(checkpoint, generation),
    held: typeof observedGeneration === "number" && observedGeneration < generation ? generation : undefined,
    command: command ? identifyCommand(command).type : undefined,
    finalizers: deletionTimestamp ? finalizers : undefined,
    owed: undefined,
  };
  return { ...summary, owed: live ? undefined : findUnhandled(object, summary, tree) };
}

export function listConditions(object: KubeObject): Record<string, unknown>[] {
  const { conditions } = statusOf(object);
  return (Array.isArray(conditions) ? conditions : []).filter(isRecord);
}

function isText(value: unknown): value is string {
  return typeof value === "string" && value !== "";
}

function findLastAnswer(
  { metadata }: KubeObject,
  checkpoint: Checkpoint | undefined,
  tree: OutlineTree | undefined,
): number {
  const manager = tree && toFieldManager(tree.outline.controller);
  let last = Math.max(
    Date.parse(checkpoint?.history.at(-1)?.at ?? "") || 0,
    Date.parse(checkpoint?.lastCommand?.at ?? "") || 0,
  );
  for (const entry of metadata.managedFields ?? []) {
    if (manager && entry.manager === manager) last = Math.max(last, Date.parse(entry.time ?? "") - CLOCK_SKEW || 0);
  }
  return last;
}

function listChangeTakers(checkpoint: Checkpoint | undefined, generation: number): string[] | undefined {
  const { fingerprint = "", regions } = checkpoint?.partlyObserved ?? {};
  // The default fingerprint is the generation. With any other, nothing shows whether the regions took an earlier change.
  return /^\d{1,10}$/.test(fingerprint) && Number(fingerprint) !== generation ? undefined : regions;
}

/** Infers the state from `status.phase`, which is all that shows of a machine whose checkpoints are kept in memory. */
function inferStatesFromPhase(tree: OutlineTree | undefined, phase: unknown): string[] {
  if (!tree?.outline.memory || !isText(phase)) return [];
  const meant = [...tree.states.values()].filter((state) => (state.phase ?? state.path) === phase);
  return meant.length === 1 ? meant.map(({ path }) => path) : [];
}

/** Lists one machine's timers, the earliest first. With a `path`, their ids are qualified by it. */
export function listCountdowns(
  machine: MachineState | undefined,
  tree: OutlineTree | undefined,
  path: MachinePath = ROOT_PATH,
): Countdown[] {
  return Object.entries(machine?.timers ?? {})
    .filter(([, { fired }]) => !fired)
    .map(([id, { at, delay, cron }]): Countdown => {
      const [state, name] = findOwningState(tree, id);
      const { repeats, computed: isComputed } = state?.timers?.find((timer) => timer.name === name) ?? {};
      return {
        id: qualify(path, id),
        at: Date.parse(at),
        delay,
        period: (repeats && delay) || undefined,
        isComputed,
        cron,
        quiet: repeats === "quietly",
      };
    })
    .sort((a, b) => a.at - b.at);
}

function findUnhandled(
  object: KubeObject,
  summary: ObjectSummary,
  tree: OutlineTree | undefined,
): ObjectSummary["owed"] {
  const { checkpoint, leaves, health, held, command, finalizers, timers } = summary;
  const { managedFields = [], creationTimestamp, deletionTimestamp } = object.metadata;
  const times = [creationTimestamp, deletionTimestamp, ...managedFields.map(({ time }) => time)];
  const since = Math.max(0, ...times.map((time) => Date.parse(time ?? "") || 0));
  const isSurelyTaken = (event: string): boolean => {
    const taken = tree && judgeAcceptance(tree, leaves, event);
    return taken?.takes === true && !taken.guards;
  };
  const conditions = listConditions(object);

  if (command !== undefined) return { what: `the command ${command}`, since };
  // A stalled machine refuses messages, but one that is paused or could not start leaves them waiting.
  const message = checkpoint && health !== "paused" && summary.mailbox.find(({ outcome }) => !outcome);
  if (message) return { what: `the command ${message.type} from ${message.from}`, since };
  if (health === "paused" || summary.unreadable) return undefined;
  if (!checkpoint) {
    const expected = tree && !tree.outline.memory && !tree.outline.narrowed && !finalizers && conditions.length === 0;
    return expected ? { what: "the new resource", since } : undefined;
  }
  const cleaning = tree && listActiveStates(tree, leaves).some(({ cleanUp }) => cleanUp);
  if (finalizers?.includes(tree?.outline.finalizer ?? "") && !cleaning && isSurelyTaken(RESOURCE_DELETING)) {
    return { what: "the deletion", since };
  }
  // If a spec stalls the actor, the controller responds only by setting a condition for that generation. If a
  // region has taken the change, that is a response too.
  const answered =
    summary.changeTakers !== undefined || conditions.some(({ observedGeneration }) => observedGeneration === held);
  if (held !== undefined && !answered && isSurelyTaken(RESOURCE_CHANGED)) return { what: `generation ${held}`, since };
  const timer = tree && health !== "stalled" ? timers.find(({ quiet }) => !quiet) : undefined;
  return timer && { what: `the ${timer.cron ? "schedule" : "timer"} ${timer.id}`, since: timer.at };
}

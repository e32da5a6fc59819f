import { DEPENDENTS_CHANGED, RESOURCE_CHANGED } from "../../core/chart/chart.ts";
import { PAUSED_ANNOTATION } from "../../core/controller.ts";
import { isStream, judgeAcceptance, type OutlineTree } from "../../core/outline/tree.ts";
import { type Countdown, nextDeadline } from "./countdown.ts";
import { formatAge, formatPeriod } from "./format-duration.ts";
import type { ObjectSummary } from "./object-summary.ts";

/** One thing that an object waits for, worded for each of the two places where it may be shown. */
export interface WaitReason {
  /** As the main explanation: the cause first, and then what to do, if someone has to act. */
  sentence: string;
  /** As an entry in a list. It completes "It also waits for …". */
  phrase: string;
}

/** Lists what stops the machine until someone acts. */
export function listObstacles(summary: ObjectSummary, tree: OutlineTree | undefined): WaitReason[] {
  const { checkpoint, unreadable, health, stall, leaves } = summary;
  const reasons: WaitReason[] = [];
  if (health === "paused") {
    reasons.push({
      sentence: `The resource is paused. Remove the annotation ${PAUSED_ANNOTATION} to resume it.`,
      phrase: `the annotation ${PAUSED_ANNOTATION} to be removed`,
    });
  }
  const terminal = Object.entries(checkpoint?.tasks ?? {}).filter(([, task]) => task.terminal);
  for (const [id, { error = "" }] of terminal) {
    reasons.push({
      sentence: `The task ${shortenId(id)} failed: ${endSentence(error)} It is not retried until the resource or a dependent changes.`,
      phrase: `a change of the resource or a dependent, because the task ${shortenId(id)} failed: ${error}`,
    });
  }
  if (stall && terminal.length === 0) reasons.push(describeStall(stall, leaves, tree));
  if (unreadable) {
    reasons.push({
      sentence: `The checkpoint cannot be read: ${endSentence(unreadable)} Run a controller that can read it.`,
      phrase: `a controller that can read its checkpoint (${unreadable})`,
    });
  }
  const unknown = tree && leaves.find((leaf) => !tree.states.has(leaf));
  if (unknown !== undefined) {
    reasons.push({
      sentence: `The checkpoint is in the state ${unknown}, which this chart does not have. Run a controller that knows that state.`,
      phrase: `a controller that knows the state ${unknown}, which this chart does not have`,
    });
  }
  return reasons;
}

/** Lists what the controller is working on, or has yet to begin. */
export function listWorkInProgress(summary: ObjectSummary, tree: OutlineTree | undefined): WaitReason[] {
  const { checkpoint, unreadable, leaves, held, command, finalizers, owed } = summary;
  if (!checkpoint && !unreadable) return [describeMissingCheckpoint(tree)];

  const reasons: WaitReason[] = [];
  const tasks = Object.entries(checkpoint?.tasks ?? {}).filter(([, { done, terminal }]) => !done && !terminal);
  for (const [id, { error }] of tasks) {
    if (error === undefined) continue;
    reasons.push({
      sentence: `The task ${shortenId(id)} failed and is being retried: ${endSentence(error)}`,
      phrase: `the task ${shortenId(id)}, which failed and is being retried: ${error}`,
    });
  }
  if (command !== undefined) reasons.push(describeWait(`the controller to accept or refuse the command ${command}`));
  if (held !== undefined && !finalizers) {
    const state = leaves.join(", ");
    if (!tree || owed?.what === `generation ${held}`) {
      reasons.push(describeWait(`the controller to take the latest change (generation ${held})`));
    } else {
      reasons.push({
        sentence: `The state ${state} holds back the latest change (generation ${held}). Waiting for a state that takes it.`,
        phrase: `a state that takes the latest change (generation ${held}), which ${state} holds back`,
      });
    }
  }
  for (const [id, { error, runId }] of tasks) {
    if (error === undefined && !isStream(tree, id)) {
      reasons.push(describeWait(`the task ${shortenId(id)} (run ${runId})`));
    }
  }
  if (owed?.what === "the deletion") reasons.push(describeWait("the controller to begin clean-up"));
  if (finalizers?.length) {
    reasons.push({
      sentence: `The resource is being deleted. Waiting for these finalizers to be removed: ${finalizers.join(", ")}.`,
      phrase: `these finalizers to be removed: ${finalizers.join(", ")}`,
    });
  }
  return reasons;
}

/** Lists the things of which any one would move the machine on. Each completes "Waiting for …". */
export function listAlternatives(
  summary: ObjectSummary,
  tree: OutlineTree | undefined,
  acceptedCommands: readonly string[],
  now: number,
): string[] {
  const { checkpoint, leaves } = summary;
  const timers = summary.timers.map((timer) => `the timer ${shortenId(timer.id)}, ${describeDeadline(timer, now)}`);
  if (!tree) return timers;

  const guardNames = listAlwaysGuards(tree, leaves);
  const guards = guardNames.length > 0 ? [`a guard to pass (${formatAlternatives(guardNames)})`] : [];
  const guardsComeFirst = isAwaitingGuard(summary, tree);
  const choice = formatAlternatives(acceptedCommands);
  const command = acceptedCommands.length > 1 ? `a command (${choice})` : `the command ${choice}`;
  const changes = [
    ...(judgeAcceptance(tree, leaves, RESOURCE_CHANGED).takes ? ["the resource"] : []),
    ...(judgeAcceptance(tree, leaves, DEPENDENTS_CHANGED).takes ? ["a dependent"] : []),
  ];
  const streams = Object.entries(checkpoint?.tasks ?? {}).filter(([id, { done }]) => !done && isStream(tree, id));
  return [
    ...(guardsComeFirst ? guards : []),
    ...(acceptedCommands.length > 0 ? [command] : []),
    ...timers,
    ...streams.map(([id]) => `an event from ${shortenId(id)}`),
    ...(changes.length > 0 ? [`a change of ${changes.join(" or ")}`] : []),
    ...(guardsComeFirst || changes.length > 0 ? [] : guards),
  ];
}

/** Lists the tasks that have ended without moving the machine, which usually means that an `onDone` is missing. */
export function listEndedTasks({ checkpoint }: ObjectSummary): WaitReason[] {
  return Object.entries(checkpoint?.tasks ?? {})
    .filter(([, { done }]) => done)
    .map(([id]) => ({
      sentence: `The task ${shortenId(id)} has ended, but no onDone or onError left its state.`,
      phrase: `nothing more from the task ${shortenId(id)}: it has ended, but no onDone or onError left its state`,
    }));
}

/** Whether the guard of an `always` is the main thing that the machine waits for. */
export function isAwaitingGuard({ checkpoint, leaves, health }: ObjectSummary, tree: OutlineTree | undefined): boolean {
  // The guards of a ready state mostly detect that it is no longer ready.
  if (!tree || !checkpoint || health === "ready") return false;
  // With no dependents, only a change of the resource can make a guard pass, and it is plainer to say that.
  const hasDependents = tree.outline.owns.length + tree.outline.watches.length > 0;
  return hasDependents && listAlwaysGuards(tree, leaves).length > 0;
}

/** Adds a full stop to a quoted message, unless it already ends a sentence. */
export function endSentence(text: string): string {
  return /[.?!…]$/.test(text) ? text : `${text}.`;
}

function describeWait(phrase: string): WaitReason {
  return { sentence: `Waiting for ${phrase}.`, phrase };
}

function describeStall(
  { reason, message }: NonNullable<ObjectSummary["stall"]>,
  leaves: readonly string[],
  tree: OutlineTree | undefined,
): WaitReason {
  const dependentMayHelp =
    tree &&
    tree.outline.watches.length > 0 &&
    [undefined, DEPENDENTS_CHANGED].some((event) => judgeAcceptance(tree, leaves, event).takes);
  const stalled = `The resource is stalled (${reason}) until ${dependentMayHelp ? "a dependent changes or " : ""}someone fixes the cause.`;
  const cause = message ? `${reason}: ${message}` : reason;
  return {
    sentence: message ? `${endSentence(message)} ${stalled}` : stalled,
    phrase: `${dependentMayHelp ? "a change of a dependent, or " : ""}someone to fix this stall: ${cause}`,
  };
}

function describeMissingCheckpoint(tree: OutlineTree | undefined): WaitReason {
  if (tree?.outline.memory) {
    return {
      sentence: "The controller keeps its checkpoints in memory, so only it knows what the resource waits for.",
      phrase: "something that only the controller knows, because it keeps its checkpoints in memory",
    };
  }
  const ifSelected = tree?.outline.narrowed ? ", if the controller selects this resource" : "";
  return describeWait(`the controller to store the first checkpoint${ifSelected}`);
}

function listAlwaysGuards(tree: OutlineTree, leaves: readonly string[]): string[] {
  const always = judgeAcceptance(tree, leaves);
  return (always.takes && always.guards) || [];
}

function formatAlternatives(names: readonly string[]): string {
  return new Intl.ListFormat("en-GB", { type: "disjunction" }).format(names);
}

function describeDeadline(timer: Countdown, now: number): string {
  const { at, period, quiet, isComputed } = timer;
  const left = nextDeadline(timer, now) - now;
  const due = left >= 0 ? `due in ${formatAge(left)}` : `due ${formatAge(-left)} ago`;
  if (!period) return due;
  if (!isComputed) return `${due} and then every ${formatPeriod(period)}`;
  // A computed delay may be the time until the next night, so one value of it says nothing about the next.
  return quiet && at < now
    ? `whose delay is computed each time, and was ${formatPeriod(period)} when last stored`
    : `${due} and then after a newly computed delay`;
}

/** The id of a task or a timer, without the outer states. */
function shortenId(id: string): string {
  const cut = id.lastIndexOf("/");
  return cut < 0 ? id : id.slice(id.lastIndexOf(".", cut) + 1);
}

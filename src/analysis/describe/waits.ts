import { DEPENDENTS_CHANGED, RESOURCE_CHANGED } from "../../core/chart/chart.ts";
import { PAUSED_ANNOTATION } from "../../core/controller.ts";
import type { TaskRecord } from "../../core/checkpoint/checkpoint.ts";
import type { OutlinedChild } from "../../core/outline/child-machines.ts";
import { formatChildId, type Group, groupBy, groupByState } from "./child-groups.ts";
import { listRegionsOwingChange } from "./regions.ts";
import { isStream, judgeAcceptance, listActiveStates, type OutlineTree } from "../../core/outline/tree.ts";
import { type Countdown, nextDeadline } from "./countdown.ts";
import { formatPool } from "../../resource/permit.ts";
import { describePermitWait, type LivePools } from "./permits.ts";
import { formatAge, formatPeriod, formatTime } from "./format-duration.ts";
import { listCountdowns, type ObjectSummary } from "./object-summary.ts";

/** One thing that an object waits for, worded for each of the two places where it may be shown. */
export interface WaitReason {
  /** As the main explanation: the cause first, and then what to do, if someone has to act. */
  sentence: string;
  /** As an entry in a list. It completes "It also waits for …". */
  phrase: string;
}

/** Lists what stops the machine until someone acts. */
export function listObstacles(summary: ObjectSummary, tree: OutlineTree | undefined): WaitReason[] {
  const { unreadable, health, stall, leaves, finalizers } = summary;
  const reasons: WaitReason[] = [];
  if (health === "paused") {
    reasons.push({
      sentence: `The resource is ${finalizers ? "being deleted, but no clean-up runs while it is " : ""}paused. Remove the annotation ${PAUSED_ANNOTATION} to resume it.`,
      phrase: `the annotation ${PAUSED_ANNOTATION} to be removed`,
    });
  }
  const terminal = listTasks(summary, (record) => record.terminal);
  for (const { name, record } of terminal) {
    const { error = "" } = record;
    reasons.push({
      sentence: `The task ${name} failed: ${endSentence(error)} It is not retried until the resource or a dependent changes.`,
      phrase: `a change of the resource or a dependent, because the task ${name} failed: ${error}`,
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
export function listWorkInProgress(
  summary: ObjectSummary,
  tree: OutlineTree | undefined,
  { now, pools, isRetrying }: { now: number; pools?: LivePools | undefined; isRetrying: boolean },
): WaitReason[] {
  const { checkpoint, unreadable, held, command, finalizers, owed } = summary;
  if (!checkpoint && !unreadable) return [describeMissingCheckpoint(tree), ...listWaitingMessages(summary)];

  const reasons: WaitReason[] = [];
  for (const { name, record } of listTasks(
    summary,
    ({ done, terminal, error }) => !done && !terminal && error !== undefined,
  )) {
    const { error = "" } = record;
    const failed = isRetrying ? "failed and is being retried" : "failed";
    reasons.push({
      sentence: `The task ${name} ${failed}: ${endSentence(error)}${isRetrying ? "" : " A running controller retries it."}`,
      phrase: `the task ${name}, which ${failed}: ${error}`,
    });
  }
  if (command !== undefined) reasons.push(describeWait(`the controller to accept or refuse the command ${command}`));
  reasons.push(...listWaitingMessages(summary));
  reasons.push(...listPermitWaits(summary, pools, now));
  if (held !== undefined && !finalizers) reasons.push(describeHeldChange(summary, tree));
  reasons.push(...listRunningTasks(checkpoint?.tasks ?? {}, tree).map(describeWait));
  for (const group of groupChildren(summary, true)) {
    const [{ machine, tree: childTree }] = group;
    reasons.push(describeWait(describeChildren(group, listAwaitedWork(machine.tasks, childTree).join(", and for "))));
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
  const timers = listCountdowns(checkpoint, tree).map((timer) => describeTimer(timer, now));
  const children = groupChildren(summary, false).flatMap((group) => describeIdleChildren(group, now));
  if (!tree) return [...children, ...timers];

  // The name of a guard is the last resort. A state with a message or a `ready` tag has said what matters, and then it is
  // plainer to name the changes that can make a guard pass.
  const isExplained = summary.message !== undefined || summary.health === "ready";
  const hidesGuards = isExplained && listAlwaysGuards(tree, leaves).length > 0;
  const guards = isExplained ? [] : describeGuards(tree, leaves);
  const guardsComeFirst = isAwaitingGuard(summary, tree);
  const takes = (event: string): boolean => judgeAcceptance(tree, leaves, event).takes;
  const choice = formatAlternatives(acceptedCommands);
  const command = acceptedCommands.length > 1 ? `a command (${choice})` : `the command ${choice}`;
  const changes = [
    ...(takes(RESOURCE_CHANGED) || (hidesGuards && !hasDependents(tree)) ? ["the resource"] : []),
    ...(takes(DEPENDENTS_CHANGED) || (hidesGuards && hasDependents(tree)) ? ["a dependent"] : []),
  ];
  const streams = Object.entries(checkpoint?.tasks ?? {}).filter(([id, { done }]) => !done && isStream(tree, id));
  // The child machines of a ready object mostly have nothing to do.
  const childrenComeFirst = summary.health !== "ready";
  return [
    ...(childrenComeFirst ? children : []),
    ...(guardsComeFirst ? guards : []),
    ...(acceptedCommands.length > 0 ? [command] : []),
    ...timers,
    ...streams.map(([id]) => `an event from ${shortenId(id)}`),
    ...(changes.length > 0 ? [`a change of ${changes.join(" or ")}`] : []),
    ...(guardsComeFirst || changes.length > 0 ? [] : guards),
    ...(childrenComeFirst ? [] : children),
    ...listUnsetSchedules(summary, tree),
  ];
}

/** Lists the tasks that have ended without moving the machine, which usually means that an `onDone` is missing. */
export function listEndedTasks(summary: ObjectSummary): WaitReason[] {
  const invoked = summary.children.filter(({ machine }) => machine.done && !machine.spawned);
  return [
    ...listTasks(summary, ({ done, permit }) => done && !permit).map(({ name }) => `task ${name}`),
    ...groupByState(invoked).map(([child]) => `child machine ${formatChildId(child)}`),
  ].map((what) => ({
    sentence: `The ${what} has ended, but no onDone or onError left its state.`,
    phrase: `nothing more from the ${what}: it has ended, but no onDone or onError left its state`,
  }));
}

/** Whether the guard of an `always` is the main thing that the machine waits for. */
export function isAwaitingGuard({ checkpoint, leaves, health }: ObjectSummary, tree: OutlineTree | undefined): boolean {
  // The guards of a ready state mostly detect that it is no longer ready.
  if (!tree || !checkpoint || health === "ready") return false;
  // With no dependents, only a change of the resource can make a guard pass, and it is plainer to say that.
  return hasDependents(tree) && listAlwaysGuards(tree, leaves).length > 0;
}

/** Adds a full stop to a quoted message, unless it already ends a sentence. */
export function endSentence(text: string): string {
  return /[.?!…]$/.test(text) ? text : `${text}.`;
}

function describeWait(phrase: string): WaitReason {
  return { sentence: `Waiting for ${phrase}.`, phrase };
}

/** Lists the chosen tasks of all machines. Of child machines with the same chart and task, one stands for all. */
function listTasks(
  { checkpoint, children }: ObjectSummary,
  isChosen: (record: TaskRecord) => boolean | undefined,
): { name: string; record: TaskRecord }[] {
  const choose = (tasks: Record<string, TaskRecord>): { id: string; record: TaskRecord }[] =>
    Object.entries(tasks).flatMap(([id, record]) => (isChosen(record) ? { id, record } : []));
  const inChildren = children.flatMap((child) => choose(child.machine.tasks).map((task) => ({ ...task, child })));
  return [
    ...choose(checkpoint?.tasks ?? {}).map(({ id, record }) => ({ name: shortenId(id), record })),
    ...groupBy(inChildren, ({ child, id }) => [child.names, id]).map(([{ id, record, child }, ...others]) => ({
      name: `${shortenId(id)} of the child machine ${formatChildId(child)}${others.length > 0 ? ` (and of ${others.length} more)` : ""}`,
      record,
    })),
  ];
}

/** Names the tasks of one machine that are at work and not failing. Each completes "Waiting for …". */
function listRunningTasks(tasks: Record<string, TaskRecord>, tree: OutlineTree | undefined): string[] {
  const stateOf = (id: string): string => id.slice(0, id.lastIndexOf("/"));
  // Nothing in the state of a permit starts before the grant.
  const queued = Object.entries(tasks).flatMap(([id, { permit, done }]) => (permit && !done ? stateOf(id) : []));
  return Object.entries(tasks).flatMap(([id, { done, terminal, error, runId, waiting }]) => {
    if (done || terminal || error !== undefined || isStream(tree, id)) return [];
    if (queued.some((state) => state === "" || `${stateOf(id)}.`.startsWith(`${state}.`))) return [];
    // The sentence begins with the child's kind and name, as in "Job backup has not finished."
    return waiting?.replace(/^(\S+ \S+) (.*?)\.?$/s, "$1: it $2") ?? `the task ${shortenId(id)} (run ${runId})`;
  });
}

/** Names the permits that one machine waits for, and its running tasks. */
function listAwaitedWork(tasks: Record<string, TaskRecord>, tree: OutlineTree | undefined): string[] {
  const permits = Object.values(tasks).flatMap(({ permit, done }) =>
    permit && !done ? `the permit ${formatPool(permit)}` : [],
  );
  return [...permits, ...listRunningTasks(tasks, tree)];
}

/** Of the requests for one pool, the one that has waited longest stands for all. */
function listPermitWaits({ permits }: ObjectSummary, pools: LivePools | undefined, now: number): WaitReason[] {
  const waiting = permits.filter(({ isHeld }) => !isHeld).sort((a, b) => Date.parse(a.since) - Date.parse(b.since));
  return groupBy(waiting, formatPool).map(([permit]) => {
    const sentence = describePermitWait(permit, pools?.get(formatPool(permit)), now);
    return { sentence, phrase: sentence.replace(/^Waiting for |\.$/g, "") };
  });
}

/** Names the schedules of the active states to which the resource gives no cron text. */
function listUnsetSchedules({ checkpoint, leaves, stall }: ObjectSummary, tree: OutlineTree): string[] {
  return listActiveStates(tree, stall ? [] : leaves)
    .flatMap(({ path, timers = [] }) => timers.flatMap(({ name, schedule }) => (schedule ? `${path}/${name}` : [])))
    .flatMap((id) => (checkpoint?.timers[id] ? [] : `the schedule ${shortenId(id)} to be set`));
}

function listWaitingMessages({ mailbox }: ObjectSummary): WaitReason[] {
  const [first, ...others] = mailbox.filter(({ outcome }) => !outcome);
  if (!first) return [];
  const more = others.length > 0 ? `, and ${others.length} more in the mailbox` : "";
  return [describeWait(`the controller to accept or refuse the command ${first.type} from ${first.from}${more}`)];
}

function describeHeldChange(
  { leaves, held, changeTakers, owed }: ObjectSummary,
  tree: OutlineTree | undefined,
): WaitReason {
  const change = `the latest change (generation ${held})`;
  if (!tree || owed?.what === `generation ${held}`) return describeWait(`the controller to take ${change}`);
  const regions = changeTakers ? listRegionsOwingChange(tree, leaves, changeTakers) : [];
  if (regions.length > 0) {
    const names = regions.map(({ path }) => {
      const inside = leaves.flatMap((leaf) => (leaf.startsWith(`${path}.`) ? leaf.slice(path.length + 1) : []));
      return inside.length > 0 ? `${path} (in ${inside.join(", ")})` : path;
    });
    const list = new Intl.ListFormat("en-GB").format(names);
    return describeWait(`the ${regions.length > 1 ? "regions" : "region"} ${list} to take ${change}`);
  }
  const state = leaves.join(", ");
  return {
    sentence: `The state ${state} holds back ${change}. Waiting for a state that takes it.`,
    phrase: `a state that takes ${change}, which ${state} holds back`,
  };
}

/**
 * Groups by state either the child machines that have a task at work, or the innermost ones that are idle. One whose
 * task is failing is not idle, and is reported with that task.
 */
function groupChildren({ children }: ObjectSummary, atWork: boolean): Group<OutlinedChild>[] {
  const invokedFirst = children.toSorted(
    (a, b) => Number(a.machine.spawned ?? false) - Number(b.machine.spawned ?? false),
  );
  return groupByState(
    invokedFirst.filter(({ machine, tree }) => {
      if (machine.done || listAwaitedWork(machine.tasks, tree).length > 0) return !machine.done && atWork;
      const isFailing = Object.values(machine.tasks).some(({ error }) => error !== undefined);
      return !atWork && !isFailing && Object.values(machine.children ?? {}).every(({ done }) => done);
    }),
  );
}

function describeChildren([first, ...others]: Group<OutlinedChild>, awaited: string): string {
  const [id, state] = [formatChildId(first), first.leaves.join(", ") || "its only state"];
  const who =
    others.length > 0
      ? `${others.length + 1} child machines in ${state}, such as ${id}`
      : `the child machine ${id} in ${state}`;
  return awaited ? `${who}, which waits for ${awaited}` : who;
}

function describeIdleChildren(group: Group<OutlinedChild>, now: number): string[] {
  const [{ machine, tree, leaves }] = group;
  const events = (tree ? listActiveStates(tree, leaves) : []).flatMap(({ transitions = [] }) =>
    transitions.flatMap(({ on, name = "", shields }) => (on === "event" && !shields ? name : [])),
  );
  const awaited = [
    ...(events.length > 0 ? [`an event (${formatAlternatives([...new Set(events)])})`] : []),
    ...(tree ? describeGuards(tree, leaves) : []),
    ...listCountdowns(machine, tree).map((timer) => describeTimer(timer, now)),
  ];
  // No state waits for a spawned machine that has nothing left to do.
  return machine.spawned && awaited.length === 0 ? [] : [describeChildren(group, awaited.join(" or "))];
}

function describeTimer(timer: Countdown, now: number): string {
  const [name, due] = [shortenId(timer.id), describeDeadline(timer, now)];
  return timer.cron
    ? `the schedule ${name} (${timer.cron}), ${due}, at ${formatTime(timer.at)}`
    : `the timer ${name}, ${due}`;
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

function hasDependents({ outline }: OutlineTree): boolean {
  return outline.owns.length + outline.watches.length > 0;
}

function describeGuards(tree: OutlineTree, leaves: readonly string[]): string[] {
  const names = listAlwaysGuards(tree, leaves);
  return names.length > 0 ? [`a guard to pass (${formatAlternatives(names)})`] : [];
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

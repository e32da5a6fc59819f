import { RESOURCE_CHANGED, DEPENDENTS_CHANGED } from "../../core/chart/chart.ts";
import { PAUSED_ANNOTATION } from "../../core/controller.ts";
import { type Countdown, nextDeadline } from "./countdown.ts";
import { type Acceptance, judgeAcceptance, isStream, type OutlineTree } from "../../core/outline/tree.ts";
import { formatPeriod, formatAge } from "./format-duration.ts";
import type { DisplayedHealth, ObjectSummary } from "./object-summary.ts";

/** How long a controller may leave something unanswered before it is taken to be away. */
const PATIENCE = 30_000;

export interface ExplainOptions {
  now: number;
  /** When the last of the controller's Leases ran out, if it has some and none is live. */
  leaseEnded?: number | undefined;
  /** The message of an Event which says that the controller cannot update the object. */
  refusal?: string | undefined;
}

export type CommandOffer = Acceptance & { name: string };

export interface Explanation {
  health: DisplayedHealth;
  /** Why it is waiting, in one sentence. */
  why: string;
  /** All that it waits for, most pressing first. Each completes "It waits for …". */
  waitsFor: string[];
  /** How its state would take each command. Unknown without a chart. */
  commands: CommandOffer[] | undefined;
}

export function judgeHealth(standing: ObjectSummary, moment: ExplainOptions): DisplayedHealth {
  return absence(standing, undefined, moment) ? "unanswered" : standing.health;
}

export function explainObject(
  standing: ObjectSummary,
  tree: OutlineTree | undefined,
  moment: ExplainOptions,
): Explanation {
  const { checkpoint, leaves } = standing;
  const commands =
    checkpoint &&
    tree?.outline.commands.map(({ name }): CommandOffer => ({ name, ...judgeAcceptance(tree, leaves, name) }));
  const refused = moment.refusal && `a person. ${moment.refusal}`;
  const pressing = [refused ?? absence(standing, tree, moment), ...obstacles(standing, tree), ...work(standing, tree)];
  const urgent = pressing.filter((line) => line !== undefined);
  const resting = checkpoint ? rest(standing, tree, commands ?? [], moment.now) : [];
  const over = Object.entries(checkpoint?.tasks ?? {})
    .filter(([, { done }]) => done)
    .map(([id]) => `nothing more from the task ${brief(id)}: it has ended, and no onDone or onError left its state`);
  const waitsFor = [...urgent, ...resting, ...over];

  const cause = urgent[0] ?? (resting.slice(0, 3).join(", or for ") || over[0]);
  const idle = tree ? "It waits for nothing: no transition leads out of its state." : "No task or timer is under way.";
  const opening = standing.health === "ready" && urgent.length === 0 ? "It is ready, and waits" : "It waits";
  const why = cause ? `${opening} for ${cause}${/[.?!…]$/.test(cause) ? "" : "."}` : idle;
  return { health: judgeHealth(standing, moment), why, waitsFor, commands };
}

function absence(
  { owed, since }: ObjectSummary,
  tree: OutlineTree | undefined,
  { now, leaseEnded }: ExplainOptions,
): string | undefined {
  // A step after that shows that a controller runs without the Lease.
  if (leaseEnded !== undefined && !(since > leaseEnded && !owed)) {
    return `a controller, since the Lease of the last one ran out ${formatAge(now - leaseEnded)} ago`;
  }
  if (!owed || now - owed.since < PATIENCE) return undefined;
  const laps = tree?.outline.states.some(({ tags }) => tags?.includes("idempotent"));
  const doubt = laps ? ", unless one is still at work in an idempotent state" : "";
  return `a controller, since none has answered ${owed.what} in ${formatAge(now - owed.since)}${doubt}`;
}

/** What only a person can put right. */
function obstacles(
  { checkpoint, unreadable, health, stall, leaves }: ObjectSummary,
  tree: OutlineTree | undefined,
): string[] {
  const terminal = Object.entries(checkpoint?.tasks ?? {}).filter(([, task]) => task.terminal);
  const stray = tree && leaves.find((leaf) => !tree.states.has(leaf));
  const mayMend = tree && [undefined, DEPENDENTS_CHANGED].some((event) => judgeAcceptance(tree, leaves, event).takes);
  const helper = mayMend && tree.outline.watches.length > 0 ? "a change of a dependent, or a person" : "a person";
  return [
    ...(health === "paused" ? [`the annotation ${PAUSED_ANNOTATION} to be removed`] : []),
    ...terminal.map(
      ([id, { error }]) =>
        `a change of the resource or a dependent, since the task ${brief(id)} failed for good: ${error}`,
    ),
    ...(stall !== undefined && terminal.length === 0 ? [`${helper}, since it is stalled with ${stall}`] : []),
    ...(unreadable ? [`a controller that can read its checkpoint (${unreadable})`] : []),
    ...(stray === undefined ? [] : [`a controller that knows the state ${stray}, which this chart lacks`]),
  ];
}

/** What is under way, or waits its turn. */
function work(standing: ObjectSummary, tree: OutlineTree | undefined): string[] {
  const { checkpoint, unreadable, leaves, held, command, finalizers, owed } = standing;
  if (!checkpoint && !unreadable) {
    if (tree?.outline.memory) return ["what only its controller knows, which keeps its checkpoints in memory"];
    return [tree?.outline.narrowed ? "its first checkpoint, if its controller selects it" : "its first checkpoint"];
  }
  const tasks = Object.entries(checkpoint?.tasks ?? {}).filter(([, { done, terminal }]) => !done && !terminal);
  const failing = tasks.filter(([, { error }]) => error !== undefined);
  const running = tasks.filter(([id, { error }]) => error === undefined && !isStream(tree, id));
  const isTaken = owed?.what === `generation ${held}`;
  const holding = tree ? `a state that takes generation ${held}, which ${leaves.join(", ")} holds back` : undefined;
  return [
    ...failing.map(([id, { error }]) => `the task ${brief(id)}, which is being retried after: ${error}`),
    ...(command === undefined ? [] : [`its controller to decide the command ${command}`]),
    ...(held === undefined || finalizers ? [] : [(!isTaken && holding) || `its controller to take generation ${held}`]),
    ...running.map(([id, { runId }]) => `the task ${brief(id)} (run ${runId})`),
    ...(owed?.what === "its deletion" ? ["its controller to begin clean-up"] : []),
    ...(finalizers?.length ? [`these finalizers to let its deletion finish: ${finalizers.join(", ")}`] : []),
  ];
}

/** The alternatives that would move it on. */
function rest(
  standing: ObjectSummary,
  tree: OutlineTree | undefined,
  commands: readonly CommandOffer[],
  now: number,
): string[] {
  const { checkpoint, leaves } = standing;
  const timers = standing.timers.map((timer) => `the timer ${brief(timer.id)}, ${describeDeadline(timer, now)}`);
  if (!tree) return timers;

  const always = judgeAcceptance(tree, leaves);
  const conditions = always.takes && always.guards ? [`${always.guards.join(" or ")} to hold`] : [];
  // With no dependents, only a change of the resource can make a guard hold, and saying that is plainer.
  const hasDependents = tree.outline.owns.length + tree.outline.watches.length > 0;
  // The guards of a ready state are mostly what would spoil it.
  const isAwaitingGuard = hasDependents && standing.health !== "ready";
  const names = commands.filter(({ takes }) => takes).map(({ name }) => name);
  const choice = new Intl.ListFormat("en-GB", { type: "disjunction" }).format(names);
  const changes = [
    ...(judgeAcceptance(tree, leaves, RESOURCE_CHANGED).takes ? ["the resource"] : []),
    ...(judgeAcceptance(tree, leaves, DEPENDENTS_CHANGED).takes ? ["a dependent"] : []),
  ];
  const streams = Object.entries(checkpoint?.tasks ?? {}).filter(([id, { done }]) => !done && isStream(tree, id));
  return [
    ...(isAwaitingGuard ? conditions : []),
    ...(names.length > 0 ? [names.length > 1 ? `a command (${choice})` : `the command ${choice}`] : []),
    ...timers,
    ...streams.map(([id]) => `an event from ${brief(id)}`),
    ...(changes.length > 0 ? [`a change of ${changes.join(" or ")}`] : []),
    ...(isAwaitingGuard || changes.length > 0 ? [] : conditions),
  ];
}

function describeDeadline(timer: Countdown, now: number): string {
  const { at, period, quiet, isComputed } = timer;
  const left = nextDeadline(timer, now) - now;
  const due = left >= 0 ? `due in ${formatAge(left)}` : `due ${formatAge(-left)} ago`;
  if (!period) return due;
  if (!isComputed) return `${due} and then every ${formatPeriod(period)}`;
  // Such a delay may be the time until the next night, so one value of it says nothing of the next.
  return quiet && at < now
    ? `whose delay is computed anew each time, and was ${formatPeriod(period)} when last stored`
    : `${due} and then after a delay that is computed anew`;
}

/** The id of a task or a timer, without the outer states. */
function brief(id: string): string {
  const cut = id.lastIndexOf("/");
  return cut < 0 ? id : id.slice(id.lastIndexOf(".", cut) + 1);
}

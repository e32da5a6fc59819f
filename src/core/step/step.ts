import type { Chart, Task } from "../chart/chart.ts";
import type { Checkpoint, HistoryEntry } from "../checkpoint/checkpoint.ts";
import type { MessageOutcome } from "../../resource/mailbox.ts";
import { compactHistory } from "../checkpoint/history.ts";
import { findMachine, updateMachines } from "../checkpoint/machine-tree.ts";
import type { Progress } from "../checkpoint/progress.ts";
import { markUnstarted } from "./advance.ts";
import { CheckpointDraft, type Effect } from "./checkpoint-draft.ts";
import { mustWriteNow, reuseIfUnchanged } from "./deferred-write.ts";
import { type ChartWithCommands, EventDispatcher } from "./event-dispatcher.ts";
import type { Observation } from "./observation.ts";
import { findPermitGate, withdrawRequests } from "./permits.ts";
import { catchStall, type Stall } from "./stall.ts";
import { isAwaited, type TaskReport } from "./task-reports.ts";

/** What a step asks of the runtime. */
export interface Step {
  /** Where the actor is once this step is committed. Its checkpoint says which tasks and timers should be running. */
  progress: Progress;
  /**
   * - `changed`: store the checkpoint before committing.
   * - `unchanged`: there is nothing new to store.
   * - `deferred`: store nothing yet. Only `idempotent` tasks are running, and a later step decides.
   */
  result: "changed" | "unchanged" | "deferred";
  /** What to run after committing. */
  effects: readonly Effect[];
  /** The task reports that could not be delivered. Pass them to the next step again. */
  kept: readonly TaskReport[];
  stall: Stall | undefined;
  /** The command must be cleared in the write that stores this step. */
  clearsCommand: boolean;
  /** The outcomes of messages, by id. They must go into the mailbox in the write that stores this step. */
  decisions?: ReadonlyMap<string, MessageOutcome> | undefined;
  /** Work was left over, so another step should follow at once. */
  more: boolean;
}

/** Stands in a checkpoint for the fingerprint last taken. It equals no real one, and so keeps a change held. */
const OUTRUN = "outrun";
/** A write is not deferred any longer once this many effects wait for it. */
const MAX_DEFERRED_EFFECTS = 1000;

/**
 * Takes an actor as far as it can go without waiting:
 *
 * 1. It starts the machine, if need be.
 * 2. It delivers the reports of tasks, and then offers the other events in the order that `EventDispatcher` gives.
 * 3. It decides whether the new checkpoint must be stored.
 *
 * It is pure, and never throws. A step that is not committed can be repeated, with the same reports, on a newer object.
 */
export function step(
  controller: ChartWithCommands,
  before: Progress,
  observation: Observation,
  reports: readonly TaskReport[] = [],
): Step {
  const { invalid, refusedEdit, deleting, suspended, fingerprintBeforeUntakenRead: outrun } = observation;
  const draft = new CheckpointDraft(controller, observation, before.checkpoint);
  const dispatcher = new EventDispatcher(controller, before, observation, draft);

  // Deletion must be able to finish even with an invalid spec, but not with parts of the spec missing.
  let stall = deleting && invalid?.reason !== "TooLarge" ? undefined : invalid;
  const isNew = before.checkpoint === undefined;
  // A machine that has finished its clean-up starts afresh if its object turns out to stay.
  if (!stall && !suspended && (isNew || (!deleting && draft.finished))) stall = catchStall(() => dispatcher.start());
  if (isNew && (stall || suspended)) {
    return { progress: before, result: "unchanged", effects: [], kept: [], stall, clearsCommand: false, more: false };
  }

  if (!invalid) adoptApiVersion(draft, observation);
  // The resource may be back at the fingerprint last taken, but a task has acted on another one in between.
  if (outrun !== undefined && outrun === draft.checkpoint.observed) draft.amend({ observed: OUTRUN });
  if (refusedEdit && !suspended) dispatcher.refuseCommands(`The resource is stalled: ${refusedEdit.message}`);

  if (observation.messageRefusal && !suspended) dispatcher.refuseMessages(observation.messageRefusal);

  const wasFinished = draft.finished;
  const run = stall ? { stall, kept: reports, more: false } : runMachine(dispatcher, draft, reports, observation);
  // Nothing else would restart a machine whose clean-up ends on an object that has turned out to stay.
  const mustRestart = !isNew && !deleting && !wasFinished && draft.finished;

  // A person can send a refused command again, but a task would keep the refusal. So messages wait out a pause.
  if (suspended === "paused") dispatcher.decideCommand("The resource is paused.");
  else if (run.stall && !suspended) dispatcher.refuseCommands(`The resource is stalled: ${run.stall.message}`);
  const startsNoTasks = suspended !== undefined || run.stall !== undefined;
  draft.checkpoint = holdBackTasks(controller.chart, before.checkpoint, draft.checkpoint, startsNoTasks);

  const clearsCommand = dispatcher.hasDecidedCommand;
  const { decisions } = dispatcher;
  const mayDefer = !clearsCommand && !decisions && !run.stall && suspended !== "paused";
  const write = planWrite(controller, before, draft, dispatcher, mayDefer);
  return { ...write, ...run, clearsCommand, decisions, more: run.more || mustRestart };
}

/** Lists the transitions that a step made itself, without those of earlier steps whose write was deferred. */
export function listNewTransitions(step: Step, before: Progress | undefined): HistoryEntry[] {
  return listNewEffects(step, before).flatMap((effect) => (effect.type === "transition" ? effect.entry : []));
}

/** Lists the effects that a step caused itself, whether or not they wait for a deferred write. */
export function listNewEffects({ progress, effects }: Step, before: Progress | undefined): Effect[] {
  return (progress.deferredWrite?.effects ?? effects).slice(before?.deferredWrite?.effects.length);
}

/** Replaces a fingerprint that was taken in another version of the kind, if conversion alone has changed it. */
function adoptApiVersion(draft: CheckpointDraft, { fingerprint, versionedFingerprint }: Observation): void {
  const { observed, observedIn, partlyObserved } = draft.checkpoint;
  if (!versionedFingerprint || observedIn === versionedFingerprint.version) return;
  const mayBeConverted = observed !== undefined && observed !== OUTRUN && observed !== fingerprint && !partlyObserved;
  if (mayBeConverted && versionedFingerprint.isOnlyConverted(observed)) draft.amend({ observed: fingerprint });
  draft.amend({ observedIn: versionedFingerprint.version });
}

/** Gives the machine its task reports and then, unless it is suspended, all the other events. */
function runMachine(
  dispatcher: EventDispatcher,
  draft: CheckpointDraft,
  reports: readonly TaskReport[],
  { suspended }: Observation,
): Pick<Step, "stall" | "kept" | "more"> {
  const blocked = dispatcher.deliverReports(reports);
  const eventStall = suspended ? undefined : catchStall(() => dispatcher.offerEvents(blocked.length > 0));
  // A report that stalls the machine stops mattering once its state has been left.
  const stillBlocked = blocked.filter(({ report }) => isAwaited(report, draft.checkpoint));
  const stall = eventStall ?? stillBlocked[0]?.stall;
  return {
    stall,
    kept: stillBlocked.map(({ report }) => report),
    more: dispatcher.hasPostponedEvents || (blocked.length > 0 && !stall),
  };
}

/** Records which tasks do not start yet, and keeps those that are permits themselves out of their queues. */
function holdBackTasks(root: Chart, before: Checkpoint | undefined, current: Checkpoint, all: boolean): Checkpoint {
  const isBehindPermit = findPermitGate(root, current);
  return updateMachines(root, current, (running) => {
    const { path, chart, machine } = running;
    const lacksPermit = isBehindPermit && ((task: Task): boolean => isBehindPermit({ path, task }));
    const withdrawn = lacksPermit && withdrawRequests(running, lacksPermit);
    const waits = all ? (): boolean => true : lacksPermit;
    const asked = withdrawn ? { ...machine, ...withdrawn } : machine;
    return markUnstarted(chart, findMachine(before, path), asked, waits) ?? withdrawn;
  });
}

/** Decides whether the draft is stored now, later, or not at all. The effects wait for as long as the write does. */
function planWrite(
  { chart, historyLength }: ChartWithCommands,
  { stored, deferredWrite }: Progress,
  draft: CheckpointDraft,
  { remembered, firedTimers: fired, isDeferringWrite, decisions }: EventDispatcher,
  mayDefer: boolean,
): Pick<Step, "progress" | "result" | "effects"> {
  const current = draft.checkpoint;
  const effects = [...(deferredWrite?.effects ?? []), ...draft.effects];
  if (isDeferringWrite && mayDefer && effects.length <= MAX_DEFERRED_EFFECTS && !mustWriteNow(chart, stored, current)) {
    const progress = { ...remembered, checkpoint: current, stored, deferredWrite: { effects, fired } };
    return { progress, result: "deferred", effects: [] };
  }
  const wasIdempotent = deferredWrite !== undefined || draft.enteredIdempotent;
  // The outcome of a message is written in any case, so its entry in the history costs no further write.
  const mayReuse = stored && !(decisions && historyLength > 0);
  const reused = mayReuse ? reuseIfUnchanged(chart, stored, current, wasIdempotent ? { fired } : undefined) : undefined;
  const checkpoint = reused ?? { ...current, ...compactHistory(current, historyLength) };
  return {
    progress: { ...remembered, checkpoint, stored: checkpoint },
    result: reused ? "unchanged" : "changed",
    effects,
  };
}

import type { z } from "zod";
import { activeNodes, type Chart, DEPENDENTS_CHANGED, RESOURCE_CHANGED, RESOURCE_DELETING } from "../chart/chart.ts";
import { OPEN_TO } from "../chart/interpreter.ts";
import { type ChartNode, findRegion, formatStateValue, pathOf } from "../chart/state-nodes.ts";
import type { Message, MessageOutcome } from "../../resource/mailbox.ts";
import { findMachine, listMachines, listRuns, qualify } from "../checkpoint/machine-tree.ts";
import type { Progress } from "../checkpoint/progress.ts";
import { type DueTimer, listDueTimers, isCleaningUp, NO_EVENT } from "./advance.ts";
import type { CheckpointDraft, CompiledChart } from "./checkpoint-draft.ts";
import { type CommandCheck, decideCommand, decideMessage, findCommandRefusal } from "./command.ts";
import { isWriteDeferred } from "./deferred-write.ts";
import {
  isChangeComplete,
  isChangeHeld,
  isOpenTo,
  listChangeTakers,
  listOwingRegions,
  type RegionTakers,
} from "./region-takers.ts";
import type { Observation } from "./observation.ts";
import { catchStall, Stall } from "./stall.ts";
import { deliverReport, isAwaited, type TaskReport } from "./task-reports.ts";

/** A chart, with the schema of each command that it may be sent. */
export type ChartWithCommands = CompiledChart & { commands: Record<string, z.ZodType> };

/** A report that cannot be delivered without stalling the machine. */
export interface BlockedReport {
  report: TaskReport;
  stall: Stall;
}

/** A machine that takes more events than this in one step, not counting due timers and messages, is in an endless loop. */
const MAX_EVENTS = 200;

/** Decides which events a machine gets during one step, and in which order, and sends them to the draft. */
export class EventDispatcher {
  readonly #chart: Chart;
  readonly #before: Progress;
  readonly #observation: Observation;
  readonly #draft: CheckpointDraft;
  readonly #commandCheck: CommandCheck;
  /** The timers that have fired in this step, or since the write was first deferred. */
  readonly #firedTimers: Set<string>;
  #heldDependents: RegionTakers | undefined;
  #deletionTakenIn: string | undefined;
  /** The command, until it has been decided. */
  #waitingCommand: unknown;
  /** The outcomes of the messages so far, which are decided in order. */
  #decisions: Map<string, MessageOutcome> | undefined;
  /** A task whose run is not stored has failed or returned `again`, so the write cannot be deferred any longer. */
  #deferralEnded: boolean = false;
  #alwaysEvaluated: boolean = false;
  #childrenEvaluated: boolean = false;
  #hasPostponedEvents: boolean = false;

  constructor(controller: ChartWithCommands, before: Progress, observation: Observation, draft: CheckpointDraft) {
    const { now, newId, secrets, observed, fingerprint } = observation;
    this.#chart = controller.chart;
    this.#before = before;
    this.#observation = observation;
    this.#draft = draft;
    this.#firedTimers = new Set(before.deferredWrite?.fired);
    this.#heldDependents = observation.dependentsChanged ? [] : before.dependents;
    this.#deletionTakenIn = before.deletionTakenIn;
    this.#waitingCommand = observation.command;
    this.#commandCheck = {
      schemas: controller.commands,
      generation: observed.resource.metadata.generation,
      changedWithCommand: before.beforeCommand !== fingerprint,
      resource: observed.resource,
      storedContext: before.stored?.context,
      now,
      newId,
      secrets,
    };
  }

  /** What the next step needs to know about held events and commands. */
  get remembered(): Pick<Progress, "dependents" | "deletionTakenIn" | "beforeCommand"> {
    return {
      dependents: this.#heldDependents,
      deletionTakenIn: this.#deletionTakenIn,
      beforeCommand: this.#waitingCommand === undefined ? this.#observation.fingerprint : this.#before.beforeCommand,
    };
  }

  get firedTimers(): string[] {
    return [...this.#firedTimers];
  }

  get hasDecidedCommand(): boolean {
    return this.#waitingCommand !== this.#observation.command;
  }

  get decisions(): ReadonlyMap<string, MessageOutcome> | undefined {
    return this.#decisions;
  }

  /** Whether a timer or `dependents.changed` was left for the next step. */
  get hasPostponedEvents(): boolean {
    return this.#hasPostponedEvents;
  }

  /** Whether the machine is passing through `idempotent` states, so that its checkpoint need not be stored yet. */
  get isDeferringWrite(): boolean {
    return !this.#deferralEnded && isWriteDeferred(this.#chart, this.#before.stored, this.#draft.checkpoint);
  }

  /** Enters the initial state. That state sees the dependents as they are, so a held change of them is dropped. */
  start(): void {
    this.#heldDependents = undefined;
    this.#draft.start(this.#observation.fingerprint);
  }

  /** Delivers the reports of tasks in order, and returns those that are blocked. */
  deliverReports(reports: readonly TaskReport[]): BlockedReport[] {
    // A command's sender saw the stored state. If that state refuses the command, a report that arrives at the same
    // moment must not move the machine to a state that accepts it.
    const racesWithCommand =
      this.#waitingCommand !== undefined &&
      reports.length > 0 &&
      !this.#before.deferredWrite &&
      !this.#observation.suspended;
    const refusal = racesWithCommand && findCommandRefusal(this.#draft, this.#waitingCommand, this.#commandCheck);
    const { state } = this.#draft.checkpoint;

    const blocked: BlockedReport[] = [];
    for (const report of reports) {
      if (!isAwaited(report, this.#draft.checkpoint)) continue;
      // The reports of one run must keep their order, so a blocked one also blocks those after it.
      const earlier = blocked.find((other) => other.report.runId === report.runId);
      const stall = earlier?.stall ?? catchStall(() => this.#deliver(report));
      if (stall) blocked.push({ report, stall });
    }

    if (refusal && formatStateValue(state) !== formatStateValue(this.#draft.checkpoint.state)) {
      this.decideCommand(refusal);
    }
    return blocked;
  }

  /**
   * Offers events until the machine takes none. After each one that it takes, the order starts again from the top:
   * deletion, change, `always`, command, messages, timers, dependents. While a report is blocked, the last two are left out.
   * Throws a `Stall` if the machine fails or never comes to rest.
   */
  offerEvents(hasBlockedReport: boolean): void {
    this.#draft.startMissingChildren();
    // An edit of a schedule replaces its deadline, also one that has passed.
    if (this.#chart.hasSchedules || this.#draft.checkpoint.children) this.#draft.armTimers();
    const due = listDueTimers(this.#chart, this.#draft.checkpoint, this.#observation.now);
    const limit = MAX_EVENTS + due.length + (this.#observation.messages?.length ?? 0);
    const decisions = this.#decisions && new Map(this.#decisions);
    const rewind = this.#draft.savepoint();
    const heldDependents = this.#heldDependents;
    for (let count = 1; this.#offerNext(due, hasBlockedReport); count++) {
      if (count <= limit) continue;
      // If a point in the loop were stored, each step would continue from there, and status would be written for ever.
      rewind();
      this.#heldDependents = heldDependents;
      this.#waitingCommand = this.#observation.command;
      this.#decisions = decisions;
      const state = formatStateValue(this.#draft.checkpoint.state);
      throw new Stall("MachineError", `The machine never rests: held events keep moving it through ${state}.`);
    }
    this.#draft.armTimers();
  }

  /** Refuses the waiting command and all waiting messages. */
  refuseCommands(refusal: string): void {
    this.decideCommand(refusal);
    this.refuseMessages(refusal);
  }

  refuseMessages(refusal: string): void {
    while (this.#nextMessage) this.#decideMessage(refusal);
  }

  get #nextMessage(): Message | undefined {
    return this.#observation.messages?.[this.#decisions?.size ?? 0];
  }

  #decideMessage(refusal?: string): boolean {
    const message = this.#nextMessage;
    if (!message) return false;
    (this.#decisions ??= new Map()).set(message.id, decideMessage(this.#draft, message, this.#commandCheck, refusal));
    return true;
  }

  /** Decides the waiting command, and returns whether there was one. With a `refusal`, the machine is not asked. */
  decideCommand(refusal?: string): boolean {
    const command = this.#waitingCommand;
    if (command === undefined) return false;
    this.#waitingCommand = undefined;
    decideCommand(this.#draft, command, this.#commandCheck, refusal);
    return true;
  }

  #deliver(report: TaskReport): void {
    const { stored } = this.#before;
    const sentEvent = deliverReport(this.#draft, report, stored, this.#observation.now);
    // Every macrostep ends by evaluating `always`.
    this.#alwaysEvaluated ||= sentEvent && !report.path?.length;
    this.#deferralEnded ||=
      !sentEvent && findMachine(stored, report.path)?.tasks[report.task.id]?.runId !== report.runId;
  }

  /** Sends the first event that the machine takes. Like the methods that it calls, it returns whether there was one. */
  #offerNext(due: DueTimer[], hasBlockedReport: boolean): boolean {
    if (this.#offerDeletion() || this.#offerChange() || this.#evaluateAlways() || this.#evaluateChildren()) return true;
    const hasCommand = this.#waitingCommand !== undefined || this.#nextMessage !== undefined;
    if (hasCommand && !this.isDeferringWrite) return this.decideCommand() || this.#decideMessage();
    if (hasBlockedReport) return false;
    if (this.#isDeferredWriteDue()) {
      // The write goes first. Otherwise a busy dependent could defer it again and again, and status would never change.
      this.#hasPostponedEvents ||= due.length > 0 || this.#heldDependents !== undefined;
      return false;
    }
    return this.#fireTimer(due) || this.#offerDependents();
  }

  #offerDeletion(): boolean {
    const { checkpoint } = this.#draft;
    const { deleting } = this.#observation;
    const state = formatStateValue(checkpoint.state);
    if (deleting && this.#deletionTakenIn === state) return false;
    this.#deletionTakenIn = undefined;
    const event = { type: RESOURCE_DELETING };
    if (!deleting || isCleaningUp(this.#chart, checkpoint) || this.#draft.findTakers(event).length === 0) return false;
    const changes = { observed: this.#observation.fingerprint, partlyObserved: undefined };
    this.#draft.send(event, RESOURCE_DELETING, { changes });
    this.#deletionTakenIn = state;
    return true;
  }

  /** Offers the change to the regions that have yet to take it. It counts as observed once none is left. */
  #offerChange(): boolean {
    const { invalid, fingerprint } = this.#observation;
    const { checkpoint } = this.#draft;
    if (invalid || !isChangeHeld(this.#chart, checkpoint, fingerprint)) return false;
    const before = listChangeTakers(this.#chart, checkpoint, fingerprint);
    const observe = (): void => this.#draft.amend({ observed: fingerprint, partlyObserved: undefined });
    if (before.length > 0 && isChangeComplete(this.#chart, checkpoint, before)) {
      observe();
      return true;
    }
    const regions = this.#offerToRegions(RESOURCE_CHANGED, before);
    if (!regions) return false;
    if (isChangeComplete(this.#chart, this.#draft.checkpoint, regions)) observe();
    else this.#draft.amend({ partlyObserved: { fingerprint, regions: regions.map(pathOf).sort() } });
    return true;
  }

  /** Sends a held event to the regions that have not `taken` it. Returns all that have then, or undefined if none took it. */
  #offerToRegions(type: string, taken: RegionTakers): RegionTakers | undefined {
    const { active } = this.#draft;
    const event = { type, [OPEN_TO]: (node: ChartNode): boolean => isOpenTo(taken, active, node) };
    const takers = this.#draft.findTakers(event);
    if (takers.length === 0) return undefined;
    this.#draft.send(event, type);
    return [...taken, ...takers.map(findRegion)];
  }

  #evaluateAlways(): boolean {
    if (this.#alwaysEvaluated || this.#draft.finished) return false;
    this.#alwaysEvaluated = true;
    if (!this.#draft.active.some((node) => node.always)) return false;
    this.#draft.send(NO_EVENT, "always");
    return true;
  }

  #evaluateChildren(): boolean {
    if (this.#childrenEvaluated || !this.#draft.checkpoint.children) return false;
    this.#childrenEvaluated = true;
    const waiting = listMachines(this.#chart, this.#draft.checkpoint).filter(
      ({ path, chart, machine }) => path.length > 0 && activeNodes(chart, machine.state).some((node) => node.always),
    );
    if (waiting.length === 0) return false;
    const paths = waiting.map(({ path }) => path);
    this.#draft.sendToEach(NO_EVENT, "always", paths);
    return true;
  }

  #fireTimer(due: DueTimer[]): boolean {
    const { checkpoint } = this.#draft;
    // Records are compared by identity, which skips a timer that was cancelled or armed again in this step.
    const next = due.find(({ path, id, record }) => findMachine(checkpoint, path)?.timers[id] === record);
    if (!next) return false;
    const { path, chart, id, record } = next;
    const { [id]: _fired, ...others } = findMachine(checkpoint, path)?.timers ?? {};
    const timer = chart.timers.get(id);
    if (record.event) {
      this.#draft.send(record.event, record.event.type, { path, to: record.to, changes: { timers: others } });
    } else if (timer) {
      const timers = { ...others, [id]: { ...record, fired: true as const } };
      this.#draft.send({ type: timer.event }, `after.${timer.name}`, { path, changes: { timers } });
    } else this.#draft.amend({ timers: others }, path);
    this.#firedTimers.add(qualify(path, id));
    return true;
  }

  #offerDependents(): boolean {
    const held = this.#heldDependents;
    // A waiting command goes first. Otherwise parallel regions could take turns to defer the write, and starve it.
    if (!held || this.#waitingCommand !== undefined || this.#nextMessage) return false;
    const { active } = this.#draft;
    const taken = this.#offerToRegions(DEPENDENTS_CHANGED, held);
    if (!taken) return false;
    this.#heldDependents = listOwingRegions(DEPENDENTS_CHANGED, taken, active).length > 0 ? taken : undefined;
    return true;
  }

  /** Whether the machine has just come to rest, with no new task to start, after steps whose write was deferred. */
  #isDeferredWriteDue(): boolean {
    if (!this.#before.deferredWrite || this.isDeferringWrite) return false;
    return !listRuns(this.#chart, this.#draft.checkpoint).some(
      ({ path, task, record }) =>
        task.work.type === "promise" &&
        findMachine(this.#before.checkpoint, path)?.tasks[task.id]?.runId !== record.runId,
    );
  }
}

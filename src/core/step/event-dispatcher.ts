import type { z } from "zod";
import { type Chart, DEPENDENTS_CHANGED, RESOURCE_CHANGED, RESOURCE_DELETING } from "../chart/chart.ts";
import { OPEN_TO } from "../chart/interpreter.ts";
import { type ChartNode, formatStateValue } from "../chart/state-nodes.ts";
import type { TimerRecord } from "../checkpoint/checkpoint.ts";
import type { Progress } from "../checkpoint/progress.ts";
import { listDueTimers, isCleaningUp, NO_EVENT } from "./advance.ts";
import type { CheckpointDraft, CompiledChart } from "./checkpoint-draft.ts";
import { type CommandCheck, decideCommand, findCommandRefusal } from "./command.ts";
import { isWriteDeferred } from "./deferred-write.ts";
import { recordTakers, type HeldDependentsEvent, isOpenTo } from "./held-dependents-event.ts";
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

/** A machine that takes more events than this in one step, not counting due timers, is in an endless loop. */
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
  #heldDependents: HeldDependentsEvent | undefined;
  #deletionTakenIn: string | undefined;
  /** The command, until it has been decided. */
  #waitingCommand: unknown;
  /** A task whose run is not stored has failed or returned `again`, so the write cannot be deferred any longer. */
  #deferralEnded: boolean = false;
  #alwaysEvaluated: boolean = false;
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
   * deletion, change, `always`, command, timers, dependents. While a report is blocked, the last two are left out.
   * Throws a `Stall` if the machine fails or never comes to rest.
   */
  offerEvents(hasBlockedReport: boolean): void {
    const due = listDueTimers(this.#draft.checkpoint, this.#observation.now);
    const rewind = this.#draft.savepoint();
    const heldDependents = this.#heldDependents;
    for (let count = 1; this.#offerNext(due, hasBlockedReport); count++) {
      if (count <= MAX_EVENTS + due.length) continue;
      // If a point in the loop were stored, each step would continue from there, and status would be written for ever.
      rewind();
      this.#heldDependents = heldDependents;
      this.#waitingCommand = this.#observation.command;
      const state = formatStateValue(this.#draft.checkpoint.state);
      throw new Stall("MachineError", `The machine never rests: held events keep moving it through ${state}.`);
    }
    this.#draft.armTimers();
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
    this.#alwaysEvaluated ||= sentEvent;
    this.#deferralEnded ||= !sentEvent && stored?.tasks[report.task.id]?.runId !== report.runId;
  }

  /** Sends the first event that the machine takes. Like the methods that it calls, it returns whether there was one. */
  #offerNext(due: [string, TimerRecord][], hasBlockedReport: boolean): boolean {
    if (this.#offerDeletion() || this.#offerChange() || this.#evaluateAlways()) return true;
    if (!this.isDeferringWrite && this.decideCommand()) return true;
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
    if (!deleting || isCleaningUp(this.#chart, checkpoint) || !this.#offer(RESOURCE_DELETING)) return false;
    this.#deletionTakenIn = state;
    return true;
  }

  #offerChange(): boolean {
    const { invalid, fingerprint } = this.#observation;
    return !invalid && this.#draft.checkpoint.observed !== fingerprint && this.#offer(RESOURCE_CHANGED);
  }

  #offer(type: typeof RESOURCE_CHANGED | typeof RESOURCE_DELETING): boolean {
    if (this.#draft.findTakers({ type }).length === 0) return false;
    this.#draft.send({ type }, type, { observed: this.#observation.fingerprint });
    return true;
  }

  #evaluateAlways(): boolean {
    if (this.#alwaysEvaluated || this.#draft.finished) return false;
    this.#alwaysEvaluated = true;
    if (!this.#draft.active.some((node) => node.always)) return false;
    this.#draft.send(NO_EVENT, "always");
    return true;
  }

  #fireTimer(due: [string, TimerRecord][]): boolean {
    const { timers } = this.#draft.checkpoint;
    // Records are compared by identity, which skips a timer that was cancelled or armed again in this step.
    const [id, record] = due.find(([key, candidate]) => timers[key] === candidate) ?? [];
    if (id === undefined || !record) return false;
    const { [id]: _fired, ...others } = timers;
    const timer = this.#chart.timers.get(id);
    if (record.event) this.#draft.send(record.event, record.event.type, { timers: others });
    else if (timer) {
      this.#draft.send({ type: timer.event }, `after.${timer.name}`, {
        timers: { ...others, [id]: { ...record, fired: true } },
      });
    } else this.#draft.amend({ timers: others });
    this.#firedTimers.add(id);
    return true;
  }

  #offerDependents(): boolean {
    const held = this.#heldDependents;
    // A waiting command goes first. Otherwise parallel regions could take turns to defer the write, and starve it.
    if (!held || this.#waitingCommand !== undefined) return false;
    const { active } = this.#draft;
    const event = { type: DEPENDENTS_CHANGED, [OPEN_TO]: (node: ChartNode): boolean => isOpenTo(held, active, node) };
    const takers = this.#draft.findTakers(event);
    if (takers.length === 0) return false;
    this.#draft.send(event, DEPENDENTS_CHANGED);
    this.#heldDependents = recordTakers(held, active, takers);
    return true;
  }

  /** Whether the machine has just come to rest, with no new task to start, after steps whose write was deferred. */
  #isDeferredWriteDue(): boolean {
    if (!this.#before.deferredWrite || this.isDeferringWrite) return false;
    return !Object.entries(this.#draft.checkpoint.tasks).some(
      ([id, { runId }]) =>
        this.#chart.tasks.get(id)?.work.type === "promise" && this.#before.checkpoint?.tasks[id]?.runId !== runId,
    );
  }
}

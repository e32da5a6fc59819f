import type { z } from "zod";
import { dueTimers, isCleaningUp, markUnstarted, NO_EVENT, type StepEnvironment } from "./advance.ts";
import { RESOURCE_CHANGED, RESOURCE_DELETING, DEPENDENTS_CHANGED } from "../chart/chart.ts";
import type { HistoryEntry, TimerRecord } from "../checkpoint/checkpoint.ts";
import { decideCommand, type CommandCheck, findCommandRefusal } from "./command.ts";
import { CheckpointDraft, type Effect, type CompiledChart } from "./checkpoint-draft.ts";
import { OPEN_TO } from "../chart/interpreter.ts";
import { isWriteDeferred, mustWriteNow, reuseIfUnchanged } from "./deferred-write.ts";
import { formatStateValue, type ChartNode } from "../chart/state-nodes.ts";
import type { Progress } from "../checkpoint/progress.ts";
import { afterTaking, type HeldDependentsEvent, isOpenTo } from "./held-dependents-event.ts";
import { deliverReport, isAwaited, type TaskReport } from "./task-reports.ts";
import { Stall } from "./stall.ts";

/** The level that a step reacts to: how things are, not what has happened. */
export interface Observation extends StepEnvironment {
  fingerprint: string;
  /** The object is being deleted, or is to be cleaned up as if it were. */
  deleting: boolean;
  /** Why the spec cannot be used. */
  invalid?: Stall | undefined;
  /** Why the latest edit cannot be used, if the machine goes on without it. Commands are refused meanwhile. */
  refusedEdit?: Stall | undefined;
  /** The command that waits, as it was written. */
  command?: unknown;
  /** A dependent has changed since the last step. */
  dependentsChanged?: boolean;
  /** A task has read the resource with another fingerprint, while this was the one last taken. */
  outrun?: string | undefined;
  /** Only what running tasks report is taken. A pause refuses commands; a shutdown leaves them for the next process. */
  suspended?: "paused" | "stopping" | undefined;
}

export interface Step {
  /** Where the actor is once this step is committed. Its checkpoint says which tasks and timers should be running. */
  progress: Progress;
  /** `changed`: store the checkpoint before committing. `unchanged`: no need to. `lap`: too early to tell. */
  result: "changed" | "unchanged" | "lap";
  /** To be run after committing. */
  effects: readonly Effect[];
  /** The reports that could not be taken, to be offered again. */
  kept: readonly TaskReport[];
  stall: Stall | undefined;
  /** The command must be cleared in the write that stores this step. */
  clearsCommand: boolean;
  /** Something was left for another step. */
  more: boolean;
}

type Commanded = CompiledChart & { commands: Record<string, z.ZodType> };

/** In place of the fingerprint last taken, it equals none, and so keeps a change held. */
const OUTRUN = "outrun";
const MAX_EVENTS = 200;
const MAX_LAP_EFFECTS = 1000;

/**
 * Takes an actor as far as it can go without waiting. First come the reports of its tasks, and then, from the top
 * again in each state reached: deletion, change, `always`, command, timers, dependents.
 *
 * Pure, and it never throws. A step that is not committed can be repeated, with the same reports, on a newer object.
 */
export function step(
  program: Commanded,
  progress: Progress,
  seen: Observation,
  reports: readonly TaskReport[] = [],
): Step {
  return new Stepper(program, progress, seen).run(reports);
}

/** The transitions that a step has added to those of the lap that it continues. */
export function listNewTransitions({ progress, effects }: Step, before: Progress | undefined): HistoryEntry[] {
  return (progress.lap?.effects ?? effects)
    .slice(before?.lap?.effects.length)
    .flatMap((effect) => (effect.type === "transition" ? effect.entry : []));
}

class Stepper {
  readonly #program: Commanded;
  readonly #before: Progress;
  readonly #seen: Observation;
  readonly #draft: CheckpointDraft;
  #hold: HeldDependentsEvent | undefined;
  #deletionTakenIn: string | undefined;
  #command: unknown;
  /** The timers that have fired in this step, and in the lap that it continues. */
  readonly #fired: Set<string>;
  #stall: Stall | undefined;
  /** The machine has come to rest or failed in an `idempotent` state, which ends its lap. */
  #rested: boolean = false;
  #alwaysEvaluated: boolean = false;
  #more: boolean = false;

  constructor(program: Commanded, before: Progress, seen: Observation) {
    this.#program = program;
    this.#before = before;
    this.#seen = seen;
    this.#draft = new CheckpointDraft(program, seen, before.checkpoint);
    this.#hold = seen.dependentsChanged ? [] : before.dependents;
    this.#deletionTakenIn = before.deletionTakenIn;
    this.#command = seen.command;
    this.#fired = new Set(before.lap?.fired);
  }

  run(reports: readonly TaskReport[]): Step {
    const { invalid, refusedEdit, deleting, suspended } = this.#seen;
    // Deletion must be able to finish whatever the spec holds, but not with parts of the spec missing.
    this.#stall = deleting && invalid?.reason !== "TooLarge" ? undefined : invalid;
    if (!this.#start()) {
      const stall = this.#stall;
      return {
        progress: this.#before,
        result: "unchanged",
        effects: [],
        kept: [],
        stall,
        clearsCommand: false,
        more: false,
      };
    }

    // A hash can return to the one last taken, but what a task has done with the other does not undo itself.
    const { outrun } = this.#seen;
    if (outrun !== undefined && outrun === this.#draft.checkpoint.observed) this.#draft.amend({ observed: OUTRUN });

    if (refusedEdit && !suspended) this.#decide(`The resource is stalled: ${refusedEdit.message}`);

    let kept = reports;
    const wasFinished = this.#draft.finished;
    if (!this.#stall) {
      // Its sender saw the stored state. A result that arrives at the same moment must not make a refused command good.
      const early = this.#command !== undefined && reports.length > 0 && !this.#before.lap && !suspended;
      const refusal = early ? findCommandRefusal(this.#draft, this.#command, this.#hearing) : undefined;
      const { state } = this.#draft.checkpoint;
      const blocked = this.#deliver(reports);
      if (refusal && formatStateValue(state) !== formatStateValue(this.#draft.checkpoint.state)) this.#decide(refusal);
      if (!suspended) this.#stall = attempt(() => this.#offerAll(blocked.length > 0));
      // A report that stalls the machine stops mattering once its state has been left.
      kept = blocked.filter(({ report }) => isAwaited(report, this.#draft.checkpoint)).map(({ report }) => report);
      this.#stall ??= blocked.find(({ report }) => kept.includes(report))?.stall;
      this.#more ||= blocked.length > 0 && !this.#stall;
      // Nothing else would wake a machine whose clean-up ends on an object that has turned out to stay.
      this.#more ||= !deleting && !wasFinished && this.#draft.finished && this.#before.checkpoint !== undefined;
    }
    if (suspended === "paused") this.#decide("The resource is paused.");
    else if (this.#stall && !suspended) this.#decide(`The resource is stalled: ${this.#stall.message}`);
    const waiting = suspended !== undefined || this.#stall !== undefined;
    this.#draft.amend(markUnstarted(this.#program.chart, this.#before.checkpoint, this.#draft.checkpoint, waiting));
    return this.#conclude(kept);
  }

  /** Returns whether the machine has a state. One that finished starts afresh if its object turns out to stay. */
  #start(): boolean {
    const running = this.#before.checkpoint !== undefined;
    if (this.#stall || this.#seen.suspended) return running;
    if (running && (this.#seen.deleting || !this.#draft.finished)) return true;
    this.#stall = attempt(() => this.#draft.start(this.#seen.fingerprint));
    this.#hold = undefined;
    return running || !this.#stall;
  }

  /** Returns the first report that stalls the machine, and the later ones of its run, whose order must be kept. */
  #deliver(reports: readonly TaskReport[]): { report: TaskReport; stall: Stall }[] {
    const blocked: { report: TaskReport; stall: Stall }[] = [];
    for (const report of reports) {
      if (!isAwaited(report, this.#draft.checkpoint)) continue;
      const stall =
        blocked.find((earlier) => earlier.report.runId === report.runId)?.stall ??
        attempt(() => {
          const heard = deliverReport(this.#draft, report, this.#before.stored, this.#seen.now);
          // The macrostep that took it has ended by evaluating `always`.
          this.#alwaysEvaluated ||= heard;
          this.#rested ||= !heard && this.#before.stored?.tasks[report.task.id]?.runId !== report.runId;
        });
      if (stall) blocked.push({ report, stall });
    }
    return blocked;
  }

  /** While a report is blocked, only what may lead out of its state is offered. */
  #offerAll(blocked: boolean): void {
    const due = dueTimers(this.#draft.checkpoint, this.#seen.now);
    const rewind = this.#draft.mark();
    const hold = this.#hold;
    let moving = true;
    for (let count = 0; moving; count++) {
      if (count > MAX_EVENTS + due.length) {
        // Stored half-way round, it would go on from there at each step, and so be written for ever.
        rewind();
        this.#hold = hold;
        this.#command = this.#seen.command;
        const state = formatStateValue(this.#draft.checkpoint.state);
        throw new Stall("MachineError", `The machine never rests: held events keep moving it through ${state}.`);
      }
      moving =
        this.#offerDeletion() ||
        this.#offerChange() ||
        this.#evaluateAlways() ||
        (!this.#lapping && this.#decide()) ||
        (!blocked && !this.#storesLapFirst(due.length > 0) && (this.#fireTimer(due) || this.#offerDependents()));
    }
    this.#draft.armTimers();
  }

  #offerDeletion(): boolean {
    const { checkpoint } = this.#draft;
    const state = formatStateValue(checkpoint.state);
    if (this.#deletionTakenIn !== state || !this.#seen.deleting) this.#deletionTakenIn = undefined;
    if (!this.#seen.deleting || this.#deletionTakenIn !== undefined) return false;
    if (isCleaningUp(this.#program.chart, checkpoint) || !this.#offer(RESOURCE_DELETING)) return false;
    this.#deletionTakenIn = state;
    return true;
  }

  #offerChange(): boolean {
    return (
      !this.#seen.invalid && this.#draft.checkpoint.observed !== this.#seen.fingerprint && this.#offer(RESOURCE_CHANGED)
    );
  }

  #offer(type: typeof RESOURCE_CHANGED | typeof RESOURCE_DELETING): boolean {
    if (this.#draft.takers({ type }).length === 0) return false;
    this.#draft.send({ type }, type, { observed: this.#seen.fingerprint });
    return true;
  }

  #evaluateAlways(): boolean {
    if (this.#alwaysEvaluated || this.#draft.finished) return false;
    this.#alwaysEvaluated = true;
    if (!this.#draft.active.some((node) => node.always)) return false;
    this.#draft.send(NO_EVENT, "always");
    return true;
  }

  /** Decides the waiting command, if there is one. With a `refusal`, the machine is not asked. */
  #decide(refusal?: string): boolean {
    const command = this.#command;
    if (command === undefined) return false;
    this.#command = undefined;
    decideCommand(this.#draft, command, this.#hearing, refusal);
    return true;
  }

  get #hearing(): CommandCheck {
    const { now, newId, secrets, observed, fingerprint } = this.#seen;
    const changedWithCommand = this.#before.beforeCommand !== fingerprint;
    return {
      schemas: this.#program.commands,
      generation: observed.resource.metadata.generation,
      changedWithCommand,
      resource: observed.resource,
      storedContext: this.#before.stored?.context,
      now,
      newId,
      secrets,
    };
  }

  /**
   * A lap that has just come to rest is stored before timers and dependents may begin the next,
   * or a busy dependent could keep status from ever being written.
   */
  #storesLapFirst(timerDue: boolean): boolean {
    const waits = this.#before.lap !== undefined && !this.#lapping && !this.#startsTask;
    this.#more ||= waits && (timerDue || this.#hold !== undefined);
    return waits;
  }

  #fireTimer(due: [string, TimerRecord][]): boolean {
    const { timers } = this.#draft.checkpoint;
    // Compared by identity: a timer that was cancelled or armed anew in this step is another record.
    const [id, record] = due.find(([key, candidate]) => timers[key] === candidate) ?? [];
    if (id === undefined || !record) return false;
    const { [id]: _fired, ...others } = timers;
    const timer = this.#program.chart.timers.get(id);
    if (record.event) this.#draft.send(record.event, record.event.type, { timers: others });
    else if (timer) {
      this.#draft.send({ type: timer.event }, `after.${timer.name}`, {
        timers: { ...others, [id]: { ...record, fired: true } },
      });
    } else this.#draft.amend({ timers: others });
    this.#fired.add(id);
    return true;
  }

  #offerDependents(): boolean {
    const hold = this.#hold;
    // Laps of parallel regions could overlap for ever, and keep a command waiting.
    if (!hold || this.#command !== undefined) return false;
    const { active } = this.#draft;
    const event = { type: DEPENDENTS_CHANGED, [OPEN_TO]: (node: ChartNode): boolean => isOpenTo(hold, active, node) };
    const takers = this.#draft.takers(event);
    if (takers.length === 0) return false;
    this.#draft.send(event, DEPENDENTS_CHANGED);
    this.#hold = afterTaking(hold, active, takers);
    return true;
  }

  get #lapping(): boolean {
    return !this.#rested && isWriteDeferred(this.#program.chart, this.#before.stored, this.#draft.checkpoint);
  }

  get #startsTask(): boolean {
    return Object.entries(this.#draft.checkpoint.tasks).some(
      ([id, { runId }]) =>
        this.#program.chart.tasks.get(id)?.work.type === "promise" &&
        this.#before.checkpoint?.tasks[id]?.runId !== runId,
    );
  }

  #conclude(kept: readonly TaskReport[]): Step {
    const { chart } = this.#program;
    const { stored: settled, lap } = this.#before;
    const current = this.#draft.checkpoint;
    const effects = [...(lap?.effects ?? []), ...this.#draft.effects];
    const fired = [...this.#fired];
    const clearsCommand = this.#command !== this.#seen.command;
    const common = { kept, stall: this.#stall, clearsCommand, more: this.#more };
    const memory: Progress = {
      dependents: this.#hold,
      deletionTakenIn: this.#deletionTakenIn,
      beforeCommand: this.#command === undefined ? this.#seen.fingerprint : this.#before.beforeCommand,
    };

    const mustSettle =
      clearsCommand || this.#stall || this.#seen.suspended === "paused" || effects.length > MAX_LAP_EFFECTS;
    if (this.#lapping && !mustSettle && !mustWriteNow(chart, settled, current)) {
      return {
        ...common,
        progress: { ...memory, checkpoint: current, stored: settled, lap: { effects, fired } },
        result: "lap",
        effects: [],
      };
    }
    const wasLap = lap !== undefined || this.#draft.enteredIdempotent;
    const same = settled && reuseIfUnchanged(chart, settled, current, wasLap ? { fired } : undefined);
    const checkpoint = same ?? current;
    return {
      ...common,
      progress: { ...memory, checkpoint, stored: checkpoint },
      result: same ? "unchanged" : "changed",
      effects,
    };
  }
}

function attempt(action: () => void): Stall | undefined {
  try {
    action();
    return undefined;
  } catch (error) {
    if (error instanceof Stall) return error;
    throw error;
  }
}

import { Subject } from "rxjs";
import type { Checkpoint, HistoryEntry } from "../../../src/core/checkpoint/checkpoint.ts";
import { readTimeline } from "../../../src/core/checkpoint/history.ts";
import { statusOf } from "../../../src/core/step/observe.ts";
import { isRecord, type KubeObject } from "../../../src/resource/object.ts";
import type { CommittedStep } from "../../../src/runtime/context.ts";

/** A step of a machine, as the controllers' process reports it to the visualizer under `kubactor dev`. */
export interface ReportedStep {
  controller: string;
  uid: string;
  /** The `writeId` of the stored checkpoint that the step follows. */
  writeId: unknown;
  /** The checkpoint after the step. It is absent if it has been stored in status. */
  checkpoint: Checkpoint | undefined;
  /** The step's transitions or, if the step was stored, the history that was stored with it. */
  transitions: HistoryEntry[];
}

export function toReportedStep({ controller, object, step, transitions }: CommittedStep): ReportedStep {
  const { checkpoint } = step.progress;
  const stored = controller.durable && step.result === "changed";
  return {
    controller: controller.name,
    uid: object.metadata.uid,
    writeId: readWriteId(object),
    checkpoint: stored ? undefined : checkpoint,
    transitions: stored ? readTimeline(checkpoint) : transitions,
  };
}

function readWriteId(object: KubeObject): unknown {
  const { machine } = statusOf(object);
  return isRecord(machine) ? machine.writeId : undefined;
}

const MOST_TRANSITIONS = 100;

/**
 * Remembers the steps of one controller that are in no stored checkpoint: deferred writes, and checkpoints in memory.
 */
export class UnstoredSteps {
  /** Emits the UID of each object that takes a step. */
  readonly changes: Subject<string> = new Subject();
  readonly #objects: Map<string, ReportedStep> = new Map();

  record(step: ReportedStep): void {
    const earlier = this.#objects.get(step.uid)?.transitions ?? [];
    const transitions = step.checkpoint
      ? [...earlier, ...step.transitions].slice(-MOST_TRANSITIONS)
      : earlier.filter((entry) => !step.transitions.some((stored) => sameEntry(stored, entry)));
    if (step.checkpoint || transitions.length > 0) this.#objects.set(step.uid, { ...step, transitions });
    else this.#objects.delete(step.uid);
    this.changes.next(step.uid);
  }

  /** Call this when the controllers' process has ended, since its unstored checkpoints have ended with it. */
  forgetCheckpoints(): void {
    for (const step of this.#objects.values()) this.record({ ...step, checkpoint: undefined, transitions: [] });
  }

  /** Returns the machine's unstored checkpoint, unless status has been written since it was reported. */
  findCheckpoint(object: KubeObject): Checkpoint | undefined {
    const step = this.#objects.get(object.metadata.uid);
    return step && step.writeId === readWriteId(object) ? step.checkpoint : undefined;
  }

  listTransitions(uid: string): HistoryEntry[] {
    return this.#objects.get(uid)?.transitions ?? [];
  }
}

export function sameEntry(a: HistoryEntry, b: HistoryEntry): boolean {
  return a.at === b.at && a.event === b.event && a.from === b.from && a.to === b.to;
}

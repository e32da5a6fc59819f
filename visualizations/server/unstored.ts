import { Subject } from "rxjs";
import type { Checkpoint, HistoryEntry } from "../../src/core/checkpoint/checkpoint.ts";
import { statusOf } from "../../src/core/step/observe.ts";
import { isRecord, type KubeObject } from "../../src/resource/object.ts";
import type { CommittedStep } from "../../src/runtime/context.ts";

/** A step as the controllers' process tells it under `dev`. */
export interface StepNews {
  controller: string;
  uid: string;
  /** Of the stored checkpoint that it follows on. */
  writeId: unknown;
  /** Absent if status has it. */
  checkpoint: Checkpoint | undefined;
  /** Its transitions, or if it was stored, those that went into status with it. */
  transitions: HistoryEntry[];
}

export function newsOf({ controller, object, step, transitions }: CommittedStep): StepNews {
  const { checkpoint } = step.progress;
  const stored = controller.durable && step.result === "changed";
  return {
    controller: controller.name,
    uid: object.metadata.uid,
    writeId: writeIdOf(object),
    checkpoint: stored ? undefined : checkpoint,
    transitions: stored ? (checkpoint?.history ?? []) : transitions,
  };
}

function writeIdOf(object: KubeObject): unknown {
  const { machine } = statusOf(object);
  return isRecord(machine) ? machine.writeId : undefined;
}

const MOST_TRANSITIONS = 100;

/** The steps of one controller that no checkpoint in the cluster shows. */
export class Unstored {
  /** The UID of each object that has taken a step. */
  readonly changes: Subject<string> = new Subject();
  readonly #objects: Map<string, StepNews> = new Map();

  hear(news: StepNews): void {
    const earlier = this.#objects.get(news.uid)?.transitions ?? [];
    const transitions = news.checkpoint
      ? [...earlier, ...news.transitions].slice(-MOST_TRANSITIONS)
      : earlier.filter((entry) => !news.transitions.some((stored) => sameEntry(stored, entry)));
    if (news.checkpoint || transitions.length > 0) this.#objects.set(news.uid, { ...news, transitions });
    else this.#objects.delete(news.uid);
    this.changes.next(news.uid);
  }

  /** The process that held these checkpoints has ended. */
  forgetCheckpoints(): void {
    for (const news of this.#objects.values()) this.hear({ ...news, checkpoint: undefined, transitions: [] });
  }

  /** Where the machine really is, unless status has been written since that was told. */
  checkpointOf(object: KubeObject): Checkpoint | undefined {
    const news = this.#objects.get(object.metadata.uid);
    return news && news.writeId === writeIdOf(object) ? news.checkpoint : undefined;
  }

  transitionsOf(uid: string): HistoryEntry[] {
    return this.#objects.get(uid)?.transitions ?? [];
  }
}

export function sameEntry(a: HistoryEntry, b: HistoryEntry): boolean {
  return a.at === b.at && a.event === b.event && a.from === b.from && a.to === b.to;
}

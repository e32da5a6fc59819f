import { Observable, type Subscriber } from "rxjs";
import type { AnyEventObject } from "xstate";
import type { Task } from "../../../src/core/chart/chart.ts";
import { orAbort } from "../../../src/kube/time.ts";
import { Interrupted, Superseded, TerminalError } from "../../../src/resource/errors.ts";
import { isRecord, type KubeObject } from "../../../src/resource/object.ts";
import type { TaskArgs, Work } from "../../../src/resource/task.ts";
import type { TaskMove } from "../../protocol/simulation.ts";

const ERRORS = { TerminalError, Interrupted, Superseded };

/** The latest attempt of a run whose work is not done, because a person answers for it. */
export interface ManualAttempt {
  readonly task: Task;
  readonly input: unknown;
  /** Whether it may do its own work if it is told to. */
  readonly mayRun: boolean;
  /** Whether it waits for an answer. Otherwise it has had one, or was aborted. */
  isWaiting: boolean;
  finish(output: unknown): void;
  fail(error: Error): void;
  emit?(value: unknown): void;
  run?(): void;
}

type Answers = Pick<ManualAttempt, "finish" | "fail" | "emit" | "run">;

/** Stands in for tasks, callbacks and observables, and keeps their attempts by `runId`. */
export class ManualTasks {
  readonly #attempts: Map<string, ManualAttempt> = new Map();

  find(runId: string): ManualAttempt | undefined {
    return this.#attempts.get(runId);
  }

  /** Lets each waiting attempt that may do its own work do so. */
  runAll(): void {
    for (const attempt of this.#attempts.values()) if (attempt.isWaiting && attempt.mayRun) attempt.run?.();
  }

  /** Returns work of the task's type that waits for answers. It calls `own`, if that is given, only when it is told to. */
  standIn(task: Task, own?: Work & { type: "promise" }): Work {
    const begin = ({ runId, signal }: TaskArgs<KubeObject>, input: unknown, answers: Answers): ManualAttempt => {
      const attempt = { ...answers, task, input, mayRun: own !== undefined, isWaiting: !signal.aborted };
      signal.addEventListener("abort", () => (attempt.isWaiting = false));
      this.#attempts.set(runId, attempt);
      return attempt;
    };
    const { work } = task;
    if (work.type === "promise") {
      const run = async (args: TaskArgs<KubeObject>, input: unknown): Promise<unknown> => {
        const answered = new Promise<() => unknown>((resolve, fail) => {
          const attempt = begin(args, input, {
            finish: (output) => resolve(() => output),
            fail,
            run() {
              attempt.isWaiting = false;
              resolve(() => own?.run(args, input));
            },
          });
        });
        return (await orAbort(answered, args.signal))();
      };
      // An attempt stands for all that the task would do, which may be many attempts that poll. So it never times out.
      return { ...work, options: { ...work.options, timeout: Infinity }, run };
    }
    // The runtime treats a callback like an observable of events that never completes.
    const run = (args: TaskArgs<KubeObject>, input: unknown): Observable<unknown> =>
      new Observable((subscriber) => void begin(args, input, toStreamAnswers(subscriber)));
    return { type: "observable", emits: work.type === "callback" ? "events" : work.emits, run };
  }
}

function toStreamAnswers(subscriber: Subscriber<unknown>): Answers {
  return {
    finish(output) {
      if (output !== undefined) subscriber.next(output);
      subscriber.complete();
    },
    fail: (error) => subscriber.error(error),
    emit: (value) => subscriber.next(value),
  };
}

/** Returns the values that a task offers, by name. */
export function listExamples({ task, input }: ManualAttempt): Record<string, unknown> {
  const { examples = {} } = task.work.options ?? {};
  return typeof examples === "function" ? examples(input as never) : examples;
}

/** What a task's work emits, if it is a callback or an observable. */
export function findEmitted({ work }: Task): "events" | "snapshots" | undefined {
  return work.type === "promise" ? undefined : work.type === "callback" ? "events" : work.emits;
}

/** Gives a waiting attempt the answer of a move. Throws if that does not fit its task. */
export function answerAttempt(attempt: ManualAttempt, move: TaskMove): void {
  switch (move.do) {
    case "fail":
      return attempt.fail(new (move.as ? ERRORS[move.as] : Error)(move.message));
    case "run":
      if (!attempt.mayRun) throw new Error(`The task ${move.task} is not declared clusterOnly, so it is never run`);
      return attempt.run?.();
    case "finish":
      if (attempt.task.work.type === "callback") throw new Error(`The callback ${move.task} cannot finish`);
      return attempt.finish(chooseValue(attempt, move.example, move.output));
    case "emit": {
      if (!attempt.emit) throw new Error(`The task ${move.task} emits nothing`);
      const value = chooseValue(attempt, move.example, move.value);
      if (findEmitted(attempt.task) === "events" && !isEvent(value)) {
        throw new Error("An event is an object with a type");
      }
      return attempt.emit(value);
    }
  }
}

function chooseValue(attempt: ManualAttempt, example: string | undefined, given: unknown): unknown {
  if (example === undefined) return structuredClone(given);
  const examples = listExamples(attempt);
  if (!Object.hasOwn(examples, example)) throw new Error(`The task ${attempt.task.name} has no example "${example}"`);
  return structuredClone(examples[example]);
}

function isEvent(value: unknown): value is AnyEventObject {
  return isRecord(value) && typeof value.type === "string";
}

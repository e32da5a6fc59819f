import type { Logger } from "pino";
import type { Subscription } from "rxjs";
import type { Task } from "../core/chart.ts";
import type { TaskRecord } from "../core/checkpoint.ts";
import type { Outcome, Report } from "../core/report.ts";
import { after, backoff } from "../kube/time.ts";
import { Interrupted, messageOf, Superseded, TerminalError } from "../resource/errors.ts";
import type { Kube } from "../resource/kube.ts";
import type { KubeObject } from "../resource/object.ts";
import { delayOf, type TaskArgs } from "../resource/task.ts";
import { perform } from "./perform.ts";
import type { Stage } from "./services.ts";

/** What a run needs of its actor. */
export interface RunHost {
  readonly stage: Stage;
  /** Calls `start` when an attempt may begin, inside a slot if it needs one, or `putOff` if the actor is not ready. */
  admit(needsSlot: boolean, start: () => Promise<void>, putOff: () => void): void;
  /** Keeps successors waiting until an aborted attempt has settled. Resolves then, or at the limit. */
  outlast(attempt: Promise<unknown>, task: Task): Promise<void>;
  /** Returns false if too many reports are waiting already. */
  report(report: Report): boolean;
  wake(): void;
  resource(): KubeObject;
  hasHeldChange(): boolean;
  /** Throws what the author's `input` throws. */
  inputOf(task: Task): unknown;
  kube(signal: AbortSignal): Kube;
  logger(bindings: object): Logger;
}

const DEFAULT_TIMEOUT = 600_000;
/** A callback or observable has recovered once it has lasted this many times the first delay between retries. */
const PROBATION = 20;

type Phase =
  /** May start as soon as its actor allows. */
  | { is: "ready" }
  | { is: "queued" }
  | { is: "running"; stop: (reason: unknown) => void }
  /** Waiting for the machine to take its outcome, since an `onError` may end the run. Without `delay`, it failed. */
  | { is: "reported"; delay?: number }
  | { is: "waiting"; timer: Subscription; failed: boolean }
  /** After a terminal failure. */
  | { is: "parked" }
  | { is: "over" };

/** One task in one visit of its state, with all its attempts. */
export class Run {
  readonly task: Task;
  readonly runId: string;
  readonly #host: RunHost;
  readonly #resumed: boolean;
  #phase: Phase;
  #failures: number;
  /** The resource or a dependent changed during the attempt, so its failure may be out of date. */
  #overtaken: boolean = false;

  constructor(host: RunHost, task: Task, record: TaskRecord, resumed: boolean) {
    this.#host = host;
    this.task = task;
    this.runId = record.runId;
    this.#resumed = resumed;
    this.#phase = { is: record.terminal ? "parked" : "ready" };
    this.#failures = record.error === undefined ? 0 : 1;
  }

  /** Whether shutdown should wait for it. */
  get isWorking(): boolean {
    return this.#phase.is === "running" && this.task.work.type === "promise";
  }

  /** The resource or a dependent has changed, so what failed is worth trying again at once. */
  nudge(): void {
    const phase = this.#phase;
    if (this.#isFragile) return;
    this.#overtaken = true;
    if (phase.is === "parked" || (phase.is === "waiting" && phase.failed)) this.#become({ is: "ready" });
  }

  /** Moves on after a step that left the run in the checkpoint. While `held`, nothing starts and only tasks go on. */
  proceed(record: TaskRecord, { held, heard }: { held: boolean; heard: boolean }): void {
    const phase = this.#phase;
    if (phase.is === "reported" && heard) this.#become(this.#afterReport(phase.delay, record));
    if (phase.is === "running" && held && !this.isWorking) this.#become({ is: "ready" });
    if (this.#phase.is !== "ready" || held) return;

    const queued: Phase = { is: "queued" };
    this.#phase = queued;
    this.#host.admit(
      this.task.work.type === "promise",
      async () => (this.#phase === queued ? this.#attempt() : undefined),
      () => (this.#phase = this.#phase === queued ? { is: "ready" } : this.#phase),
    );
  }

  end(reason: string): void {
    this.#become({ is: "over" }, reason);
  }

  get #isFragile(): boolean {
    return this.task.work.type === "promise" && this.task.work.options.resume === "fail";
  }

  #become(next: Phase, reason: unknown = "The resource is paused or stalled."): void {
    const last = this.#phase;
    this.#phase = next;
    if (last.is === "waiting") last.timer.unsubscribe();
    if (last.is === "running") last.stop(reason);
  }

  #afterReport(delay: number | undefined, record: TaskRecord): Phase {
    const { clock, timing, random } = this.#host.stage.environment;
    const failed = delay === undefined;
    if (failed && this.#overtaken) return { is: "ready" };
    if (record.terminal) return { is: "parked" };
    const timer = after(clock, delay ?? backoff(this.#failures, timing.taskRetry, random), () => {
      this.#phase = { is: "ready" };
      this.#host.wake();
    });
    return { is: "waiting", timer, failed };
  }

  /** Resolves when the attempt no longer needs its slot. */
  #attempt(): Promise<void> {
    const { task } = this;
    const { environment, metrics, controller } = this.#host.stage;
    const { clock, timing } = environment;
    const options = task.work.type === "promise" ? task.work.options : undefined;
    this.#overtaken = false;

    if (this.#isFragile && this.#resumed) {
      return this.#refuse({
        type: "failed",
        error: new Interrupted(`The task ${task.name} was interrupted, and may have done part of its work.`),
      });
    }
    if (options?.spec === "taken" && this.#host.hasHeldChange()) {
      return this.#refuse({
        type: "failed",
        error: new Superseded(`The resource changed before the task ${task.name} could start.`),
      });
    }
    let input: unknown;
    try {
      input = this.#host.inputOf(task);
    } catch (error) {
      return this.#refuse({
        type: "failed",
        inChart: true,
        error: new TerminalError(`The input of ${task.name} failed: ${messageOf(error)}`),
      });
    }

    return new Promise((release) => {
      const abort = new AbortController();
      const startedAt = clock.now();
      let settled = false;
      const running: Phase = {
        is: "running",
        stop: (reason) => {
          timer?.unsubscribe();
          abort.abort(typeof reason === "string" && !settled ? new DOMException(reason, "AbortError") : reason);
          if (settled) release();
          // Deferred, since work that fails as it starts is stopped before `attempt` is set.
          else
            release(
              this.#host.outlast(
                Promise.resolve().then(() => attempt),
                task,
              ),
            );
        },
      };
      const tell = (outcome: Outcome | { type: "again"; delay: number }): void => {
        if (this.#phase !== running) return;
        if (options) {
          const labels = { controller: controller.name, task: task.id, outcome: outcome.type };
          metrics?.taskSeconds.observe(labels, (clock.now() - startedAt) / 1000);
        }
        this.#hear(outcome);
      };

      const timeout = options ? (options.timeout ?? DEFAULT_TIMEOUT) : Infinity;
      const timedOut = (): void =>
        tell({
          type: "failed",
          error: new DOMException(`The task ${task.name} did not finish within ${timeout / 1000} s.`, "TimeoutError"),
        });
      const timer =
        timeout < Infinity
          ? after(clock, timeout, timedOut)
          : !options && this.#failures > 0
            ? after(clock, timing.taskRetry[0] * PROBATION, () => tell({ type: "alive" }))
            : undefined;

      this.#phase = running;
      const attempt: Promise<void> = perform(task.work, this.#argsFor(abort.signal), input, tell).then(
        (output) => {
          settled = true;
          const delay = delayOf(output);
          tell(delay === undefined ? { type: "done", output } : { type: "again", delay });
        },
        (error: unknown) => {
          settled = true;
          tell({ type: "failed", error });
        },
      );
    });
  }

  async #refuse(outcome: Outcome): Promise<void> {
    this.#hear(outcome);
  }

  #hear(outcome: Outcome | { type: "again"; delay: number }): void {
    const { task, runId } = this;
    if (outcome.type === "failed") {
      this.#failures++;
      const log = this.#host.logger({ task: task.name, runId });
      log.warn(`The task ${task.name} failed: ${messageOf(outcome.error)}`);
      if (outcome.error instanceof Error) log.debug(outcome.error.stack);
      this.#become({ is: "reported" }, outcome.error ?? "The task failed.");
    }
    if (outcome.type === "done") this.#become({ is: "over" }, "The task has finished.");
    if (outcome.type === "again") this.#become({ is: "reported", delay: outcome.delay }, "The task has finished.");
    if (outcome.type === "again" || outcome.type === "alive") this.#failures = 0;

    const accepted = this.#host.report({ ...(outcome.type === "again" ? { type: "alive" } : outcome), task, runId });
    if (!accepted)
      this.#hear({ type: "failed", error: new Error("It sends events faster than the machine can take them.") });
  }

  #argsFor(signal: AbortSignal): TaskArgs<KubeObject> {
    const host = this.#host;
    const { task, runId } = this;
    let log: Logger | undefined;
    return {
      get resource(): KubeObject {
        return host.resource();
      },
      get log(): Logger {
        log ??= host.logger({ task: task.name, runId });
        return log;
      },
      kube: host.kube(signal),
      signal,
      runId,
      resumed: this.#resumed,
    };
  }
}

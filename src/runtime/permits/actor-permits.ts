import type { Checkpoint } from "../../core/checkpoint/checkpoint.ts";
import type { RecordedRun } from "../../core/checkpoint/machine-tree.ts";
import type { CompiledController } from "../../core/controller.ts";
import type { Problem } from "../../core/status/status.ts";
import { isBeneathPermit } from "../../core/step/permits.ts";
import type { TaskReport } from "../../core/step/task-reports.ts";
import type { KubeObject } from "../../resource/object.ts";
import type { LocalRequest } from "./local-request.ts";
import type { PermitPool } from "./permit-pool.ts";
import type { Permits } from "./permits.ts";

interface AskedPermit {
  run: RecordedRun;
  /** Absent while the permit is not yet asked for, because it lies inside the state of another. */
  place: { pool: PermitPool; request: LocalRequest } | undefined;
}

/** Keeps one actor's places in the pools the same as its checkpoint says, and tells which of its tasks may start. */
export class ActorPermits {
  readonly #permits: Permits;
  readonly #controller: CompiledController;
  readonly #wake: () => void;
  /** By runId. */
  #asked: Map<string, AskedPermit> = new Map();

  constructor(permits: Permits, controller: CompiledController, wake: () => void) {
    this.#permits = permits;
    this.#controller = controller;
    this.#wake = wake;
  }

  /** Set if the machine took a permit that its pool does not list, as after a restore, and so has to queue again. */
  get problem(): Problem | undefined {
    for (const { run, place } of this.#asked.values()) {
      if (run.record.done && place?.request.wait) {
        return { reason: "WaitingForPermit", message: place.request.wait.cause };
      }
    }
    return undefined;
  }

  /**
   * Joins the pools of the permit runs that are given. Returns the function that leaves all others, which the caller
   * must call once its aborted tasks have settled.
   */
  sync(object: KubeObject, runs: readonly RecordedRun[]): (() => void) | undefined {
    const before = this.#asked;
    const left: NonNullable<AskedPermit["place"]>[] = [];
    this.#asked = new Map();
    for (const run of runs) {
      const { runId, permit, done } = run.record;
      const pool = permit && this.#permits.findPool(permit);
      const old = before.get(runId)?.place;
      if (old?.pool === pool) before.delete(runId);
      const place = old?.pool === pool ? old : pool && this.#join(pool, object, runId, done === true);
      if (place) place.request.isTaken = done === true;
      this.#asked.set(runId, { run, place });
    }
    for (const { place } of before.values()) if (place) left.push(place);
    return left.length > 0 ? () => left.forEach(({ pool, request }) => pool.leave(request)) : undefined;
  }

  /** What the pools have to tell the machine now. Unlike a task's reports, these are worked out anew for each step. */
  listReports(): TaskReport[] {
    return [...this.#asked.values()].flatMap(({ run: { path, task, record }, place }): TaskReport[] => {
      if (record.done || !place) return [];
      const { isGranted, wait } = place.request;
      const from = { path, task, runId: record.runId };
      if (isGranted) return [{ ...from, type: "done", output: undefined }];
      const isNews = wait !== undefined && !record.waiting?.startsWith(wait.cause);
      return isNews ? [{ ...from, type: "alive", waiting: wait.cause + wait.details }] : [];
    });
  }

  /** Whether every permit of the states around a task has been granted, and the checkpoint says so too. */
  allows(task: Pick<RecordedRun, "path" | "task">, checkpoint: Checkpoint): boolean {
    return [...this.#asked.values()].every(
      ({ run, place }) =>
        (run.record.done && place?.request.isGranted) ||
        !isBeneathPermit(this.#controller.chart, checkpoint, task, run),
    );
  }

  #join(pool: PermitPool, { kind, metadata }: KubeObject, runId: string, isTaken: boolean): AskedPermit["place"] {
    const { name, namespace, uid } = metadata;
    const request: LocalRequest = {
      controller: this.#controller.name,
      kind,
      object: { name, namespace, uid },
      runId,
      isTaken,
      isGranted: false,
      wait: undefined,
      wake: this.#wake,
    };
    pool.join(request);
    return { pool, request };
  }
}

import type { Logger } from "pino";
import { failsOnResume } from "../../core/chart/chart.ts";
import { listRuns } from "../../core/checkpoint/machine-tree.ts";
import type { Problem } from "../../core/status/status.ts";
import type { ResourceView } from "../../core/step/observe.ts";
import { explainError, hasStatus, isRefusal } from "../../kube/errors.ts";
import type { KubeObject } from "../../resource/object.ts";
import type { Redactor } from "../../resource/redaction/redactor.ts";
import type { ControllerContext } from "../controller-context.ts";
import type { SelfWriteFilter } from "../dependents/self-write-filter.ts";
import type { ActorTelemetry } from "../observability/actor-telemetry.ts";
import type { ActorCheckpoint } from "../status/actor-checkpoint.ts";
import { isCheckpointPruned } from "../status/status-request.ts";
import { type StatusUpdate, StatusWriter } from "../status/status-writer.ts";
import type { TaskRunner } from "../tasks/task-runner.ts";
import { setFinalizer } from "./finalizer.ts";
import type { PendingStep } from "./pending-step.ts";
import { hashDependentsAtRest } from "./recheck.ts";
import type { UncaughtFailure } from "./uncaught-errors.ts";
import type { WriteConflicts } from "./write-conflicts.ts";

/** After this many conflicts in a row, a write no longer requires the spec and the metadata to be as they were read. */
const CONFLICTS_BEFORE_FORCING = 2;

/** The parts of an actor that its writes need. */
interface WriterHost {
  readonly checkpoint: ActorCheckpoint<PendingStep>;
  readonly conflicts: WriteConflicts;
  readonly secrets: Redactor;
  readonly selfWrites: SelfWriteFilter;
  readonly tasks: TaskRunner;
  readonly telemetry: ActorTelemetry;
  readonly uncaught: UncaughtFailure;
  /** Is cleared once status has been brought up to date. */
  isNew: boolean;
  object(): KubeObject;
  logger(): Logger;
}

/** Makes an actor's writes to its own object: its status and its finalizer. Each resolves to the object as it then is. */
export class ActorWriter {
  /** The next step is written even if it changes nothing, to show the previous controller that this one has taken over. */
  mustWriteStep: boolean = false;
  readonly #context: ControllerContext;
  readonly #host: WriterHost;
  readonly #status: StatusWriter<PendingStep>;
  #conflictsInARow: number = 0;

  constructor(context: ControllerContext, host: WriterHost) {
    this.#context = context;
    this.#host = host;
    this.#status = new StatusWriter(context, host.checkpoint, host.conflicts);
  }

  /** Without this, an object that is edited faster than a request takes would never have its status written. */
  get writesDespiteEdits(): boolean {
    return this.#conflictsInARow >= CONFLICTS_BEFORE_FORCING;
  }

  /** The actor has adopted another checkpoint, so the status that it wrote before no longer counts. */
  forgetStatus(): void {
    this.#status.reset();
  }

  reconcileSucceeded(): void {
    this.#conflictsInARow = 0;
    this.#status.shareWith(this.#host.object());
  }

  reconcileFailed(error: unknown): void {
    if (hasStatus(error, 409)) this.#conflictsInARow++;
    else this.#reportRefusal(error);
  }

  setFinalizer(object: KubeObject, wanted: boolean): Promise<KubeObject> {
    return setFinalizer(this.#context, object, wanted, this.#host.selfWrites, this.writesDespiteEdits);
  }

  /** Says in status why the machine does not run, and leaves the stored checkpoint as it is. */
  writeStall(object: KubeObject, view: ResourceView, stall: Problem): Promise<KubeObject> {
    return this.#writeStatus(object, view, { checkpoint: undefined, stall });
  }

  /** Call this right after the step was taken, while the dependents are still those that it saw. */
  async writeStep(object: KubeObject, pending: PendingStep): Promise<KubeObject> {
    const { selfWrites, uncaught } = this.#host;
    const { view, step, trace } = pending;
    const { progress, result, stall, clearsCommand, decisions } = step;
    const { checkpoint } = progress;
    const update = {
      checkpoint,
      stall: view.refusedEdit ?? stall ?? uncaught.problem,
      changed: result === "changed" || (this.mustWriteStep && checkpoint !== undefined),
      clearsCommand,
      decisions,
      buildExtraMembers: (): object => ({
        trace: trace?.stored,
        // A change that waits behind a write is in the caches already, and has yet to reach the machine.
        dependentsHash: selfWrites.isWriting ? undefined : hashDependentsAtRest(this.#context, view.resource, step),
      }),
    };
    try {
      const written = await this.#writeStatus(object, view, update, pending);
      this.mustWriteStep = false;
      return written;
    } catch (error) {
      // A status that the server will never accept must not block a deletion for ever, so clean-up goes on in memory.
      // The exceptions are a `resume: "fail"` task and a message, which would be repeated without a stored checkpoint.
      const needsCheckpoint =
        decisions !== undefined ||
        listRuns(this.#context.controller.chart, checkpoint).some(({ task }) => failsOnResume(task));
      if (!view.deleting || !isRefusal(error) || isCheckpointPruned(error) || needsCheckpoint) throw error;
      this.#reportRefusal(error);
      return this.#host.object();
    }
  }

  async #writeStatus(
    object: KubeObject,
    view: ResourceView,
    wanted: Pick<StatusUpdate, "checkpoint" | "stall"> & Partial<StatusUpdate>,
    pending?: PendingStep,
  ): Promise<KubeObject> {
    const host = this.#host;
    const update = {
      changed: false,
      clearsCommand: false,
      ...wanted,
      view,
      observed: host.tasks.observe(view.resource),
      warning: host.conflicts.problem ?? host.tasks.permits?.problem,
      secrets: host.secrets,
      despiteEdits: this.writesDespiteEdits,
    };
    const { shown, written } = await this.#status.update(object, update, pending);
    host.isNew = false;
    // What a stored status showed already is no news. Leaving it out keeps a restart free of writes.
    const isNews = written !== undefined || !host.checkpoint.store.controller.durable;
    const logger = (): Logger => host.logger();
    host.telemetry.reportStatus(host.object(), shown.summary, { stall: wanted.stall, isNews, logger });
    return written ?? object;
  }

  #reportRefusal(error: unknown): void {
    const isWebhookDown = hasStatus(error, 500) && error.message.includes("webhook");
    if (!(isRefusal(error) || hasStatus(error, 403) || isWebhookDown) || isCheckpointPruned(error)) return;
    const host = this.#host;
    host.telemetry.reportRefusedUpdate(host.object(), host.secrets.redact(explainError(error)));
  }
}

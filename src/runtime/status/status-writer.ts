import { isDeepStrictEqual } from "node:util";
import { type Projected, type ProjectionInput, projectProblem, projectStatus } from "../../core/status/projection.ts";
import { applyPatch, combinePatches, isApplied, type Problem, type StatusPatch } from "../../core/status/status.ts";
import { statusOf } from "../../core/step/observe.ts";
import { isRefusal } from "../../kube/errors.ts";
import { messageOf } from "../../resource/errors.ts";
import { type MessageOutcome, readMailbox } from "../../resource/mailbox.ts";
import type { KubeObject } from "../../resource/object.ts";
import type { RuntimeContext } from "../context.ts";
import type { ActorCheckpoint } from "./actor-checkpoint.ts";
import { freezeSharing } from "./share-json.ts";
import { isCheckpointPruned } from "./status-request.ts";

/** What a step wants to have in status. */
export interface StatusUpdate extends ProjectionInput {
  /** The checkpoint has changed, so it must be written even if the rest of the status has not. */
  changed: boolean;
  clearsCommand: boolean;
  /** Is called only if there is a write. Its result goes with the checkpoint, and is never a reason to write. */
  buildExtraMembers?(): object;
  /** The outcomes to put into the mailbox. */
  decisions?: ReadonlyMap<string, MessageOutcome> | undefined;
  /** Write even if the spec or the metadata have changed since the step was taken. */
  despiteEdits: boolean;
}

interface StatusResult {
  /** What status says now. */
  shown: Projected;
  /** The server's answer, if a write was needed. */
  written?: KubeObject;
}

/** Is told of each write that puts back status fields which someone else has changed. */
interface RestoreObserver {
  restoreStatus(object: KubeObject, write: () => Promise<KubeObject>): Promise<KubeObject>;
}

type StatusWriterContext = Pick<RuntimeContext, "environment" | "dedupLog">;

/**
 * Keeps one object's status up to date, and writes only when it differs.
 * If the server refuses the content, it tries again with fewer fields. Any other failure is thrown, and the
 * `ReconcileScheduler` then repeats the whole reconcile.
 */
export class StatusWriter<TStep> {
  readonly #context: StatusWriterContext;
  readonly #checkpoint: ActorCheckpoint<TStep>;
  readonly #conflicts: RestoreObserver;
  /** The status that this actor last wrote or found right. A difference from it shows that someone has undone a field. */
  #lastStatus: Record<string, unknown> | undefined;
  /** The last patch and its result, if the server stored something else. Sending the same patch again would not help. */
  #altered: { wanted: Projected; shown: Projected; status: unknown } | undefined;

  constructor(context: StatusWriterContext, checkpoint: ActorCheckpoint<TStep>, conflicts: RestoreObserver) {
    this.#context = context;
    this.#checkpoint = checkpoint;
    this.#conflicts = conflicts;
  }

  /** The actor has adopted another checkpoint, so the status that it wrote before no longer counts. */
  reset(): void {
    this.#lastStatus = undefined;
  }

  /** Saves memory, by keeping the cached object's status in place of an equal one from the server's answer. */
  shareWith(cached: KubeObject): void {
    this.#lastStatus = freezeSharing(this.#lastStatus, statusOf(cached));
  }

  /** Brings status up to date. If the server refuses even the bare checkpoint, this throws the refusal. */
  async update(object: KubeObject, update: StatusUpdate, step?: TStep): Promise<StatusResult> {
    const { store } = this.#checkpoint;
    const { durable } = store.controller;
    const wanted = projectStatus(store.controller, update);
    if (!durable && !(await store.canWriteStatus())) return { shown: wanted };
    const isForced = (update.changed && durable) || update.clearsCommand || update.decisions !== undefined;
    const current = isForced ? undefined : this.#findCurrent(statusOf(object), wanted);
    if (current) return { shown: current };

    const isUndone = !isForced && this.#lastStatus !== undefined && this.#shows(this.#lastStatus, wanted);
    const stepAndMembers = { step, extraMembers: update.buildExtraMembers?.() };
    const send = async (shown: Projected): Promise<StatusResult> => {
      const write = (): Promise<KubeObject> => this.#write(object, update, shown.patch, stepAndMembers);
      const written = await (isUndone ? this.#conflicts.restoreStatus(object, write) : write());
      const status = statusOf(written);
      this.#lastStatus = status;
      this.#altered = this.#shows(status, wanted) ? undefined : { wanted, shown, status };
      return { shown, written };
    };
    try {
      return await send(wanted);
    } catch (error) {
      return this.#writeLess(object, update, this.#toProblem(error), send);
    }
  }

  /** Returns what the stored status shows if another write would gain nothing. */
  #findCurrent(stored: Record<string, unknown>, wanted: Projected): Projected | undefined {
    if (this.#shows(stored, wanted)) {
      this.#lastStatus = stored;
      return wanted;
    }
    const altered = this.#altered;
    const isRepeat = altered && isDeepStrictEqual([altered.wanted.patch, altered.status], [wanted.patch, stored]);
    return isRepeat ? altered.shown : undefined;
  }

  /**
   * A status field that the server refuses must not keep the checkpoint from being stored, so each attempt leaves out more:
   * first the controller's own fields, and then the standard ones too.
   * If the checkpoint alone is still refused, a last write tries to say so in a condition.
   */
  async #writeLess(
    object: KubeObject,
    update: StatusUpdate,
    problem: Problem,
    send: (shown: Projected) => Promise<StatusResult>,
  ): Promise<StatusResult> {
    const { controller } = this.#checkpoint.store;
    const reduced = projectProblem(controller, update, problem);
    const result = await send(reduced)
      .catch((error: unknown) =>
        this.#isRefusedContent(error) ? send({ ...reduced, patch: {} }) : Promise.reject(error),
      )
      .catch(async (error: unknown) => {
        const withoutCheckpoint = { ...update, checkpoint: undefined, clearsCommand: false, decisions: undefined };
        const shown = projectProblem(controller, withoutCheckpoint, this.#toProblem(error));
        if (!this.#shows(statusOf(object), shown)) {
          await this.#write(object, withoutCheckpoint, shown.patch).catch(() => {});
        }
        throw error;
      });
    const advice = `Make the CRD and the status of the controller ${controller.name} agree.`;
    this.#context.dedupLog.error(`status ${controller.name}`, `${update.secrets?.redact(problem.message)}. ${advice}`);
    return result;
  }

  #isRefusedContent(error: unknown): boolean {
    return isRefusal(error) && !(this.#checkpoint.store.controller.durable && isCheckpointPruned(error));
  }

  /** Describes the server's refusal of what a status holds. Any other error is thrown again. */
  #toProblem(error: unknown): Problem {
    if (!this.#isRefusedContent(error)) throw error;
    return { reason: "StatusRefused", message: `The API server refuses the status: ${messageOf(error)}` };
  }

  /** Whether the status already has all that the projection asks for. */
  #shows(status: Record<string, unknown>, { patch }: Projected): boolean {
    // The checkpoint may be large, and a patch that does not name it cannot change it.
    const { machine: _machine, ...rest } = status;
    const shown = "machine" in patch ? status : rest;
    return isApplied(shown, patch, this.#context.environment.wallTime());
  }

  #write(
    object: KubeObject,
    update: StatusUpdate,
    patch: StatusPatch,
    { step, extraMembers }: { step?: TStep; extraMembers?: object } = {},
  ): Promise<KubeObject> {
    const { checkpoint, clearsCommand, decisions } = update;
    const whole = combinePatches(patch, clearsCommand ? this.#clearCommand(update) : {});
    const status = applyPatch(statusOf(object), whole, this.#context.environment.wallTime());
    if (decisions) {
      status.mailbox = readMailbox(object).map((message) => ({ ...message, ...decisions.get(message.id) }));
    }
    // A command is decided for one generation, so its outcome is stored only while that generation is the latest.
    const despiteEdits = update.despiteEdits && !clearsCommand;
    return this.#checkpoint.write({ object, status, checkpoint, extraMembers, despiteEdits }, step);
  }

  #clearCommand({ view }: StatusUpdate): StatusPatch {
    const { commands } = this.#checkpoint.store.controller.options;
    return view.mapped ? (commands?.clear(view.resource) ?? {}) : { command: undefined };
  }
}

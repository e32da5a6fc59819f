import { isDeepStrictEqual } from "node:util";
import { toStored } from "../../core/checkpoint/checkpoint.ts";
import { statusOf } from "../../core/step/observe.ts";
import { type Projected, projectStatus, projectProblem, type ProjectionInput } from "../../core/status/projection.ts";
import { applyPatch, combinePatches, type Problem, type StatusPatch } from "../../core/status/status.ts";
import { toFieldManager } from "../../kube/apply/managed-fields.ts";
import { asConflict, hasStatus, isRefusal } from "../../kube/errors.ts";
import type { Writer } from "../../kube/cache/caching-client.ts";
import { messageOf } from "../../resource/errors.ts";
import { isRecord, type KubeObject } from "../../resource/object.ts";
import { isCheckpointPruned } from "./crd-preflight.ts";
import type { ControllerContext } from "../context.ts";
import { buildStatusRequest } from "./status-request.ts";
import type { WriteConflicts } from "../actor/write-conflicts.ts";

/** What a step asks to have in status. */
export interface Entry extends ProjectionInput {
  /** Write even if the projected status is as stored. */
  changed: boolean;
  clearsCommand: boolean;
  /** Write even if the spec or the metadata have changed since the step was taken. */
  despiteEdits?: boolean;
}

interface Recorded {
  shown: Projected;
  written?: KubeObject;
}

/**
 * One actor's status: writes it, and knows which stored checkpoints are its own.
 * `TStep` is whatever the actor needs to carry on from a write whose answer was lost.
 */
export class StatusWriter<TStep> {
  readonly #stage: ControllerContext;
  readonly #writer: Writer;
  readonly #conflicts: WriteConflicts;
  /** The status that this actor last wrote or was content with, by which it tells that someone has undone a field. */
  #lastStatus: Record<string, unknown> | undefined;
  /** `status.machine` as this actor last wrote or adopted it. */
  #known: unknown;
  /** Writes that may yet turn out to be stored, by `writeId`. Their conditions let at most one succeed. */
  #unanswered: Map<string, TStep | undefined> | undefined;
  /** The last patch and what came of it, if the server stored something else. Sending it again would not help. */
  #altered: { wanted: Projected; shown: Projected; status: unknown } | undefined;

  constructor(stage: ControllerContext, writer: Writer, conflicts: WriteConflicts) {
    this.#conflicts = conflicts;
    this.#stage = stage;
    this.#writer = writer;
  }

  /** Whose the object's checkpoint is: the one we knew of, that of a step that we thought might be lost, or a stranger's. */
  recognise(object: KubeObject): "known" | "foreign" | { stored: TStep } {
    const { machine } = statusOf(object);
    const stored = isRecord(machine) ? this.#unanswered?.get(String(machine.writeId)) : undefined;
    // Compared whole, since a person who edits a checkpoint leaves its writeId as it was.
    if (!stored && this.#stage.controller.durable && !isDeepStrictEqual(machine, this.#known)) return "foreign";
    this.#known = machine;
    return stored ? { stored } : "known";
  }

  adopt(object: KubeObject): unknown {
    this.#known = statusOf(object).machine;
    this.#lastStatus = undefined;
    return this.#stage.controller.durable ? (this.#known ?? undefined) : undefined;
  }

  /** The actor has moved on, so a write that is stored late counts as a stranger's. */
  forgetUnanswered(): void {
    this.#unanswered = undefined;
  }

  /**
   * Brings status up to date, with one write or none. Returns what status says, and the object if it was written.
   * If the server refuses the checkpoint itself, this says so in status where it can, and throws the refusal.
   */
  async record(object: KubeObject, entry: Entry, step?: TStep): Promise<Recorded> {
    const { controller, environment } = this.#stage;
    const wanted = projectStatus(controller, entry);
    const stored = statusOf(object);
    if (!controller.durable && !(await this.#hasStatus())) return { shown: wanted };
    const isForced = (entry.changed && controller.durable) || entry.clearsCommand;
    const holdsIn = (status: Record<string, unknown>, { patch }: Projected): boolean =>
      isDeepStrictEqual(applyPatch(status, patch, environment.wallTime()), status);
    if (!isForced) {
      const altered = this.#altered;
      if (holdsIn(stored, wanted)) {
        this.#lastStatus = stored;
        return { shown: wanted };
      }
      if (altered && isDeepStrictEqual([altered.wanted.patch, altered.status], [wanted.patch, stored])) {
        return { shown: altered.shown };
      }
    }

    const isUndone = !isForced && this.#lastStatus !== undefined && holdsIn(this.#lastStatus, wanted);
    const send = async (shown: Projected): Promise<Recorded> => {
      const write = (): Promise<KubeObject> => this.#write(object, entry, shown.patch, step);
      const written = await (isUndone ? this.#conflicts.restoreStatus(object, write) : write());
      const status = statusOf(written);
      this.#lastStatus = status;
      this.#altered = holdsIn(status, wanted) ? undefined : { wanted, shown, status };
      return { shown, written };
    };
    try {
      return await send(wanted);
    } catch (error) {
      // Status that the schema refuses must not keep the checkpoint from being stored, so each refusal gives up more of it.
      const problem = this.#toProblem(error);
      const reduced = projectProblem(controller, entry, problem);
      const recorded = await send(reduced)
        .catch((again: unknown) => (this.#toProblem(again), send({ ...reduced, patch: {} })))
        .catch(async (last: unknown) => {
          const bare = { ...entry, checkpoint: undefined, clearsCommand: false };
          const shown = projectProblem(controller, bare, this.#toProblem(last));
          if (!holdsIn(stored, shown)) await this.#write(object, bare, shown.patch, undefined).catch(() => {});
          throw last;
        });
      const advice = `Make the CRD and the status of the controller ${controller.name} agree.`;
      this.#stage.dedupLog.error(`status ${controller.name}`, `${entry.secrets?.redact(problem.message)}. ${advice}`);
      return recorded;
    }
  }

  /** The server's refusal of the content of a status. Any other error is thrown again. */
  #toProblem(error: unknown): Problem {
    if (!isRefusal(error) || (this.#stage.controller.durable && isCheckpointPruned(error))) throw error;
    return { reason: "StatusRefused", message: `The API server refuses the status: ${messageOf(error)}` };
  }

  async #exists({ metadata }: KubeObject): Promise<boolean> {
    const { controller, client: store, stopped } = this.#stage;
    return (await store.refresh(controller.resource, metadata, stopped))?.metadata.uid === metadata.uid;
  }

  async #hasStatus(): Promise<boolean> {
    const { controller, client: store } = this.#stage;
    return !controller.options.metadataOnly && (await store.uncached.discovery.describe(controller.resource)).hasStatus;
  }

  async #write(object: KubeObject, entry: Entry, patch: StatusPatch, step: TStep | undefined): Promise<KubeObject> {
    const { controller, environment, client: store, metrics, preflight: room } = this.#stage;
    const { metadata } = object;
    const whole = combinePatches(patch, entry.clearsCommand ? this.#clearing(entry) : {});
    const status = applyPatch(statusOf(object), whole, environment.wallTime());
    const query = {
      fieldManager: toFieldManager(controller.name),
      fieldValidation: controller.durable && controller.options.checkpoint !== "auto" ? "Strict" : "Ignore",
    };

    if (controller.durable && entry.checkpoint) {
      const writeId = environment.newId();
      status.machine = toStored(entry.checkpoint, { version: controller.chart.version, uid: metadata.uid, writeId });
      (this.#unanswered ??= new Map()).set(writeId, step);
    }
    // A command is decided for one generation, so its outcome is stored only while that is the latest.
    const despiteEdits = entry.despiteEdits && !entry.clearsCommand;
    const request = { ...buildStatusRequest(controller, object, status, despiteEdits), query };
    try {
      const written = await store.write(controller.resource, metadata, request, this.#writer);
      metrics?.statusWrites.inc({ controller: controller.name });
      this.#known = statusOf(written).machine;
      return written;
    } catch (thrown) {
      const error = despiteEdits ? asConflict(thrown) : thrown;
      if (isRecord(status.machine) && (isRefusal(error) || hasStatus(error, 403, 409))) {
        this.#unanswered?.delete(String(status.machine.writeId));
      }
      // A 404 for an object that exists means that the status subresource is gone.
      if (
        controller.durable &&
        (isCheckpointPruned(error) || (hasStatus(error, 404) && (await this.#exists(object))))
      ) {
        room.doubt();
      }
      throw error;
    }
  }

  #clearing({ view }: Entry): StatusPatch {
    return view.mapped ? (this.#stage.controller.options.commands?.clear(view.resource) ?? {}) : { command: undefined };
  }
}

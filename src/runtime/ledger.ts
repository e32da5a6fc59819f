import { isDeepStrictEqual } from "node:util";
import { toStored } from "../core/checkpoint.ts";
import { statusOf } from "../core/observe.ts";
import { type Projected, project, projectProblem, type Situation } from "../core/project.ts";
import { applyPatch, combine, type Problem, type StatusPatch } from "../core/status.ts";
import { managerOf } from "../kube/applied.ts";
import { hasStatus } from "../kube/errors.ts";
import type { Writer } from "../kube/store.ts";
import { messageOf } from "../resource/errors.ts";
import { isRecord, type KubeObject } from "../resource/object.ts";
import { isPruning } from "./room.ts";
import type { Stage } from "./services.ts";
import { statusRequest } from "./status-request.ts";

/** What a step asks to have in status. */
export interface Entry extends Situation {
  /** Write even if the projected status is as stored. */
  changed: boolean;
  clearsCommand: boolean;
}

/**
 * One actor's status: writes it, and knows which stored checkpoints are its own.
 * `TStep` is whatever the actor needs to carry on from a write whose answer was lost.
 */
export class Ledger<TStep> {
  readonly #stage: Stage;
  readonly #writer: Writer;
  /** `status.machine` as this actor last wrote or adopted it. */
  #known: unknown;
  /** Writes that may yet turn out to be stored, by `writeId`. Their resourceVersion lets at most one succeed. */
  #unanswered: Map<string, TStep | undefined> | undefined;
  /** The last patch and what came of it, if the server stored something else. Sending it again would not help. */
  #altered: { wanted: Projected; shown: Projected; status: unknown } | undefined;

  constructor(stage: Stage, writer: Writer) {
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
    return this.#stage.controller.durable ? (this.#known ?? undefined) : undefined;
  }

  /** The actor has moved on, so a write that is stored late counts as a stranger's. */
  forgetUnanswered(): void {
    this.#unanswered = undefined;
  }

  /** Brings status up to date, with one write or none. Returns what status says, and the object if it was written. */
  async record(object: KubeObject, entry: Entry, step?: TStep): Promise<{ shown: Projected; written?: KubeObject }> {
    const { controller, environment } = this.#stage;
    const wanted = project(controller, entry);
    const stored = statusOf(object);
    if (!controller.durable && !(await this.#hasStatus())) return { shown: wanted };
    if (!(entry.changed && controller.durable) && !entry.clearsCommand) {
      if (isDeepStrictEqual(applyPatch(stored, wanted.patch, environment.clock.now()), stored)) {
        return { shown: wanted };
      }
      const altered = this.#altered;
      if (altered && isDeepStrictEqual([altered.wanted.patch, altered.status], [wanted.patch, stored])) {
        return { shown: altered.shown };
      }
    }

    const send = async (shown: Projected): Promise<{ shown: Projected; written: KubeObject }> => {
      const written = await this.#write(object, entry, shown.patch, step);
      const status = statusOf(written);
      const asSent = isDeepStrictEqual(applyPatch(status, wanted.patch, 0), status);
      this.#altered = asSent ? undefined : { wanted, shown, status };
      return { shown, written };
    };
    // Status that the schema refuses must not keep the checkpoint from being stored, so each refusal gives up more of it.
    const problem = (error: unknown): Projected => projectProblem(controller, entry, this.#refusal(error));
    return send(wanted)
      .catch((error: unknown) => send(problem(error)))
      .catch((error: unknown) => send({ ...problem(error), patch: {} }));
  }

  /** Reports that the server refused the content of a status. Any other error is thrown again. */
  #refusal(error: unknown): Problem {
    const { controller, notices } = this.#stage;
    if (!isRefusal(error) || (controller.durable && isPruning(error))) throw error;
    const message = `The API server refuses the status: ${messageOf(error)}`;
    notices.trouble(
      `status ${controller.name}`,
      `${message}. Make the CRD and the status of the controller ${controller.name} agree.`,
    );
    return { reason: "StatusRefused", message };
  }

  async #exists({ metadata }: KubeObject): Promise<boolean> {
    const { controller, store, stopped } = this.#stage;
    return (await store.refresh(controller.resource, metadata, stopped))?.metadata.uid === metadata.uid;
  }

  async #hasStatus(): Promise<boolean> {
    const { controller, store } = this.#stage;
    return !controller.options.metadataOnly && (await store.client.discovery.describe(controller.resource)).hasStatus;
  }

  async #write(object: KubeObject, entry: Entry, patch: StatusPatch, step: TStep | undefined): Promise<KubeObject> {
    const { controller, environment, store, metrics, room } = this.#stage;
    const { metadata } = object;
    const whole = combine(patch, entry.clearsCommand ? this.#clearing(entry) : {});
    const status = applyPatch(statusOf(object), whole, environment.clock.now());
    const query = {
      fieldManager: managerOf(controller.name),
      fieldValidation: controller.durable && controller.options.checkpoint !== "auto" ? "Strict" : "Ignore",
    };

    if (controller.durable && entry.checkpoint) {
      const writeId = environment.newId();
      status.machine = toStored(entry.checkpoint, { version: controller.chart.version, uid: metadata.uid, writeId });
      (this.#unanswered ??= new Map()).set(writeId, step);
    }
    const request = { ...statusRequest(controller, object, status), query };
    try {
      const written = await store.write(controller.resource, metadata, request, this.#writer);
      metrics?.statusWrites.inc({ controller: controller.name });
      this.#known = statusOf(written).machine;
      return written;
    } catch (error) {
      if (isRecord(status.machine) && hasStatus(error, 400, 403, 409, 413, 422)) {
        this.#unanswered?.delete(String(status.machine.writeId));
      }
      // A 404 for an object that exists means that the status subresource is gone.
      if (controller.durable && (isPruning(error) || (hasStatus(error, 404) && (await this.#exists(object))))) {
        room.doubt();
      }
      throw error;
    }
  }

  #clearing({ view }: Entry): StatusPatch {
    return view.mapped ? (this.#stage.controller.options.commands?.clear(view.resource) ?? {}) : { command: undefined };
  }
}

/** etcd's refusal of a large object reaches us as a 500. */
function isRefusal(error: unknown): boolean {
  return hasStatus(error, 400, 413, 422) || (hasStatus(error, 500) && /too large|larger than max/.test(error.message));
}

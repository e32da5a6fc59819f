import { type Checkpoint, toStored } from "../../core/checkpoint/checkpoint.ts";
import type { CompiledController } from "../../core/controller.ts";
import { statusOf } from "../../core/step/observe.ts";
import { toFieldManager } from "../../kube/apply/managed-fields.ts";
import type { Writer } from "../../kube/cache/caching-client.ts";
import { asConflict, hasStatus } from "../../kube/errors.ts";
import type { KubeObject } from "../../resource/object.ts";
import type { RuntimeContext } from "../context.ts";
import { buildStatusRequest, isCheckpointPruned } from "./status-request.ts";

/** One write of an object's status. */
export interface StatusWrite {
  /** The version of the object that the write is based on. */
  object: KubeObject;
  status: Record<string, unknown>;
  /** Without one, the stored checkpoint stays as it is. */
  checkpoint: Checkpoint | undefined;
  /** What the runtime stores in `status.machine` for itself, such as a trace. The machine never sees it. */
  extraMembers?: object | undefined;
  /** Write even if the spec or the metadata have changed since `object` was read. */
  despiteEdits: boolean;
}

/** Where a controller keeps the checkpoints of its objects: in their status, or in memory alone. */
export interface CheckpointStore {
  /** The controller as it runs with this store. Its `durable` says whether checkpoints survive a restart. */
  readonly controller: CompiledController;
  /** The object's stored checkpoint, not yet parsed. */
  read(object: KubeObject): unknown;
  canWriteStatus(): Promise<boolean>;
  /** Writes status. A store that writes the checkpoint with it calls `newWriteId` for the id by which to know it again. */
  write(write: StatusWrite, writer: Writer, newWriteId: () => string): Promise<KubeObject>;
}

type StoreContext = Pick<RuntimeContext, "client" | "metrics" | "stopped">;

/** Stores each checkpoint in `status.machine`, in the same write as the rest of the status. */
export class StatusCheckpointStore implements CheckpointStore {
  readonly controller: CompiledController;
  readonly #context: StoreContext;
  readonly #onCrdChanged: () => void;

  /** `onCrdChanged` is called when a failed write suggests that the CRD can no longer keep checkpoints. */
  constructor(context: StoreContext, controller: CompiledController, onCrdChanged: () => void) {
    this.controller = controller;
    this.#context = context;
    this.#onCrdChanged = onCrdChanged;
  }

  read(object: KubeObject): unknown {
    return statusOf(object).machine;
  }

  async canWriteStatus(): Promise<boolean> {
    return true;
  }

  async write(write: StatusWrite, writer: Writer, newWriteId: () => string): Promise<KubeObject> {
    const { chart, options } = this.controller;
    const { object, checkpoint, extraMembers } = write;
    const machine =
      checkpoint && toStored(checkpoint, { version: chart.version, uid: object.metadata.uid, writeId: newWriteId() });
    const status = machine ? { ...write.status, machine: { ...machine, ...extraMembers } } : write.status;
    // With strict validation the server refuses a checkpoint that it would otherwise drop in silence.
    const fieldValidation = options.checkpoint === "auto" ? "Ignore" : "Strict";
    try {
      return await sendStatus(this.#context, this.controller, { ...write, status }, writer, fieldValidation);
    } catch (error) {
      // A 404 for an object that exists means that the status subresource is gone.
      if (isCheckpointPruned(error) || (hasStatus(error, 404) && (await this.#exists(object)))) this.#onCrdChanged();
      throw error;
    }
  }

  async #exists({ metadata }: KubeObject): Promise<boolean> {
    const { client, stopped } = this.#context;
    return (await client.refresh(this.controller.resource, metadata, stopped))?.metadata.uid === metadata.uid;
  }
}

/** Stores no checkpoint, so each lives only in its actor. The rest of the status is written if the kind has one. */
export class MemoryCheckpointStore implements CheckpointStore {
  readonly controller: CompiledController;
  readonly #context: StoreContext;

  constructor(context: StoreContext, controller: CompiledController) {
    this.controller = { ...controller, durable: false };
    this.#context = context;
  }

  read(): undefined {
    return undefined;
  }

  async canWriteStatus(): Promise<boolean> {
    const { options, resource } = this.controller;
    return !options.metadataOnly && (await this.#context.client.uncached.discovery.describe(resource)).hasStatus;
  }

  write(write: StatusWrite, writer: Writer): Promise<KubeObject> {
    return sendStatus(this.#context, this.controller, write, writer, "Ignore");
  }
}

async function sendStatus(
  { client, metrics }: StoreContext,
  controller: CompiledController,
  { object, status, despiteEdits }: StatusWrite,
  writer: Writer,
  fieldValidation: "Strict" | "Ignore",
): Promise<KubeObject> {
  const query = { fieldManager: toFieldManager(controller.name), fieldValidation };
  const request = { ...buildStatusRequest(controller, object, status, despiteEdits), query };
  try {
    const written = await client.write(controller.resource, object.metadata, request, writer);
    metrics?.statusWrites.inc({ controller: controller.name });
    return written;
  } catch (error) {
    throw despiteEdits ? asConflict(error) : error;
  }
}

import { isDeepStrictEqual } from "node:util";
import type { Checkpoint } from "../../core/checkpoint/checkpoint.ts";
import { type Progress, restoreCheckpoint } from "../../core/checkpoint/progress.ts";
import type { Stall } from "../../core/step/stall.ts";
import type { Writer } from "../../kube/cache/caching-client.ts";
import { hasStatus, isRefusal } from "../../kube/errors.ts";
import { freezeSharing } from "./share-json.ts";
import { isRecord, type KubeObject } from "../../resource/object.ts";
import type { RuntimeContext } from "../context.ts";
import type { CheckpointStore, StatusWrite } from "./checkpoint-store.ts";

type CheckpointContext = Pick<RuntimeContext, "environment"> & { preflight: { readonly store: CheckpointStore } };

const SHARED_MEMBERS = ["context", "history", "historyStates", "tasks", "timers"] as const;
/** Stands for the empty members, which are not stored. */
const EMPTY: object = Object.freeze({});

/**
 * The one owner of an actor's checkpoint. It knows where the machine is, and which stored checkpoints this actor wrote.
 * `TStep` is what the actor needs to commit a step whose write was stored although its answer was lost.
 */
export class ActorCheckpoint<TStep> {
  readonly #context: CheckpointContext;
  readonly #writer: Writer;
  #progress: Progress | undefined;
  #unreadable: Stall | undefined;
  /** The stored checkpoint as this actor last wrote or adopted it. */
  #lastSeen: unknown;
  /** The writes with no answer, by `writeId`. Each is conditional on the same status, so at most one can be stored. */
  #unanswered: Map<string, TStep | undefined> | undefined;

  constructor(context: CheckpointContext, writer: Writer) {
    this.#context = context;
    this.#writer = writer;
  }

  /** The result of the last committed step. Undefined until `adopt` has been called. */
  get progress(): Progress | undefined {
    return this.#progress;
  }

  /** Undefined until the machine has started. */
  get current(): Checkpoint | undefined {
    return this.#progress?.checkpoint;
  }

  /** Why the stored checkpoint cannot be used, if it cannot. */
  get unreadable(): Stall | undefined {
    return this.#unreadable;
  }

  get store(): CheckpointStore {
    return this.#context.preflight.store;
  }

  /**
   * Tells who wrote the object's stored checkpoint: this actor, or someone else.
   * If it comes from a write that was never answered, this returns the step of that write, which the actor must commit.
   */
  identify(object: KubeObject): "own" | "foreign" | { stored: TStep } {
    if (!this.store.controller.durable) return "own";
    const found = this.store.read(object);
    const stored = isRecord(found) ? this.#unanswered?.get(String(found.writeId)) : undefined;
    // The whole checkpoint is compared, because a person who edits one leaves its writeId as it was.
    if (!stored && !isDeepStrictEqual(found, this.#lastSeen)) return "foreign";
    this.#lastSeen = found;
    return stored ? { stored } : "own";
  }

  /** Replaces the actor's checkpoint with the stored one. Returns false if none is stored, so that the machine starts afresh. */
  adopt(object: KubeObject, deleting: boolean): boolean {
    const { newId } = this.#context.environment;
    this.#lastSeen = this.store.read(object);
    const stored = this.#lastSeen ?? undefined;
    this.#unreadable = undefined;
    try {
      this.#progress = restoreCheckpoint(this.store.controller, stored, { uid: object.metadata.uid, deleting }, newId);
    } catch (error) {
      this.#progress = {};
      this.#unreadable = error as Stall;
    }
    return Boolean(stored);
  }

  /** Writes status with the checkpoint of `step`. The actor's own checkpoint stays as it is until `commit`. */
  async write(write: StatusWrite, step: TStep | undefined): Promise<KubeObject> {
    const { store } = this;
    let writeId: string | undefined;
    try {
      const written = await store.write(write, this.#writer, () => {
        writeId = this.#context.environment.newId();
        (this.#unanswered ??= new Map()).set(writeId, step);
        return writeId;
      });
      this.#lastSeen = store.read(written);
      return written;
    } catch (error) {
      if (writeId && (isRefusal(error) || hasStatus(error, 403, 409))) this.#unanswered?.delete(writeId);
      throw error;
    }
  }

  /** Saves memory, by replacing the parts of the checkpoint that the cached object has too with that object's. */
  shareWith(cached: KubeObject): void {
    const stored = this.store.read(cached);
    if (!isRecord(stored)) return;
    this.#lastSeen = freezeSharing(this.#lastSeen, stored);
    // Each member is replaced by an equal one, so nobody can tell that the checkpoint has been touched.
    const current: Partial<Record<keyof Checkpoint, unknown>> | undefined = this.current;
    if (!current) return;
    for (const member of SHARED_MEMBERS) current[member] = freezeSharing(current[member], stored[member] ?? EMPTY);
  }

  /** Moves to the result of a step. From now on, an earlier write that is stored late counts as someone else's. */
  commit(progress: Progress): void {
    this.#progress = progress;
    this.#unanswered = undefined;
  }
}

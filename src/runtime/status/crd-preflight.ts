import { FORMAT } from "../../core/checkpoint/checkpoint.ts";
import type { CompiledController } from "../../core/controller.ts";
import { statusOf } from "../../core/step/observe.ts";
import type { CacheReader } from "../../kube/cache/cache.ts";
import { hasStatus, isRefusal } from "../../kube/errors.ts";
import { isRecord, type KubeObject } from "../../resource/object.ts";
import type { RuntimeContext } from "../context.ts";
import { retryWithBackoff } from "../retry-with-backoff.ts";
import { type CheckpointStore, MemoryCheckpointStore, StatusCheckpointStore } from "./checkpoint-store.ts";
import { buildStatusRequest, isCheckpointPruned } from "./status-request.ts";

const SAMPLE_CHECKPOINT = { format: FORMAT, state: { any: "state" }, context: { any: "value" } };

type PreflightContext = Pick<
  RuntimeContext,
  "client" | "environment" | "log" | "dedupLog" | "metrics" | "stopping" | "stopped"
>;

interface WaitingActor {
  wake(): void;
}

/**
 * Checks that the CRD keeps `status.machine`, and chooses the controller's checkpoint store accordingly.
 * No actor starts until the check has passed. Otherwise a task in an `idempotent` state would run before the first
 * write could show that nothing will ever be remembered.
 */
export class CrdPreflight {
  readonly #context: PreflightContext;
  readonly #controller: CompiledController;
  readonly #primaries: CacheReader;
  #store: CheckpointStore;
  /** Set while a check is under way. */
  #waiting: Set<WaitingActor> | undefined;
  #hasPassed: boolean;
  /** A failed write has suggested that the CRD has changed, so a checkpoint in the cache proves nothing any more. */
  #crdMayHaveChanged: boolean = false;

  constructor(context: PreflightContext, controller: CompiledController, primaries: CacheReader) {
    this.#context = context;
    this.#controller = controller;
    this.#primaries = primaries;
    this.#hasPassed = !controller.durable;
    this.#store = controller.durable
      ? new StatusCheckpointStore(context, controller, () => {
          this.#hasPassed = false;
          this.#crdMayHaveChanged = true;
        })
      : new MemoryCheckpointStore(context, controller);
  }

  /** With `checkpoint: "auto"`, this becomes the memory store if the CRD turns out not to keep checkpoints. */
  get store(): CheckpointStore {
    return this.#store;
  }

  /** Returns whether the actor may go on. If not, this starts the check, and wakes the actor when the check has ended. */
  admit(actor: WaitingActor, object: KubeObject): boolean {
    // The server also prunes what it reads, so a checkpoint that we can see is proof enough.
    const { machine } = statusOf(object);
    this.#hasPassed ||= !this.#crdMayHaveChanged && isRecord(machine) && machine.writeId !== undefined;
    if (this.#hasPassed) return true;
    if (!this.#waiting) void this.#check(new Set());
    this.#waiting?.add(actor);
    return false;
  }

  async #check(waiting: Set<WaitingActor>): Promise<void> {
    const { dedupLog, stopping } = this.#context;
    const { name, resource } = this.#controller;
    const topic = `preflight ${name}`;
    const failure = `Cannot store the checkpoints of ${resource.kind}`;
    this.#waiting = waiting;
    await retryWithBackoff(this.#context, stopping, topic, failure, async (attempt) => {
      // Each attempt takes another object, since a webhook may refuse one for reasons of its own.
      const objects = this.#primaries.objects.list();
      const object = objects[attempt % objects.length];
      this.#hasPassed = object !== undefined && (await this.#dryRun(object));
    });
    if (this.#hasPassed) dedupLog.resolved(topic, `The checkpoints of ${resource.kind} can be stored now.`);
    this.#waiting = undefined;
    for (const actor of waiting) actor.wake();
  }

  /**
   * Tries to write a checkpoint, in a dry run. That stores nothing, and needs no right that the controller lacks.
   * Returns false if the object is gone, so that nothing was learnt.
   */
  async #dryRun(object: KubeObject): Promise<boolean> {
    const { client, stopping: signal } = this.#context;
    const { resource } = this.#controller;
    try {
      await client.uncached.request(resource, object.metadata, {
        query: { dryRun: "All", fieldValidation: "Strict" },
        ...buildStatusRequest(this.#controller, object, { ...statusOf(object), machine: SAMPLE_CHECKPOINT }),
        signal,
      });
    } catch (error) {
      if (isCheckpointPruned(error)) {
        this.#fallBackOrThrow(
          "prunes status.machine",
          "give status.machine x-kubernetes-preserve-unknown-fields: true",
        );
        return true;
      }
      // The server gets to conflicts, admission and validation only after it has accepted every field.
      if (hasStatus(error, 409) || (isRefusal(error) && error.status !== 413)) return true;
      if (!hasStatus(error, 404)) throw error;
      if (!(await client.refresh(resource, object.metadata, signal))) return false;
      this.#fallBackOrThrow("has no status subresource", "add subresources: { status: {} }");
    }
    return true;
  }

  #fallBackOrThrow(fault: string, fix: string): void {
    const { resource, options } = this.#controller;
    if (options.checkpoint !== "auto") {
      throw new Error(
        `its CRD ${fault}, so no task will run. Apply the one that \`kubactor crds\` prints, or ${fix}, or set checkpoint: "memory".`,
      );
    }
    this.#context.log.info(
      `${resource.kind} ${fault}, so its checkpoints are kept in memory. To have them stored, ${fix}.`,
    );
    this.#store = new MemoryCheckpointStore(this.#context, this.#controller);
  }
}

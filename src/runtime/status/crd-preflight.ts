import { FORMAT } from "../../core/checkpoint/checkpoint.ts";
import type { CompiledController } from "../../core/controller.ts";
import { statusOf } from "../../core/step/observe.ts";
import type { CacheReader } from "../../kube/cache/cache.ts";
import { hasStatus, isRefusal } from "../../kube/errors.ts";
import { isRecord, type KubeObject } from "../../resource/object.ts";
import { retryWithBackoff } from "../retry-with-backoff.ts";
import type { RuntimeContext } from "../context.ts";
import { buildStatusRequest } from "./status-request.ts";

const SAMPLE = { format: FORMAT, state: { any: "state" }, context: { any: "value" } };

export function isCheckpointPruned(error: unknown): boolean {
  return hasStatus(error, 400, 422) && /unknown field "status(\.machine[".]|")/.test(error.message);
}

/**
 * Whether the CRD has room for checkpoints. Until that is known no actor may start: a task in an `idempotent` state
 * would otherwise run before the first write could show that nothing will ever be remembered.
 */
export class CrdPreflight {
  readonly #controller: CompiledController;
  readonly #primaries: CacheReader;
  readonly #services: RuntimeContext;
  #waiting: Set<{ wake(): void }> | undefined;
  #confirmed: boolean;
  #doubted: boolean = false;

  constructor(controller: CompiledController, primaries: CacheReader, services: RuntimeContext) {
    this.#controller = controller;
    this.#primaries = primaries;
    this.#services = services;
    this.#confirmed = !controller.durable;
  }

  /** If not, the actor is woken once there is room. */
  admits(actor: { wake(): void }, object: KubeObject): boolean {
    // The server prunes what it reads too, so a checkpoint that we can see is proof.
    const { machine } = statusOf(object);
    this.#confirmed ||= !this.#doubted && isRecord(machine) && machine.writeId !== undefined;
    if (this.#confirmed) return true;
    if (!this.#waiting) void this.#findOut(new Set());
    this.#waiting?.add(actor);
    return false;
  }

  /** Makes all actors wait for another check, after a write that suggests a change of the CRD. */
  doubt(): void {
    this.#confirmed = false;
    this.#doubted = true;
  }

  async #findOut(waiting: Set<{ wake(): void }>): Promise<void> {
    const { dedupLog: notices, stopping } = this.#services;
    const { name, resource } = this.#controller;
    const topic = `room ${name}`;
    this.#waiting = waiting;
    await retryWithBackoff(
      this.#services,
      stopping,
      topic,
      `Cannot store the checkpoints of ${resource.kind}`,
      async (attempt) => {
        // Each attempt takes another object, since a webhook may refuse one for reasons of its own.
        const objects = this.#primaries.objects.list();
        const object = objects[attempt % objects.length];
        this.#confirmed = object !== undefined && (await this.#tryOn(object));
      },
    );
    if (this.#confirmed) notices.resolved(topic, `The checkpoints of ${resource.kind} can be stored now.`);
    this.#waiting = undefined;
    for (const actor of waiting) actor.wake();
  }

  /** A dry run, which stores nothing and needs no right beyond those that the controller must have. False if the object is gone. */
  async #tryOn(object: KubeObject): Promise<boolean> {
    const { client: store, log, stopping: signal } = this.#services;
    const { resource, options } = this.#controller;
    const noRoom = (fault: string, fix: string): true => {
      if (options.checkpoint !== "auto") {
        throw new Error(
          `its CRD ${fault}, so no task will run. Apply the one that \`kubactor crds\` prints, or ${fix}, or set checkpoint: "memory".`,
        );
      }
      log.info(`${resource.kind} ${fault}, so its checkpoints are kept in memory. To have them stored, ${fix}.`);
      this.#controller.durable = false;
      return true;
    };
    try {
      await store.uncached.request(resource, object.metadata, {
        query: { dryRun: "All", fieldValidation: "Strict" },
        ...buildStatusRequest(this.#controller, object, { ...statusOf(object), machine: SAMPLE }),
        signal,
      });
      return true;
    } catch (error) {
      if (isCheckpointPruned(error)) {
        return noRoom("prunes status.machine", "give status.machine x-kubernetes-preserve-unknown-fields: true");
      }
      // The server gets to conflicts, admission and validation only after it has found every field known.
      if (hasStatus(error, 409) || (isRefusal(error) && error.status !== 413)) return true;
      if (!hasStatus(error, 404)) throw error;
      if (await store.refresh(resource, object.metadata, signal)) {
        return noRoom("has no status subresource", "add subresources: { status: {} }");
      }
      return false;
    }
  }
}

import { ensureCascadeMarker, isOrphaned, removeCascadeMarker } from "../../kube/apply/cascade-marker.ts";
import { findControllerRef, isKept, isUnreferenced, UNMARKED } from "../../kube/apply/ownership.ts";
import { type KubeObject, keyOf, type Metadata, type ObjectName } from "../../resource/object.ts";
import { retryWithBackoff } from "../retry-with-backoff.ts";
import type { CompiledController } from "../../core/controller.ts";
import type { CacheReader } from "../../kube/cache/cache.ts";
import type { RuntimeContext } from "../context.ts";
import type { DependentCaches } from "./dependent-caches.ts";
import { PriorityWorkQueue } from "../priority-work-queue.ts";

const CONCURRENT_OWNERS = 4;

interface ChildrenContext extends Pick<RuntimeContext, "client" | "environment" | "dedupLog" | "stopped"> {
  controller: CompiledController;
  primaries: CacheReader;
  dependents: DependentCaches;
}

/**
 * Does the garbage collector's job for children outside their owner's namespace, which cannot have an owner reference.
 * They are deleted with their owner, unless the owner was deleted with `--cascade=orphan`.
 * A child that is marked to be kept has no owner reference either. It only loses our label and annotations when its owner is gone.
 */
export class CrossNamespaceChildren {
  readonly #context: ChildrenContext;
  readonly #queue: PriorityWorkQueue;
  /** The UIDs of the owners that are known to have a cascade marker. */
  readonly #marked: Set<string> = new Set();
  /** By UID, the owners that are being deleted, and whether they had the finalizer `orphan`, which is removed before they go. */
  readonly #deleting: Map<string, boolean> = new Map();

  constructor(context: ChildrenContext) {
    this.#context = context;
    this.#queue = new PriorityWorkQueue(CONCURRENT_OWNERS, context.environment.clock);
  }

  /** Gives the owner its cascade marker. This must have resolved before the owner gets a child in another namespace. */
  async ensureMarker(metadata: Metadata, signal: AbortSignal): Promise<void> {
    // During a deletion, the marker is the evidence and must stay as it is.
    if (metadata.deletionTimestamp || this.#marked.has(metadata.uid)) return;
    const { controller, client } = this.#context;
    await ensureCascadeMarker(
      client.uncached,
      { controller: controller.name, kind: controller.resource, metadata },
      signal,
    );
    this.#marked.add(metadata.uid);
  }

  /** Deals with the children of owners that were deleted while no controller was running. */
  sweep(isServed: (namespace: string | undefined) => boolean): void {
    const { dependents, primaries, stopped } = this.#context;
    const children = dependents.owned.flatMap(({ objects }) => objects.list()).filter(isUnreferenced);
    const owners = children.flatMap((child) => dependents.findOwner(child) ?? []);
    for (const owner of new Map(owners.map((one) => [keyOf(one), one])).values()) {
      if (!isServed(owner.namespace)) continue;
      void this.#retry(owner, async () => {
        const cached = primaries.objects.get(owner);
        if (!cached) await this.#collect(owner, false);
        else if (this.#listCollectable(owner).length > 0) await this.ensureMarker(cached.metadata, stopped);
      });
    }
  }

  /** Orphans the children if the deletion asks for that. The owner's clean-up must wait for the result, or it would delete them. */
  ownerDeleting({ metadata }: KubeObject): Promise<void> | undefined {
    const { controller, client, stopped } = this.#context;
    const isOrphaning = metadata.finalizers?.includes("orphan") === true;
    const wasOrphaning = this.#deleting.get(metadata.uid);
    if (wasOrphaning || (wasOrphaning === false && !isOrphaning)) return undefined;
    this.#deleting.set(metadata.uid, isOrphaning);
    if (this.#listCollectable(metadata).length === 0) return undefined;
    return this.#retry(metadata, async () => {
      if (!isOrphaning && !(await isOrphaned(client.uncached, controller.name, metadata, stopped))) return;
      this.#deleting.set(metadata.uid, true);
      this.#marked.add(metadata.uid);
      await this.#orphan(metadata);
    });
  }

  /** The owner has left the cache, and its tasks have settled. */
  async ownerGone(metadata: Metadata): Promise<void> {
    const isOrphaning = this.#deleting.get(metadata.uid) === true;
    const hasMarker = this.#marked.delete(metadata.uid);
    this.#deleting.delete(metadata.uid);
    if (this.#listUnreferenced(metadata).length === 0 && !(isOrphaning && hasMarker)) return;
    await this.#retry(metadata, () => this.#collect(metadata, isOrphaning));
  }

  async #collect(owner: ObjectName, isOrphaning: boolean): Promise<void> {
    const { controller, primaries, client, stopped: signal } = this.#context;
    // An owner can be missing from the cache because it does not match, or because the watch is behind.
    if (primaries.objects.get(owner) ?? (await client.uncached.get(controller.resource, owner, signal))) return;
    await this.#unmark(this.#listUnreferenced(owner).filter(({ metadata }) => isKept(metadata)));
    // A cluster-scoped owner can refer to any child, so it has neither other children here nor a marker.
    if (!owner.namespace) return;
    if (isOrphaning || (await isOrphaned(client.uncached, controller.name, owner, signal))) {
      await this.#orphan(owner);
      await removeCascadeMarker(client.uncached, controller.name, owner, signal);
    } else {
      for (const child of this.#listCollectable(owner)) await client.delete(child, child.metadata, { signal });
    }
  }

  #orphan(owner: ObjectName): Promise<void> {
    return this.#unmark(this.#listCollectable(owner));
  }

  async #unmark(children: readonly KubeObject[]): Promise<void> {
    const { client, stopped: signal } = this.#context;
    const request = { method: "PATCH", patch: "merge", body: { metadata: UNMARKED } } as const;
    for (const child of children) await client.write(child, child.metadata, request, { signal });
  }

  /** The children that are deleted with the owner. */
  #listCollectable(owner: ObjectName): KubeObject[] {
    return this.#listUnreferenced(owner).filter(({ metadata }) => !isKept(metadata));
  }

  #listUnreferenced(owner: ObjectName): KubeObject[] {
    return this.#context.dependents
      .listChildren(owner)
      .filter((child) => isUnreferenced(child) && !findControllerRef(child));
  }

  /** Each attempt queues anew, so an owner that keeps failing does not hold up the others. */
  #retry(owner: ObjectName, action: () => Promise<void>): Promise<void> {
    const { controller, stopped } = this.#context;
    const failure = `Cannot delete or orphan the children of ${controller.resource.kind} ${keyOf(owner)}`;
    const attempt = (): Promise<void> =>
      new Promise((resolve, reject) => this.#queue.push("change", () => action().then(resolve, reject)));
    return retryWithBackoff(this.#context, stopped, `orphans ${controller.name}`, failure, attempt);
  }
}

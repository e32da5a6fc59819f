import { ensureCascadeMarker, isOrphaned, removeCascadeMarker } from "../../kube/apply/cascade-marker.ts";
import { findControllerRef, isKept, isUnreferenced, UNMARKED } from "../../kube/apply/ownership.ts";
import { type KubeObject, keyOf, type Metadata, type ObjectName } from "../../resource/object.ts";
import { retryWithBackoff } from "../retry-with-backoff.ts";
import type { RuntimeContext, ControllerContext } from "../context.ts";
import { PriorityWorkQueue } from "../priority-work-queue.ts";

const CONCURRENT_OWNERS = 4;

type Setting = RuntimeContext & Pick<ControllerContext, "controller" | "primaries" | "dependents">;

/**
 * Stands in for the garbage collector, which knows nothing of a child outside its owner's namespace.
 * Such children go with their owner, unless that was deleted with `--cascade=orphan`.
 * A kept child has no owner reference wherever it is, and only loses its marks when its owner is gone.
 */
export class CrossNamespaceChildren {
  readonly #setting: Setting;
  readonly #slots: PriorityWorkQueue;
  /** The UIDs of the owners that are known to have a cascade marker. */
  readonly #marked: Set<string> = new Set();
  /** By UID, the owners that are being deleted, and whether the finalizer `orphan` was seen on them. It goes before they do. */
  readonly #deleting: Map<string, boolean> = new Map();

  constructor(setting: Setting) {
    this.#setting = setting;
    this.#slots = new PriorityWorkQueue(CONCURRENT_OWNERS, setting.environment.clock);
  }

  /** Must have resolved before an owner gets such a child. */
  async ensureMarker(metadata: Metadata, signal: AbortSignal): Promise<void> {
    // During a deletion, the marker is the evidence and must stay as it is.
    if (metadata.deletionTimestamp || this.#marked.has(metadata.uid)) return;
    const { controller, client: store } = this.#setting;
    await ensureCascadeMarker(
      store.uncached,
      { controller: controller.name, kind: controller.resource, metadata },
      signal,
    );
    this.#marked.add(metadata.uid);
  }

  /** Sees to the owners that went while no controller was running, in the namespaces that `isServed` admits. */
  sweep(isServed: (namespace: string | undefined) => boolean): void {
    const { dependents, primaries, stopped } = this.#setting;
    const children = dependents.owned.flatMap(({ objects }) => objects.list()).filter(isUnreferenced);
    const owners = children.flatMap((child) => dependents.findOwner(child) ?? []);
    for (const owner of new Map(owners.map((one) => [keyOf(one), one])).values()) {
      if (!isServed(owner.namespace)) continue;
      void this.#retry(owner, async () => {
        const cached = primaries.objects.get(owner);
        if (!cached) await this.#collect(owner, false);
        else if (this.#childrenOf(owner).length > 0) await this.ensureMarker(cached.metadata, stopped);
      });
    }
  }

  /** Returns what the owner's clean-up must wait for, if anything. It would take children that are to stay for its own. */
  ownerDeleting({ metadata }: KubeObject): Promise<void> | undefined {
    const { controller, client: store, stopped } = this.#setting;
    const isOrphaning = metadata.finalizers?.includes("orphan") === true;
    const wasOrphaning = this.#deleting.get(metadata.uid);
    if (wasOrphaning || (wasOrphaning === false && !isOrphaning)) return undefined;
    this.#deleting.set(metadata.uid, isOrphaning);
    if (this.#childrenOf(metadata).length === 0) return undefined;
    return this.#retry(metadata, async () => {
      if (!isOrphaning && !(await isOrphaned(store.uncached, controller.name, metadata, stopped))) return;
      this.#deleting.set(metadata.uid, true);
      this.#marked.add(metadata.uid);
      await this.#disown(metadata);
    });
  }

  /** The owner has left the cache, and its tasks have settled. */
  async ownerGone(metadata: Metadata): Promise<void> {
    const isOrphaning = this.#deleting.get(metadata.uid) === true;
    const hasMarker = this.#marked.delete(metadata.uid);
    this.#deleting.delete(metadata.uid);
    if (this.#unreferencedOf(metadata).length === 0 && !(isOrphaning && hasMarker)) return;
    await this.#retry(metadata, () => this.#collect(metadata, isOrphaning));
  }

  async #collect(owner: ObjectName, isOrphaning: boolean): Promise<void> {
    const { controller, primaries, client: store, stopped: signal } = this.#setting;
    // An owner can be missing from the cache because it does not match, or because the watch is behind.
    if (primaries.objects.get(owner) ?? (await store.uncached.get(controller.resource, owner, signal))) return;
    await this.#unmark(this.#unreferencedOf(owner).filter(({ metadata }) => isKept(metadata)));
    // A cluster-scoped owner can refer to any child, so it has neither other children here nor a marker.
    if (!owner.namespace) return;
    if (isOrphaning || (await isOrphaned(store.uncached, controller.name, owner, signal))) {
      await this.#disown(owner);
      await removeCascadeMarker(store.uncached, controller.name, owner, signal);
    } else {
      for (const child of this.#childrenOf(owner)) await store.delete(child, child.metadata, { signal });
    }
  }

  #disown(owner: ObjectName): Promise<void> {
    return this.#unmark(this.#childrenOf(owner));
  }

  async #unmark(children: readonly KubeObject[]): Promise<void> {
    const { client: store, stopped: signal } = this.#setting;
    const request = { method: "PATCH", patch: "merge", body: { metadata: UNMARKED } } as const;
    for (const child of children) await store.write(child, child.metadata, request, { signal });
  }

  /** Those that go with the owner. */
  #childrenOf(owner: ObjectName): KubeObject[] {
    return this.#unreferencedOf(owner).filter(({ metadata }) => !isKept(metadata));
  }

  #unreferencedOf(owner: ObjectName): KubeObject[] {
    return this.#setting.dependents.owned
      .flatMap(({ objects }) => objects.indexed(keyOf(owner)))
      .filter((child) => isUnreferenced(child) && !findControllerRef(child));
  }

  /** An owner holds a slot only during an attempt, so one that keeps failing keeps no other waiting. */
  #retry(owner: ObjectName, action: () => Promise<void>): Promise<void> {
    const { controller, stopped } = this.#setting;
    const failure = `Cannot see to the children of ${controller.resource.kind} ${keyOf(owner)}`;
    const attempt = (): Promise<void> =>
      new Promise((resolve, reject) => this.#slots.push("change", () => action().then(resolve, reject)));
    return retryWithBackoff(this.#setting, stopped, `orphans ${controller.name}`, failure, attempt);
  }
}

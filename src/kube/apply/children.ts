import { AwaitingDeletion, TerminalError } from "../../resource/errors.ts";
import {
  type Draft,
  type Kind,
  type KubeObject,
  keyOf,
  type Metadata,
  type ObjectName,
  type UnknownObject,
} from "../../resource/object.ts";
import { isApplied, withHash } from "./applied.ts";
import type { ApplyBody } from "./apply-body.ts";
import type { CacheReader } from "../cache/cache.ts";
import { hasStatus, isAboutImmutable } from "../errors.ts";
import { isOurApply, toFieldManager } from "./managed-fields.ts";
import { mustRecreatePod } from "./pods.ts";
import type { Author, ObjectWriter } from "./object-writer.ts";
import { buildOwnerVersionPatch } from "./owner-version.ts";
import {
  childSelector,
  describeClaimant,
  findControllerRef,
  isFullyMarked,
  isKept,
  isOurs,
  buildOwnerMarks,
  canHaveOwnerReference,
  refersTo,
} from "./ownership.ts";
import { withEncodedData, withoutValues } from "./secrets.ts";
import { withTraceparent } from "./traceparent.ts";
import type { CachingClient } from "../cache/caching-client.ts";

/** The resource whose children are written. */
export interface Parent extends Author {
  metadata: Metadata;
  /** Must resolve before any child is written that cannot have an owner reference. */
  ensureCascadeMarker(): Promise<void>;
  /**
   * The cache of the controller's children of a kind, indexed by their owner's key. Undefined if the kind is not in
   * `owns`.
   */
  findCache(kind: Kind): CacheReader | undefined;
  /**
   * Whether the owner is new, so that a child that is not cached most likely does not exist. This only saves a read.
   */
  isNew: boolean;
  /** The span of the task that writes, if tracing is on. */
  traceparent?: string | undefined;
}

/** How many times a write is tried while others keep replacing the object. */
const ATTEMPTS = 4;

/** Creates, applies and deletes the children of one owner. See `Kube` for what each method promises. */
export class Children {
  readonly #client: CachingClient;
  readonly #writer: ObjectWriter;
  readonly #parent: Parent;

  constructor(client: CachingClient, writer: ObjectWriter, parent: Parent) {
    this.#client = client;
    this.#writer = writer;
    this.#parent = parent;
  }

  async create(kind: Kind, draft: Draft<UnknownObject>): Promise<KubeObject> {
    const body = await this.#buildBody(kind, draft);
    const traced = withTraceparent(kind, body, undefined, this.#parent.traceparent);
    let live = await this.#lookUp(kind, body.metadata);
    for (let attempt = 1; !live; attempt++) {
      try {
        return await this.#writeObserved(kind, body, undefined, () =>
          this.#writer.write(kind, body.metadata, { method: "POST", body: traced }),
        );
      } catch (error) {
        if (!hasStatus(error, 409) || attempt === ATTEMPTS) throw error;
        live = await this.#client.uncached.get(kind, body.metadata, this.#parent.signal);
      }
    }
    if (!isOurs(live, this.#parent)) return live;
    return isFullyMarked(live, this.#parent) ? this.#updateOwnerVersion(kind, live) : this.#claim(kind, live);
  }

  async apply(
    kind: Kind,
    draft: Draft<UnknownObject>,
    options: { adopt?: boolean; recreate?: boolean; inherit?: boolean },
  ): Promise<KubeObject> {
    const body = withHash(await this.#buildBody(kind, draft));
    const what = `${kind.kind} ${keyOf(body.metadata)}`;
    let live = await this.#lookUp(kind, body.metadata);
    for (let attempt = 1; ; attempt++) {
      if (live) this.#checkOwnership(live, what, options.adopt);
      if (live && options.recreate && mustRecreatePod(live, body)) {
        live = await this.#deleteToRecreate(kind, body, live);
      }
      if (live && isApplied(live, body, toFieldManager(this.#parent.controller))) {
        return this.#releaseIfKept(kind, live, body);
      }
      try {
        if (live && options.inherit) live = await this.#inherit(kind, live);
        const previous = live;
        const applied = await this.#writeObserved(kind, body, previous, () => this.#applyTo(kind, body, previous));
        return await this.#releaseIfKept(kind, applied, body);
      } catch (error) {
        const replaced = hasStatus(error, 409) || (hasStatus(error, 422) && error.fields.includes("metadata.uid"));
        if (attempt === ATTEMPTS) throw error;
        if (replaced) {
          live = await this.#client.uncached.get(kind, body.metadata, this.#parent.signal);
        } else if (!live || !hasStatus(error, 422) || !isAboutImmutable(error)) {
          throw error;
        } else if (!options.recreate) {
          const fields = [...new Set(error.fields)].join(", ") || "a field";
          throw new TerminalError(
            `${what} cannot be changed in place: ${fields} is immutable. Undo the change, or delete it so that it is recreated.`,
          );
        } else {
          live = await this.#deleteToRecreate(kind, body, live);
        }
      }
    }
  }

  /** Resolves to whether the owner has no child of this name any more. */
  async delete(kind: Kind, name: ObjectName, foreground?: boolean): Promise<boolean> {
    const live = await this.#client.get(kind, name, this.#parent.signal);
    return live && this.#mayRemove(live) ? this.#remove(kind, live, foreground) : true;
  }

  async prune(kind: Kind, keep: readonly ObjectName[]): Promise<void> {
    const { controller, metadata, signal } = this.#parent;
    const kept = new Set(keep.map(keyOf));
    const cache = this.#parent.findCache(kind);
    const selector = childSelector(controller);
    const candidates =
      cache && !cache.spec.filter
        ? cache.objects.indexed(keyOf(metadata))
        : await this.#client.uncached.list(
            {
              kind,
              selector,
              metadataOnly: true,
              namespace: cache && !cache.spec.namespace ? undefined : metadata.namespace,
            },
            signal,
          );
    for (const child of candidates) {
      if (this.#mayRemove(child) && !kept.has(keyOf(child.metadata))) await this.#remove(kind, child);
    }
  }

  async #buildBody(kind: Kind, draft: Draft<UnknownObject>): Promise<ApplyBody> {
    const { status: _status, ...content } = draft as UnknownObject;
    const { labels, annotations, finalizers } = draft.metadata;
    const name = await this.#writer.place(kind, draft.metadata.name, draft.metadata.namespace);
    const cache = this.#parent.findCache(kind);
    if (!canHaveOwnerReference(this.#parent, name) && (!cache || (cache.spec.namespace && name.namespace))) {
      const fix = cache ? "Run the controller for all namespaces" : `Add ${kind.kind} to the controller's owns`;
      throw new TerminalError(
        `${kind.kind} ${keyOf(name)} is outside its owner's namespace, so the controller must find and remove it itself. ${fix}.`,
      );
    }
    if (!canHaveOwnerReference(this.#parent, name)) await this.#parent.ensureCascadeMarker();
    // Kubernetes fills the rules of an aggregated ClusterRole, and an empty list in the draft would wipe them each time.
    if (kind.kind === "ClusterRole" && content.aggregationRule) delete content.rules;
    const marks = buildOwnerMarks(this.#parent, { ...name, annotations });
    const metadata = {
      ...name,
      finalizers,
      ...marks,
      labels: { ...labels, ...marks.labels },
      annotations: { ...annotations, ...marks.annotations },
    };
    return withEncodedData({ ...content, apiVersion: kind.apiVersion, kind: kind.kind, metadata });
  }

  /**
   * Makes a write through the `RewriteObserver`, unless the owner is new: its first writes cannot be repairs.
   */
  #writeObserved(
    kind: Kind,
    body: ApplyBody,
    previous: KubeObject | undefined,
    write: () => Promise<KubeObject>,
  ): Promise<KubeObject> {
    const { isNew, rewrites } = this.#parent;
    return isNew ? write() : rewrites.rewrite({ kind, name: body.metadata, previous }, body, write);
  }

  /**
   * Whether the child is ours to delete. If the owner is deleted with `--cascade=orphan`, its clean-up must keep the
   * children too.
   */
  #mayRemove(child: KubeObject): boolean {
    const { deletionTimestamp, finalizers } = this.#parent.metadata;
    // The garbage collector takes the owner reference off each child, and then the finalizer off the owner.
    const isOrphan =
      finalizers?.includes("orphan") ||
      (canHaveOwnerReference(this.#parent, child.metadata) && !findControllerRef(child));
    return isOurs(child, this.#parent) && !(deletionTimestamp && isOrphan);
  }

  async #lookUp(kind: Kind, name: ObjectName): Promise<KubeObject | undefined> {
    if (!this.#parent.isNew) return this.#client.get(kind, name, this.#parent.signal);
    return this.#client.peek(kind, name) ?? undefined;
  }

  #checkOwnership(live: KubeObject, what: string, adopt: boolean | undefined): void {
    if (isOurs(live, this.#parent)) return;
    const other = describeClaimant(live);
    // This is not a `TerminalError`: the object is not in our cache, so its removal would not wake the task.
    if (other) throw new Error(`${what} belongs to ${other}, so it is left alone. Choose another name, or remove it.`);
    if (!adopt) {
      throw new Error(`${what} exists and is not ours, so it is left alone. Choose another name, or remove it.`);
    }
  }

  /**
   * Deletes a child in order to recreate it, unless a dry run shows that the server would refuse the replacement.
   * Resolves to whether the child is gone.
   */
  async #deleteToRecreate(kind: Kind, body: ApplyBody, live: KubeObject): Promise<undefined> {
    const trial = { method: "POST", query: { dryRun: "All" }, body, signal: this.#parent.signal } as const;
    await this.#client.uncached.request(kind, body.metadata, trial).catch((error: unknown) => {
      // The old child still holds its name, its share of a quota, and a Service's address and ports. Those errors go
      // away with it.
      const isInTheWay =
        hasStatus(error, 403, 409) || (hasStatus(error, 422) && /already allocated/.test(error.message));
      if (!isInTheWay) throw withoutValues(error, kind, body);
    });
    if (await this.#client.delete(kind, live.metadata, this.#parent)) return undefined;
    throw new AwaitingDeletion(
      `${kind.kind} ${keyOf(body.metadata)} is being deleted, and will be recreated once it is gone.`,
    );
  }

  async #applyTo(kind: Kind, body: ApplyBody, live: KubeObject | undefined): Promise<KubeObject> {
    const controller = live && findControllerRef(live);
    // Owner references merge by UID. After a restore from backup, the one with the owner's old UID would stay as a
    // second controller.
    if (live && controller && controller.uid !== this.#parent.metadata.uid) await this.#claim(kind, live);
    // These preconditions keep us from writing to an object that we have not checked. The UID pins an existing object.
    // Version 1 allows only a creation: the server ignores the version when it creates, and no stored object has it.
    const precondition = live ? { uid: live.metadata.uid } : { resourceVersion: "1" };
    const { metadata } = withTraceparent(kind, body, live, this.#parent.traceparent);
    return this.#writer.apply(kind, { ...body, metadata: { ...metadata, ...precondition } });
  }

  /**
   * Takes over the managed fields of the controller that made a child before us. That is the manager of the owner
   * references, provided that we have never applied the child.
   */
  async #inherit(kind: Kind, known: KubeObject): Promise<KubeObject> {
    if (known.metadata.managedFields?.some(isOurApply)) return known;
    // A cache keeps no managed fields but our own.
    const live = await this.#client.uncached.get(kind, known.metadata, this.#parent.signal);
    if (live?.metadata.uid !== known.metadata.uid) return known;
    const { managedFields: entries = [] } = live.metadata;
    const predecessor = entries.find(({ fieldsV1 }) => JSON.stringify(fieldsV1 ?? {}).includes('"f:ownerReferences"'));
    if (!predecessor || !isOurs(live, this.#parent) || entries.some(isOurApply)) return live;
    const ours = { ...predecessor, manager: toFieldManager(this.#parent.controller), operation: "Apply" };
    const inherited = entries.map((entry) => (entry === predecessor ? ours : entry));
    return this.#writer.setManagedFields(kind, live, inherited);
  }

  /**
   * Gives a child our label, annotation and owner reference, and changes nothing else. It is for a child that an
   * earlier controller made, or that refers to the owner's old UID.
   */
  #claim(kind: Kind, { metadata }: KubeObject): Promise<KubeObject> {
    const { ownerReferences = [], ...marks } = buildOwnerMarks(this.#parent, metadata);
    const others = (metadata.ownerReferences ?? []).filter((reference) => !refersTo(reference, this.#parent));
    const patch = {
      ...marks,
      ownerReferences: [...others, ...ownerReferences],
      resourceVersion: metadata.resourceVersion,
    };
    return this.#writer.write(kind, metadata, { method: "PATCH", patch: "merge", body: { metadata: patch } });
  }

  /** Moves the owner reference of a child from an earlier version of the owner's kind to the current one. */
  async #updateOwnerVersion(kind: Kind, live: KubeObject): Promise<KubeObject> {
    const patch = buildOwnerVersionPatch(live, this.#parent);
    if (!patch) return live;
    return this.#writer.write(kind, live.metadata, patch).catch((error: unknown) => {
      // `create` needs no right to patch, and must not fail because the child has just changed.
      if (hasStatus(error, 403, 409)) return live;
      throw error;
    });
  }

  /** An apply does not remove an owner reference that a patch has written, as after a change of the owner's version. */
  async #releaseIfKept(kind: Kind, live: KubeObject, body: ApplyBody): Promise<KubeObject> {
    return isKept(body.metadata) && findControllerRef(live) ? this.#claim(kind, live) : live;
  }

  async #remove(kind: Kind, { metadata }: KubeObject, foreground?: boolean): Promise<boolean> {
    this.#parent.rewrites.deleted(kind, metadata);
    return metadata.deletionTimestamp ? false : this.#client.delete(kind, metadata, this.#parent, foreground);
  }
}

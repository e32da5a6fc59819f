import type { Kind, KubeObject, Metadata, ObjectName } from "../../resource/object.ts";
import type { ApplyBody } from "./apply-body.ts";
import type { ObjectRequest } from "../client/client.ts";
import { claimDefaultedFields } from "./defaulted-fields.ts";
import { hasStatus, isAboutImmutable } from "../errors.ts";
import { type ManagedFields, relabelEntries, toFieldManager } from "./managed-fields.ts";
import { isUnchangedByPatch } from "./merge-patch.ts";
import type { Owner } from "./ownership.ts";
import { withoutValues } from "./secrets.ts";
import type { CachingClient, Writer } from "../cache/caching-client.ts";

const DROPPED_VERSION = /convert CR to an invalid group\/version: (\S+)/;

/**
 * Sees each write that may be a repair, so that it can detect another writer who keeps undoing the controller's writes.
 */
export interface RewriteObserver {
  /** Makes the write. `previous` is the object as it was, if it existed, and `content` is what is asked for. */
  rewrite(
    subject: { kind: Kind; name: ObjectName; previous: KubeObject | undefined },
    content: unknown,
    write: () => Promise<KubeObject>,
  ): Promise<KubeObject>;
  /** Reports that the owner itself deleted the child, so creating it again is not a repair. */
  deleted(kind: Kind, name: ObjectName): void;
}

/** The resource whose task writes. */
export interface Author extends Owner, Writer {
  rewrites: RewriteObserver;
}

/** Writes objects for one resource's task, under the controller's field manager. It does not check who owns them. */
export class ObjectWriter {
  readonly #client: CachingClient;
  readonly #author: Author;

  constructor(client: CachingClient, author: Author) {
    this.#client = client;
    this.#author = author;
  }

  /**
   * Completes an object's name. The namespace defaults to the resource's own, and is dropped for a cluster-scoped kind.
   */
  async place(kind: Kind, name: string, namespace?: string): Promise<ObjectName> {
    this.#author.signal?.throwIfAborted();
    const { namespaced } = await this.#client.uncached.locate(kind);
    return { name, namespace: namespaced ? (namespace ?? this.#author.metadata.namespace) : undefined };
  }

  /** Sends a write with strict validation, so that a misspelt field is an error instead of being dropped. */
  async write(kind: Kind, name: ObjectName, request: ObjectRequest): Promise<KubeObject> {
    const query = {
      fieldManager: toFieldManager(this.#author.controller),
      fieldValidation: "Strict",
      ...request.query,
    };
    try {
      return await this.#client.write(kind, name, { ...request, query }, this.#author);
    } catch (error) {
      throw withoutValues(error, kind, request.body);
    }
  }

  /**
   * Sends a merge patch. If the kind has a status subresource, `status` is sent there, or the server would ignore it.
   */
  async patch(kind: Kind, name: ObjectName, body: unknown): Promise<KubeObject> {
    const { status, ...rest } = body as { status?: unknown; metadata?: Partial<Metadata> };
    if (status === undefined || !(await this.#client.uncached.discovery.describe(kind)).hasStatus) {
      return this.#patchContent(kind, name, body as typeof rest);
    }
    const { metadata: { uid, resourceVersion, ...metadata } = {}, ...content } = rest;
    const hasMore = Object.values({ ...metadata, ...content }).some((value) => value !== undefined);
    const patched = hasMore ? await this.#patchContent(kind, name, rest) : undefined;
    const conditions = {
      uid,
      resourceVersion: resourceVersion && (patched?.metadata.resourceVersion ?? resourceVersion),
    };
    const request = { method: "PATCH", patch: "merge", subresource: "status" } as const;
    return this.write(kind, name, { ...request, body: { metadata: conditions, status } });
  }

  /** Sends a forced server-side apply. If a field that the server defaulted makes it invalid, that field is removed. */
  async apply(kind: Kind, body: ApplyBody): Promise<KubeObject> {
    const send = (): Promise<KubeObject> =>
      this.write(kind, body.metadata, { method: "PATCH", patch: "apply", query: { force: "true" }, body });
    try {
      return await send();
    } catch (error) {
      if (await this.#forgetDroppedVersion(kind, body, error)) return this.apply(kind, body);
      // A body with a version is meant to create the object, so there is no defaulted field to remove.
      if (!hasStatus(error, 422) || isAboutImmutable(error) || body.metadata.resourceVersion) throw error;
      const live = await this.#client.uncached.get(kind, body.metadata, this.#author.signal);
      const isSame = live && live.metadata.uid === (body.metadata.uid ?? live.metadata.uid);
      const claimed = isSame && claimDefaultedFields(live, body, error.fields, toFieldManager(this.#author.controller));
      if (!claimed) throw error;
      await this.setManagedFields(kind, live, claimed);
      return send();
    }
  }

  setManagedFields(kind: Kind, { metadata }: KubeObject, managedFields: ManagedFields): Promise<KubeObject> {
    const body = { metadata: { resourceVersion: metadata.resourceVersion, managedFields } };
    return this.write(kind, metadata, { method: "PATCH", patch: "merge", body });
  }

  /**
   * The API server refuses to apply to an object whose managed fields name a version that its CRD no longer has. If that
   * is the error, this moves those entries to the kind's version. Resolves to whether it did.
   */
  async #forgetDroppedVersion(kind: Kind, body: ApplyBody, error: unknown): Promise<boolean> {
    const dropped = hasStatus(error, 500) ? DROPPED_VERSION.exec(error.message)?.[1] : undefined;
    if (dropped === undefined || dropped === kind.apiVersion || body.metadata.resourceVersion) return false;
    const live = await this.#client.uncached.get(kind, body.metadata, this.#author.signal);
    const { uid, managedFields: entries = [] } = live?.metadata ?? {};
    const isDropped = ({ apiVersion }: ManagedFields[number]): boolean => apiVersion === dropped;
    if (!live || uid !== (body.metadata.uid ?? uid) || !entries.some(isDropped)) return false;
    const written = await this.setManagedFields(kind, live, relabelEntries(entries, isDropped, kind.apiVersion));
    return !written.metadata.managedFields?.some(isDropped);
  }

  #patchContent(kind: Kind, name: ObjectName, body: { metadata?: Partial<Metadata> }): Promise<KubeObject> {
    const write = (): Promise<KubeObject> => this.write(kind, name, { method: "PATCH", patch: "merge", body });
    const previous = this.#client.peek(kind, name);
    // A resource that resets one of its own fields is responding to a request. That is not a write conflict, however
    // often it happens.
    const isOwn = previous?.metadata.uid === this.#author.metadata.uid;
    if (!previous || isOwn || isUnchangedByPatch(previous, body)) return write();
    const content = { ...body, metadata: { ...body.metadata, resourceVersion: undefined } };
    return this.#author.rewrites.rewrite({ kind, name, previous }, content, write);
  }
}

import { Cache, type CacheSpec } from "../../../kube/cache/cache.ts";
import { type CacheHandle, CachingClient } from "../../../kube/cache/caching-client.ts";
import { isOptional } from "../../../kube/cache/optional-kind.ts";
import type { Client } from "../../../kube/client/client.ts";
import { explainError, findMissingRight, hasStatus, NoAnswer } from "../../../kube/errors.ts";
import { type Kind, type KubeObject, sameKind } from "../../../resource/object.ts";
import type { Report } from "../report/report.ts";
import { hasVersion, type KindSource, toReleaseForm, versionOf } from "./kind-source.ts";

/** Is told of each object of the release's own kinds that is listed, also of one that the cache then leaves out. */
export type ListedListener = (source: KindSource, listed: ReturnType<typeof toReleaseForm>) => void;

/**
 * Stands in for the runtime's client, so that the runtime's own caches and their views can be used. It fills each cache
 * from one list, with the objects as the release would see them, and opens no watch.
 */
export class SnapshotClient extends CachingClient {
  /** The kinds of which a list has failed. */
  readonly unread: Kind[] = [];
  readonly #sources: readonly KindSource[];
  readonly #report: Report;
  readonly #onListed: ListedListener | undefined;
  readonly #lists: Promise<unknown>[] = [];
  #failure: { error: unknown } | undefined;

  constructor(client: Client, sources: readonly KindSource[], report: Report, onListed?: ListedListener) {
    super(client);
    this.#sources = sources;
    this.#report = report;
    this.#onListed = onListed;
  }

  override open(spec: CacheSpec): CacheHandle {
    const cache = new Cache(spec);
    this.#lists.push(this.#fill(cache).catch((error: unknown) => (this.#failure ??= { error })));
    return { cache, release: () => {} };
  }

  /** Resolves once each cache that has been opened is filled, or the report says why it is not. */
  async whenListed(): Promise<void> {
    await Promise.all(this.#lists);
    if (this.#failure) throw this.#failure.error;
  }

  async #fill(cache: Cache): Promise<void> {
    const { spec } = cache;
    cache.applyEvent({ type: "listing" });
    try {
      for await (const objects of this.#listPages(spec)) cache.applyEvent({ type: "listed", objects });
    } catch (error) {
      if (error instanceof NoAnswer || hasStatus(error, 401)) throw error;
      if (!hasStatus(error, 404) || !isOptional(spec.kind)) return this.#reportFailure(spec, error);
    }
    cache.applyEvent({ type: "synced", resourceVersion: "0" });
  }

  async *#listPages(spec: CacheSpec): AsyncGenerator<KubeObject[]> {
    const source = this.#sources.find(({ kind, next }) => next && sameKind(kind, spec.kind));
    if (source && !source.served) return;
    const query = source?.served ? { ...spec, kind: source.served, metadataOnly: false } : spec;
    let token: string | undefined;
    do {
      const { items, metadata } = await this.uncached.page(query, token);
      yield source ? items.flatMap((stored) => this.#convert(source, stored) ?? []) : items;
      token = metadata.continue;
    } while (token);
  }

  #convert(source: KindSource, stored: KubeObject): KubeObject | undefined {
    if (!hasVersion(source, stored)) {
      const message = `The cluster has them in ${versionOf(stored)}, which the release lacks. Add that version to the kind's \`previous\`.`;
      return void this.#report.add({ group: "unserved", message }, stored);
    }
    const listed = toReleaseForm(source, stored);
    this.#onListed?.(source, listed);
    return listed.object;
  }

  #reportFailure({ kind, namespace }: CacheSpec, error: unknown): void {
    this.unread.push(kind);
    if (hasStatus(error, 404)) {
      const message = `The cluster does not serve ${kind.kind} in ${kind.apiVersion}, so the controller would wait for it and serve nothing. Install its CRD.`;
      return this.#report.add({ group: "stalled", message });
    }
    const what = `${kind.kind} in ${namespace ? `the namespace ${namespace}` : "the whole cluster"}`;
    const message = findMissingRight(error)
      ? `You may not list ${what}.`
      : `Cannot list ${what}: ${explainError(error)}`;
    this.#report.add({ group: "not-read", message });
  }
}

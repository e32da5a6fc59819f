import { setImmediate } from "node:timers/promises";
import { Cache, type CacheSpec } from "../../../kube/cache/cache.ts";
import { type CacheHandle, CachingClient } from "../../../kube/cache/caching-client.ts";
import { isOptional } from "../../../kube/cache/optional-kind.ts";
import type { Client, Page, Query } from "../../../kube/client/client.ts";
import { ApiError, explainError, findMissingRight, hasStatus } from "../../../kube/errors.ts";
import { type Kind, type KubeObject, sameKind } from "../../../resource/object.ts";
import type { Report } from "../report/report.ts";
import { hasVersion, type KindSource, toReleaseForm, versionOf } from "./kind-source.ts";

/** Is told of each object of the release's own kinds that is listed, also of one that the cache then leaves out. */
export type ListedListener = (source: KindSource, listed: ReturnType<typeof toReleaseForm>) => void;

/**
 * Stands in for the runtime's client, so that the runtime's own caches and their views can be used. It opens no watch.
 * It fills a cache from one list, with the objects as the release would see them, and only once its kind is required.
 */
export class SnapshotClient extends CachingClient {
  readonly #sources: readonly KindSource[];
  readonly #report: Report;
  readonly #onListed: ListedListener | undefined;
  readonly #stages: Map<Cache, "opened" | "required" | "tried"> = new Map();

  constructor(client: Client, sources: readonly KindSource[], report: Report, onListed?: ListedListener) {
    super(client);
    this.#sources = sources;
    this.#report = report;
    this.#onListed = onListed;
  }

  override open(spec: CacheSpec): CacheHandle {
    const cache = new Cache(spec);
    this.#stages.set(cache, "opened");
    return { cache, release: () => {} };
  }

  /** Returns whether all the caches of a kind are filled. Those that have not been tried are left for `fillRequired`. */
  require(kind: Kind): boolean {
    let isFilled = true;
    for (const [cache, stage] of this.#stages) {
      if (!sameKind(cache.spec.kind, kind)) continue;
      if (stage === "opened") this.#stages.set(cache, "required");
      isFilled &&= cache.synced.value;
    }
    return isFilled;
  }

  /** Resolves to whether there was a cache to fill. If one cannot be filled, the report says why. */
  async fillRequired(): Promise<boolean> {
    const required = [...this.#stages].flatMap(([cache, stage]) => (stage === "required" ? [cache] : []));
    for (const cache of required) this.#stages.set(cache, "tried");
    await Promise.all(required.map((cache) => this.#fill(cache)));
    return required.length > 0;
  }

  /** Lists objects without keeping them. Resolves to whether all were listed. If not, the report says why. */
  async forEachPage(query: Query, use: (objects: KubeObject[]) => unknown): Promise<boolean> {
    try {
      for await (const objects of this.#listPages(query)) await use(objects);
      return true;
    } catch (error) {
      if (!(error instanceof ApiError) || error.status === 401) throw error;
      // `checkServed` reports a kind that is missing.
      if (error.status === 404) return isOptional(query.kind);
      const what = `${query.kind.kind} in ${query.namespace ? `the namespace ${query.namespace}` : "the whole cluster"}`;
      const message = findMissingRight(error)
        ? `You may not list ${what}.`
        : `Cannot list ${what}: ${explainError(error)}`;
      this.#report.add({ group: "not-read", message });
      return false;
    }
  }

  /** Reports a controller's own kind, or that of an open cache, if the cluster would not serve it even with the release's CRDs. */
  async checkServed(own: Kind): Promise<void> {
    const kinds = [own, ...[...this.#stages.keys()].map(({ spec }) => spec.kind)];
    const check = async (kind: Kind): Promise<void> => {
      try {
        await this.uncached.discovery.describe(kind);
      } catch (error) {
        if (!hasStatus(error, 404)) throw error;
        const message = `The cluster does not serve ${kind.kind} in ${kind.apiVersion}, so the controller would wait for it and serve nothing. Install its CRD.`;
        this.#report.add({ group: "stalled", message });
      }
    };
    await Promise.all(kinds.filter((kind) => !isOptional(kind) && !this.#findSource(kind)).map(check));
  }

  /** Returns the source of a kind whose CRD the release brings. */
  #findSource(wanted: Kind): KindSource | undefined {
    return this.#sources.find(({ kind, next }) => next && sameKind(kind, wanted));
  }

  async #fill(cache: Cache): Promise<void> {
    cache.applyEvent({ type: "listing" });
    const isWhole = await this.forEachPage(cache.spec, (objects) => cache.applyEvent({ type: "listed", objects }));
    if (isWhole) cache.applyEvent({ type: "synced", resourceVersion: "0" });
  }

  async *#listPages(spec: Query): AsyncGenerator<KubeObject[]> {
    const source = this.#findSource(spec.kind);
    if (source && !source.served) return;
    const query = source?.served ? { ...spec, kind: source.served, metadataOnly: false } : spec;
    let next: Promise<Page<KubeObject>> | undefined = this.uncached.page(query);
    while (next) {
      const { items, metadata }: Page<KubeObject> = await next;
      // The server prepares the next page while this one is worked on, once the request has had its turn to leave.
      next = metadata.continue ? this.uncached.page(query, metadata.continue) : undefined;
      next?.catch(() => {});
      await setImmediate();
      yield source ? items.flatMap((stored) => this.#convert(source, stored) ?? []) : items;
    }
  }

  #convert(source: KindSource, stored: KubeObject): KubeObject | undefined {
    if (!hasVersion(source, stored)) {
      const message = `The cluster has them in ${versionOf(stored)}, which the release lacks. Add that version to the kind's \`previous\`.`;
      this.#report.add({ group: "unserved", message }, stored);
      return undefined;
    }
    const listed = toReleaseForm(source, stored);
    this.#onListed?.(source, listed);
    return listed.object;
  }
}

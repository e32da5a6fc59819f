import { createHash } from "node:crypto";
import {
  ApiError,
  type Dependents,
  type KubeObject,
  messageOf,
  stringifyJson,
  type TaskArgs,
  type UnknownObject,
} from "kubactor";
import { apiVersionOf, resourceOf, stripBookkeeping } from "./objects.ts";
import { hasOwner, isOwnedBy, pickOwnerAnnotations } from "./owner.ts";
import type { ObjectScope, ProxyObserver } from "./proxy/observer.ts";
import type { WatchSettings } from "./config/settings.ts";

/**
 * What the checkpoint records about a resource's dependents: the scopes that contain them, and a digest of the state in
 * which the last run left them.
 */
export interface DependentsFootprint {
  scopes: ObjectScope[];
  digest: string;
}

type TrackerContext = Pick<TaskArgs<UnknownObject>, "resource" | "kube" | "log"> & { cached: Dependents };

type WatchRules = Pick<WatchSettings, "blacklist" | "watchClusterScopedResources">;

const SCOPE_LIMIT = 200;

/**
 * Computes a run's footprint from the dependents as they were at its start, and from the run's own writes. Any change
 * by someone else, even during the run, then differs from the footprint, while the playbook's own changes do not.
 */
export class DependentsTracker implements ProxyObserver {
  readonly #context: TrackerContext;
  readonly #rules: WatchRules;
  /** Each scope that the run has used, by key. The promise resolves to undefined if the scope cannot be watched. */
  readonly #scopes: Map<string, Promise<ObjectScope | undefined>> = new Map();
  /** The expected hash of each dependent, by key. A dependent that the run has deleted has no hash. */
  readonly #expected: Map<string, { scope: string; hash: string | undefined }> = new Map();

  constructor(context: TrackerContext, rules: WatchRules) {
    this.#context = context;
    this.#rules = rules;
  }

  async beforeCreate(objectScope: ObjectScope): Promise<void> {
    const scope = this.#toWatchScope(objectScope);
    const key = formatKey(scope);
    if (!this.#scopes.has(key) && this.#mayWatch(scope)) this.#scopes.set(key, this.#startWatch(scope));
    await this.#scopes.get(key);
  }

  async onRead(object: UnknownObject): Promise<void> {
    if (!this.#expected.has(formatKey(scopeOf(object), object.metadata.name))) await this.onWrite(object, true);
  }

  async onWrite(object: UnknownObject, onlyRead: boolean = false): Promise<void> {
    const isOwned = isOwnedBy(object, this.#context.resource);
    if (isOwned || !onlyRead) {
      this.#expect(scopeOf(object), object.metadata.name, isOwned ? hashObject(object) : undefined);
    }
    if (isOwned) await this.beforeCreate(scopeOf(object));
  }

  onDelete(objectScope: ObjectScope, name: string): void {
    this.#expect(objectScope, name, undefined);
  }

  /** Returns the footprint, without the scopes that no longer contain a dependent. */
  async footprint(): Promise<DependentsFootprint | undefined> {
    const watched = (await Promise.all(this.#scopes.values())).filter((scope) => scope !== undefined);
    const present = [...this.#expected.values()].filter(({ hash }) => hash);
    const scopes = watched.filter((scope) => present.some((entry) => entry.scope === formatKey(scope)));
    const keys = new Set(scopes.map((scope) => formatKey(scope)));
    const hashes = present.filter(({ scope }) => keys.has(scope)).map(({ hash }) => hash);
    return scopes.length > 0 ? { scopes, digest: computeDigest(hashes.sort(compareText)) } : undefined;
  }

  #expect(objectScope: ObjectScope, name: string, hash: string | undefined): void {
    this.#expected.set(formatKey(objectScope, name), { scope: formatKey(this.#toWatchScope(objectScope)), hash });
  }

  /** Returns the scope to watch. A cluster-scoped owner uses one watch for all namespaces. */
  #toWatchScope({ apiVersion, kind, namespace }: ObjectScope): ObjectScope {
    if (!namespace) return { apiVersion, kind };
    return { apiVersion, kind, namespace: this.#context.resource.metadata.namespace ? namespace : "*" };
  }

  #mayWatch({ apiVersion, kind, namespace }: ObjectScope): boolean {
    const { blacklist, watchClusterScopedResources } = this.#rules;
    if (blacklist.some((entry) => entry.kind === kind && apiVersionOf(entry) === apiVersion)) return false;
    return Boolean(namespace) || watchClusterScopedResources || !this.#context.resource.metadata.namespace;
  }

  async #startWatch(scope: ObjectScope): Promise<ObjectScope | undefined> {
    const giveUp = (reason: string): undefined => {
      this.#context.log.warn(`A change of a dependent ${scope.kind} will not start a run: ${reason}`);
    };
    if (this.#scopes.size >= SCOPE_LIMIT) {
      return giveUp(`this resource has reached its limit of ${SCOPE_LIMIT} watches`);
    }
    try {
      for (const object of await watchDependents(scope, this.#context)) {
        const { name } = object.metadata;
        if (!this.#expected.has(formatKey(scopeOf(object), name))) {
          this.#expect(scopeOf(object), name, object.hash as string);
        }
      }
      return scope;
    } catch (error) {
      // After any other failure the runtime retries the watch. A dependent that this run could not see then causes one
      // extra run at worst.
      return isUnwatchable(error) ? giveUp(messageOf(error)) : scope;
    }
  }
}

/** Whether the dependents differ from how the last run left them. It also starts their watches, as after a restart. */
export async function haveDependentsChanged(
  { scopes, digest }: DependentsFootprint,
  context: TrackerContext,
): Promise<boolean> {
  const { resource, kube } = context;
  const differs = async (read: (scope: ObjectScope) => Promise<UnknownObject[]>): Promise<boolean> => {
    const objects = (await Promise.all(scopes.map(read))).flat();
    return computeDigest(objects.map(({ hash }) => hash as string).sort(compareText)) !== digest;
  };
  const fromServer = async (scope: ObjectScope): Promise<UnknownObject[]> =>
    (await kube.list(resourceOf(scope), scope)).filter((object) => isOwnedBy(object, resource)).map(trim);
  try {
    // The cache may not have the run's last write yet, so a difference is confirmed with the API server.
    return (await differs((scope) => watchDependents(scope, context))) && (await differs(fromServer));
  } catch (error) {
    // Reporting a change starts a run, which finds out which dependents are left.
    if (isUnwatchable(error)) return true;
    throw error;
  }
}

/** Whether the error says that the kind does not exist, or that the operator may not watch it. */
function isUnwatchable(error: unknown): boolean {
  return error instanceof ApiError && [403, 404, 405].includes(error.status);
}

/** Watches the scope, and returns the resource's dependents in it, each trimmed to its metadata and `hash`. */
async function watchDependents(
  scope: ObjectScope,
  { resource, kube, cached }: TrackerContext,
): Promise<UnknownObject[]> {
  const kind = resourceOf(scope);
  const { namespace } = scope;
  await kube.watch(kind, { namespace, filter: hasOwner, trim, concerns: createChangeFilter(resource) });
  return cached.list(kind, { namespace }).filter((object) => isOwnedBy(object, resource));
}

/**
 * Creates the test for whether a change affects one of the owner's dependents. The test lives as long as the watch, so
 * it keeps only the owner's identity in memory.
 */
function createChangeFilter({
  apiVersion,
  kind,
  metadata: { name, namespace },
}: KubeObject): (change: { previous?: UnknownObject; current?: UnknownObject }) => boolean {
  const owner = { apiVersion, kind, metadata: { name, namespace } } as KubeObject;
  return ({ previous, current }) =>
    previous?.hash !== current?.hash && [previous, current].some((object) => object && isOwnedBy(object, owner));
}

function trim(object: UnknownObject): UnknownObject {
  const { apiVersion, kind, metadata } = object;
  return {
    apiVersion,
    kind,
    metadata: { ...metadata, annotations: pickOwnerAnnotations(object) },
    hash: hashObject(object),
  };
}

/**
 * A Secret is hashed by its version alone. The digest is stored in status, where a hash of the data would let readers
 * test guesses of the values.
 */
function hashObject(object: UnknownObject): string {
  const { apiVersion, kind, metadata } = object;
  const isSecret = apiVersion === "v1" && kind === "Secret";
  return computeDigest(isSecret ? [metadata.uid, metadata.resourceVersion] : stripBookkeeping(object));
}

function computeDigest(value: unknown): string {
  return createHash("sha256").update(stringifyJson(value)).digest("base64url").slice(0, 16);
}

function compareText(a: string = "", b: string = ""): number {
  return a < b ? -1 : 1;
}

function scopeOf({ apiVersion, kind, metadata }: UnknownObject): ObjectScope {
  return { apiVersion, kind, namespace: metadata.namespace };
}

function formatKey({ apiVersion, kind, namespace = "" }: ObjectScope, name: string = ""): string {
  return `${apiVersion} ${kind} ${namespace} ${name}`;
}

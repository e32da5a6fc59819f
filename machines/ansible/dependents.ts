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
import { apiVersionOf, resourceOf, substanceOf } from "./objects.ts";
import { hasOwner, isOwnedBy, ownerAnnotationsOf } from "./owner.ts";
import type { Scope, Witness } from "./proxy/witness.ts";
import type { Settings } from "./settings.ts";

/**
 * What the checkpoint records about a resource's dependents: the scopes that contain them, and a digest of the state in
 * which the last run left them.
 */
export interface Footprint {
  scopes: Scope[];
  digest: string;
}

type Surroundings = Pick<TaskArgs<UnknownObject>, "resource" | "kube" | "log"> & { cached: Dependents };

const SCOPE_LIMIT = 200;

/**
 * Computes a run's footprint from the dependents as they were at its start, and from the run's own writes. Any change
 * by someone else, even during the run, then differs from the footprint, while the playbook's own changes do not.
 */
export class Tracker implements Witness {
  readonly #surroundings: Surroundings;
  readonly #settings: Settings;
  /** Each scope that the run has used, by key. The promise resolves to undefined if the scope cannot be watched. */
  readonly #scopes: Map<string, Promise<Scope | undefined>> = new Map();
  /** The expected hash of each dependent, by key. A dependent that the run has deleted has no hash. */
  readonly #expected: Map<string, { scope: string; hash: string | undefined }> = new Map();

  constructor(surroundings: Surroundings, settings: Settings) {
    this.#surroundings = surroundings;
    this.#settings = settings;
  }

  async creating(place: Scope): Promise<void> {
    const scope = this.#scopeOf(place);
    const key = keyOf(scope);
    if (!this.#scopes.has(key) && this.#mayWatch(scope)) this.#scopes.set(key, this.#follow(scope));
    await this.#scopes.get(key);
  }

  async read(object: UnknownObject): Promise<void> {
    if (!this.#expected.has(keyOf(placeOf(object), object.metadata.name))) await this.wrote(object, true);
  }

  async wrote(object: UnknownObject, onlyRead: boolean = false): Promise<void> {
    const isOwned = isOwnedBy(object, this.#surroundings.resource);
    if (isOwned || !onlyRead) this.#expect(placeOf(object), object.metadata.name, isOwned ? hashOf(object) : undefined);
    if (isOwned) await this.creating(placeOf(object));
  }

  deleted(place: Scope, name: string): void {
    this.#expect(place, name, undefined);
  }

  /** Returns the footprint, without the scopes that no longer contain a dependent. */
  async footprint(): Promise<Footprint | undefined> {
    const watched = (await Promise.all(this.#scopes.values())).filter((scope) => scope !== undefined);
    const present = [...this.#expected.values()].filter(({ hash }) => hash);
    const scopes = watched.filter((scope) => present.some((entry) => entry.scope === keyOf(scope)));
    const keys = new Set(scopes.map((scope) => keyOf(scope)));
    const hashes = present.filter(({ scope }) => keys.has(scope)).map(({ hash }) => hash);
    return scopes.length > 0 ? { scopes, digest: digestOf(hashes.sort(byText)) } : undefined;
  }

  #expect(place: Scope, name: string, hash: string | undefined): void {
    this.#expected.set(keyOf(place, name), { scope: keyOf(this.#scopeOf(place)), hash });
  }

  /** Returns the scope to watch. A cluster-scoped owner uses one watch for all namespaces. */
  #scopeOf({ apiVersion, kind, namespace }: Scope): Scope {
    if (!namespace) return { apiVersion, kind };
    return { apiVersion, kind, namespace: this.#surroundings.resource.metadata.namespace ? namespace : "*" };
  }

  #mayWatch({ apiVersion, kind, namespace }: Scope): boolean {
    const { blacklist, watchClusterScopedResources } = this.#settings;
    if (blacklist.some((entry) => entry.kind === kind && apiVersionOf(entry) === apiVersion)) return false;
    return Boolean(namespace) || watchClusterScopedResources || !this.#surroundings.resource.metadata.namespace;
  }

  async #follow(scope: Scope): Promise<Scope | undefined> {
    const giveUp = (reason: string): undefined => {
      this.#surroundings.log.warn(`A change of a dependent ${scope.kind} will not start a run: ${reason}`);
    };
    if (this.#scopes.size >= SCOPE_LIMIT) return giveUp(`a resource can have ${SCOPE_LIMIT} watches`);
    try {
      for (const object of await watch(scope, this.#surroundings)) {
        const { name } = object.metadata;
        if (!this.#expected.has(keyOf(placeOf(object), name))) {
          this.#expect(placeOf(object), name, object.hash as string);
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
export async function haveChanged({ scopes, digest }: Footprint, surroundings: Surroundings): Promise<boolean> {
  const { resource, kube } = surroundings;
  const differs = async (read: (scope: Scope) => Promise<UnknownObject[]>): Promise<boolean> => {
    const objects = (await Promise.all(scopes.map(read))).flat();
    return digestOf(objects.map(({ hash }) => hash as string).sort(byText)) !== digest;
  };
  const fromServer = async (scope: Scope): Promise<UnknownObject[]> =>
    (await kube.list(resourceOf(scope), scope)).filter((object) => isOwnedBy(object, resource)).map(trim);
  try {
    // The cache may not have the run's last write yet, so a difference is confirmed with the API server.
    return (await differs((scope) => watch(scope, surroundings))) && (await differs(fromServer));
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
async function watch(scope: Scope, { resource, kube, cached }: Surroundings): Promise<UnknownObject[]> {
  const kind = resourceOf(scope);
  const { namespace } = scope;
  await kube.watch(kind, { namespace, filter: hasOwner, trim, concerns: concernOf(resource) });
  return cached.list(kind, { namespace }).filter((object) => isOwnedBy(object, resource));
}

/**
 * Creates the test for whether a change affects one of the owner's dependents. The test lives as long as the watch, so
 * it keeps only the owner's identity in memory.
 */
function concernOf({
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
  return { apiVersion, kind, metadata: { ...metadata, annotations: ownerAnnotationsOf(object) }, hash: hashOf(object) };
}

/**
 * A Secret is hashed by its version alone. The digest is stored in status, where a hash of the data would let readers
 * test guesses of the values.
 */
function hashOf(object: UnknownObject): string {
  const { apiVersion, kind, metadata } = object;
  const isSecret = apiVersion === "v1" && kind === "Secret";
  return digestOf(isSecret ? [metadata.uid, metadata.resourceVersion] : substanceOf(object));
}

function digestOf(value: unknown): string {
  return createHash("sha256").update(stringifyJson(value)).digest("base64url").slice(0, 16);
}

function byText(a: string = "", b: string = ""): number {
  return a < b ? -1 : 1;
}

function placeOf({ apiVersion, kind, metadata }: UnknownObject): Scope {
  return { apiVersion, kind, namespace: metadata.namespace };
}

function keyOf({ apiVersion, kind, namespace = "" }: Scope, name: string = ""): string {
  return `${apiVersion} ${kind} ${namespace} ${name}`;
}

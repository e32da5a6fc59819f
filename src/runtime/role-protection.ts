import type { Subscription } from "rxjs";
import type { CompiledController } from "../core/controller.ts";
import type { CacheReader } from "../kube/cache/cache.ts";
import { hasStatus } from "../kube/errors.ts";
import { Namespace, Role, RoleBinding } from "../resource/built-in.ts";
import type { Change } from "../resource/kube.ts";
import type { Kind, KubeObject } from "../resource/object.ts";
import type { Right } from "../resource/right.ts";
import { openCache } from "./dependents/dependent-caches.ts";
import { hasOurFinalizer } from "./actor/finalizer.ts";
import { retryWithBackoff } from "./retry-with-backoff.ts";
import type { RuntimeContext } from "./context.ts";

export const ROLE_FINALIZER = "kubactor.dev/role-protection";

/** These come from a ClusterRole, since the last of them is needed after the Role itself has gone. */
export function roleProtectionRights(names: readonly string[], namespaces: readonly string[]): Right[] {
  const verbs = ["get", "list", "watch", "patch"] as const;
  return [
    { resource: Role, verbs, names, namespace: "*" },
    { resource: RoleBinding, verbs, names, namespace: "*" },
    { resource: Namespace, verbs: ["get"], names: namespaces },
  ];
}

/**
 * Keeps the process's own Roles and RoleBindings in one namespace for as long as its objects there need clean-up.
 * Kubernetes empties a namespace in any order, and without them the objects would hang on our finalizers for ever.
 * One that is deleted while the namespace stays is let go at once, so that rights can still be revoked.
 */
export class RoleProtection {
  readonly #services: RuntimeContext;
  readonly #namespace: string;
  /** Each controller that handles deletion, with the cache of its objects once it has begun. */
  readonly #controllers: Map<CompiledController, CacheReader | undefined>;
  readonly #roles: CacheReader[];
  readonly #lifetime: Subscription;
  #isOutdated: boolean = false;
  #isRunning: boolean = false;

  constructor(
    services: RuntimeContext,
    {
      namespace,
      names,
      controllers,
    }: { namespace: string; names: readonly string[]; controllers: readonly CompiledController[] },
    lifetime: Subscription,
  ) {
    this.#services = services;
    this.#namespace = namespace;
    this.#controllers = new Map(controllers.map((controller) => [controller, undefined]));
    this.#lifetime = lifetime;
    const open = (kind: Kind, name: string): CacheReader =>
      openCache(services, { kind, namespace, name, metadataOnly: true }, lifetime, () => this.#request());
    this.#roles = names.flatMap((name) => [open(Role, name), open(RoleBinding, name)]);
    for (const { synced } of this.#roles) lifetime.add(synced.subscribe(() => this.#request()));
  }

  /** A controller has begun to act, and so to put its finalizer on objects. */
  begin(controller: CompiledController, primaries: CacheReader): void {
    const needsCleanUp = (object: KubeObject | undefined): boolean =>
      object?.metadata.namespace === this.#namespace && hasOurFinalizer(controller, object);
    const changed = ({ previous, current }: Change<KubeObject>): void => {
      if (needsCleanUp(previous) !== needsCleanUp(current)) this.#request();
    };
    this.#controllers.set(controller, primaries);
    this.#lifetime.add(primaries.changes.subscribe(changed));
    this.#request();
  }

  #request(): void {
    this.#isOutdated = true;
    // A standby writes nothing.
    if (!this.#isRunning && [...this.#controllers.values()].some(Boolean)) void this.#reconcileUntilCurrent();
  }

  async #reconcileUntilCurrent(): Promise<void> {
    const services = this.#services;
    const failure = `Cannot protect the controller's Role in ${this.#namespace}`;
    this.#isRunning = true;
    while (this.#isOutdated && !services.stopped.aborted) {
      this.#isOutdated = false;
      await retryWithBackoff(services, services.stopped, `roles ${this.#namespace}`, failure, () => this.#reconcile());
    }
    this.#isRunning = false;
  }

  async #reconcile(): Promise<void> {
    const { client: store, stopped: signal } = this.#services;
    const roles = this.#roles.flatMap(({ objects }) => objects.list());
    const isRevoked = roles.some(({ metadata }) => metadata.deletionTimestamp) && !(await this.#isTerminating());
    const isNeeded =
      !isRevoked && (this.#isNeededByCache() || (roles.some(isProtected) && (await this.#isNeededByServer())));
    for (const role of roles) {
      const { finalizers = [], deletionTimestamp, resourceVersion } = role.metadata;
      if (isNeeded === isProtected(role) || (isNeeded && deletionTimestamp)) continue;
      const others = finalizers.filter((name) => name !== ROLE_FINALIZER);
      const body = { metadata: { resourceVersion, finalizers: isNeeded ? [...others, ROLE_FINALIZER] : others } };
      await store
        .write(role, role.metadata, { method: "PATCH", patch: "merge", body }, { signal })
        .catch((error: unknown) => {
          // The watch reports whatever has changed it, and that brings us here again.
          if (!hasStatus(error, 404, 409)) throw error;
        });
    }
  }

  async #isTerminating(): Promise<boolean> {
    const { client: store, stopped } = this.#services;
    const namespace = await store.uncached.get(Namespace, { name: this.#namespace }, stopped);
    return namespace?.metadata.deletionTimestamp !== undefined;
  }

  #isNeededByCache(): boolean {
    return [...this.#controllers].some(([controller, primaries]) =>
      primaries?.objects.list(this.#namespace).some((object) => hasOurFinalizer(controller, object)),
    );
  }

  /** Other shards have objects that our caches lack. */
  async #isNeededByServer(): Promise<boolean> {
    const { client: store, stopped } = this.#services;
    for (const controller of this.#controllers.keys()) {
      const query = { kind: controller.resource, namespace: this.#namespace, metadataOnly: true };
      const objects = await store.uncached.list(query, stopped).catch((error: unknown) => {
        // With the first of the roles gone, there is no right left to protect.
        if (hasStatus(error, 403, 404)) return [];
        throw error;
      });
      if (objects.some((object) => hasOurFinalizer(controller, object))) return true;
    }
    return false;
  }
}

function isProtected({ metadata }: KubeObject): boolean {
  return metadata.finalizers?.includes(ROLE_FINALIZER) === true;
}

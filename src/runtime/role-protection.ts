import type { Subscription } from "rxjs";
import type { CompiledController } from "../core/controller.ts";
import type { CacheReader } from "../kube/cache/cache.ts";
import { hasStatus } from "../kube/errors.ts";
import { Namespace, Role, RoleBinding } from "../resource/built-in.ts";
import type { Change } from "../resource/kube.ts";
import type { Kind, KubeObject } from "../resource/object.ts";
import type { Right } from "../resource/right.ts";
import { openCache } from "./dependents/open-cache.ts";
import { hasOurFinalizer } from "./actor/finalizer.ts";
import { retryWithBackoff } from "./retry-with-backoff.ts";
import type { RuntimeContext } from "./context.ts";

type ProtectionContext = Pick<RuntimeContext, "client" | "environment" | "dedupLog" | "stopped">;

export const ROLE_FINALIZER = "kubactor.dev/role-protection";

/** These rights must come from a ClusterRole, because the last finalizer is removed after the Role itself has gone. */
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
 * Kubernetes empties a namespace in any order. If the Role went first, the objects would hang on our finalizers for ever.
 * A Role that is deleted while its namespace stays is released at once, so that rights can still be revoked.
 */
export class RoleProtection {
  readonly #context: ProtectionContext;
  readonly #namespace: string;
  /** Each controller that handles deletion, with the cache of its objects once it has begun. */
  readonly #controllers: Map<CompiledController, CacheReader | undefined>;
  readonly #roles: CacheReader[];
  readonly #lifetime: Subscription;
  #isOutdated: boolean = false;
  #isRunning: boolean = false;

  constructor(
    context: ProtectionContext,
    {
      namespace,
      names,
      controllers,
    }: { namespace: string; names: readonly string[]; controllers: readonly CompiledController[] },
    lifetime: Subscription,
  ) {
    this.#context = context;
    this.#namespace = namespace;
    this.#controllers = new Map(controllers.map((controller) => [controller, undefined]));
    this.#lifetime = lifetime;
    const open = (kind: Kind, name: string): CacheReader =>
      openCache(context.client, { kind, namespace, name, metadataOnly: true }, lifetime, () => this.#request());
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
    const context = this.#context;
    const failure = `Cannot protect the controller's Role in ${this.#namespace}`;
    this.#isRunning = true;
    while (this.#isOutdated && !context.stopped.aborted) {
      this.#isOutdated = false;
      await retryWithBackoff(context, context.stopped, `roles ${this.#namespace}`, failure, () => this.#reconcile());
    }
    this.#isRunning = false;
  }

  async #reconcile(): Promise<void> {
    const { client, stopped: signal } = this.#context;
    const roles = this.#roles.flatMap(({ objects }) => objects.list());
    const isRevoked = roles.some(({ metadata }) => metadata.deletionTimestamp) && !(await this.#isTerminating());
    const isNeeded =
      !isRevoked && (this.#isNeededByCache() || (roles.some(isProtected) && (await this.#isNeededByServer())));
    for (const role of roles) {
      const { finalizers = [], deletionTimestamp, resourceVersion } = role.metadata;
      if (isNeeded === isProtected(role) || (isNeeded && deletionTimestamp)) continue;
      const others = finalizers.filter((name) => name !== ROLE_FINALIZER);
      const body = { metadata: { resourceVersion, finalizers: isNeeded ? [...others, ROLE_FINALIZER] : others } };
      await client
        .write(role, role.metadata, { method: "PATCH", patch: "merge", body }, { signal })
        .catch((error: unknown) => {
          // The watch reports whatever has changed it, and that brings us here again.
          if (!hasStatus(error, 404, 409)) throw error;
        });
    }
  }

  async #isTerminating(): Promise<boolean> {
    const { client, stopped } = this.#context;
    const namespace = await client.uncached.get(Namespace, { name: this.#namespace }, stopped);
    return namespace?.metadata.deletionTimestamp !== undefined;
  }

  #isNeededByCache(): boolean {
    return [...this.#controllers].some(([controller, primaries]) =>
      primaries?.objects.list(this.#namespace).some((object) => hasOurFinalizer(controller, object)),
    );
  }

  /** Other shards have objects that our caches lack. */
  async #isNeededByServer(): Promise<boolean> {
    const { client, stopped } = this.#context;
    for (const controller of this.#controllers.keys()) {
      const query = { kind: controller.resource, namespace: this.#namespace, metadataOnly: true };
      const objects = await client.uncached.list(query, stopped).catch((error: unknown) => {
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

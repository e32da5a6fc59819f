import { isDeepStrictEqual } from "node:util";
import type { Subscription } from "rxjs";
import { readStoredRequests, type StoredRequest } from "../../core/checkpoint/permit-requests.ts";
import type { CompiledController } from "../../core/controller.ts";
import type { CacheReader } from "../../kube/cache/cache.ts";
import { PERMIT_LEASES, type PoolName, readPoolName } from "../../kube/client/permit-lease.ts";
import type { KubeObject } from "../../resource/object.ts";
import { formatPool } from "../../resource/permit.ts";
import { hasOurFinalizer } from "../actor/finalizer.ts";
import type { RuntimeContext } from "../context.ts";
import { openCache } from "../dependents/open-cache.ts";
import { PermitPool, type PoolContext } from "./permit-pool.ts";

type PermitsContext = Pick<RuntimeContext, "client" | "environment" | "scope" | "dedupLog" | "stopped">;

/** What is cached of an object that asks for a permit. */
type Requester = KubeObject & { requests: StoredRequest[] };

/** The pools of permits of one process. It follows the stored requests of all its kinds, also those of other shards. */
export class Permits {
  /** No actor with a permit may start until these have synced. */
  readonly caches: CacheReader[] = [];
  readonly #context: PermitsContext;
  readonly #poolContext: PoolContext;
  readonly #limits: Map<string, number> = new Map();
  readonly #pools: Map<string, PermitPool> = new Map();
  #hasStarted: boolean = false;

  /** The pools' Leases are kept in `namespace`. Throws if two permits of one name have different limits. */
  constructor(
    context: PermitsContext,
    controllers: readonly CompiledController[],
    namespace: string,
    lifetime: Subscription,
  ) {
    this.#context = context;
    for (const { name, limit } of controllers.flatMap(({ permits }) => permits)) {
      const other = this.#limits.get(name) ?? limit;
      if (other !== limit) {
        throw new Error(`The permit ${name} has the limits ${other} and ${limit}. One pool has one limit.`);
      }
      this.#limits.set(name, limit);
    }
    const leases = [...this.#limits.values()].some(Number.isFinite)
      ? openCache(context.client, { ...PERMIT_LEASES, namespace }, lifetime, ({ object }) => this.#leaseChanged(object))
      : undefined;
    this.#poolContext = {
      ...context,
      namespace,
      leases,
      controllers: new Map(controllers.map((controller) => [controller.name, controller])),
      onSettled: (pool) => this.#dropIfUnused(pool),
    };
    if (leases) this.caches.push(leases);
    for (const controller of controllers) this.caches.push(this.#followRequests(controller, lifetime));
    lifetime.add(() => this.#pools.forEach((pool) => pool.stop()));
  }

  get pools(): Iterable<PermitPool> {
    return this.#pools.values();
  }

  /** Begins to grant and to free permits. A standby must not do so yet. */
  start(): void {
    if (this.#hasStarted) return;
    this.#hasStarted = true;
    for (const lease of this.#poolContext.leases?.objects.list() ?? []) this.#leaseChanged(lease);
  }

  /** Returns undefined for a permit that no controller of this process has. */
  findPool({ name, key }: PoolName): PermitPool | undefined {
    const limit = this.#limits.get(name);
    if (limit === undefined) return undefined;
    const title = formatPool({ name, key });
    const pool = this.#pools.get(title) ?? new PermitPool(this.#poolContext, { name, key }, limit);
    this.#pools.set(title, pool);
    return pool;
  }

  #leaseChanged(lease: KubeObject): void {
    if (this.#hasStarted) this.findPool(readPoolName(lease))?.reconcileSoon();
  }

  #followRequests(controller: CompiledController, lifetime: Subscription): CacheReader {
    const { name, resource } = controller;
    const { client, scope } = this.#context;
    const trim = (object: KubeObject): Requester => {
      const { apiVersion, kind, metadata } = object;
      return { apiVersion, kind, metadata, requests: readRequests(controller, object) };
    };
    const filter = (object: KubeObject): boolean => Boolean(readStoredRequests(name, object)?.length);
    const cache = openCache(client, { kind: resource, namespaces: scope.namespaces, filter, trim }, lifetime, () => {});
    lifetime.add(
      cache.changes.subscribe(({ previous, current }) => {
        const [before = [], after = []] = [previous, current].map((one) => (one as Requester | undefined)?.requests);
        if (!isDeepStrictEqual(before, after)) this.#replaceRequests(before, after);
      }),
    );
    return cache;
  }

  #replaceRequests(before: readonly StoredRequest[], after: readonly StoredRequest[]): void {
    for (const request of before) this.findPool(request)?.queue.remove(request);
    for (const request of after) this.findPool(request)?.queue.add(request);
    for (const request of [...before, ...after]) {
      const pool = this.findPool(request);
      if (this.#hasStarted) pool?.requestChanged(request);
      else if (pool) this.#dropIfUnused(pool);
    }
  }

  /** There may be a key for every object that ever existed, so a pool with a key is kept only while it is used. */
  #dropIfUnused(pool: PermitPool): void {
    if (pool.name.key === undefined || !pool.isUnused) return;
    pool.stop();
    this.#pools.delete(formatPool(pool.name));
  }
}

/** A deletion with no clean-up stops the machine, while another finalizer may keep the object and its checkpoint. */
function readRequests(controller: CompiledController, object: KubeObject): StoredRequest[] {
  const requests = readStoredRequests(controller.name, object) ?? [];
  const cleansUp = controller.chart.handlesDeletion && hasOurFinalizer(controller, object);
  const isStopped = object.metadata.deletionTimestamp && !cleansUp;
  return isStopped ? requests.map((request) => ({ ...request, isPassedOver: true })) : requests;
}

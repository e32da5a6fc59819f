import { readStoredRequests, type StoredRequest } from "../../core/checkpoint/permit-requests.ts";
import type { CompiledController } from "../../core/controller.ts";
import type { PermitHolder, PoolName } from "../../kube/client/permit-lease.ts";
import { formatPool } from "../../resource/permit.ts";
import type { RuntimeContext } from "../context.ts";
import { findShard } from "../scope.ts";
import { holderIdOf } from "./permit-queue.ts";

export interface ReleaseContext extends Pick<RuntimeContext, "client" | "environment" | "scope" | "stopped"> {
  /** The controllers of this process that have a permit, by name. */
  controllers: ReadonlyMap<string, CompiledController>;
}

/** How soon a holder is looked at again, if it is not yet certain that it has released the permit. */
const RECHECK_DELAY = 30_000;

/**
 * Finds the holders of one pool that have released the permit. Only the process that serves a holder may free its
 * permit, since only that one knows when its aborted tasks have settled.
 */
export class ReleaseChecker {
  readonly #context: ReleaseContext;
  readonly #pool: string;
  /**
   * With `--selector`, which does not tell who served an object that is gone: from when each entry may be freed. It is
   * keyed by `writeId`, which changes when another process takes the holder over.
   */
  readonly #freeFrom: Map<string, number> = new Map();
  #recheckAt: number = Infinity;

  constructor(context: ReleaseContext, pool: PoolName) {
    this.#context = context;
    this.#pool = formatPool(pool);
  }

  /** When `dropReleased` should be called again, even if nothing changes. */
  get recheckAt(): number {
    return this.#recheckAt;
  }

  /** This process wrote the entry, and the tasks that ran under it have settled. */
  markSettled({ writeId }: PermitHolder): void {
    if (this.#context.scope.selector) this.#freeFrom.set(writeId, -Infinity);
  }

  /** `isClaimed` tells whether an actor or a cached checkpoint still asks for the permit under that id. */
  async dropReleased(holders: readonly PermitHolder[], isClaimed: (id: string) => boolean): Promise<PermitHolder[]> {
    this.#recheckAt = Infinity;
    for (const id of this.#freeFrom.keys()) {
      if (!holders.some(({ writeId }) => writeId === id)) this.#freeFrom.delete(id);
    }
    const isReleased = await Promise.all(
      holders.map(async (holder) => !isClaimed(holderIdOf(holder)) && (await this.#hasReleased(holder))),
    );
    // A holder may have come back during the reads.
    return holders.filter((holder, index) => !isReleased[index] || isClaimed(holderIdOf(holder)));
  }

  async #hasReleased(holder: PermitHolder): Promise<boolean> {
    const { client, controllers, environment, stopped } = this.#context;
    const controller = controllers.get(holder.controller);
    if (!controller || !this.#isInScope(holder)) return false;

    // A cache could be behind.
    const object = await client.uncached.get(controller.resource, holder, stopped);
    const requests = object?.metadata.uid === holder.uid ? readStoredRequests(controller.name, object) : [];
    const isSame = (request: StoredRequest): boolean =>
      request.runId === holder.runId && formatPool(request) === this.#pool;
    if (requests && !requests.some(isSame) && this.#haveTasksSettled(holder)) return true;
    this.#recheckAt = environment.wallTime() + RECHECK_DELAY;
    return false;
  }

  #isInScope({ namespace, uid }: PermitHolder): boolean {
    const { namespaces, shard } = this.#context.scope;
    if (namespace !== undefined && namespaces?.includes(namespace) === false) return false;
    return !shard || findShard(uid, shard.count) === shard.index;
  }

  /** Another process may have served the holder. It stops waiting for aborted tasks after `timing.settle`. */
  #haveTasksSettled({ writeId }: PermitHolder): boolean {
    const { scope, environment } = this.#context;
    if (!scope.selector) return true;
    const now = environment.clock.now();
    const from = this.#freeFrom.get(writeId) ?? now + environment.timing.settle;
    this.#freeFrom.set(writeId, from);
    return now >= from;
  }
}

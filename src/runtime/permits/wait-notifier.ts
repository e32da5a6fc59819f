import type { StoredRequest } from "../../core/checkpoint/permit-requests.ts";
import type { PermitHolder } from "../../kube/client/permit-lease.ts";
import { findLowestRank, type PoolState } from "./choose-holders.ts";
import { holderIdOf } from "./permit-queue.ts";
import { describeCause, describePlace, formatHolder, type PoolSummary } from "./wait-message.ts";

/** Tells the actors of this process why they wait for one pool. A turn that changes no cause costs nothing per waiter. */
export class WaitNotifier {
  readonly #pool: PoolState;
  readonly #wallTime: () => number;
  /** The ids of the requests that are new, or for which something has changed. */
  readonly #changed: Set<string> = new Set();
  /** What all waiters were last told about the pool as a whole. */
  #lastSummary: string | undefined;

  constructor(pool: PoolState, wallTime: () => number) {
    this.#pool = pool;
    this.#wallTime = wallTime;
  }

  get changed(): Iterable<string> {
    return this.#changed;
  }

  markChanged(ids: Iterable<string>): void {
    for (const id of ids) this.#changed.add(id);
  }

  notify(holders: readonly PermitHolder[]): void {
    const { limit, queue, local, windows } = this.#pool;
    const byId = new Map(holders.map((holder) => [holderIdOf(holder), holder]));
    const hindered = holders.flatMap((holder) => {
      const { hindrance } = queue.get(holderIdOf(holder)) ?? {};
      return hindrance ? `${formatHolder(holder)} is ${hindrance}` : [];
    });
    const summary: PoolSummary = { limit, hindered, lowestRank: findLowestRank(queue, byId) };
    const text = JSON.stringify(summary);
    const ids = [...(text === this.#lastSummary ? this.#changed : local.keys())];
    this.#lastSummary = text;
    this.#changed.clear();

    for (const id of ids) {
      const [waiter, request] = [local.get(id), queue.get(id)];
      if (!waiter || waiter.isGranted || !request || byId.has(id)) continue;
      const opensAt = windows.findOpening(request.window);
      const cause = describeCause(request, opensAt, summary);
      if (cause === undefined || cause === waiter.wait?.cause) continue;
      const details =
        opensAt === undefined ? describePlace(this.#findPlace(request, holders), holders, this.#wallTime()) : "";
      waiter.wait = { cause, details };
      waiter.wake();
    }
  }

  /** The place counts from 1 among those who wait. */
  #findPlace(request: StoredRequest, holders: readonly PermitHolder[]): number {
    const { queue } = this.#pool;
    const ahead = queue.countAhead(request);
    const holdersAhead = holders.filter((holder) => {
      const held = queue.get(holderIdOf(holder));
      return held !== undefined && queue.countAhead(held) < ahead;
    });
    return ahead - holdersAhead.length + 1;
  }
}

import type { Subscription } from "rxjs";
import { formatRequestId, type StoredRequest } from "../../core/checkpoint/permit-requests.ts";
import type { CacheReader } from "../../kube/cache/cache.ts";
import {
  buildPermitLease,
  formatLeaseName,
  type PermitHolder,
  type PoolName,
  readHolders,
} from "../../kube/client/permit-lease.ts";
import { hasStatus } from "../../kube/errors.ts";
import { atTime } from "../../kube/time.ts";
import { Lease } from "../../resource/built-in.ts";
import { checkWindow, formatSchedule, type TimeWindow } from "../../resource/formats/cron.ts";
import type { KubeObject } from "../../resource/object.ts";
import { formatPool } from "../../resource/permit.ts";
import type { RuntimeContext } from "../context.ts";
import { retryWithBackoff } from "../retry-with-backoff.ts";
import { idOf, PermitQueue } from "./permit-queue.ts";
import { describeWait, formatHolder, type PermitWait, type PoolSummary } from "./wait-message.ts";

/** A request of an actor in this process. The pool sets `isGranted` and `wait`, and then calls `wake`. */
export interface LocalRequest extends Pick<StoredRequest, "controller" | "kind" | "object" | "runId"> {
  /** The machine has taken the grant, so its work may have begun. */
  isTaken: boolean;
  /** This process has seen its own write list the request among the holders. */
  isGranted: boolean;
  wait: PermitWait | undefined;
  wake(): void;
}

/** What became of a holder that no actor in this process claims. */
export type HolderState = "released" | "held" | "ask again";

export interface PoolContext extends Pick<RuntimeContext, "client" | "environment" | "dedupLog" | "stopped"> {
  namespace: string;
  /** Absent if no permit has a limit. */
  leases: CacheReader | undefined;
  judgeHolder(holder: PermitHolder, pool: PoolName): Promise<HolderState>;
}

/** How soon a holder is looked at again, if the caches and the API server disagree about it. */
const RECHECK_DELAY = 30_000;

/**
 * One pool of permits, as one process takes part in it.
 *
 * The queue is the stored checkpoints that ask for the permit, so every process sees the same order and waiting writes
 * nothing. The holders are listed in one Lease. A process adds only its own actors to that list, by compare-and-swap and
 * only while the list is shorter than the limit. So a stale cache can delay a grant, but cannot make one too many.
 */
export class PermitPool {
  readonly name: PoolName;
  readonly queue: PermitQueue = new PermitQueue();
  readonly #context: PoolContext;
  readonly #limit: number;
  readonly #local: Map<string, LocalRequest> = new Map();
  /** The local requests that are new or have changed, and so have to be told why they wait. */
  readonly #untold: Set<string> = new Set();
  /** The state of each window that has been asked about, until it next opens or shuts. */
  readonly #windows: Map<string, { isOpen: boolean; until: number }> = new Map();
  /** The holders that this process serves. A pool with no limit has no Lease, and so no other list. */
  readonly #granted: Map<string, PermitHolder> = new Map();
  /** Holders that this process has served, and that have left the pool but are still listed. */
  readonly #served: Set<string> = new Set();
  /** What all waiters were last told about the pool as a whole. */
  #lastSummary: string | undefined;
  #timer: Subscription | undefined;
  #recheckAt: number = Infinity;
  #isOutdated: boolean = false;
  #isRunning: boolean = false;

  constructor(context: PoolContext, name: PoolName, limit: number) {
    this.#context = context;
    this.name = name;
    this.#limit = limit;
  }

  get local(): Iterable<LocalRequest> {
    return this.#local.values();
  }

  join(request: LocalRequest): void {
    this.#local.set(idOf(request), request);
    this.requestChanged(request);
  }

  /** The actor no longer asks for the permit, and its aborted tasks have settled. */
  leave(request: LocalRequest): void {
    const id = idOf(request);
    if (this.#local.get(id) !== request) return;
    this.#local.delete(id);
    if (this.#granted.delete(id)) this.#served.add(id);
    this.reconcileSoon();
  }

  hasServed(holder: PermitHolder): boolean {
    return this.#served.has(holderIdOf(holder));
  }

  requestChanged(request: Pick<StoredRequest, "object" | "runId">): void {
    this.#untold.add(idOf(request));
    this.reconcileSoon();
  }

  reconcileSoon(): void {
    this.#isOutdated = true;
    if (!this.#isRunning) void this.#reconcileUntilCurrent();
  }

  stop(): void {
    this.#timer?.unsubscribe();
  }

  async #reconcileUntilCurrent(): Promise<void> {
    const { stopped, environment } = this.#context;
    const pool = formatPool(this.name);
    this.#isRunning = true;
    // The changes that arrive together are dealt with together.
    await Promise.resolve();
    while (this.#isOutdated && !stopped.aborted) {
      this.#isOutdated = false;
      await retryWithBackoff(this.#context, stopped, `permit ${pool}`, `Cannot use the permit ${pool}`, () =>
        this.#reconcile(),
      );
    }
    this.#isRunning = false;
    this.stop();
    const next = Math.min(this.#recheckAt, ...[...this.#windows.values()].map(({ until }) => until));
    if (next === Infinity || stopped.aborted) return;
    this.#timer = atTime(environment.clock, environment.wallTime, next, () => this.reconcileSoon());
  }

  async #reconcile(): Promise<void> {
    const { client, leases, namespace, stopped } = this.#context;
    const name = { name: formatLeaseName(this.name), namespace };
    if (this.#limit === Infinity) return this.#tell(this.#grant(this.#chooseHolders([])));
    // The Lease is read before its holders are. A holder that comes back in between changes it, so the write below fails.
    let lease: KubeObject | undefined = leases?.objects.get(name);
    for (;;) {
      const before = readHolders(lease);
      const holders = this.#chooseHolders(await this.#dropReleased(before));
      if (holders.length === before.length && holders.every((holder, index) => holder === before[index])) {
        return this.#tell(holders);
      }
      const body = buildPermitLease({ ...this.name, namespace, limit: this.#limit }, holders, lease);
      const claimants = new Map(holders.map((holder) => [holder, this.#local.get(holderIdOf(holder))]));
      try {
        await client.write(Lease, name, { method: lease ? "PUT" : "POST", body }, { signal: stopped });
      } catch (error) {
        if (!hasStatus(error, 409) && !(lease && hasStatus(error, 404))) throw error;
        lease = await client.refresh(Lease, lease?.metadata ?? name, stopped);
        continue;
      }
      this.#grant(
        holders.filter(
          (holder) => claimants.get(holder) === this.#local.get(holderIdOf(holder)) && !before.includes(holder),
        ),
      );
      return this.#tell(holders);
    }
  }

  async #dropReleased(holders: readonly PermitHolder[]): Promise<PermitHolder[]> {
    this.#recheckAt = Infinity;
    const isKept = await Promise.all(
      holders.map(async (holder) => {
        const id = holderIdOf(holder);
        if (this.#local.has(id) || this.queue.get(id)) return true;
        const state = await this.#context.judgeHolder(holder, this.name);
        if (state === "ask again") this.#recheckAt = this.#context.environment.wallTime() + RECHECK_DELAY;
        return state !== "released" || this.#local.has(id);
      }),
    );
    return holders.filter((_, index) => isKept[index]);
  }

  /** Returns the list of holders as it should be. An entry that needs no write is the very one that was given. */
  #chooseHolders(listed: readonly PermitHolder[]): PermitHolder[] {
    this.#forgetPastWindows();
    const holders = new Map<string, PermitHolder>();
    for (const holder of listed) {
      const id = holderIdOf(holder);
      const local = this.#local.get(id);
      if (!local || local.isGranted) holders.set(id, holder);
      // It was listed before this actor asked, as before a restart. Unless its work has begun, its window must be open.
      else if (local.isTaken || this.#findOpening(this.queue.get(id)?.window) === undefined) {
        holders.set(id, this.#toHolder(local, holder.rank));
      }
    }
    // These are missing only if someone has deleted the Lease. They are at work, so they count whatever the limit is.
    for (const [id, holder] of this.#granted) if (!holders.has(id)) holders.set(id, holder);

    let free = this.#limit - holders.size;
    const lowestRank = this.#findLowestRank(holders);
    for (const request of this.#limit === Infinity ? this.#listUngranted() : this.queue.ordered) {
      if (free <= 0 || (request.rank ?? 0) > lowestRank) break;
      const id = idOf(request);
      const local = this.#local.get(id);
      if (holders.has(id)) continue;
      const hasBegun = this.#limit === Infinity && local?.isTaken;
      if (!hasBegun && (request.isPassedOver || this.#findOpening(request.window) !== undefined)) continue;
      // A place that is due to an actor of another process is left for that process to take.
      free--;
      if (local) holders.set(id, this.#toHolder(local, request.rank));
    }
    return [...holders.values()];
  }

  /** With no limit, only a request that is new or whose window has moved can have become grantable. */
  #listUngranted(): StoredRequest[] {
    const ids = this.#lastSummary === undefined ? this.#local.keys() : this.#untold;
    return [...ids].flatMap((id) => this.queue.get(id) ?? []);
  }

  #findLowestRank(holders: ReadonlyMap<string, PermitHolder>): number {
    const first = this.queue.ordered.find((request) => !request.isPassedOver && !holders.has(idOf(request)));
    let lowest = first ? (first.rank ?? 0) : Infinity;
    for (const { rank = 0 } of holders.values()) lowest = Math.min(lowest, rank);
    return lowest;
  }

  #toHolder({ controller, kind, object, runId }: LocalRequest, rank: number | undefined): PermitHolder {
    return { controller, kind, ...object, runId, rank, writeId: this.#context.environment.newId() };
  }

  #grant(holders: PermitHolder[]): PermitHolder[] {
    for (const holder of holders) {
      const local = this.#local.get(holderIdOf(holder));
      if (!local || local.isGranted) continue;
      this.#granted.set(holderIdOf(holder), holder);
      local.isGranted = true;
      local.wait = undefined;
      local.wake();
    }
    return holders;
  }

  /** Tells the local waiters why they wait: all of them if that may have changed, and otherwise only the new ones. */
  #tell(holders: readonly PermitHolder[]): void {
    const byId = new Map(holders.map((holder) => [holderIdOf(holder), holder]));
    for (const id of this.#served) if (!byId.has(id)) this.#served.delete(id);
    const hindered = holders.flatMap((holder) => {
      const { hindrance } = this.queue.get(holderIdOf(holder)) ?? {};
      return hindrance ? `${formatHolder(holder)} is ${hindrance}` : [];
    });
    const summary: PoolSummary = { limit: this.#limit, holders, hindered, lowestRank: this.#findLowestRank(byId) };
    const text = JSON.stringify([hindered, summary.lowestRank]);
    const ids = [...(text === this.#lastSummary ? this.#untold : this.#local.keys())];
    this.#lastSummary = text;
    // While there is room, a request that arrived during the write may be granted next, and is then told nothing.
    if (this.#isOutdated && holders.length < this.#limit) {
      for (const id of ids) this.#untold.add(id);
      return;
    }
    const now = this.#context.environment.wallTime();
    for (const id of ids) {
      const [local, request] = [this.#local.get(id), this.queue.get(id)];
      this.#untold.delete(id);
      if (!local || local.isGranted || !request || byId.has(id)) continue;
      const holdersAhead = holders.filter((holder) => this.#isAhead(holder, request)).length;
      const place = this.queue.countAhead(request) - holdersAhead + 1;
      const wait = describeWait(request, { opensAt: this.#findOpening(request.window), place, now }, summary);
      if (wait.cause === local.wait?.cause) continue;
      local.wait = wait;
      local.wake();
    }
  }

  #isAhead(holder: PermitHolder, request: StoredRequest): boolean {
    const held = this.queue.get(holderIdOf(holder));
    return held !== undefined && this.queue.countAhead(held) < this.queue.countAhead(request);
  }

  /** Returns when a window opens, or undefined if it is open now or there is none. */
  #findOpening(window: TimeWindow | undefined): number | undefined {
    if (!window) return undefined;
    const key = `${formatSchedule(window)} for ${window.duration}`;
    const state = this.#windows.get(key) ?? checkWindow(window, this.#context.environment.wallTime());
    this.#windows.set(key, state);
    return state.isOpen ? undefined : state.until;
  }

  #forgetPastWindows(): void {
    const now = this.#context.environment.wallTime();
    for (const [key, { until }] of this.#windows) {
      if (until > now) continue;
      this.#windows.delete(key);
      this.#lastSummary = undefined;
    }
  }
}

function holderIdOf({ uid, runId }: PermitHolder): string {
  return formatRequestId(uid, runId);
}

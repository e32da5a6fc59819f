import type { Subscription } from "rxjs";
import type { StoredRequest } from "../../core/checkpoint/permit-requests.ts";
import type { CacheReader } from "../../kube/cache/cache.ts";
import { formatLeaseName, type PermitHolder, type PoolName, readHolders } from "../../kube/client/permit-lease.ts";
import { atTime } from "../../kube/time.ts";
import { Lease } from "../../resource/built-in.ts";
import type { KubeObject } from "../../resource/object.ts";
import { formatPool } from "../../resource/permit.ts";
import type { RuntimeContext } from "../context.ts";
import { retryWithBackoff } from "../retry-with-backoff.ts";
import { chooseHolders, type PoolState } from "./choose-holders.ts";
import type { LocalRequest } from "./local-request.ts";
import { holderIdOf, idOf, PermitQueue } from "./permit-queue.ts";
import { ReleaseChecker, type ReleaseContext } from "./release-checker.ts";
import { storeHolders } from "./store-holders.ts";
import { WaitNotifier } from "./wait-notifier.ts";
import { WindowStates } from "./window-states.ts";

export interface PoolContext extends ReleaseContext, Pick<RuntimeContext, "dedupLog"> {
  namespace: string;
  /** Absent if no permit has a limit. */
  leases: CacheReader | undefined;
  /** Is called each time that a pool has dealt with all changes. */
  onSettled(pool: PermitPool): void;
}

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
  readonly #local: Map<string, LocalRequest> = new Map();
  readonly #granted: Map<string, PermitHolder> = new Map();
  readonly #state: PoolState;
  readonly #releases: ReleaseChecker;
  readonly #waiters: WaitNotifier;
  #timer: Subscription | undefined;
  #isOutdated: boolean = false;
  #isRunning: boolean = false;

  constructor(context: PoolContext, name: PoolName, limit: number) {
    const wallTime = (): number => context.environment.wallTime();
    const windows = new WindowStates(wallTime);
    this.#context = context;
    this.name = name;
    this.#state = { limit, queue: this.queue, windows, local: this.#local, granted: this.#granted };
    this.#releases = new ReleaseChecker(context, name);
    this.#waiters = new WaitNotifier(this.#state, wallTime);
  }

  get local(): Iterable<LocalRequest> {
    return this.#local.values();
  }

  /** Nobody asks for the permit and nothing is left to do, so a new pool would be the same as this one. */
  get isUnused(): boolean {
    const isAskedFor = this.#local.size > 0 || this.queue.ordered.length > 0;
    return !isAskedFor && !this.#isRunning && this.#releases.recheckAt === Infinity;
  }

  join(request: LocalRequest): void {
    this.#local.set(idOf(request), request);
    this.requestChanged(request);
  }

  /** The actor no longer asks for the permit, and its aborted tasks have settled. */
  leave(request: LocalRequest): void {
    const id = idOf(request);
    if (this.#local.get(id) !== request) return;
    const holder = this.#granted.get(id);
    if (holder) this.#releases.markSettled(holder);
    this.#local.delete(id);
    this.#granted.delete(id);
    this.reconcileSoon();
  }

  requestChanged(request: Pick<StoredRequest, "object" | "runId">): void {
    this.#waiters.markChanged([idOf(request)]);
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
      await retryWithBackoff(this.#context, stopped, `permit ${pool}`, `Cannot use the permit ${pool}`, async () =>
        this.#state.limit === Infinity ? this.#grantInOpenWindows() : this.#updateHolders(),
      );
    }
    this.#isRunning = false;
    this.stop();
    const next = Math.min(this.#releases.recheckAt, this.#state.windows.nextChange);
    if (next !== Infinity && !stopped.aborted) {
      this.#timer = atTime(environment.clock, environment.wallTime, next, () => this.reconcileSoon());
    }
    this.#context.onSettled(this);
  }

  /** A pool with no limit has no Lease. Only a request that has changed, or whose window has, can be due a grant. */
  #grantInOpenWindows(): void {
    this.#checkWindows();
    for (const id of this.#waiters.changed) {
      const [local, stored] = [this.#local.get(id), this.queue.get(id)];
      if (!local || local.isGranted || !stored) continue;
      const mayBegin = !stored.isPassedOver && this.#state.windows.findOpening(stored.window) === undefined;
      if (local.isTaken || mayBegin) grant(local);
    }
    this.#waiters.notify([]);
  }

  async #updateHolders(): Promise<void> {
    const { client, environment, leases, namespace, stopped } = this.#context;
    const name = { name: formatLeaseName(this.name), namespace };
    const isClaimed = (id: string): boolean => this.#local.has(id) || this.queue.get(id) !== undefined;
    // After etcd has been restored from a backup, the queue must have gone back as far as the Lease has.
    await client.whenRelisted();
    // The Lease is read before its holders are. A holder that comes back in between changes it, so the write below fails.
    let lease: KubeObject | undefined = leases?.objects.get(name);
    for (;;) {
      const listed = readHolders(lease);
      const kept = await this.#releases.dropReleased(listed, isClaimed);
      this.#revokeUnstored(listed);
      this.#checkWindows();
      const holders = chooseHolders(kept, this.#state, environment.newId);
      const isSame = holders.length === listed.length && holders.every((holder, index) => holder === listed[index]);
      if (isSame || (await this.#storeAndGrant(holders, listed, lease))) {
        // While there is room, a request that arrived during the write may be granted next, and is then told nothing.
        if (!this.#isOutdated || holders.length >= this.#state.limit) this.#waiters.notify(holders);
        return;
      }
      lease = await client.refresh(Lease, lease?.metadata ?? name, stopped);
      await client.whenRelisted();
    }
  }

  /** Resolves to false if someone else has changed the Lease. */
  async #storeAndGrant(
    holders: readonly PermitHolder[],
    listed: readonly PermitHolder[],
    lease: KubeObject | undefined,
  ): Promise<boolean> {
    const pool = { ...this.name, namespace: this.#context.namespace, limit: this.#state.limit };
    const added = holders
      .filter((holder) => !listed.includes(holder))
      .map((holder) => ({ holder, request: this.#local.get(holderIdOf(holder)) }));
    if (!(await storeHolders(this.#context, pool, holders, lease))) return false;
    for (const { holder, request } of added) {
      // The actor may have left during the write.
      if (!request || request.isGranted || request !== this.#local.get(idOf(request))) continue;
      this.#granted.set(idOf(request), holder);
      grant(request);
    }
    return true;
  }

  /** A grant that neither the Lease nor the stored checkpoint shows was lost in a restore, and its place may be taken. */
  #revokeUnstored(listed: readonly PermitHolder[]): void {
    const ids = new Set(listed.map(holderIdOf));
    for (const id of this.#granted.keys()) {
      const request = this.#local.get(id);
      if (!request || ids.has(id) || this.queue.get(id)?.isTaken !== false) continue;
      this.#granted.delete(id);
      request.isGranted = false;
      this.#waiters.markChanged([id]);
    }
  }

  #checkWindows(): void {
    if (this.#state.windows.forgetChanged()) this.#waiters.markChanged(this.#local.keys());
  }
}

function grant(request: LocalRequest): void {
  request.isGranted = true;
  request.wait = undefined;
  request.wake();
}

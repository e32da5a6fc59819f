import type { Logger } from "pino";
import { filter, firstValueFrom, merge, Subject, type Subscription, takeUntil, timer } from "rxjs";
import { Client } from "../../kube/client/client.ts";
import type { Connection } from "../../kube/transport/connection.ts";
import { explainError, hasStatus } from "../../kube/errors.ts";
import { buildLeaseQuery } from "../../kube/client/lease.ts";
import { after, type Environment, orAbort, sleep } from "../../kube/time.ts";
import { createListerWatcher, listAndWatch } from "../../kube/cache/list-watch.ts";
import type { Lease } from "../../resource/built-in.ts";
import type { Metrics } from "../observability/metrics.ts";
import { DedupLogger } from "../observability/dedup-logger.ts";
import type { Leadership } from "../context.ts";
import { type LeaseLockOptions, LeaseLock } from "./lease-lock.ts";

export interface ElectionOptions extends LeaseLockOptions {
  /** A leader gives up this many milliseconds after it began its last renewal. Less than `leaseDuration`. */
  renewDeadline: number;
  retryPeriod: number;
}

export interface ElectorDependencies {
  connection: Connection;
  environment: Environment;
  log: Logger;
  metrics: Metrics | undefined;
}

/**
 * Acquires a Lease, renews it every `retryPeriod`, and aborts `lost` as soon as it can no longer be sure of holding it.
 * A process leads at most once. The requests themselves are in `LeaseLock`.
 */
export class LeaderElector implements Leadership {
  readonly begun: Promise<void>;
  /** Aborted, with an error, when the Lease is lost. */
  readonly lost: AbortSignal;
  /** Why the last request failed, until one succeeds. */
  fault: string | undefined;
  readonly #options: ElectionOptions;
  readonly #dependencies: ElectorDependencies;
  readonly #client: Client;
  readonly #lock: LeaseLock;
  readonly #dedupLog: DedupLogger;
  readonly #lost: AbortController = new AbortController();
  readonly #ended: AbortController = new AbortController();
  /** When the last successful write began, by both clocks: the monotonic one stands still while a machine sleeps. */
  #renewed: { monotonic: number; wall: number } | undefined;
  #deadline: Subscription | undefined;
  #wasTaken: boolean = false;
  #begin: () => void = () => {};

  constructor(options: ElectionOptions, dependencies: ElectorDependencies) {
    const { connection, environment, log, metrics } = dependencies;
    this.#options = options;
    this.#dependencies = dependencies;
    this.lost = this.#lost.signal;
    // `longLived` gives each request a connection of its own. With that and its own throttle,
    // a renewal never queues behind the controllers' requests.
    const direct: Connection = { ...connection, send: (request) => connection.send({ ...request, longLived: true }) };
    const timing = { ...environment.timing, request: options.renewDeadline / 2 };
    this.#client = new Client(direct, { ...environment, timing });
    this.#lock = new LeaseLock(options, this.#client);
    this.#dedupLog = new DedupLogger(log, environment.clock);
    metrics?.leading.set({ name: this.#lock.name }, 0);
    this.begun = new Promise((resolve) => (this.#begin = resolve));
  }

  /** The milliseconds until a standby may take over. */
  get margin(): number {
    const { leaseDuration, renewDeadline } = this.#options;
    return this.#wasTaken ? 0 : Math.max(0, this.#timeLeft() + leaseDuration - renewDeadline);
  }

  /** Starts trying to acquire the Lease. */
  start(): void {
    if (this.#ended.signal.aborted) return;
    // Both reject only when the Lease has been released or lost, which has been reported already.
    this.#acquire()
      .then(() => this.#renewUntilLost())
      .catch(() => {});
  }

  isOver(): boolean {
    if (this.#timeLeft() <= 0) this.#lose(`it could not be renewed in time${this.fault ? `: ${this.fault}` : "."}`);
    return this.lost.aborted;
  }

  /** Hands the Lease over, so call it only once every task has ended. Never rejects. */
  async release(): Promise<void> {
    this.#ended.abort();
    this.#deadline?.unsubscribe();
    if (this.isOver()) return;
    this.#renewed = undefined;
    await this.#lock.release(AbortSignal.timeout(this.#options.retryPeriod * 2)).catch((error: unknown) => {
      this.#dependencies.log.warn(
        `Cannot hand over the Lease ${this.#leaseName}, so it is left to run out: ${explainError(error)}`,
      );
    });
  }

  get #leaseName(): string {
    return `${this.#options.namespace}/${this.#lock.name}`;
  }

  async #acquire(): Promise<void> {
    const { id, namespace, retryPeriod } = this.#options;
    const { environment, log } = this.#dependencies;
    const { signal } = this.#ended;
    const [vacated, done] = [new Subject<unknown>(), new Subject<void>()];
    // The watch only makes a handover prompt. Nothing is decided by it.
    listAndWatch(createListerWatcher(this.#client, buildLeaseQuery(id, namespace)), environment)
      .pipe(
        filter((event) => event.type === "changed" && !(event.object as Lease).spec?.holderIdentity),
        takeUntil(done),
      )
      .subscribe(vacated);
    try {
      for (let announced: string | undefined; ; ) {
        const nextAttempt = firstValueFrom(
          merge(vacated, timer(retryPeriod * (1 + environment.random() / 5), environment.clock)),
          { defaultValue: 0 },
        );
        const hasWon = await this.#tryRequests(async () => {
          const blocking = await this.#lock.tryAcquire(signal);
          const holder =
            blocking && `${blocking.spec?.holderIdentity} holds the Lease ${namespace}/${blocking.metadata.name}`;
          if (holder && holder !== announced) log.info(`Standing by, since ${holder}.`);
          announced = holder;
          return !blocking;
        });
        if (hasWon) return;
        await orAbort(nextAttempt, signal);
      }
    } finally {
      done.next();
    }
  }

  async #renewUntilLost(): Promise<void> {
    const { environment, log, metrics } = this.#dependencies;
    const { signal } = this.#ended;
    log.info({ identity: this.#options.identity }, `Leading, under the Lease ${this.#leaseName}.`);
    metrics?.leading.set({ name: this.#lock.name }, 1);
    this.#begin();
    for (;;) {
      await sleep(environment.clock, this.#options.retryPeriod, signal);
      if (this.isOver()) return;
      this.#wasTaken = (await this.#tryRequests(() => this.#lock.renew(signal))) === false;
      if (this.#wasTaken) this.#lose("it is no longer in this process's name.");
    }
  }

  /** Runs requests that tell whether the Lease is ours, and if it is, moves the deadline. Resolves to undefined if they failed. */
  async #tryRequests(requests: () => Promise<boolean>): Promise<boolean | undefined> {
    const { clock, wallTime } = this.#dependencies.environment;
    const began = { monotonic: clock.now(), wall: wallTime() };
    try {
      const isOurs = await requests();
      this.#ended.signal.throwIfAborted();
      this.fault = undefined;
      this.#dedupLog.resolved("lease", `The Lease ${this.#leaseName} can be reached again.`);
      if (this.isOver()) return undefined;
      if (!isOurs) return false;
      this.#renewed = began;
      this.#deadline?.unsubscribe();
      this.#watchDeadline();
      return true;
    } catch (error) {
      this.#ended.signal.throwIfAborted();
      if (hasStatus(error, 409)) return undefined;
      this.fault = explainError(error);
      this.#dedupLog.error("lease", `Cannot use the Lease ${this.#leaseName}: ${this.fault}`);
      return undefined;
    }
  }

  #watchDeadline(): void {
    this.#deadline = after(
      this.#dependencies.environment.clock,
      this.#timeLeft(),
      () => this.isOver() || this.#watchDeadline(),
    );
  }

  /** The milliseconds until the renew deadline, by whichever clock has gone further. */
  #timeLeft(): number {
    if (!this.#renewed) return Infinity;
    const { clock, wallTime } = this.#dependencies.environment;
    return (
      this.#options.renewDeadline - Math.max(clock.now() - this.#renewed.monotonic, wallTime() - this.#renewed.wall)
    );
  }

  #lose(why: string): void {
    if (this.lost.aborted) return;
    this.#ended.abort();
    this.#dependencies.metrics?.leading.set({ name: this.#lock.name }, 0);
    this.#lost.abort(new Error(`The Lease ${this.#leaseName} is lost, since ${why}`));
  }
}

/** A connection that sends nothing once the Lease is lost, however late the process learns of that. */
export function fenceConnection(connection: Connection, leadership: () => Leadership | undefined): Connection {
  return {
    ...connection,
    send: (request) =>
      leadership()?.isOver() ? Promise.reject(new Error("This process has lost its Lease.")) : connection.send(request),
  };
}

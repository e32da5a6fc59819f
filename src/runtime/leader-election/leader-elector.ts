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

/** Waits for a Lease, keeps it, and tells at once when it can no longer be sure of it. A process has one tenure at most. */
export class LeaderElector implements Leadership {
  readonly begun: Promise<void>;
  /** Aborted, with an error, when the Lease is lost. */
  readonly lost: AbortSignal;
  /** Why the last request failed, until one succeeds. */
  fault: string | undefined;
  readonly #options: ElectionOptions;
  readonly #setting: ElectorDependencies;
  readonly #client: Client;
  readonly #candidate: LeaseLock;
  readonly #notices: DedupLogger;
  readonly #lost: AbortController = new AbortController();
  readonly #ended: AbortController = new AbortController();
  /** When the last successful write began, by both clocks: the monotonic one stands still while a machine sleeps. */
  #renewed: { monotonic: number; wall: number } | undefined;
  #deadline: Subscription | undefined;
  #wasTaken: boolean = false;
  #begin: () => void = () => {};

  constructor(options: ElectionOptions, setting: ElectorDependencies) {
    const { connection, environment, log, metrics } = setting;
    this.#options = options;
    this.#setting = setting;
    this.lost = this.#lost.signal;
    // With connections and a throttle of its own, a renewal never queues behind the controllers' requests.
    const direct: Connection = { ...connection, send: (request) => connection.send({ ...request, longLived: true }) };
    const timing = { ...environment.timing, request: options.renewDeadline / 2 };
    this.#client = new Client(direct, { ...environment, timing });
    this.#candidate = new LeaseLock(options, this.#client);
    this.#notices = new DedupLogger(log, environment.clock);
    metrics?.leading.set({ name: this.#candidate.name }, 0);
    this.begun = new Promise((resolve) => (this.#begin = resolve));
  }

  /** The milliseconds until a standby may take over. */
  get margin(): number {
    const { leaseDuration, renewDeadline } = this.#options;
    return this.#wasTaken ? 0 : Math.max(0, this.#left() + leaseDuration - renewDeadline);
  }

  /** Begins to stand for election. */
  start(): void {
    if (this.#ended.signal.aborted) return;
    // Only the end of the election makes either reject.
    this.#standBy()
      .then(() => this.#lead())
      .catch(() => {});
  }

  isOver(): boolean {
    if (this.#left() <= 0) this.#lose(`it could not be renewed in time${this.fault ? `: ${this.fault}` : "."}`);
    return this.lost.aborted;
  }

  /** Hands the Lease over, so call it only once every task has ended. Never rejects. */
  async release(): Promise<void> {
    this.#ended.abort();
    this.#deadline?.unsubscribe();
    if (this.isOver()) return;
    this.#renewed = undefined;
    await this.#candidate.release(AbortSignal.timeout(this.#options.retryPeriod * 2)).catch((error: unknown) => {
      this.#setting.log.warn(
        `Cannot hand over the Lease ${this.#title}, so it is left to run out: ${explainError(error)}`,
      );
    });
  }

  get #title(): string {
    return `${this.#options.namespace}/${this.#candidate.name}`;
  }

  async #standBy(): Promise<void> {
    const { id, namespace, retryPeriod } = this.#options;
    const { environment, log } = this.#setting;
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
        const turn = firstValueFrom(
          merge(vacated, timer(retryPeriod * (1 + environment.random() / 5), environment.clock)),
          { defaultValue: 0 },
        );
        const hasWon = await this.#attempt(async () => {
          const blocking = await this.#candidate.tryAcquire(signal);
          const holder =
            blocking && `${blocking.spec?.holderIdentity} holds the Lease ${namespace}/${blocking.metadata.name}`;
          if (holder && holder !== announced) log.info(`Standing by, since ${holder}.`);
          announced = holder;
          return !blocking;
        });
        if (hasWon) return;
        await orAbort(turn, signal);
      }
    } finally {
      done.next();
    }
  }

  async #lead(): Promise<void> {
    const { environment, log, metrics } = this.#setting;
    const { signal } = this.#ended;
    log.info({ identity: this.#options.identity }, `Leading, under the Lease ${this.#title}.`);
    metrics?.leading.set({ name: this.#candidate.name }, 1);
    this.#begin();
    for (;;) {
      await sleep(environment.clock, this.#options.retryPeriod, signal);
      if (this.isOver()) return;
      this.#wasTaken = (await this.#attempt(() => this.#candidate.renew(signal))) === false;
      if (this.#wasTaken) this.#lose("it is no longer in this process's name.");
    }
  }

  /** Runs requests that say whether the Lease is ours, and if so extends the tenure. Undefined if they failed. */
  async #attempt(requests: () => Promise<boolean>): Promise<boolean | undefined> {
    const { clock, wallTime } = this.#setting.environment;
    const began = { monotonic: clock.now(), wall: wallTime() };
    try {
      const isOurs = await requests();
      this.#ended.signal.throwIfAborted();
      this.fault = undefined;
      this.#notices.resolved("lease", `The Lease ${this.#title} can be reached again.`);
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
      this.#notices.error("lease", `Cannot use the Lease ${this.#title}: ${this.fault}`);
      return undefined;
    }
  }

  #watchDeadline(): void {
    this.#deadline = after(this.#setting.environment.clock, this.#left(), () => this.isOver() || this.#watchDeadline());
  }

  /** The milliseconds that remain of the tenure, by the clock that has gone further. */
  #left(): number {
    if (!this.#renewed) return Infinity;
    const { clock, wallTime } = this.#setting.environment;
    return (
      this.#options.renewDeadline - Math.max(clock.now() - this.#renewed.monotonic, wallTime() - this.#renewed.wall)
    );
  }

  #lose(why: string): void {
    if (this.lost.aborted) return;
    this.#ended.abort();
    this.#setting.metrics?.leading.set({ name: this.#candidate.name }, 0);
    this.#lost.abort(new Error(`The Lease ${this.#title} is lost, since ${why}`));
  }
}

/** A connection that sends nothing once a tenure is over, however late the process learns of that. */
export function fenceConnection(connection: Connection, tenure: () => Leadership | undefined): Connection {
  return {
    ...connection,
    send: (request) =>
      tenure()?.isOver() ? Promise.reject(new Error("This process has lost its Lease.")) : connection.send(request),
  };
}

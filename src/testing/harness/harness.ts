import { nextTick } from "node:process";
import { setTimeout as delay } from "node:timers/promises";
import type { CompiledController } from "../../core/controller.ts";
import type { Client } from "../../kube/client/client.ts";
import type { Connection } from "../../kube/transport/connection.ts";
import { type Environment, realEnvironment } from "../../kube/time.ts";
import type { Crd } from "../../resource/crd/crd.ts";
import type { KubeObject } from "../../resource/object.ts";
import type { ClusterOptions } from "../cluster.ts";
import { Activity } from "./activity.ts";
import { TaskMocks } from "./task-mocks.ts";
import { seeded } from "./chance.ts";
import type { VirtualClock } from "./clock.ts";
import type { FaultKind, Strikes } from "./faults.ts";
import { Journal } from "./journal.ts";
import type { Logs } from "./logs.ts";
import { Process } from "./process.ts";
import type { Cast } from "./subject.ts";

/** The API server under a test. */
export interface Ground {
  readonly namespace: string;
  /** The only namespace that the controllers serve, if there is one. */
  readonly served?: string | undefined;
  /** The test's own way to the server. */
  readonly client: Client;
  connect(): Connection | Promise<Connection>;
  install(crds: readonly Crd[], controllers: readonly CompiledController[]): void | Promise<void>;
  /** Of a server that takes real time: waits a little, and resolves to whether anything was still on its way. */
  isBusy?(process: Process): Promise<boolean>;
  /** Of a server that can be restored: returns the function that takes it back to how it is now. */
  backUp?(): () => void;
  close?(): void;
}

export interface HarnessOptions {
  ground: Ground;
  clock: VirtualClock;
  cast: Cast;
  crds: ClusterOptions["crds"];
  logs: Logs;
  newId: () => string;
  patience: number;
  /** Names the fault that strikes at a point, if one does. */
  faultAt?: ((kind: FaultKind) => string | undefined) | undefined;
}

/** Longer than a test's clock is likely to run, so that no watch is renewed. */
const WATCH = 10 * 365 * 86_400_000;
/** For this long after a fault, retries come at `HASTY` delays and a verb waits for them: recovery hardly moves the clock. */
const RECOVERY = 50;
const HASTY = [1, 1000] as const;
/** How many steps one settling may take, per machine. */
const STEP_LIMIT = 1000;
const REAL_POLL = 50;
/** How far the fault `clock-step` sets the wall clock back. */
const CLOCK_STEP = 40_000;

/** Runs controllers for a test: starts and kills their process, moves their clock, and knows when they have settled. */
export class Harness {
  readonly plan: HarnessOptions;
  readonly clock: VirtualClock;
  readonly journal: Journal;
  readonly activity: Activity;
  readonly casting: TaskMocks = new TaskMocks();
  readonly environment: Omit<Environment, "clock">;
  /** Each throws if it does not hold. */
  readonly invariants: (() => void)[] = [];
  controllers: readonly CompiledController[] = [];
  /** Absent while the test keeps the controllers down. */
  process: Process | undefined;
  readonly #processes: Process[] = [];
  #lagging: (() => void)[] = [];
  #recoversUntil: number | undefined;
  /** Takes the store back to a backup. It waits for the controllers to settle, and so loses all that they write meanwhile. */
  #restore: (() => void) | undefined;
  #steps: number = 0;
  /** How far the controllers' wall clock is from the test's clock. */
  #wallOffset: number = 0;
  #failure: { error: unknown } | undefined;

  constructor(plan: HarnessOptions) {
    this.plan = plan;
    this.clock = plan.clock;
    this.journal = new Journal(() => plan.clock.now(), plan.ground.namespace);
    this.activity = new Activity(plan.patience);
    const usual = realEnvironment({ watch: WATCH }).timing;
    const isHasty = (): boolean => this.#recoversUntil !== undefined;
    const timing: Environment["timing"] = {
      ...usual,
      get retry() {
        return isHasty() ? HASTY : usual.retry;
      },
      get taskRetry() {
        return isHasty() ? HASTY : usual.taskRetry;
      },
    };
    this.environment = {
      wallTime: () => plan.clock.now() + this.#wallOffset,
      random: seeded(1),
      newId: plan.newId,
      timing,
    };
  }

  readonly strikes: Strikes = (kind, place) => {
    const fault = this.plan.faultAt?.(kind);
    if (fault === undefined) return false;
    this.journal.note("!", `${fault}: ${place()}`);
    this.#hurry();
    return true;
  };

  async start(): Promise<void> {
    if (this.#processes.length > 0) this.journal.note(" ", "a new process starts");
    this.process = new Process(this, await this.plan.ground.connect());
    this.#processes.push(this.process);
    this.controllers = await this.process.start();
  }

  async halt(how: "restart" | "crash"): Promise<void> {
    const { process } = this;
    if (!process) throw new Error(`The controllers are down already, so they cannot ${how}.`);
    this.process = undefined;
    let isDown = how === "crash";
    if (!isDown) void process.shutDown().finally(() => (isDown = true));
    else process.crash();
    do await this.settle();
    while (!isDown && !process.isDead() && this.clock.ringNext(Infinity));
    process.crash();
  }

  async stop(): Promise<void> {
    for (const process of this.#processes.splice(0)) process.bury();
    this.process = undefined;
    this.plan.ground.close?.();
    this.fail(new Error("The controllers have been stopped. Start new ones."));
    await drain();
  }

  /**
   * Lets all happen that would without the clock. Only with `catchUp` do watches that have fallen behind recover.
   * `quietAt` is the traffic when nothing was last on its way, if the test has written nothing since.
   */
  async settle(catchUp: boolean = true, quietAt?: number): Promise<void> {
    const isBusy = (process: Process | undefined): Promise<boolean> | false | undefined =>
      process && (process.wire.pending > 0 || process.wire.traffic !== quietAt) && this.plan.ground.isBusy?.(process);
    this.#steps = 0;
    for (;;) {
      await drain();
      if (this.#failure) throw this.#failure.error;
      const resumed = this.activity.resumeOne();
      if (resumed) await resumed;
      else if (this.process?.isDead()) await this.start();
      else if (this.clock.ringNext(Math.max(this.clock.now(), this.#recoversUntil ?? 0))) this.check();
      else if (await isBusy(this.process)) continue;
      else if (this.#restore) this.#restoreStore(this.#restore);
      else if (catchUp && this.#lagging.length > 0) this.#catchUp();
      else break;
    }
    this.#recoversUntil = undefined;
    this.checkInvariants();
    if (this.#failure) throw (this.#failure as { error: unknown }).error;
  }

  /** Advances from timer to timer until `probe` has an answer, but not beyond `limit`. */
  async advance<T>(limit: number, probe?: () => T | undefined | Promise<T | undefined>): Promise<T | undefined> {
    let quietAt: number | undefined;
    do {
      await this.settle(true, quietAt);
      quietAt = this.process?.wire.traffic;
      const answer = await probe?.();
      if (answer !== undefined) return answer;
    } while (this.clock.ringNext(limit));
    this.clock.moveTo(limit);
    return undefined;
  }

  /** As `advance`, but a real server gets real time too: its garbage collector does not go by the test's clock. */
  async await<T>(limit: number, probe: () => T | undefined | Promise<T | undefined>): Promise<T | undefined> {
    const { ground, patience } = this.plan;
    let answer = await this.advance(limit, probe);
    if (!ground.isBusy) return answer;
    for (const deadline = performance.now() + patience; answer === undefined && performance.now() < deadline; ) {
      await delay(REAL_POLL);
      answer = await this.advance(limit, probe);
    }
    return answer;
  }

  /** Called after each step. */
  check(): void {
    if (++this.#steps > STEP_LIMIT * Math.max(1, this.process?.states.size ?? 0)) {
      this.fail(
        new Error(`The controllers never settle: they have taken ${this.#steps - 1} steps with no time passing.`),
      );
    }
    this.checkInvariants();
  }

  checkInvariants(): void {
    if (this.#failure) return;
    try {
      for (const invariant of this.invariants) invariant();
    } catch (error) {
      this.fail(error);
    }
  }

  /** Ends the process at once, so that the trace ends where things went wrong. Every later verb throws the error. */
  fail(error: unknown): void {
    this.#failure ??= { error };
    this.process?.crash();
  }

  lag(): Promise<void> {
    return new Promise((resolve) => this.#lagging.push(resolve));
  }

  loseNextWrites(): void {
    this.#restore ??= this.plan.ground.backUp?.();
  }

  stepClock(): void {
    this.#wallOffset -= CLOCK_STEP;
  }

  async loseStatus(path: string): Promise<void> {
    const { rest: api } = this.plan.ground.client;
    const { status: _status, ...body } = await api.request<KubeObject & { status: unknown }>({ path });
    await api.request({ method: "PUT", path, body });
  }

  #restoreStore(restore: () => void): void {
    this.journal.note("!", "the store is restored from its backup");
    this.#restore = undefined;
    this.#hurry();
    restore();
  }

  #catchUp(): void {
    this.journal.note(" ", "the watches catch up");
    this.#hurry();
    for (const resume of this.#lagging.splice(0)) resume();
  }

  #hurry(): void {
    this.#recoversUntil = this.clock.now() + RECOVERY;
  }
}

/** Resolves once no microtask is left, and before any I/O or real timer has had a turn. */
async function drain(): Promise<void> {
  // A tick that is asked for from within a microtask comes after all microtasks.
  await Promise.resolve();
  await new Promise((resolve) => nextTick(resolve));
}

import { nextTick } from "node:process";
import { setTimeout as delay } from "node:timers/promises";
import type { CompiledController } from "../../core/controller.ts";
import type { Client } from "../../kube/client/client.ts";
import type { Connection } from "../../kube/transport/connection.ts";
import { type Environment, realEnvironment } from "../../kube/time.ts";
import type { Crd } from "../../resource/crd/crd.ts";
import type { KubeObject } from "../../resource/object.ts";
import type { CommittedStep } from "../../runtime/context.ts";
import type { ClusterOptions } from "../cluster.ts";
import { AttemptTracker } from "./tasks/attempts.ts";
import { TaskMocks } from "./tasks/task-mocks.ts";
import { createSeededRandom } from "./determinism.ts";
import type { VirtualClock } from "./clock.ts";
import { ArmedFaults, type FaultKind, type FaultInjector } from "./faults.ts";
import { TraceRecorder } from "./trace/recorder.ts";
import { collectCrds } from "./crds.ts";
import type { LogRouter } from "./trace/log-router.ts";
import { ControllerProcess, type ManualControl, type ProcessHost } from "./controller-process.ts";
import type { ControllerFactory } from "./controller-factory.ts";

/** The API server that a test runs against: the one in memory, or a real one. */
export interface TestServer {
  readonly namespace: string;
  /** The only namespace that the controllers serve, if there is one. */
  readonly servedNamespace?: string | undefined;
  /** The client for the test's own requests, which meet no faults. */
  readonly client: Client;
  connect(): Connection | Promise<Connection>;
  install(crds: readonly Crd[], controllers: readonly CompiledController[]): void | Promise<void>;
  /** Only on a real server. Waits briefly, and resolves to whether a request or a watch event was still in flight. */
  isBusy?(process: ControllerProcess): Promise<boolean>;
  /** Only on a server that can be restored. Returns a function that takes the server back to its present state. */
  backUp?(): () => void;
  close?(): Promise<void>;
}

export interface HarnessOptions {
  server: TestServer;
  clock: VirtualClock;
  createControllers: ControllerFactory;
  crds: ClusterOptions["crds"];
  logs: LogRouter;
  newId: () => string;
  patience: number;
  /** Called at each point where a fault could happen. Returns the name of the fault to inject there, if any. */
  faultAt?: ((kind: FaultKind) => string | undefined) | undefined;
  manual?: ManualControl | undefined;
  /** Has a long wait take one timer, and not one for each hour, so that years can pass at little cost. */
  passesYears?: boolean | undefined;
  /** Called with the controllers of each process, before they take a step. */
  onControllers?: ((controllers: readonly CompiledController[]) => void) | undefined;
}

/** The timeout of watches. It is longer than a test's clock is likely to run, so that no watch is renewed. */
const WATCH_TIMEOUT = 10 * 365 * 86_400_000;
/**
 * For this many milliseconds after a fault, retries use `RECOVERY_BACKOFF` and `settle` waits for them. That way,
 * recovering from a fault hardly moves the clock.
 */
const RECOVERY_PERIOD = 50;
const RECOVERY_BACKOFF = [1, 1000] as const;
/** How many steps each machine may take in one call of `settle`. */
const STEP_LIMIT = 1000;
const REAL_POLL = 50;
/** How far the fault `clock-step` sets the wall clock back. */
const CLOCK_STEP = 40_000;

/** Runs controllers for a test: starts and kills their process, moves their clock, and knows when they have settled. */
export class Harness implements ProcessHost {
  readonly server: TestServer;
  readonly clock: VirtualClock;
  readonly recorder: TraceRecorder;
  readonly attempts: AttemptTracker;
  readonly mocks: TaskMocks = new TaskMocks();
  readonly manual: ManualControl | undefined;
  readonly longestTimeout: number | undefined;
  readonly environment: Omit<Environment, "clock">;
  /** The checks that run after each step. Each throws if its invariant does not hold. */
  readonly invariants: (() => void)[] = [];
  readonly armedFaults: ArmedFaults = new ArmedFaults();
  /** Called after each step of a machine, before the invariants are checked. */
  onStep: ((committed: CommittedStep) => void) | undefined;
  /** Called with each warning or error that the controllers log. */
  onLog: ((text: string) => void) | undefined;
  controllers: readonly CompiledController[] = [];
  /** The current process. It is undefined while the test keeps the controllers down. */
  process: ControllerProcess | undefined;
  readonly #options: HarnessOptions;
  readonly #processes: ControllerProcess[] = [];
  /** The watches and writes that a fault has put behind. */
  #delayed: { what: "watch" | "write"; resume(this: void): void }[] = [];
  #recoversUntil: number | undefined;
  /**
   * Restores the store from a backup. It is called once the controllers have settled, so that all they wrote meanwhile
   * is lost.
   */
  #restore: (() => void) | undefined;
  #steps: number = 0;
  /** How far the controllers' wall clock is from the test's clock. */
  #wallOffset: number = 0;
  #failure: { error: unknown } | undefined;

  constructor(options: HarnessOptions) {
    this.#options = options;
    this.server = options.server;
    this.clock = options.clock;
    this.manual = options.manual;
    // A person, too, may let years pass at one click.
    this.longestTimeout = options.passesYears || options.manual ? Infinity : undefined;
    this.recorder = new TraceRecorder(() => options.clock.now(), options.server.namespace);
    this.attempts = new AttemptTracker(options.patience);
    const usual = realEnvironment({ watch: WATCH_TIMEOUT }).timing;
    const isRecovering = (): boolean => this.#recoversUntil !== undefined;
    const timing: Environment["timing"] = {
      ...usual,
      get retry() {
        return isRecovering() ? RECOVERY_BACKOFF : usual.retry;
      },
      get taskRetry() {
        return isRecovering() ? RECOVERY_BACKOFF : usual.taskRetry;
      },
    };
    this.environment = {
      wallTime: () => options.clock.now() + this.#wallOffset,
      random: createSeededRandom(1),
      newId: options.newId,
      timing,
    };
  }

  readonly injectFault: FaultInjector = (kind, place) => {
    const fault = this.armedFaults.pass(kind) ?? this.#options.faultAt?.(kind);
    if (fault === undefined) return false;
    this.recorder.note("!", `${fault}: ${place()}`);
    this.#beginRecovery();
    return true;
  };

  async startProcess(): Promise<void> {
    if (this.#processes.length > 0) this.recorder.note(" ", "a new process starts");
    const { server, createControllers, crds, logs, onControllers } = this.#options;
    this.process = new ControllerProcess(this, await server.connect(), logs);
    this.#processes.push(this.process);
    this.controllers = await this.process.start({
      createControllers,
      installCrds: (controllers) => {
        onControllers?.(controllers);
        return server.install(collectCrds(controllers, crds), controllers);
      },
      namespace: server.servedNamespace,
    });
  }

  /** Ends the current process, gracefully or as `kill -9` would, and does not start another. */
  async stopProcess(how: "restart" | "crash"): Promise<void> {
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

  /** Ends the test: kills every process, aborts their tasks and closes the connection to the server. */
  async stop(): Promise<void> {
    for (const process of this.#processes.splice(0)) process.dispose();
    this.process = undefined;
    this.fail(new Error("The controllers have been stopped. Start new ones."));
    await this.server.close?.();
    await drainMicrotasks();
  }

  /**
   * Runs everything that can happen without moving the clock. Watches and writes that a fault has delayed go on only if
   * `catchUp` is true.
   *
   * `quietAt` is the connection's `traffic` when nothing was last in flight. It saves asking a real server again, and
   * may be given only if the test has written nothing since.
   */
  async settle(catchUp: boolean = true, quietAt?: number): Promise<void> {
    const isBusy = (process: ControllerProcess | undefined): Promise<boolean> | false | undefined =>
      process &&
      (process.connection.pending > 0 || process.connection.traffic !== quietAt) &&
      this.server.isBusy?.(process);
    this.#steps = 0;
    for (;;) {
      await drainMicrotasks();
      if (this.#failure) throw this.#failure.error;
      // A task that writes through its operator's connection, and not `kube`, seems to do real work while its write is slow.
      if (this.#delayed.some(({ what }) => what === "write") && this.attempts.hasRealWork) {
        this.#catchUp();
        continue;
      }
      const resumed = this.attempts.resumeOne();
      if (resumed) await resumed;
      else if (this.process?.isDead()) await this.startProcess();
      else if (this.clock.ringNext(Math.max(this.clock.now(), this.#recoversUntil ?? 0))) this.afterStep();
      else if (await isBusy(this.process)) continue;
      else if (this.#restore) this.#restoreStore(this.#restore);
      else if (catchUp && this.#delayed.length > 0) this.#catchUp();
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
      quietAt = this.process?.connection.traffic;
      const answer = await probe?.();
      if (answer !== undefined) return answer;
    } while (this.clock.ringNext(limit));
    this.clock.moveTo(limit);
    return undefined;
  }

  /**
   * Works like `advance`, but also gives a real server real time, because its garbage collector does not follow the
   * test's clock.
   */
  async waitFor<T>(limit: number, probe: () => T | undefined | Promise<T | undefined>): Promise<T | undefined> {
    const { patience } = this.#options;
    let answer = await this.advance(limit, probe);
    if (!this.server.isBusy) return answer;
    for (const deadline = performance.now() + patience; answer === undefined && performance.now() < deadline; ) {
      await delay(REAL_POLL);
      answer = await this.advance(limit, probe);
    }
    return answer;
  }

  /** Counts a step towards the limit, and checks the invariants. */
  afterStep(committed?: CommittedStep): void {
    if (committed) this.onStep?.(committed);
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

  get hasFailed(): boolean {
    return this.#failure !== undefined;
  }

  /**
   * Fails the test. The process is killed at once, so that the trace ends where things went wrong. Every later call of
   * `settle` throws the error.
   */
  fail(error: unknown): void {
    this.#failure ??= { error };
    this.process?.crash();
  }

  waitForCatchUp(what: "watch" | "write"): Promise<void> {
    return new Promise((resume) => this.#delayed.push({ what, resume }));
  }

  loseNextWrites(): void {
    this.#restore ??= this.server.backUp?.();
  }

  stepClock(): void {
    this.#wallOffset -= CLOCK_STEP;
  }

  async loseStatus(path: string): Promise<void> {
    const { rest } = this.server.client;
    const { status: _status, ...body } = await rest.request<KubeObject & { status: unknown }>({ path });
    await rest.request({ method: "PUT", path, body });
  }

  #restoreStore(restore: () => void): void {
    this.recorder.note("!", "the store is restored from its backup");
    this.#restore = undefined;
    this.#beginRecovery();
    restore();
  }

  #catchUp(): void {
    const delayed = this.#delayed.splice(0);
    if (delayed.some(({ what }) => what === "watch")) this.recorder.note(" ", "the watches catch up");
    if (delayed.some(({ what }) => what === "write")) this.recorder.note(" ", "the slow writes arrive");
    this.#beginRecovery();
    for (const { resume } of delayed) resume();
  }

  #beginRecovery(): void {
    this.#recoversUntil = this.clock.now() + RECOVERY_PERIOD;
  }
}

/** Resolves once no microtask is left, and before any I/O or real timer has had a turn. */
async function drainMicrotasks(): Promise<void> {
  // A tick that is requested from within a microtask runs after all microtasks.
  await Promise.resolve();
  await new Promise((resolve) => nextTick(resolve));
}

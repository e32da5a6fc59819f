import type { StateValue } from "xstate";
import type { Task } from "../../core/chart/chart.ts";
import { type CompiledController, getCompiled } from "../../core/controller.ts";
import type { Cache } from "../../kube/cache/cache.ts";
import type { Connection } from "../../kube/transport/connection.ts";
import type { Clock, Environment } from "../../kube/time.ts";
import type { KubeObject } from "../../resource/object.ts";
import type { Work } from "../../resource/task.ts";
import type { CommittedStep } from "../../runtime/context.ts";
import { type Runtime, startRuntime } from "../../runtime/runtime.ts";
import type { AttemptTracker } from "./tasks/attempts.ts";
import type { FaultInjector } from "./faults.ts";
import type { TraceRecorder } from "./trace/recorder.ts";
import type { LogRouter } from "./trace/log-router.ts";
import type { VirtualClock } from "./clock.ts";
import type { ControllerFactory } from "./controller-factory.ts";
import type { TaskMocks } from "./tasks/task-mocks.ts";
import { type WorkHost, trackWork } from "./tasks/track-work.ts";
import { type FaultEffects, FaultyConnection } from "./faulty-connection.ts";

/** Lets a person stand in for whatever may reach outside the cluster. With it, no custom action runs. */
export interface ManualControl {
  /** Returns what an attempt runs in place of `work`. The harness does not wait for it until it calls `work`. */
  interceptWork(controller: CompiledController, task: Task, object: KubeObject, work: Work): Work;
  onStep(committed: CommittedStep): void;
}

/** What a process uses of the harness. All of it outlasts the process. */
export interface ProcessHost extends FaultEffects {
  readonly clock: VirtualClock;
  readonly environment: Omit<Environment, "clock">;
  readonly attempts: AttemptTracker;
  readonly mocks: TaskMocks;
  readonly recorder: TraceRecorder;
  readonly manual: ManualControl | undefined;
  /** The longest wait that the runtime makes in one piece, if not its own. */
  readonly longestTimeout: number | undefined;
  /** Called after each step of a machine. */
  afterStep(committed: CommittedStep): void;
  readonly onLog: ((text: string) => void) | undefined;
  fail(error: unknown): void;
}

interface ProcessStart {
  createControllers: ControllerFactory;
  installCrds(this: void, controllers: readonly CompiledController[]): void | Promise<void>;
  /** The only namespace that the controllers serve, if there is one. */
  namespace: string | undefined;
}

/**
 * One simulated process of the controllers, from its start to its shutdown or crash. It runs the real runtime, with a
 * connection, a clock and tasks that a crash cuts off.
 */
export class ControllerProcess implements WorkHost {
  readonly attempts: AttemptTracker;
  readonly recorder: TraceRecorder;
  readonly injectFault: FaultInjector;
  readonly clock: Clock;
  readonly connection: FaultyConnection;
  /** The state of each machine by its object's UID, whether or not that state is stored. */
  readonly states: Map<string, StateValue> = new Map();
  readonly isDead = (): boolean => this.#isDead;
  hasStarted: boolean = false;
  readonly #host: ProcessHost;
  readonly #logging: ReturnType<LogRouter["open"]>;
  #runtime: Runtime | undefined;
  #isDead: boolean = false;
  #hasStreams: boolean = false;
  /**
   * Aborts when the process ends. Like those in `#taskAborts`, it is created only on demand, because aborting is costly
   * compared with a simulated run.
   */
  #lifetime: AbortController | undefined;
  readonly #taskAborts: Set<AbortController> = new Set();

  constructor(host: ProcessHost, connection: Connection, logs: LogRouter) {
    ({ attempts: this.attempts, recorder: this.recorder, injectFault: this.injectFault } = host);
    this.#host = host;
    this.#logging = logs.open((text) => {
      host.recorder.note(" ", text);
      host.onLog?.(text);
    });
    this.clock = { ...host.clock.scheduler(() => !this.#isDead), longestTimeout: host.longestTimeout };
    this.connection = new FaultyConnection(connection, host, {
      note: (text) => host.recorder.note(" ", text),
      crash: () => this.crash(),
    });
  }

  get caches(): Cache[] {
    return this.#runtime?.caches() ?? [];
  }

  async start({ createControllers, installCrds, namespace }: ProcessStart): Promise<CompiledController[]> {
    const host = this.#host;
    const { log } = this.#logging;
    const lifetime = (): AbortController => (this.#lifetime ??= new AbortController());
    const context = {
      connection: this.connection,
      log,
      metrics: undefined,
      get signal(): AbortSignal {
        return lifetime().signal;
      },
    };
    const controllers = await createControllers(context, this.clock);
    const compiled = controllers.map(getCompiled);
    await installCrds(compiled);
    this.#runtime = startRuntime(controllers, {
      connection: this.connection,
      log,
      buildId: createControllers.buildId,
      scope: { namespaces: namespace === undefined ? undefined : [namespace] },
      environment: { ...host.environment, clock: this.clock },
      onStep: (committed) => {
        if (this.#isDead) return;
        const { checkpoint } = committed.step.progress;
        if (checkpoint) this.states.set(committed.object.metadata.uid, checkpoint.state);
        this.recorder.recordStep(committed);
        host.manual?.onStep(committed);
        host.afterStep(committed);
      },
      replaceWork: (controller, task, object) => {
        this.#hasStreams ||= task.work.type !== "promise";
        const tracked = trackWork(this, task, object, host.mocks.find(controller, task));
        return host.manual?.interceptWork(controller, task, object, tracked) ?? tracked;
      },
      skipsActions: host.manual !== undefined,
    });
    this.#runtime.started.then(
      () => (this.hasStarted = true),
      (error: unknown) => host.fail(error),
    );
    return compiled;
  }

  /** Shuts the runtime down gracefully, and resolves once the tasks that this aborts have settled. */
  async shutDown(): Promise<void> {
    await this.#runtime?.stop(0);
  }

  crash(): void {
    if (this.#isDead) return;
    this.#isDead = true;
    this.states.clear();
    this.connection.close();
    this.#logging.close();
    // The timers and sockets of callbacks and of an operator would die with a real process, so they are ended here.
    if (this.#hasStreams) void this.#runtime?.stop(0);
    this.#lifetime?.abort();
  }

  /** At the end of a test, aborts the tasks that a crash left running, so that they end what they have started. */
  dispose(): void {
    this.crash();
    for (const controller of this.#taskAborts) controller.abort();
  }

  hideCrash(signal: AbortSignal): AbortSignal {
    if (signal.aborted && !this.#isDead) return signal;
    const controller = new AbortController();
    this.#taskAborts.add(controller);
    signal.addEventListener("abort", () => {
      if (this.#isDead) return;
      this.#taskAborts.delete(controller);
      controller.abort(signal.reason);
    });
    return controller.signal;
  }
}

import type { SchedulerLike } from "rxjs";
import type { StateValue } from "xstate";
import { type CompiledController, getCompiled } from "../../core/controller.ts";
import type { Cache } from "../../kube/cache/cache.ts";
import type { Connection } from "../../kube/transport/connection.ts";
import { type Runtime, startRuntime } from "../../runtime/runtime.ts";
import type { Activity } from "./activity.ts";
import { crdsOf } from "./crds.ts";
import type { Strikes } from "./faults.ts";
import type { Journal } from "./journal.ts";
import type { Logs } from "./logs.ts";
import type { Harness } from "./harness.ts";
import { type WorkHost, watchedWork } from "./watched-work.ts";
import { Wire } from "./wire.ts";

/** One life of the controllers: the real runtime, which reaches the world only by ways that a crash cuts. */
export class Process implements WorkHost {
  readonly activity: Activity;
  readonly journal: Journal;
  readonly strikes: Strikes;
  readonly clock: SchedulerLike;
  readonly wire: Wire;
  /** By UID, where each machine is, whether or not that is stored. */
  readonly states: Map<string, StateValue> = new Map();
  readonly isDead = (): boolean => this.#isDead;
  hasStarted: boolean = false;
  readonly #rig: Harness;
  readonly #logging: ReturnType<Logs["open"]>;
  #runtime: Runtime | undefined;
  #isDead: boolean = false;
  #hasStreams: boolean = false;
  /** Made only on demand, as are the shields, since aborting is costly beside a simulated run. */
  #lifetime: AbortController | undefined;
  readonly #shields: Set<AbortController> = new Set();

  constructor(rig: Harness, connection: Connection) {
    ({ activity: this.activity, journal: this.journal, strikes: this.strikes } = rig);
    this.#rig = rig;
    this.#logging = rig.plan.logs.open((text) => rig.journal.note(" ", text));
    this.clock = rig.clock.scheduler(() => !this.#isDead);
    this.wire = new Wire(connection, {
      strikes: rig.strikes,
      note: (text) => rig.journal.note(" ", text),
      crash: () => this.crash(),
      lag: () => rig.lag(),
      loseStatus: (path) => rig.loseStatus(path),
      loseNextWrites: () => rig.loseNextWrites(),
      stepClock: () => rig.stepClock(),
    });
  }

  get caches(): Cache[] {
    return this.#runtime?.caches() ?? [];
  }

  async start(): Promise<CompiledController[]> {
    const rig = this.#rig;
    const { ground, cast, crds } = rig.plan;
    const { log } = this.#logging;
    const lifetime = (): AbortController => (this.#lifetime ??= new AbortController());
    const context = {
      connection: this.wire,
      log,
      metrics: undefined,
      get signal(): AbortSignal {
        return lifetime().signal;
      },
    };
    const controllers = await cast(context, this.clock);
    const compiled = controllers.map(getCompiled);
    await ground.install(crdsOf(compiled, crds), compiled);
    this.#runtime = startRuntime(controllers, {
      connection: this.wire,
      log,
      scope: { namespaces: ground.served === undefined ? undefined : [ground.served] },
      environment: { ...rig.environment, clock: this.clock },
      onStep: (committed) => {
        if (this.#isDead) return;
        const { checkpoint } = committed.step.progress;
        if (checkpoint) this.states.set(committed.object.metadata.uid, checkpoint.state);
        this.journal.hear(committed);
        rig.check();
      },
      replaceWork: (controller, task, object) => {
        this.#hasStreams ||= task.work.type !== "promise";
        return watchedWork(this, task, object, rig.casting.rolesOf(controller, task));
      },
    });
    this.#runtime.started.then(
      () => (this.hasStarted = true),
      (error: unknown) => rig.fail(error),
    );
    return compiled;
  }

  /** Resolves once the tasks that it aborts have settled. */
  async shutDown(): Promise<void> {
    await this.#runtime?.stop(0);
  }

  crash(): void {
    if (this.#isDead) return;
    this.#isDead = true;
    this.states.clear();
    this.wire.close();
    this.#logging.close();
    // The timers and sockets of callbacks, and of an operator, would die with a real process.
    if (this.#hasStreams) void this.#runtime?.stop(0);
    this.#lifetime?.abort();
  }

  /** Tells the tasks of a crashed process at last, so that they end what they have started. */
  bury(): void {
    this.crash();
    for (const shield of this.#shields) shield.abort();
  }

  shield(signal: AbortSignal): AbortSignal {
    if (signal.aborted && !this.#isDead) return signal;
    const shield = new AbortController();
    this.#shields.add(shield);
    signal.addEventListener("abort", () => {
      if (this.#isDead) return;
      this.#shields.delete(shield);
      shield.abort(signal.reason);
    });
    return shield.signal;
  }
}

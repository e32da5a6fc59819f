import type { Logger } from "pino";
import type { Task } from "../core/chart/chart.ts";
import type { HistoryEntry } from "../core/checkpoint/checkpoint.ts";
import type { CompiledController } from "../core/controller.ts";
import type { Step } from "../core/step/step.ts";
import type { ServiceAccountReader } from "../kube/client/service-account-reader.ts";
import type { CachingClient } from "../kube/cache/caching-client.ts";
import type { Environment } from "../kube/time.ts";
import type { KubeObject } from "../resource/object.ts";
import type { Work } from "../resource/task.ts";
import type { Metrics } from "./observability/metrics.ts";
import type { DedupLogger } from "./observability/dedup-logger.ts";
import type { EventRecorder } from "./observability/event-recorder.ts";
import type { Scope } from "./scope.ts";
import type { Tracing } from "./tracing/tracing.ts";

/** A step that an actor has committed, whether or not it was stored. */
export interface CommittedStep {
  controller: CompiledController;
  object: KubeObject;
  step: Step;
  /** The transitions of this step alone. They are reported at once, also while the write of the checkpoint is deferred. */
  transitions: HistoryEntry[];
}

/** The time during which this process holds its Lease. */
export interface Leadership {
  /** Resolves once the process has acquired the Lease. */
  readonly begun: Promise<void>;
  /** This reads the clock, so it is true at once in a process that wakes from a suspend after its deadline. */
  isOver(): boolean;
}

/** What all the controllers of one process share. A class takes only the members that it uses, with `Pick`. */
export interface RuntimeContext {
  client: CachingClient;
  accounts: ServiceAccountReader;
  environment: Environment;
  scope: Scope;
  /** Differs between any two builds or sets of options. Without it, a restart skips no re-check. */
  buildId: string | undefined;
  /** Absent if the process needs no Lease. */
  lease: Leadership | undefined;
  log: Logger;
  dedupLog: DedupLogger;
  recorder: EventRecorder;
  metrics: Metrics | undefined;
  tracing: Tracing | undefined;
  onStep: ((committed: CommittedStep) => void) | undefined;
  replaceWork: ((controller: CompiledController, task: Task, object: KubeObject) => Work) | undefined;
  /** Set in a simulation that must not reach outside, since nothing says what a custom action does. */
  skipsActions: boolean | undefined;
  /** Aborted when shutdown begins: no new work is taken. */
  stopping: AbortSignal;
  /** Aborted when shutdown ends: every request is cut off. */
  stopped: AbortSignal;
}

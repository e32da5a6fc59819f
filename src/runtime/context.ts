import type { Logger } from "pino";
import type { Task } from "../core/chart/chart.ts";
import type { HistoryEntry } from "../core/checkpoint/checkpoint.ts";
import type { CompiledController } from "../core/controller.ts";
import type { Step } from "../core/step/step.ts";
import type { ServiceAccountReader } from "../kube/client/service-account-reader.ts";
import type { CacheReader } from "../kube/cache/cache.ts";
import type { CachingClient } from "../kube/cache/caching-client.ts";
import type { Environment } from "../kube/time.ts";
import type { KubeObject } from "../resource/object.ts";
import type { Work } from "../resource/task.ts";
import type { DependentCaches } from "./dependents/dependent-caches.ts";
import type { Metrics } from "./observability/metrics.ts";
import type { DedupLogger } from "./observability/dedup-logger.ts";
import type { CrossNamespaceChildren } from "./dependents/cross-namespace-children.ts";
import type { EventRecorder } from "./observability/event-recorder.ts";
import type { RepeatCounter } from "./actor/repeat-counter.ts";
import type { CrdPreflight } from "./status/crd-preflight.ts";
import type { Scope } from "./scope.ts";
import type { PriorityWorkQueue } from "./priority-work-queue.ts";

/** A step that an actor has committed, whether or not it was stored. */
export interface CommittedStep {
  controller: CompiledController;
  object: KubeObject;
  step: Step;
  /** Those of this step alone. A lap's are told as they happen, though its effects wait for its end. */
  transitions: HistoryEntry[];
}

/** A process's hold on its Lease. */
export interface Leadership {
  /** Resolves once it may act. */
  readonly begun: Promise<void>;
  /** Looks at the clock, so it is true at once in a process that wakes after its time. */
  isOver(): boolean;
}

/** What all the controllers of one process share. */
export interface RuntimeContext {
  client: CachingClient;
  accounts: ServiceAccountReader;
  environment: Environment;
  scope: Scope;
  /** Absent if the process needs no Lease. */
  lease: Leadership | undefined;
  log: Logger;
  dedupLog: DedupLogger;
  recorder: EventRecorder;
  metrics: Metrics | undefined;
  onStep: ((committed: CommittedStep) => void) | undefined;
  replaceWork: ((controller: CompiledController, task: Task, object: KubeObject) => Work) | undefined;
  /** Aborted when shutdown begins: no new work is taken. */
  stopping: AbortSignal;
  /** Aborted when shutdown ends: every request is cut off. */
  stopped: AbortSignal;
}

/** What all the actors of one controller share. */
export interface ControllerContext extends RuntimeContext {
  controller: CompiledController;
  primaries: CacheReader;
  dependents: DependentCaches;
  preflight: CrdPreflight;
  crossNamespace: CrossNamespaceChildren;
  repeats: RepeatCounter;
  /** A pass makes one request at a time, so these also limit the controller's writes. */
  reconcileQueue: PriorityWorkQueue;
  taskQueue: PriorityWorkQueue;
}

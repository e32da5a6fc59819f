import type { Logger } from "pino";
import type { Task } from "../core/chart/chart.ts";
import type { HistoryEntry } from "../core/checkpoint/checkpoint.ts";
import type { Compiled } from "../core/controller.ts";
import type { Step } from "../core/step/step.ts";
import type { Accounts } from "../kube/client/service-account-reader.ts";
import type { Cached } from "../kube/cache/cache.ts";
import type { Store } from "../kube/cache/caching-client.ts";
import type { Environment } from "../kube/time.ts";
import type { KubeObject } from "../resource/object.ts";
import type { Work } from "../resource/task.ts";
import type { DependentCaches } from "./dependents/dependent-caches.ts";
import type { Metrics } from "./observability/metrics.ts";
import type { Notices } from "./observability/dedup-logger.ts";
import type { CrossNamespaceChildren } from "./dependents/cross-namespace-children.ts";
import type { Recorder } from "./observability/event-recorder.ts";
import type { RepeatCounter } from "./actor/repeat-counter.ts";
import type { Room } from "./status/crd-preflight.ts";
import type { Scope } from "./scope.ts";
import type { Slots } from "./priority-work-queue.ts";

/** A step that an actor has committed, whether or not it was stored. */
export interface Committed {
  controller: Compiled;
  object: KubeObject;
  step: Step;
  /** Those of this step alone. A lap's are told as they happen, though its effects wait for its end. */
  transitions: HistoryEntry[];
}

/** A process's hold on its Lease. */
export interface Tenure {
  /** Resolves once it may act. */
  readonly begun: Promise<void>;
  /** Looks at the clock, so it is true at once in a process that wakes after its time. */
  isOver(): boolean;
}

/** What all the controllers of one process share. */
export interface Services {
  store: Store;
  accounts: Accounts;
  environment: Environment;
  scope: Scope;
  /** Absent if the process needs no Lease. */
  lease: Tenure | undefined;
  log: Logger;
  notices: Notices;
  recorder: Recorder;
  metrics: Metrics | undefined;
  onStep: ((committed: Committed) => void) | undefined;
  workOf: ((controller: Compiled, task: Task, object: KubeObject) => Work) | undefined;
  /** Aborted when shutdown begins: no new work is taken. */
  stopping: AbortSignal;
  /** Aborted when shutdown ends: every request is cut off. */
  stopped: AbortSignal;
}

/** What all the actors of one controller share. */
export interface Stage extends Services {
  controller: Compiled;
  primaries: Cached;
  dependents: DependentCaches;
  room: Room;
  crossNamespace: CrossNamespaceChildren;
  repeats: RepeatCounter;
  /** A pass makes one request at a time, so these also limit the controller's writes. */
  passes: Slots;
  tasks: Slots;
}

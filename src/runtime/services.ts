import type { Logger } from "pino";
import type { Task } from "../core/chart.ts";
import type { HistoryEntry } from "../core/checkpoint.ts";
import type { Compiled } from "../core/controller.ts";
import type { Step } from "../core/step.ts";
import type { Accounts } from "../kube/accounts.ts";
import type { Cache } from "../kube/cache.ts";
import type { Store } from "../kube/store.ts";
import type { Environment } from "../kube/time.ts";
import type { KubeObject } from "../resource/object.ts";
import type { Work } from "../resource/task.ts";
import type { DependentCaches } from "./dependents.ts";
import type { Metrics } from "./metrics.ts";
import type { Notices } from "./notices.ts";
import type { Recorder } from "./recorder.ts";
import type { Room } from "./room.ts";
import type { Slots } from "./slots.ts";

/** A step that an actor has committed, whether or not it was stored. */
export interface Committed {
  controller: Compiled;
  object: KubeObject;
  step: Step;
  /** Those of this step alone. A lap's are told as they happen, though its effects wait for its end. */
  transitions: HistoryEntry[];
}

/** What all the controllers of one process share. */
export interface Services {
  store: Store;
  accounts: Accounts;
  environment: Environment;
  /** The only namespace whose resources, children and watched objects are cached, unless a watch names another. */
  namespace: string | undefined;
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
  primaries: Cache;
  dependents: DependentCaches;
  room: Room;
  /** A pass makes one request at a time, so these also limit the controller's writes. */
  passes: Slots;
  tasks: Slots;
}

import type { CompiledController } from "../core/controller.ts";
import type { CacheReader } from "../kube/cache/cache.ts";
import type { RepeatCounter } from "./actor/repeat-counter.ts";
import type { RuntimeContext } from "./context.ts";
import type { CrossNamespaceChildren } from "./dependents/cross-namespace-children.ts";
import type { DependentCaches } from "./dependents/dependent-caches.ts";
import type { Outbox } from "./messages/outbox.ts";
import type { Permits } from "./permits/permits.ts";
import type { PriorityWorkQueue } from "./priority-work-queue.ts";
import type { CrdPreflight } from "./status/crd-preflight.ts";

/** What all the actors of one controller share. A class takes only the members that it uses, with `Pick`. */
export interface ControllerContext extends RuntimeContext {
  controller: CompiledController;
  /** The cache of the controller's own kind. */
  primaries: CacheReader;
  dependents: DependentCaches;
  preflight: CrdPreflight;
  crossNamespace: CrossNamespaceChildren;
  /** Absent if the controller has no `sends`. */
  outbox: Outbox | undefined;
  /** Absent if no controller of the process has a permit. */
  permits: Permits | undefined;
  repeats: RepeatCounter;
  /** A reconcile makes one request at a time, so this queue also limits how many writes are under way. */
  reconcileQueue: PriorityWorkQueue;
  taskQueue: PriorityWorkQueue;
}

import { createRequire } from "node:module";
import type { Counter, Gauge, Histogram, Registry } from "prom-client";
import type { StateHealth } from "../../core/status/health.ts";
import type { QueueMeter, PriorityWorkQueue } from "../priority-work-queue.ts";

export type QueueName = "reconciles" | "tasks";

/** One innermost active state of one object. */
export interface ActiveState {
  state: string;
  health: StateHealth;
  /** When it was entered. */
  since: number;
}

/** What the gauges say about one controller at this moment. */
export interface ControllerGauges extends Record<QueueName, PriorityWorkQueue | undefined> {
  controller: string;
  kind: string;
  objects: ActiveState[];
}

/**
 * The runtime's series, and the registry that an operator adds its own to. No series has a label per object.
 * Where controller-runtime has a series, ours has its name and labels.
 */
export interface Metrics {
  registry: Registry;
  transitions: Counter<"controller" | "state">;
  stateSeconds: Histogram<"controller" | "state">;
  taskSeconds: Histogram<"controller" | "task" | "outcome">;
  taskFailures: Counter<"controller" | "task">;
  statusWrites: Counter<"controller">;
  writeConflicts: Counter<"controller" | "target">;
  requests: Counter<"code" | "method" | "host">;
  requestSeconds: Histogram<"verb" | "host">;
  watchRestarts: Counter<"kind" | "reason">;
  leading: Gauge<"name">;
  /** Registers a gauge that only some processes have. */
  createGauge<T extends string>(this: void, name: string, help: string, ...labelNames: T[]): Gauge<T>;
  reconcileEnded(controller: string, seconds: number, failed: boolean): void;
  createQueueMeter(controller: string, queue: QueueName): QueueMeter;
  setGauges(controllers: readonly ControllerGauges[], now: number): void;
}

const QUICK = [0.005, 0.025, 0.1, 0.25, 1, 5, 30];
const SLOW = [0.01, 0.05, 0.25, 1, 5, 30, 120, 600];
const LONG = [1, 10, 60, 600, 3600, 21_600, 86_400];

/** Loads prom-client, which a process that serves no metrics never pays for. */
export async function createMetrics(): Promise<Metrics> {
  const prom = await import("prom-client");
  const { version } = createRequire(import.meta.url)("kubactor/package.json") as { version: string };
  const registry = new prom.Registry();
  const registers = [registry];
  prom.collectDefaultMetrics({ register: registry });
  const counter = <T extends string>(name: string, help: string, ...labelNames: T[]): Counter<T> =>
    new prom.Counter({ name, help, labelNames, registers });
  const gauge = <T extends string>(name: string, help: string, ...labelNames: T[]): Gauge<T> =>
    new prom.Gauge({ name, help, labelNames, registers });
  const histogram = <T extends string>(
    name: string,
    help: string,
    buckets: number[],
    ...labelNames: T[]
  ): Histogram<T> => new prom.Histogram({ name, help, buckets, labelNames, registers });

  gauge("kubactor_build_info", "Tells kubactor's series from those of controller-runtime.", "version").set(
    { version },
    1,
  );
  const where = ["controller", "kind", "state", "health"] as const;
  const objects = gauge("kubactor_objects", "Objects in each innermost state.", ...where);
  const longest = gauge("kubactor_state_longest_seconds", "The longest that one of them has been there.", ...where);
  const depth = gauge("workqueue_depth", "Jobs that wait for their turn.", "name", "controller");
  const adds = counter("workqueue_adds_total", "Jobs that have been queued.", "name", "controller");
  const waits = histogram("workqueue_queue_duration_seconds", "How long a job waited.", SLOW, "name", "controller");
  const workers = gauge("controller_runtime_active_workers", "Tasks that are running.", "controller");
  const limit = gauge("controller_runtime_max_concurrent_reconciles", "How many tasks may run at once.", "controller");
  const reconciles = counter("controller_runtime_reconcile_total", "Reconciles of an object.", "controller", "result");
  const errors = counter("controller_runtime_reconcile_errors_total", "Reconciles that failed.", "controller");
  const reconcileSeconds = histogram(
    "controller_runtime_reconcile_time_seconds",
    "How long a reconcile took.",
    QUICK,
    "controller",
  );
  const toQueueLabels = (controller: string, queue: QueueName): { name: string; controller: string } => ({
    name: queue === "reconciles" ? controller : `${controller}/tasks`,
    controller,
  });

  return {
    registry,
    transitions: counter(
      "kubactor_transitions_total",
      "Transitions, by the state that they led to.",
      "controller",
      "state",
    ),
    stateSeconds: histogram("kubactor_state_duration_seconds", "How long a state lasted.", LONG, "controller", "state"),
    taskSeconds: histogram(
      "kubactor_task_duration_seconds",
      "How long an attempt took.",
      SLOW,
      "controller",
      "task",
      "outcome",
    ),
    taskFailures: counter("kubactor_task_failures_total", "Attempts of a task that failed.", "controller", "task"),
    statusWrites: counter("kubactor_status_writes_total", "Writes of a resource's status.", "controller"),
    writeConflicts: counter(
      "kubactor_write_conflicts_total",
      "Waits because another writer keeps undoing a checkpoint, a status or a child.",
      "controller",
      "target",
    ),
    requests: counter("rest_client_requests_total", "Requests to the API server.", "code", "method", "host"),
    requestSeconds: histogram(
      "rest_client_request_duration_seconds",
      "How long an answer took.",
      QUICK,
      "verb",
      "host",
    ),
    watchRestarts: counter(
      "kubactor_watch_restarts_total",
      "Watches that failed, or had to list again.",
      "kind",
      "reason",
    ),
    leading: gauge("leader_election_master_status", "1 while this process holds the Lease, and else 0.", "name"),
    createGauge: gauge,
    reconcileEnded(controller, seconds, failed) {
      reconciles.inc({ controller, result: failed ? "error" : "success" });
      errors.inc({ controller }, Number(failed));
      reconcileSeconds.observe({ controller }, seconds);
    },
    createQueueMeter(controller, queue) {
      const labels = toQueueLabels(controller, queue);
      return () => {
        adds.inc(labels);
        return waits.startTimer(labels);
      };
    },
    setGauges(controllers, now) {
      objects.reset();
      longest.reset();
      for (const gauges of controllers) {
        const { controller, kind, tasks } = gauges;
        for (const { state, health, since, count } of groupByStateAndHealth(gauges.objects)) {
          objects.set({ controller, kind, state, health }, count);
          longest.set({ controller, kind, state, health }, Math.max(0, now - since) / 1000);
        }
        for (const queue of ["reconciles", "tasks"] as const) {
          depth.set(toQueueLabels(controller, queue), gauges[queue]?.waiting ?? 0);
        }
        workers.set({ controller }, tasks?.running ?? 0);
        limit.set({ controller }, tasks?.limit ?? 0);
      }
    },
  };
}

/** One entry for each state and health, with the earliest `since`. */
function groupByStateAndHealth(all: readonly ActiveState[]): Iterable<ActiveState & { count: number }> {
  const groups = new Map<string, ActiveState & { count: number }>();
  for (const one of all) {
    const key = `${one.health} ${one.state}`;
    const { count = 0, since = Infinity } = groups.get(key) ?? {};
    groups.set(key, { ...one, count: count + 1, since: Math.min(since, one.since) });
  }
  return groups.values();
}

import type { Counter, Histogram, Registry } from "prom-client";

/** The runtime's series, and the registry that an operator adds its own to. No series has a label per object. */
export interface Metrics {
  registry: Registry;
  transitions: Counter<"controller" | "state">;
  taskSeconds: Histogram<"controller" | "task" | "outcome">;
  statusWrites: Counter<"controller">;
}

/** Loads prom-client, which a process that serves no metrics never pays for. */
export async function createMetrics(): Promise<Metrics> {
  const { Counter, Histogram, Registry, collectDefaultMetrics } = await import("prom-client");
  const registry = new Registry();
  const registers = [registry];
  collectDefaultMetrics({ register: registry });
  return {
    registry,
    transitions: new Counter({
      name: "kubactor_transitions_total",
      help: "Transitions, by the state that they led to.",
      labelNames: ["controller", "state"],
      registers,
    }),
    taskSeconds: new Histogram({
      name: "kubactor_task_duration_seconds",
      help: "How long one attempt of a task took.",
      labelNames: ["controller", "task", "outcome"],
      buckets: [0.01, 0.05, 0.25, 1, 5, 30, 120, 600],
      registers,
    }),
    statusWrites: new Counter({
      name: "kubactor_status_writes_total",
      help: "Writes of a resource's status.",
      labelNames: ["controller"],
      registers,
    }),
  };
}

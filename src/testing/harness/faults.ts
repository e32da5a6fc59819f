/** The kinds of fault that `explore` can inject. */
export const FAULT_KINDS = [
  "crash-before-write",
  "crash-after-write",
  "crash-before-task",
  "crash-after-task",
  "lost-request",
  "lost-answer",
  "conflict",
  "stale-cache",
  "missed-event",
  "lost-status",
  "restored-store",
  "clock-step",
] as const;

export type FaultKind = (typeof FAULT_KINDS)[number];

/**
 * The faults that a test has to ask for. They lose time or stored data, and so change the end state of even a correct
 * controller.
 */
export const OPTIONAL_FAULTS: readonly FaultKind[] = ["restored-store", "clock-step"];

/** A fault at one point of a run. For example, `conflict@2` hits the second write that could meet a conflict. */
export type Fault = `${FaultKind}@${number}`;

/**
 * Called at each point where a fault could happen, to decide whether it does. `place` describes the point for the
 * trace.
 */
export type FaultInjector = (kind: FaultKind, place: () => string) => boolean;

/**
 * Returns a promise that never settles, for the code of a crashed process to wait on. Each call makes a new one, so
 * that the waiting code can be garbage collected.
 */
export function never(): Promise<never> {
  return new Promise(() => {});
}

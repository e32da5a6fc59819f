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

/** These change what even a sound controller ends with, since time and stored data are lost. A test has to ask for them. */
export const OPTIONAL_FAULTS: readonly FaultKind[] = ["restored-store", "clock-step"];

/** A fault at one point of a run: `conflict@2` strikes the second write that could meet a conflict. */
export type Fault = `${FaultKind}@${number}`;

/** Asked at each point where a fault could strike. `place` describes the point. */
export type Strikes = (kind: FaultKind, place: () => string) => boolean;

/** What a dead process waits for. Each is a new promise, so that those who wait for it can be collected. */
export function never(): Promise<never> {
  return new Promise(() => {});
}

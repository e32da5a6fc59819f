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
] as const;

export type FaultKind = (typeof FAULT_KINDS)[number];

/** A fault at one point of a run: `conflict@2` strikes the second write that could meet a conflict. */
export type Fault = `${FaultKind}@${number}`;

/** Asked at each point where a fault could strike. `place` describes the point. */
export type Strikes = (kind: FaultKind, place: () => string) => boolean;

/** What a dead process waits for. Each is a new promise, so that those who wait for it can be collected. */
export function never(): Promise<never> {
  return new Promise(() => {});
}

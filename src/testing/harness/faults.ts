/** The kinds of fault that `explore` and `fuzz` can inject. */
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
  "slow-start",
  "slow-task",
  "slow-write",
] as const;

export type FaultKind = (typeof FAULT_KINDS)[number];

/** These lose time or stored data, and so change the end state of even a correct controller. A test has to ask for them. */
export const LOSSY_FAULTS = ["restored-store", "clock-step"] as const satisfies FaultKind[];

/**
 * These change the order of concurrent work. They leave work unfinished when a method of the cluster resolves, which a
 * scenario has to be written for, so `explore` has to be asked for them.
 */
export const DELAYS = ["slow-start", "slow-task", "slow-write"] as const satisfies FaultKind[];

/** A fault at one point of a run. For example, `conflict@2` hits the second write that could meet a conflict. */
export type Fault = `${FaultKind}@${number}`;

export function kindOf(fault: Fault): FaultKind {
  return fault.slice(0, fault.indexOf("@")) as FaultKind;
}

/** The faults that a test has asked for with `inject`, and that have yet to happen. */
export class ArmedFaults {
  #armed: { fault: Fault; kind: FaultKind; pointsLeft: number }[] = [];

  add(fault: Fault): void {
    const [, kind, ordinal] = /^(.*)@([1-9]\d*)$/.exec(fault) ?? [];
    if (!FAULT_KINDS.includes(kind as FaultKind)) {
      throw new Error(
        `inject needs a fault and its point, such as "conflict@2", not "${fault}". The faults are: ${FAULT_KINDS.join(", ")}.`,
      );
    }
    this.#armed.push({ fault, kind: kind as FaultKind, pointsLeft: Number(ordinal) });
  }

  /** Counts a point of this kind, and returns the fault that happens there, if any. */
  pass(kind: FaultKind): Fault | undefined {
    if (this.#armed.length === 0) return undefined;
    const due = this.#armed.filter((armed) => armed.kind === kind && --armed.pointsLeft === 0);
    this.#armed = this.#armed.filter(({ pointsLeft }) => pointsLeft > 0);
    return due[0]?.fault;
  }

  clear(): void {
    this.#armed = [];
  }
}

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

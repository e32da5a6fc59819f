import { seeded } from "../harness/chance.ts";
import { FAULT_KINDS, type Fault, type FaultKind } from "../harness/faults.ts";

/** Decides, at each point that a run passes, whether the fault strikes there. */
export type Schedule = (point: Fault) => boolean;

/** The most faults in a seeded run. */
const MOST = 4;
/** Half of the later faults come within this many points of the one before, and so hit its recovery. */
const NEAR = 25;
/** Leaving a fault out removes the points of its recovery, so a later one is also sought this much earlier. */
const SHIFTS = [0, 1, 2, 3, -1];

export function kindOf(fault: Fault): FaultKind {
  return fault.slice(0, fault.indexOf("@")) as FaultKind;
}

export function checkKinds(kinds: readonly string[], option: string): void {
  const unknown = kinds.find((kind) => !FAULT_KINDS.includes(kind as FaultKind));
  if (unknown === undefined) return;
  throw new Error(`The option ${option} names no fault "${unknown}". The faults are: ${FAULT_KINDS.join(", ")}.`);
}

export function fixed(faults: readonly Fault[]): Schedule {
  return (point) => faults.includes(point);
}

/** Schedules of two to four faults, for a scenario that has `length` points of the kinds that are `allowed`. */
export function* randomSchedules(
  seed: number,
  length: number,
  allowed: (point: Fault) => boolean,
): Generator<Schedule, never> {
  const random = seeded(seed);
  const below = (limit: number): number => Math.floor(random() * limit);
  for (;;) {
    const count = 2 + below(MOST - 1);
    let place = below((length * 2) / count);
    const places = Array.from({ length: count }, (_, index) =>
      index === 0 ? place : (place += 1 + below(random() < 0.5 ? Math.min(NEAR, length) : length / count)),
    );
    let passed = 0;
    yield (point) => allowed(point) && places.includes(passed++);
  }
}

/** The schedules with one fault fewer. */
export function* shorter(faults: readonly Fault[]): Generator<Fault[]> {
  for (const shift of SHIFTS) {
    for (let dropped = 0; dropped < faults.length - (shift === 0 ? 0 : 1); dropped++) {
      const later = faults.slice(dropped + 1).map((fault): Fault => {
        const ordinal = Number(fault.slice(fault.indexOf("@") + 1));
        return `${kindOf(fault)}@${Math.max(1, ordinal - shift)}`;
      });
      yield [...faults.slice(0, dropped), ...later];
    }
  }
}

import { createSeededRandom } from "../harness/determinism.ts";
import { FAULT_KINDS, type Fault, type FaultKind, kindOf } from "../harness/faults.ts";

/** Decides, at each point that a run passes, whether the fault is injected there. */
export type Schedule = (point: Fault) => boolean;

/** The largest number of faults in a random schedule. */
const MAX_FAULTS = 4;
/**
 * Half of the later faults come within this many points of the previous fault, so that they hit the recovery from it.
 */
const NEAR = 25;
/**
 * Leaving a fault out also removes the points of the recovery from it, so the later faults are also tried this many
 * points earlier.
 */
const SHIFTS = [0, 1, 2, 3, -1];

export function checkKinds(kinds: readonly string[], option: string): void {
  const unknown = kinds.find((kind) => !FAULT_KINDS.includes(kind as FaultKind));
  if (unknown === undefined) return;
  throw new Error(`The option ${option} names no fault "${unknown}". The faults are: ${FAULT_KINDS.join(", ")}.`);
}

export function createFixedSchedule(faults: readonly Fault[]): Schedule {
  return (point) => faults.includes(point);
}

/** Keeps up to `count` points of each kind of fault, spread evenly over the run. The seed shifts them. */
export function samplePoints(points: readonly Fault[], count: number, seed: number): Fault[] {
  const random = createSeededRandom(seed);
  return FAULT_KINDS.flatMap((kind) => {
    const ofKind = points.filter((point) => kindOf(point) === kind);
    const length = Math.min(count, ofKind.length);
    const offset = random();
    return Array.from(
      { length },
      (_, index) => ofKind[Math.floor(((index + offset) * ofKind.length) / length)] as Fault,
    );
  });
}

/** Yields schedules of two to four faults, for a scenario with `length` points. */
export function* randomSchedules(seed: number, length: number): Generator<Schedule, never> {
  const random = createSeededRandom(seed);
  const below = (limit: number): number => Math.floor(random() * limit);
  for (;;) {
    const count = 2 + below(MAX_FAULTS - 1);
    let place = below((length * 2) / count);
    const places = Array.from({ length: count }, (_, index) =>
      index === 0 ? place : (place += 1 + below(random() < 0.5 ? Math.min(NEAR, length) : length / count)),
    );
    let passed = 0;
    yield () => places.includes(passed++);
  }
}

/** Yields the lists of faults that have one fault fewer. */
export function* dropOneFault(faults: readonly Fault[]): Generator<Fault[]> {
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

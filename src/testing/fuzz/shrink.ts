import { isRecord } from "../../resource/object.ts";
import { formatScenario, type Move } from "./moves.ts";

/** A scenario, as it was made, and how it fails. */
export interface Counterexample {
  moves: Move[];
  error: Error;
}

/** How many scenarios are tried for one failure. */
const MOST_ATTEMPTS = 150;
const SHORTER_DURATIONS = [1000, 60_000, 3_600_000];

/**
 * Removes and simplifies moves for as long as the scenario still fails. `attempt` resolves to undefined unless it fails
 * in the same way.
 */
export async function shrink(
  failed: Counterexample,
  attempt: (moves: readonly Move[]) => Promise<Counterexample | undefined>,
): Promise<Counterexample> {
  let best = failed;
  const tried = new Set<string>();
  for (let hasShrunk = true; hasShrunk; ) {
    hasShrunk = false;
    for (const moves of listSmaller(best.moves)) {
      const key = formatScenario(moves);
      if (tried.has(key)) continue;
      if (tried.add(key).size > MOST_ATTEMPTS) return best;
      const smaller = await attempt(moves);
      if (!smaller) continue;
      [best, hasShrunk] = [smaller, true];
      break;
    }
  }
  return best;
}

/** Yields the largest cuts first. */
function* listSmaller(moves: readonly Move[]): Generator<Move[]> {
  for (const purpose of new Set(moves.map((move) => move.purpose))) {
    if (purpose !== "create") yield moves.filter((move) => move.purpose !== purpose);
  }
  for (let size = moves.length >> 1; size > 0; size = size > 2 ? size >> 1 : size - 1) {
    for (let end = moves.length; end >= size; end -= size > 2 ? size : 1) yield moves.toSpliced(end - size, size);
  }
  for (const [index, move] of moves.entries()) {
    for (const simpler of listSimpler(move)) yield moves.with(index, simpler);
  }
}

function listSimpler(move: Move): Move[] {
  switch (move.method) {
    case "create":
      return move.draft === move.example ? [] : [{ ...move, draft: move.example }];
    case "edit":
      return listSmallerPatches(move.patch).map((patch) => ({ ...move, patch }));
    case "advance":
      return SHORTER_DURATIONS.filter((one) => one < move.milliseconds).map((milliseconds) => ({
        ...move,
        milliseconds,
      }));
    default:
      return [];
  }
}

/** Lists the patches that lack one of its fields, and are not empty. */
function listSmallerPatches(patch: Record<string, unknown>): Record<string, unknown>[] {
  return Object.entries(patch).flatMap(([key, value]) => {
    const { [key]: _removed, ...others } = patch;
    const inner = isRecord(value) ? listSmallerPatches(value).map((smaller) => ({ ...patch, [key]: smaller })) : [];
    return Object.keys(others).length > 0 ? [others, ...inner] : inner;
  });
}

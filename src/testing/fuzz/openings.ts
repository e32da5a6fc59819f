import type { Kind, ObjectName } from "../../resource/object.ts";
import type { Chance } from "./chance.ts";
import type { Move } from "./moves.ts";

/** How a life begins: with moves of an earlier one, and perhaps one more that is aimed at `target`. */
export interface Opening {
  moves: readonly Move[];
  target: { kind: Kind; name: ObjectName };
  next?: "edit" | "delete" | { command: string } | undefined;
  /** The life has no further moves, since they might put right what these bring about. */
  isWhole?: boolean;
}

/**
 * What lives have found worth going on from. Chance alone seldom reaches a state that lies several commands deep, or hits
 * one task with one fault.
 */
export class Openings {
  /** For each state, the fewest moves that led there, and how many lives have begun with those. */
  readonly #states: Map<string, { way: Opening; uses: number }> = new Map();
  readonly #tasks: Set<string> = new Set();
  /** Each of these is used once. */
  readonly #commands: Opening[] = [];
  readonly #disturbances: Opening[] = [];

  /** Notes a way to a state, and the commands that the state takes. Returns whether the state is new. */
  addState(state: string, way: Opening, commands: readonly string[]): boolean {
    const known = this.#states.get(state);
    if (known && way.moves.length < known.way.moves.length) known.way = way;
    if (known) return false;
    this.#states.set(state, { way, uses: 0 });
    this.#commands.push(...commands.map((command) => ({ ...way, next: { command } })));
    return true;
  }

  /** Notes ways to disturb a task, unless it has been seen before. */
  addTask(task: string, disturbances: readonly Opening[]): void {
    if (!this.#tasks.has(task)) this.#disturbances.push(...disturbances);
    this.#tasks.add(task);
  }

  /** Chooses how the next life begins. With undefined, it begins with new objects. */
  choose(chance: Chance): Opening | undefined {
    // The commands of the newest state go first, which leads deep soonest.
    if (this.#commands.length > 0 && chance.happens(0.35)) return this.#commands.pop();
    if (this.#disturbances.length > 0 && chance.happens(0.35)) {
      return this.#disturbances.splice(chance.below(this.#disturbances.length), 1)[0];
    }
    if (!chance.happens(0.4)) return undefined;
    const all = [...this.#states.values()];
    const fewest = Math.min(...all.map(({ uses }) => uses));
    const known = chance.pick(all.filter(({ uses }) => uses === fewest));
    if (known) known.uses++;
    return known?.way;
  }
}

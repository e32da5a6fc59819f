import { isDeepStrictEqual } from "node:util";
import type { KubeObject } from "../../resource/object.ts";
import { captureEndState, type Difference, type EndState, findDifferences } from "../explore/end-state.ts";
import type { ActorView } from "./actor-view.ts";
import { toStateKey, withoutIds } from "./children.ts";

/**
 * Follows the work that does not come from the spec: what an object does from a command, or from a timer that fires
 * while it is ready, until it is at rest again. A backup is an example. A new object has done no such work, so what
 * that work writes is not compared.
 */
export class OwnWork {
  /** A command has changed a context, and so may have a say in all that its object writes later. */
  hasChangedContext: boolean = false;
  /** What began the work of each object that is at it, by UID. */
  readonly #underWay: Map<string, "command" | "timer"> = new Map();
  /** The objects that were written meanwhile, and the fields of the outside world that changed. */
  readonly #touched: Set<string> = new Set();
  readonly #outside: unknown;
  #outsideBefore: EndState | undefined;

  constructor(outside: unknown) {
    this.#outside = outside;
  }

  get isUnderWay(): boolean {
    return this.#underWay.size > 0;
  }

  noteStep(uid: string, before: ActorView | undefined, after: ActorView, now: number): void {
    const { lastCommand, context } = after.checkpoint;
    if (lastCommand?.outcome === "accepted" && lastCommand.id !== before?.checkpoint.lastCommand?.id) {
      this.#underWay.set(uid, "command");
    } else if (!this.#underWay.has(uid) && before?.timers.some(({ at }) => Date.parse(at) <= now) && before.isReady) {
      this.#underWay.set(uid, "timer");
    }
    const cause = this.#underWay.get(uid);
    if (!cause) return;
    this.#outsideBefore ??= captureEndState([], this.#outside, []);
    this.hasChangedContext ||= cause === "command" && !isDeepStrictEqual(context, before?.checkpoint.context);
    if (after.isReady && !after.isWorking) this.end(uid);
  }

  noteWrite(object: KubeObject): void {
    if (this.isUnderWay) this.exempt(object);
  }

  /** Leaves an object out of the comparison. */
  exempt(object: KubeObject): void {
    this.#touched.add(withoutIds(toStateKey(object)));
  }

  /** The object is at rest again, or gone. */
  end(uid: string): void {
    if (!this.#underWay.delete(uid) || this.isUnderWay) return;
    this.#noteOutside();
    this.#outsideBefore = undefined;
  }

  /** Leaves out the differences that such work may have caused. */
  withoutItsEffects(differences: readonly Difference[]): Difference[] {
    this.#noteOutside();
    return differences.filter((difference) => !this.#touched.has(toTouchedKey(difference)));
  }

  #noteOutside(): void {
    if (!this.#outsideBefore) return;
    const changes = findDifferences(captureEndState([], this.#outside, []), this.#outsideBefore);
    for (const change of changes) this.#touched.add(toTouchedKey(change));
  }
}

function toTouchedKey({ key, field }: Difference): string {
  return key === "outside" ? field.split(".", 2).join(".") : withoutIds(key);
}

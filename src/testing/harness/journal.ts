import type { CommandOutcome } from "../../core/checkpoint/checkpoint.ts";
import type { Kind, KubeObject, ObjectName } from "../../resource/object.ts";
import { keyOf } from "../../resource/object.ts";
import type { CommittedStep } from "../../runtime/context.ts";
import { durationOf, type Entry, excerpt, type Mark, print } from "./trace.ts";

interface Line {
  at: number;
  mark: Mark;
  /** Most traces are never read, so a text that takes work is put off. */
  text: string | (() => string);
}

/** What has happened in one test: the trace for people, and the paths and outcomes for verbs. */
export class Journal {
  readonly outcomes: Map<string, CommandOutcome> = new Map();
  readonly #now: () => number;
  readonly #start: number;
  readonly #namespace: string;
  readonly #lines: Line[] = [];
  readonly #paths: Map<string, string[]> = new Map();
  readonly #explained: WeakSet<object> = new WeakSet();

  constructor(now: () => number, namespace: string) {
    this.#now = now;
    this.#start = now();
    this.#namespace = namespace;
  }

  note(mark: Mark, text: Line["text"]): void {
    this.#lines.push({ at: this.#now(), mark, text });
  }

  hear({ object, step, transitions }: CommittedStep): void {
    const key = idOf(object, object.metadata);
    const path = this.#paths.get(key) ?? [];
    this.#paths.set(key, path);
    const who = this.nameOf(object, object.metadata);
    for (const { event, from, to } of transitions) {
      path.push(to);
      this.note(" ", from ? `${who}: ${from} → ${to} (${event})` : `${who}: starts in ${to}`);
    }
    for (const effect of step.effects) {
      if (effect.type !== "command") continue;
      const { id, type, reason } = effect.outcome;
      this.outcomes.set(id, effect.outcome);
      if (reason) this.note(" ", `${who}: refuses ${type}. ${reason}`);
    }
  }

  pathOf(kind: Kind, name: ObjectName): string[] {
    return [...(this.#paths.get(idOf(kind, name)) ?? [])];
  }

  nameOf({ kind }: Pick<KubeObject, "kind">, { name, namespace }: ObjectName): string {
    return `${kind} ${keyOf({ name, namespace: namespace === this.#namespace ? undefined : namespace })}`;
  }

  trace(): string {
    return print(this.#entries());
  }

  /** The same error with the trace in its message, so that a test runner still shows its own diff and line. */
  explain(thrown: unknown): Error {
    const error = thrown instanceof Error ? thrown : new Error(String(thrown));
    if (this.#explained.has(error)) return error;
    this.#explained.add(error);
    return rewrite(error, (message) => `${message}\n\nThe path that led there:\n${print(excerpt(this.#entries()))}`);
  }

  #entries(): Entry[] {
    return this.#lines.map(({ at, mark, text }) => ({
      time: durationOf(at - this.#start),
      mark,
      text: typeof text === "string" ? text : text(),
    }));
  }
}

/** Changes an error's message, also where its stack repeats that. */
export function rewrite(error: Error, change: (message: string) => string): Error {
  const { message, stack } = error;
  const value = change(message);
  // Some errors, such as a DOMException, have only a getter.
  Object.defineProperty(error, "message", { value, configurable: true, writable: true });
  error.stack = stack?.replace(message, () => value);
  return error;
}

function idOf({ apiVersion, kind }: Kind, name: ObjectName): string {
  return `${apiVersion} ${kind} ${keyOf(name)}`;
}

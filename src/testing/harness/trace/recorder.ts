import { PATH_SEPARATOR } from "../../../core/chart/child-actions.ts";
import type { CommandOutcome, HistoryEntry, MachineState } from "../../../core/checkpoint/checkpoint.ts";
import type { Kind, KubeObject, ObjectName } from "../../../resource/object.ts";
import { keyOf } from "../../../resource/object.ts";
import type { CommittedStep } from "../../../runtime/context.ts";
import { formatElapsed, type TraceLine, shortenTrace, type TraceMark, formatTrace } from "./format.ts";

const TRACE_HEADING = "\n\nThe path that led there:\n";

interface RecordedLine {
  at: number;
  mark: TraceMark;
  /** Most traces are never read, so a text that is costly to build is given as a function. */
  text: string | (() => string);
}

/**
 * Records what happens in one test: the trace for people to read, and the states and command outcomes that `Cluster`
 * reports.
 */
export class TraceRecorder {
  /** The outcome of each command, by its id. */
  readonly outcomes: Map<string, CommandOutcome> = new Map();
  /** The child machines of each object after its last step, by its UID, whether or not that step is stored. */
  readonly children: Map<string, MachineState["children"]> = new Map();
  readonly #now: () => number;
  readonly #start: number;
  readonly #namespace: string;
  readonly #lines: RecordedLine[] = [];
  readonly #paths: Map<string, string[]> = new Map();
  /** While a write is deferred, each step carries the effects of the earlier ones again. */
  readonly #tracedChildTransitions: WeakSet<HistoryEntry> = new WeakSet();
  readonly #tracedErrors: WeakSet<object> = new WeakSet();

  constructor(now: () => number, namespace: string) {
    this.#now = now;
    this.#start = now();
    this.#namespace = namespace;
  }

  note(mark: TraceMark, text: RecordedLine["text"]): void {
    this.#lines.push({ at: this.#now(), mark, text });
  }

  recordStep({ object, step, transitions }: CommittedStep): void {
    const key = objectKey(object, object.metadata);
    const path = this.#paths.get(key) ?? [];
    this.#paths.set(key, path);
    const who = this.describeObject(object, object.metadata);
    this.children.set(object.metadata.uid, step.progress.checkpoint?.children);
    for (const effect of step.progress.deferredWrite?.effects ?? step.effects) {
      if (effect.type === "transition" && transitions.includes(effect.entry)) {
        path.push(effect.entry.to);
        this.#noteTransition(who, effect.entry);
      } else if (effect.type === "child transition" && !this.#tracedChildTransitions.has(effect.entry)) {
        this.#tracedChildTransitions.add(effect.entry);
        this.#noteTransition(`${who}, child machine ${effect.path.join(PATH_SEPARATOR)}`, effect.entry);
      }
    }
    for (const effect of step.effects) {
      if (effect.type !== "command") continue;
      const { id, type, reason } = effect.outcome;
      this.outcomes.set(id, effect.outcome);
      if (reason) this.note(" ", `${who}: refuses ${type}. ${reason}`);
    }
  }

  /** Returns the states that machines of this name have entered, in order. */
  listEnteredStates(kind: Kind, name: ObjectName): string[] {
    return [...(this.#paths.get(objectKey(kind, name)) ?? [])];
  }

  /** Names an object for the trace. The namespace is left out if it is the test's own. */
  describeObject({ kind }: Pick<KubeObject, "kind">, { name, namespace }: ObjectName): string {
    return `${kind} ${keyOf({ name, namespace: namespace === this.#namespace ? undefined : namespace })}`;
  }

  trace(): string {
    return formatTrace(this.#entries());
  }

  /**
   * Adds the trace to an error's message. It returns the same error, so that a test runner still shows its own diff and
   * line.
   */
  addTrace(thrown: unknown): Error {
    const error = thrown instanceof Error ? thrown : new Error(String(thrown));
    if (this.#tracedErrors.has(error)) return error;
    this.#tracedErrors.add(error);
    return rewriteMessage(
      error,
      (message) => `${message}${TRACE_HEADING}${formatTrace(shortenTrace(this.#entries()))}`,
    );
  }

  #noteTransition(who: string, { event, from, to }: HistoryEntry): void {
    this.note(" ", from ? `${who}: ${from} → ${to} (${event})` : `${who}: starts in ${to}`);
  }

  #entries(): TraceLine[] {
    return this.#lines.map(({ at, mark, text }) => ({
      time: formatElapsed(at - this.#start),
      mark,
      text: typeof text === "string" ? text : text(),
    }));
  }
}

export function withoutTrace(message: string): string {
  return message.split(TRACE_HEADING)[0] as string;
}

/** Changes an error's message, and the copy of it in the error's stack. */
export function rewriteMessage(error: Error, change: (message: string) => string): Error {
  const { message, stack } = error;
  const value = change(message);
  // Some errors, such as a DOMException, have only a getter for their message.
  Object.defineProperty(error, "message", { value, configurable: true, writable: true });
  error.stack = stack?.replace(message, () => value);
  return error;
}

function objectKey({ apiVersion, kind }: Kind, name: ObjectName): string {
  return `${apiVersion} ${kind} ${keyOf(name)}`;
}

import type { AnyActorLogic, AnyEventObject } from "xstate";
import type { Context } from "./records.ts";

/** Part of an XState configuration. It is computed, and fits any machine, so XState's types have nothing to check. */
export type Config = Record<string, unknown>;

/** A guard with the words that diagrams show for it. It needs no entry in the machine's `setup`. */
export function guard(words: string, holds: (context: Context, event: AnyEventObject) => boolean): unknown {
  const test = ({ context, event }: { context: Context; event: AnyEventObject }): boolean => holds(context, event);
  return Object.defineProperty(test, "name", { value: words });
}

export function invoke(id: string, src: AnyActorLogic, handlers: Config): Config {
  return { id, src, input: ({ context }: { context: Context }) => context, ...handlers };
}

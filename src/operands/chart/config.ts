import type { AnyActorLogic, AnyEventObject } from "xstate";
import type { OperandsContext } from "./records.ts";

/**
 * A part of an XState configuration. It is untyped because it is computed at run time, and must fit into any machine.
 */
export type MachineFragment = Record<string, unknown>;

/** Makes an inline guard with the label that diagrams show for it. It needs no entry in the machine's `setup`. */
export function guard(label: string, holds: (context: OperandsContext, event: AnyEventObject) => boolean): unknown {
  const test = ({ context, event }: { context: OperandsContext; event: AnyEventObject }): boolean =>
    holds(context, event);
  return Object.defineProperty(test, "name", { value: label });
}

/** Makes an `invoke` entry whose task gets the machine's context as its input. */
export function invoke(id: string, src: AnyActorLogic, handlers: MachineFragment): MachineFragment {
  return { id, src, input: ({ context }: { context: OperandsContext }) => context, ...handlers };
}

import { formatStateValue } from "../chart/state-nodes.ts";
import { Stall } from "../step/stall.ts";
import type { MachineState } from "./checkpoint.ts";

/** The most bytes of JSON that the contexts and delayed events of all machines of one checkpoint may take. */
export const CONTEXT_LIMIT: number = 128 * 1024;
export const MAX_CHILD_MACHINES = 500;

interface Usage {
  bytes: number;
  children: number;
}

/** A stored machine never changes, so the children that an event did not reach need not be measured again. */
const USAGES: WeakMap<MachineState, Usage> = new WeakMap();

/**
 * Returns the checkpoint if it is within the limits, and otherwise throws a `Stall`. If there are too many children,
 * those that were spawned and have finished are forgotten first.
 */
export function enforceLimits<T extends MachineState>(given: T): T {
  let checkpoint = given;
  let usage = measure(checkpoint);
  if (usage.children > MAX_CHILD_MACHINES) {
    checkpoint = withoutFinishedChildren(given);
    usage = measure(checkpoint);
  }
  const state = (): string => formatStateValue(checkpoint.state);
  if (usage.children > MAX_CHILD_MACHINES) {
    throw new Stall(
      "MachineError",
      `The machine would have ${usage.children} child machines in ${state()}, over the limit of ${MAX_CHILD_MACHINES}. Work on fewer items at a time, or make each a resource of its own.`,
    );
  }
  if (usage.bytes > CONTEXT_LIMIT) {
    const what = checkpoint.children ? "The contexts of the machine and its children" : "The context";
    throw new Stall(
      "InvalidContext",
      `${what} would take ${usage.bytes} bytes in ${state()}, over the limit of ${CONTEXT_LIMIT}. Keep large data in a ConfigMap or Secret, and only its name in the context.`,
    );
  }
  return checkpoint;
}

function measure({ context, timers, children = {} }: MachineState): Usage {
  const usage = { bytes: Buffer.byteLength(JSON.stringify([context, timers])), children: 0 };
  for (const child of Object.values(children)) {
    const below = USAGES.get(child) ?? measure(child);
    USAGES.set(child, below);
    usage.bytes += below.bytes;
    usage.children += below.children + 1;
  }
  return usage;
}

function withoutFinishedChildren<T extends MachineState>(machine: T): T {
  const kept = Object.entries(machine.children ?? {})
    .filter(([, { spawned, done }]) => !(spawned && done))
    .map(([id, child]) => [id, withoutFinishedChildren(child)]);
  return { ...machine, children: kept.length > 0 ? Object.fromEntries(kept) : undefined };
}

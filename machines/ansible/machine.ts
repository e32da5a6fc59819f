import type { Dependents } from "kubactor";
import { type AnyStateMachine, and, not } from "xstate";
import { type Memory, memoryOf } from "./memory.ts";
import type { partsFor } from "./parts.ts";

const known = ({
  context,
}: {
  context: Memory & { dependents: Dependents };
}): { footprint: Memory["footprint"]; cached: Dependents } => ({
  footprint: context.footprint,
  cached: context.dependents,
});
const lastFailure = ({ result }: Memory): string | undefined => result.reason;
const FAILED = ["record", "announceFailure"] as const;

/** A run handles no event, so a change, or a deletion that a finalizer guards, is held until it has ended. */
const RUN = {
  entry: ["begin", "notePeriod"],
  invoke: {
    src: "reconcile",
    input: known,
    onDone: [
      { guard: "failed", target: "#ansible.Failed.BackingOff", actions: FAILED },
      { target: "#ansible.Running.Waiting", actions: "record" },
    ],
    onError: { target: "#ansible.Failed.BackingOff", actions: FAILED },
  },
} as const;

/** Between runs. After a restart the runtime raises `dependents.changed`, which brings the watches back. */
// oxlint-disable-next-line typescript/explicit-function-return-type -- The chart needs its literal type.
const watching = (run: string) =>
  ({
    initial: "Watching",
    states: {
      Watching: { on: { "dependents.changed": [{ guard: "hasDependents", target: "Comparing" }] } },
      Comparing: {
        tags: "idempotent",
        invoke: {
          src: "compareDependents",
          input: known,
          onDone: [{ guard: "theyDiffer", target: run }, { target: "Watching" }],
        },
      },
    },
  }) as const;

const DELETION = { "resource.deleting": "#ansible.Finalizing" } as const;

const FINALIZATION = {
  Finalizing: {
    initial: "CleaningUp",
    states: {
      CleaningUp: {
        entry: "begin",
        invoke: {
          src: "finalize",
          onDone: [
            { guard: "failed", target: "BackingOff", actions: FAILED },
            { guard: "requeued", target: "BackingOff", actions: "record" },
            { target: "#ansible.Released", actions: "record" },
          ],
          onError: { target: "BackingOff", actions: FAILED },
        },
      },
      BackingOff: {
        meta: { message: lastFailure },
        after: { backoff: "CleaningUp" },
        on: { "resource.changed": "CleaningUp" },
      },
    },
  },
  Released: { type: "final" },
} as const;

/** Only a machine that `finalizes` handles deletion, and so gives its resources a finalizer. */
export function machineFrom(parts: ReturnType<typeof partsFor>, finalizes: boolean): AnyStateMachine {
  const deletion = finalizes ? DELETION : {};
  return parts.createMachine({
    id: "ansible",
    context: ({ input }) => ({ ...input, ...memoryOf(input.resource) }),
    initial: "Creating",
    states: {
      Creating: RUN,

      // The last run succeeded.
      Running: {
        initial: "Waiting",
        states: {
          Waiting: {
            tags: "ready",
            ...watching("#ansible.Running.Reconciling"),
            after: { period: "Reconciling" },
            on: { "resource.changed": "Reconciling", ...deletion },
            always: [
              { guard: and(["periodUnreadable", not("beingDeleted")]), target: "Reconciling" },
              { guard: "periodChanged", target: "Waiting", reenter: true, actions: "notePeriod" },
            ],
          },
          Reconciling: RUN,
        },
      },

      Failed: {
        tags: "stalled",
        meta: { message: lastFailure },
        initial: "BackingOff",
        states: {
          BackingOff: {
            ...watching("#ansible.Failed.Retrying"),
            after: { backoff: "Retrying" },
            on: { "resource.changed": "Retrying", ...deletion },
            always: { guard: "periodChanged", target: "Retrying" },
          },
          Retrying: RUN,
        },
      },

      ...(finalizes && FINALIZATION),
    },
  });
}

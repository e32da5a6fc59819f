import type { Dependents } from "kubactor";
import { type AnyStateMachine, and, not } from "xstate";
import { type AnsibleContext, createInitialContext } from "./context.ts";
import type { setUpMachine } from "./setup.ts";

const dependentsInput = ({
  context,
}: {
  context: AnsibleContext & { dependents: Dependents };
}): { footprint: AnsibleContext["footprint"]; cached: Dependents } => ({
  footprint: context.footprint,
  cached: context.dependents,
});
const lastFailure = ({ result }: AnsibleContext): string | undefined => result.reason;
const FAILED = ["recordResult", "emitFailure"] as const;

/**
 * The state of a run. It handles no event, so a change, or a deletion that a finalizer delays, is held until the run
 * has ended.
 */
const RUN = {
  entry: ["recordStart", "recordPeriod"],
  invoke: {
    src: "reconcile",
    input: dependentsInput,
    onDone: [
      { guard: "failed", target: "#ansible.Failed.BackingOff", actions: FAILED },
      { target: "#ansible.Running.Waiting", actions: "recordResult" },
    ],
    onError: { target: "#ansible.Failed.BackingOff", actions: FAILED },
  },
} as const;

/**
 * The child states that watch the dependents between runs, and go to `run` if someone else has changed one. After a
 * restart the runtime raises `dependents.changed`, and the comparison starts the watches again.
 */
// oxlint-disable-next-line typescript/explicit-function-return-type -- The chart needs its literal type.
const watchingStates = (run: string) =>
  ({
    initial: "Watching",
    states: {
      Watching: { on: { "dependents.changed": [{ guard: "hasDependents", target: "Comparing" }] } },
      Comparing: {
        tags: "idempotent",
        invoke: {
          src: "compareDependents",
          input: dependentsInput,
          onDone: [{ guard: "dependentsDiffer", target: run }, { target: "Watching" }],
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
        entry: "recordStart",
        invoke: {
          src: "finalize",
          onDone: [
            { guard: "failed", target: "BackingOff", actions: FAILED },
            { guard: "requeued", target: "BackingOff", actions: "recordResult" },
            { target: "#ansible.Released", actions: "recordResult" },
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

/**
 * Creates the chart for one entry of the watches file. It handles deletion only if `finalizes` is set, and only then do
 * its resources get a finalizer.
 */
export function createAnsibleMachine(
  machineSetup: ReturnType<typeof setUpMachine>,
  finalizes: boolean,
): AnyStateMachine {
  const deletion = finalizes ? DELETION : {};
  return machineSetup.createMachine({
    id: "ansible",
    context: ({ input }) => ({ ...input, ...createInitialContext(input.resource) }),
    initial: "Creating",
    states: {
      Creating: RUN,

      // The last run succeeded.
      Running: {
        initial: "Waiting",
        states: {
          Waiting: {
            tags: "ready",
            ...watchingStates("#ansible.Running.Reconciling"),
            after: { period: "Reconciling" },
            on: { "resource.changed": "Reconciling", ...deletion },
            always: [
              { guard: and(["periodUnreadable", not("beingDeleted")]), target: "Reconciling" },
              { guard: "periodChanged", target: "Waiting", reenter: true, actions: "recordPeriod" },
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
            ...watchingStates("#ansible.Failed.Retrying"),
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

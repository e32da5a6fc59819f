import { and } from "xstate";
import { factsIn } from "./facts.ts";
import { APPROVE_FIRST, PLAN_FIRST } from "./flows.ts";
import {
  announce,
  BUSY,
  deletionWaits,
  FAILED,
  found,
  note,
  parts,
  refuse,
  refuseAll,
  rest,
  superseded,
} from "./parts.ts";
import { because, howToGoOn, planSummary } from "./status.ts";

export type Flow = "approve-first" | "plan-first";

/** A claim that may own infrastructure obeys these in every state in which it rests. */
const ADOPT_OR_DESTROY = [
  { guard: "carriesState", target: "#claim.Adopting" },
  { guard: and(["destroyAsked", "mayOwn"]), target: "#claim.Destroying" },
] as const;
const UNINTERRUPTED = { ...BUSY, Reject: BUSY.Apply };

/** All that `Applied` and `Adopted` share: they differ only in the commands that lead to a new plan. */
const applied = parts.createStateConfig({
  meta: { phase: "Applied" },
  entry: rest("Applied"),
  exit: "forgetDrift",
  always: ADOPT_OR_DESTROY,
  on: {
    "resource.changed": "#claim.Open",
    "resource.deleting": "#claim.Protected",
    Reject: refuse("its infrastructure exists. Set spec.destroy to remove that."),
  },
  initial: "Resting",
  states: {
    Resting: {
      description: "Nothing runs until the next drift check, if the spec asks for any.",
      tags: "ready",
      entry: "takePeriod",
      always: { guard: "periodChanged", target: "Resting", reenter: true },
      after: { driftCheck: "CheckingDrift" },
      on: { "dependents.changed": { guard: "hasOutputsSecret", target: "WritingOutputs" } },
    },
    CheckingDrift: {
      description: "The applied commit is planned again, to see whether the infrastructure still matches it.",
      tags: "ready",
      invoke: { src: "checkDrift", onDone: { target: "Resting", actions: note } },
    },
    WritingOutputs: {
      description: "The outputs are copied to the Secret that spec.outputsSecret names.",
      tags: "idempotent",
      invoke: { src: "writeOutputs", input: ({ context }) => context.outputsSecret, onDone: "Resting" },
    },
  },
});

/** The chart of a claim. `flows.ts` has the commands of each state, and the states that differ between the flows. */
// oxlint-disable-next-line typescript/explicit-function-return-type -- XState infers a type that cannot be written out.
export function machineFor(name: Flow) {
  const flow = name === "plan-first" ? PLAN_FIRST : APPROVE_FIRST;
  return parts.createMachine({
    id: "claim",
    version: "2",
    context: ({ input }) => ({ ...input, ...factsIn(input.resource) }),
    initial: "Adopting",
    states: {
      Adopting: {
        description: "Looks for state from tfc-operator, an earlier claim of this name, or before status was lost.",
        tags: "idempotent",
        meta: deletionWaits("Until earlier state has been looked for, nobody knows whether the claim owns anything."),
        invoke: {
          src: "adopt",
          onDone: [
            { guard: found("wasApplied"), target: "Adopted", actions: [note, "voidApproval"] },
            { guard: found("wasDestroyed"), target: "Open.Destroyed", actions: note },
            { guard: "wasRejected", target: "Open.Rejected", actions: note },
            { target: "Open", actions: note },
          ],
        },
      },

      Open: {
        description: "No infrastructure is being changed. The claim can be edited, rejected, destroyed or deleted.",
        initial: "Checking",
        always: [...ADOPT_OR_DESTROY, { guard: "destroyAsked", target: "RefusingDestroy" }],
        on: {
          "resource.changed": ".Checking",
          "resource.deleting": [{ guard: "mayOwn", target: "Protected" }, { target: "Forgetting" }],
          Reject: { target: ".Rejected", actions: ["reject", "voidApproval", "voidPlan", announce("Rejected")] },
        },
        states: {
          Checking: {
            description: "The spec and its Secrets are checked. Any earlier approval and plan are void.",
            tags: "idempotent",
            meta: { phase: "Checking" },
            entry: ["voidApproval", "voidPlan"],
            on: BUSY,
            invoke: {
              src: "check",
              onDone: [
                { guard: found("succeeded"), target: "Awaiting", actions: "corrected" },
                { target: "Invalid", actions: note },
              ],
            },
          },
          Invalid: {
            description: "The spec or one of its Secrets must be corrected.",
            tags: "stalled",
            meta: { phase: "Error", message: because },
            entry: rest("Error"),
            on: refuseAll("its spec or its Secrets must be corrected first."),
            after: { recheck: "Checking" },
          },
          ...flow.states,
          Planning: {
            description: "The code is fetched and planned, and the plan is saved.",
            meta: { phase: "Planning" },
            entry: ["clearReason", "voidPlan"],
            on: BUSY,
            invoke: {
              src: "plan",
              input: ({ context }) => ({ cloned: context.approved === true, mayOwn: context.mayOwn === true }),
              onDone: [{ guard: found("succeeded"), target: "Planned", actions: [note, "announcePlan"] }, FAILED],
              onError: { guard: superseded, target: "Checking" },
            },
          },
          Planned: {
            description: "The saved plan waits to be read and applied.",
            meta: { phase: "Planned", message: planSummary },
            entry: rest("Planned"),
            on: flow.whenPlanned,
          },
          Error: {
            description: "A step has failed, and status.message says why. The claim can be planned again.",
            tags: "stalled",
            meta: { phase: "Error", message: because },
            entry: [rest("Error"), "voidPlan"],
            on: flow.whenFailed,
          },
          Rejected: {
            description: "An administrator has withdrawn approval and plan.",
            tags: "stalled",
            meta: { phase: "Rejected", message: because },
            entry: rest("Rejected"),
            invoke: { src: "stopRun" },
            on: flow.whenUnapproved,
          },
          Destroyed: {
            description: "The infrastructure is gone. The claim can be deleted, or begin again.",
            meta: { phase: "Destroyed" },
            entry: rest("Destroyed"),
            on: flow.whenUnapproved,
          },
          before: { description: "The state that the claim was in before.", type: "history", history: "deep" },
        },
      },

      Applying: {
        description: "The saved plan is applied. A change or a deletion waits until that has ended.",
        meta: deletionWaits("An apply is never interrupted, and its outcome decides whether the claim is protected."),
        on: UNINTERRUPTED,
        initial: "Verifying",
        states: {
          Verifying: {
            description: "The saved plan must be the one that was reviewed. Its inputs are recorded for a destroy.",
            invoke: {
              src: "verifyPlan",
              input: ({ context }) => context.plan,
              onDone: [
                { guard: found("succeeded"), target: "Running", actions: note },
                { guard: found("unplanned"), target: "#claim.Open.Planning" },
                FAILED,
              ],
              onError: { guard: superseded, target: "#claim.Open" },
            },
          },
          Running: {
            description: "Terraform changes the infrastructure.",
            exit: "voidPlan",
            invoke: {
              src: "apply",
              input: ({ context }) => context.plan,
              onDone: [
                {
                  guard: found("succeededWithSecret"),
                  target: "#claim.Applied.WritingOutputs",
                  actions: [note, announce("Applied")],
                },
                { guard: found("succeeded"), target: "#claim.Applied", actions: [note, announce("Applied")] },
                { guard: found("interrupted"), target: "#claim.Recovering", actions: note },
                FAILED,
              ],
            },
          },
        },
      },
      Applied: {
        ...applied,
        description: "The infrastructure exists. It can be planned again, or destroyed with spec.destroy.",
        on: { ...applied.on, ...flow.whenApproved },
      },
      Adopted: {
        ...applied,
        description: "The infrastructure exists, but no approval of its spec is on record.",
        on: { ...applied.on, ...flow.whenUnapproved },
      },

      Destroying: {
        description: "What the last apply made is destroyed. A change or a deletion waits until that has ended.",
        meta: deletionWaits("The claim must stay until its infrastructure is known to be gone."),
        entry: ["clearReason", "voidPlan"],
        on: UNINTERRUPTED,
        initial: "ResettingFlag",
        states: {
          ResettingFlag: {
            description: "spec.destroy is reset, so that it asks for one destroy only.",
            invoke: { src: "resetDestroy", onDone: "Running" },
          },
          Running: {
            description: "Terraform destroys the infrastructure.",
            invoke: {
              src: "destroy",
              onDone: [
                {
                  guard: found("succeeded"),
                  target: "#claim.Open.Destroyed",
                  actions: [note, "disown", "voidApproval", announce("Destroyed")],
                },
                { guard: found("interrupted"), target: "#claim.Recovering", actions: note },
                ...flow.toError.map((way) => ({ ...way, actions: FAILED.actions })),
              ],
            },
          },
        },
      },
      Recovering: {
        description: "An apply or a destroy has died. It is not repeated: its lock is cleared, and a person decides.",
        meta: deletionWaits("The dead run's lock would block the destroy that a deletion needs."),
        on: UNINTERRUPTED,
        invoke: {
          src: "recover",
          onDone: flow.toError.map((way) => ({ ...way, actions: "announceFailure" as const })),
        },
      },
      RefusingDestroy: {
        description: "There is nothing to destroy. spec.destroy is reset, or it would go off after the next apply.",
        tags: "idempotent",
        meta: deletionWaits("Its task is one patch of the claim, and fails only while the cluster refuses that."),
        invoke: { src: "resetDestroy", onDone: { target: "Open.before", actions: "announceRefusal" } },
      },

      Protected: {
        description: "The claim is being deleted but may own infrastructure, so only a destroy leads on.",
        tags: "stalled",
        meta: { phase: "Deleting", reason: "Protected", message: howToGoOn },
        always: ADOPT_OR_DESTROY,
        on: { ...refuseAll("it is being deleted."), Reject: refuse("it is being deleted.") },
      },
      Forgetting: {
        description: "The claim's Secrets are removed, but never a state that still lists resources.",
        meta: { phase: "Deleting" },
        invoke: { src: "forget", onDone: "Gone" },
      },
      Gone: { description: "The claim may go.", type: "final", meta: { phase: "Deleting" } },
    },
  });
}

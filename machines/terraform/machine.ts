import { and, stateIn } from "xstate";
import { readContextFromStatus } from "./context.ts";
import { APPROVE_FIRST, PLAN_FIRST } from "./flows.ts";
import {
  announce,
  BUSY,
  deletionWaits,
  FAILED,
  withResult,
  saveResult,
  claimSetup,
  refuse,
  refuseAll,
  setPhase,
  superseded,
} from "./setup.ts";
import { describeFailure, explainProtection, describePlan } from "./status.ts";

export type Flow = "approve-first" | "plan-first";

/** The transitions of every waiting state in which a claim may own infrastructure. */
const ADOPT_OR_DESTROY = [
  { guard: "carriesState", target: "#claim.Adopting" },
  { guard: and(["destroyAsked", "mayOwn"]), target: "#claim.Destroying" },
] as const;
/** The transitions of every state in which a claim can be edited, rejected, destroyed or deleted. */
const OPEN = {
  always: [...ADOPT_OR_DESTROY, { guard: "destroyAsked", target: "#claim.RefusingDestroy" }],
  deleting: [{ guard: "mayOwn", target: "#claim.Protected" }, { target: "#claim.Forgetting" }],
  rejecting: ["reject", "clearApproval", "clearPlan", announce("Rejected")],
} as const;
const IS_QUEUED = refuse("its plan is queued to be applied already. Use Plan or Reject to take it out of the queue.");
/** Refuses every command, including Reject, for the states whose step must not be interrupted. */
const UNINTERRUPTED = { ...BUSY, Reject: BUSY.Apply };

/** The definition that `Applied` and `Adopted` share. They differ only in the commands that lead to a new plan. */
const applied = claimSetup.createStateConfig({
  meta: { phase: "Applied" },
  entry: setPhase("Applied"),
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
      entry: "saveDriftPeriod",
      always: { guard: "periodChanged", target: "Resting", reenter: true },
      after: { driftCheck: "CheckingDrift" },
      on: { "dependents.changed": { guard: "hasOutputsSecret", target: "WritingOutputs" } },
    },
    CheckingDrift: {
      description: "The applied commit is planned again, to see whether the infrastructure still matches it.",
      tags: "ready",
      invoke: { src: "checkDrift", onDone: { target: "Resting", actions: saveResult } },
    },
    WritingOutputs: {
      description: "The outputs are copied to the Secret that spec.outputsSecret names.",
      tags: "idempotent",
      invoke: { src: "writeOutputs", input: ({ context }) => context.outputsSecret, onDone: "Resting" },
    },
  },
});

/** Creates a claim's chart. `flows.ts` has the commands of each state, and the states that differ between flows. */
// oxlint-disable-next-line typescript/explicit-function-return-type -- XState infers a type that cannot be written out.
export function createClaimMachine(name: Flow, maxApplies?: number) {
  const flow = name === "plan-first" ? PLAN_FIRST : APPROVE_FIRST;
  // A limit needs the permit to be held for the whole apply. With no limit, only `Queued` asks for it, so that a claim
  // with no window is spared the write that a permit costs.
  const isLimited = maxApplies !== undefined;
  const machine = claimSetup.createMachine({
    id: "claim",
    version: "2",
    context: ({ input }) => ({ ...input, ...readContextFromStatus(input.resource) }),
    initial: "Adopting",
    states: {
      Adopting: {
        description: "Looks for state from tfc-operator, an earlier claim of this name, or before status was lost.",
        tags: "idempotent",
        meta: deletionWaits("Until earlier state has been looked for, nobody knows whether the claim owns anything."),
        invoke: {
          src: "adopt",
          onDone: [
            { guard: withResult("wasApplied"), target: "Adopted", actions: [saveResult, "clearApproval"] },
            { guard: withResult("wasDestroyed"), target: "Open.Destroyed", actions: saveResult },
            { guard: "wasRejected", target: "Open.Rejected", actions: saveResult },
            { target: "Open", actions: saveResult },
          ],
        },
      },

      Open: {
        description: "No infrastructure is being changed. The claim can be edited, rejected, destroyed or deleted.",
        initial: "Checking",
        always: OPEN.always,
        on: {
          "resource.changed": ".Checking",
          "resource.deleting": OPEN.deleting,
          Reject: { target: ".Rejected", actions: OPEN.rejecting },
        },
        states: {
          Checking: {
            description: "The spec and its Secrets are checked. Any earlier approval and plan are void.",
            tags: "idempotent",
            meta: { phase: "Checking" },
            entry: ["clearApproval", "clearPlan"],
            on: BUSY,
            invoke: {
              src: "check",
              onDone: [
                { guard: withResult("succeeded"), target: "Awaiting", actions: "noteCorrection" },
                { target: "Invalid", actions: saveResult },
              ],
            },
          },
          Invalid: {
            description: "The spec or one of its Secrets must be corrected.",
            tags: "stalled",
            meta: { phase: "Error", message: describeFailure },
            entry: setPhase("Error"),
            on: refuseAll("its spec or its Secrets must be corrected first."),
            after: { recheck: "Checking" },
          },
          ...flow.states,
          Planning: {
            description: "The code is fetched and planned, and the plan is saved.",
            meta: { phase: "Planning" },
            entry: ["clearReason", "clearPlan"],
            on: BUSY,
            invoke: {
              src: "plan",
              input: ({ context }) => ({ cloned: context.approved === true, mayOwn: context.mayOwn === true }),
              onDone: [
                { guard: withResult("succeeded"), target: "Planned", actions: [saveResult, "announcePlan"] },
                FAILED,
              ],
              onError: { guard: superseded, target: "Checking" },
            },
          },
          Planned: {
            description: "The saved plan waits to be read and applied.",
            meta: { phase: "Planned", message: describePlan },
            entry: setPhase("Planned"),
            on: flow.whenPlanned,
          },
          Error: {
            description: "A step has failed, and status.message says why. The claim can be planned again.",
            tags: "stalled",
            meta: { phase: "Error", message: describeFailure },
            entry: [setPhase("Error"), "clearPlan"],
            on: flow.whenFailed,
          },
          Rejected: {
            description: "An administrator has withdrawn approval and plan.",
            tags: "stalled",
            meta: { phase: "Rejected", message: describeFailure },
            entry: setPhase("Rejected"),
            invoke: { src: "stopRun" },
            on: flow.whenUnapproved,
          },
          Destroyed: {
            description: "The infrastructure is gone. The claim can be deleted, or begin again.",
            meta: { phase: "Destroyed" },
            entry: setPhase("Destroyed"),
            on: flow.whenUnapproved,
          },
          before: { description: "The state that the claim was in before.", type: "history", history: "deep" },
        },
      },

      Applying: {
        description: "The saved plan is applied. Once that has begun, a change or a deletion waits until it has ended.",
        meta: deletionWaits("An apply is never interrupted, and its outcome decides whether the claim is protected."),
        on: UNINTERRUPTED,
        // An apply that began before there was a limit gets its permit in a later state, and must stay there.
        invoke: isLimited
          ? { src: "permit", onDone: { guard: stateIn({ Applying: "Queued" }), target: ".Verifying" } }
          : [],
        initial: "Verifying",
        states: {
          Queued: {
            description:
              "The plan waits for spec.applyWindow to open, or for other applies. It can still be withdrawn.",
            meta: { phase: "Queued" },
            invoke: isLimited ? [] : { src: "permit", onDone: "Verifying" },
            always: OPEN.always,
            on: {
              "resource.changed": "#claim.Open",
              "resource.deleting": OPEN.deleting,
              Reject: { target: "#claim.Open.Rejected", actions: OPEN.rejecting },
              Plan: "#claim.Open.Planning",
              Approve: IS_QUEUED,
              Apply: IS_QUEUED,
            },
          },
          Verifying: {
            description: "The saved plan must be the one that was reviewed. Its inputs are recorded for a destroy.",
            invoke: {
              src: "verifyPlan",
              input: ({ context }) => context.plan,
              onDone: [
                { guard: withResult("succeeded"), target: "Running", actions: saveResult },
                { guard: withResult("unplanned"), target: "#claim.Open.Planning" },
                FAILED,
              ],
              onError: { guard: superseded, target: "#claim.Open" },
            },
          },
          Running: {
            description: "Terraform changes the infrastructure.",
            exit: "clearPlan",
            invoke: {
              src: "apply",
              input: ({ context }) => context.plan,
              onDone: [
                {
                  guard: withResult("succeededWithSecret"),
                  target: "#claim.Applied.WritingOutputs",
                  actions: [saveResult, announce("Applied")],
                },
                {
                  guard: withResult("succeeded"),
                  target: "#claim.Applied",
                  actions: [saveResult, announce("Applied")],
                },
                { guard: withResult("interrupted"), target: "#claim.Recovering", actions: saveResult },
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
        entry: ["clearReason", "clearPlan"],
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
                  guard: withResult("succeeded"),
                  target: "#claim.Open.Destroyed",
                  actions: [saveResult, "forgetInfrastructure", "clearApproval", announce("Destroyed")],
                },
                { guard: withResult("interrupted"), target: "#claim.Recovering", actions: saveResult },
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
        meta: { phase: "Deleting", reason: "Protected", message: explainProtection },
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
  return isLimited ? machine.provide({ guards: { needsNoPermit: () => false } }) : machine;
}

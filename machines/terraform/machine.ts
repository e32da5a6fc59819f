import { and, not, or } from "xstate";
import { factsIn } from "./facts.ts";
import { announce, found, note, parts, refuse, refuseAll, rest, superseded } from "./parts.ts";
import { because, howToGoOn, planSummary } from "./status.ts";

const BUSY = refuseAll("wait until its step has ended.");
const UNAPPROVED = { refusal: "approve the claim first." };
const OTHER_PLAN = refuse("the saved plan is another one by now.");
const FAILED = { target: "#claim.Open.Error", actions: [note, "announceFailure"] } as const;

const deletionWaits = (why: string): { waive: { "deletion-can-wait": string } } => ({
  waive: { "deletion-can-wait": why },
});

export const machine = parts.createMachine({
  id: "claim",
  context: ({ input }) => ({ ...input, ...factsIn(input.resource) }),
  initial: "Adopting",
  states: {
    // State may be there already: from tfc-operator, an earlier claim of this name, or before status was lost.
    Adopting: {
      tags: "idempotent",
      meta: deletionWaits("Until earlier state has been looked for, nobody knows whether the claim owns anything."),
      invoke: {
        src: "adopt",
        onDone: [
          { guard: found("wasApplied"), target: "Open.Applied", actions: note },
          { guard: found("wasDestroyed"), target: "Open.Destroyed", actions: note },
          { guard: "wasRejected", target: "Open.Rejected", actions: note },
          { target: "Open", actions: note },
        ],
      },
    },

    // No infrastructure is being changed, so the claim can be edited, rejected, destroyed or deleted at any moment.
    Open: {
      initial: "Checking",
      always: [
        { guard: "carriesState", target: "Adopting" },
        { guard: and(["destroyAsked", "mayOwn"]), target: "Destroying" },
        { guard: "destroyAsked", target: "RefusingDestroy" },
      ],
      on: {
        "resource.changed": { target: ".Checking", actions: ["voidApproval", "voidPlan"] },
        "resource.deleting": [{ guard: "mayOwn", target: ".Protected" }, { target: "Forgetting" }],
        Reject: { target: ".Rejected", actions: ["reject", "voidApproval", "voidPlan", announce("Rejected")] },
        Approve: [
          { guard: "planFirst", target: ".Planning" },
          { target: ".Initializing", actions: "approve" },
        ],
        Plan: { guard: or(["approved", "planFirst"]), target: ".Planning", meta: UNAPPROVED },
        // With no saved plan there is nothing to apply, so one is made for review.
        Apply: { guard: or(["approved", "planFirst"]), target: ".Planning", meta: UNAPPROVED },
      },
      states: {
        Checking: {
          tags: "idempotent",
          meta: { phase: "Checking" },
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
          tags: "stalled",
          meta: { phase: "Error", message: because },
          entry: rest("Error"),
          on: refuseAll("its spec or its Secrets must be corrected first."),
          after: { recheck: "Checking" },
        },
        Awaiting: {
          meta: { phase: "Awaiting", message: "It waits for Approve." },
          entry: rest("Awaiting"),
          always: { guard: and(["planFirst", not("beingDeleted")]), target: "Planning" },
        },
        Initializing: {
          meta: { phase: "Initializing" },
          entry: "clearReason",
          on: BUSY,
          invoke: {
            src: "initialize",
            onDone: [{ guard: found("succeeded"), target: "Approved", actions: [note, announce("Approved")] }, FAILED],
            onError: { guard: superseded, target: "Checking" },
          },
        },
        Approved: { meta: { phase: "Approved", message: "It waits for Plan." }, entry: rest("Approved") },
        Planning: {
          meta: { phase: "Planning" },
          entry: ["clearReason", "voidPlan"],
          on: BUSY,
          invoke: {
            src: "plan",
            input: ({ context }) => ({ cloned: context.approved === true }),
            onDone: [{ guard: found("succeeded"), target: "Planned", actions: [note, "announcePlan"] }, FAILED],
            onError: { guard: superseded, target: "Checking" },
          },
        },
        Planned: {
          meta: { phase: "Planned", message: planSummary },
          entry: rest("Planned"),
          on: {
            Apply: [{ guard: "meansThisPlan", target: "#claim.Applying" }, OTHER_PLAN],
            Approve: [
              { guard: and(["planFirst", "meansThisPlan"]), target: "#claim.Applying" },
              refuse("only Apply, or in the plan-first flow Approve, takes the saved plan, if that is the one meant."),
            ],
          },
        },
        Applied: {
          tags: "ready",
          meta: { phase: "Applied" },
          entry: rest("Applied"),
          exit: "forgetDrift",
          on: {
            Approve: { guard: "approved", ...refuse("it is approved already. Use Plan to update it.") },
            Reject: refuse("its infrastructure exists. Set spec.destroy to remove that."),
          },
          initial: "Resting",
          states: {
            Resting: {
              entry: "takePeriod",
              always: { guard: "periodChanged", target: "Resting", reenter: true },
              after: { driftCheck: "CheckingDrift" },
            },
            CheckingDrift: { invoke: { src: "checkDrift", onDone: { target: "Resting", actions: note } } },
          },
        },
        Rejected: {
          tags: "stalled",
          meta: { phase: "Rejected", message: because },
          entry: rest("Rejected"),
          invoke: { src: "stopRun" },
        },
        Destroyed: { meta: { phase: "Destroyed" }, entry: rest("Destroyed") },
        Error: { tags: "stalled", meta: { phase: "Error", message: because }, entry: [rest("Error"), "voidPlan"] },
        // Being deleted, but never orphaning anything: only a destroy leads on.
        Protected: {
          tags: "stalled",
          meta: {
            phase: "Deleting",
            reason: "Protected",
            message: howToGoOn,
            ...deletionWaits("Deletion never destroys or orphans infrastructure: a person sets spec.destroy."),
          },
          on: { ...refuseAll("it is being deleted."), Reject: refuse("it is being deleted."), "resource.changed": {} },
        },
        before: { type: "history", history: "deep" },
      },
    },

    // From here on nothing is interrupted: changes and deletion are held until the machine is Open again.
    Applying: {
      meta: deletionWaits("An apply is never interrupted, and its outcome decides whether the claim is protected."),
      on: { ...BUSY, Reject: BUSY.Apply },
      initial: "Verifying",
      states: {
        Verifying: {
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
          exit: "voidPlan",
          invoke: {
            src: "apply",
            input: ({ context }) => context.plan,
            onDone: [
              { guard: found("succeeded"), target: "#claim.Open.Applied", actions: [note, announce("Applied")] },
              { guard: found("interrupted"), target: "#claim.Recovering", actions: note },
              FAILED,
            ],
          },
        },
      },
    },
    Destroying: {
      meta: deletionWaits("The claim must stay until its infrastructure is known to be gone."),
      entry: ["clearReason", "voidPlan"],
      on: { ...BUSY, Reject: BUSY.Apply },
      initial: "ResettingFlag",
      states: {
        ResettingFlag: { invoke: { src: "resetDestroy", onDone: "Running" } },
        Running: {
          invoke: {
            src: "destroy",
            onDone: [
              {
                guard: found("succeeded"),
                target: "#claim.Open.Destroyed",
                actions: [note, "disown", "voidApproval", announce("Destroyed")],
              },
              { guard: found("interrupted"), target: "#claim.Recovering", actions: note },
              FAILED,
            ],
          },
        },
      },
    },
    // An apply or a destroy died. It is not repeated: its lock is cleared, and a person decides.
    Recovering: {
      meta: deletionWaits("The dead run's lock would block the destroy that a deletion needs."),
      on: { ...BUSY, Reject: BUSY.Apply },
      invoke: { src: "recover", onDone: { target: "#claim.Open.Error", actions: "announceFailure" } },
    },
    // A flag that stayed set would go off straight after the next apply.
    RefusingDestroy: {
      tags: "idempotent",
      meta: deletionWaits("Its task is one patch of the claim, and fails only while the cluster refuses that."),
      invoke: { src: "resetDestroy", onDone: { target: "Open.before", actions: "announceRefusal" } },
    },

    Forgetting: { meta: { phase: "Deleting" }, invoke: { src: "forget", onDone: "Gone" } },
    Gone: { type: "final", meta: { phase: "Deleting" } },
  },
});

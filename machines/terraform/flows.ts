import { and, not } from "xstate";
import { announce, BUSY, FAILED, withResult, saveResult, claimSetup, refuse, setPhase, superseded } from "./setup.ts";
import { describeFailure } from "./status.ts";

// `--flow` chooses between two variants of the chart in `machine.ts`. They differ in the commands that each state
// accepts, and in the states before the first plan.

const PLAN = "#claim.Open.Planning";
const INITIALIZE = { target: "#claim.Open.Initializing", actions: "approve" } as const;
const APPLY = [
  { guard: and(["meansThisPlan", "needsNoPermit"]), target: "#claim.Applying" },
  { guard: "meansThisPlan", target: "#claim.Applying.Queued" },
  refuse("the saved plan is another one by now."),
] as const;
const APPROVE_IT = refuse("approve the claim first.");
const UNAPPROVED = { Approve: INITIALIZE, Plan: APPROVE_IT, Apply: APPROVE_IT };
// With no saved plan there is nothing to apply, so Apply makes one for review.
const APPROVED = { Plan: PLAN, Apply: PLAN, Approve: refuse("it is approved already. Use Plan to update it.") };

/** The flow in which none of a claim's code runs until an administrator has approved the claim. */
export const APPROVE_FIRST = {
  whenUnapproved: UNAPPROVED,
  whenApproved: APPROVED,
  whenPlanned: { Apply: APPLY, Plan: PLAN, Approve: refuse("it is approved already. Use Apply to run its plan.") },
  whenFailed: { ...APPROVED, Approve: INITIALIZE },
  /** Anyone who may edit the spec can ask for a destroy, so a failed destroy must not make the claim approved. */
  toError: [{ guard: "approved", target: "#claim.Open.Error" }, { target: "#claim.Open.UnapprovedError" }],
  states: {
    Awaiting: claimSetup.createStateConfig({
      description: "None of the claim's code is fetched until an administrator approves it.",
      meta: { phase: "Awaiting", message: "It waits for Approve." },
      entry: setPhase("Awaiting"),
      on: UNAPPROVED,
    }),
    Initializing: claimSetup.createStateConfig({
      description: "The code is fetched, with its modules and providers.",
      meta: { phase: "Initializing" },
      entry: "clearReason",
      on: BUSY,
      invoke: {
        src: "initialize",
        onDone: [
          { guard: withResult("succeeded"), target: "Approved", actions: [saveResult, announce("Approved")] },
          FAILED,
        ],
        onError: { guard: superseded, target: "Checking" },
      },
    }),
    Approved: claimSetup.createStateConfig({
      description: "The claim's code may run. It waits to be planned.",
      meta: { phase: "Approved", message: "It waits for Plan." },
      entry: setPhase("Approved"),
      on: APPROVED,
    }),
    UnapprovedError: claimSetup.createStateConfig({
      description: "The destroy of a claim with no approval has failed. Ask for it again, or approve the claim.",
      tags: "stalled",
      meta: { phase: "Error", message: describeFailure },
      entry: setPhase("Error"),
      on: UNAPPROVED,
    }),
  },
} as const;

const ANY_PLANS = { Approve: PLAN, Plan: PLAN, Apply: PLAN };

/** Marks a state of the other flow. A claim may be in one when `--flow` is changed, and then leaves it at once. */
const RETIRED = {
  description: "Only the approve-first flow leads here.",
  meta: { retired: true, waive: { unreachable: "A claim may have been left here by the approve-first flow." } },
};

/** The flow in which a claim is planned at once, and Approve applies that plan. */
export const PLAN_FIRST = {
  whenUnapproved: ANY_PLANS,
  whenApproved: ANY_PLANS,
  whenPlanned: { Approve: APPLY, Apply: APPLY, Plan: PLAN },
  whenFailed: ANY_PLANS,
  toError: [{ target: "#claim.Open.Error" }],
  states: {
    Awaiting: claimSetup.createStateConfig({
      description: "The claim needs no approval to be planned, and moves on at once.",
      meta: { phase: "Awaiting" },
      entry: setPhase("Awaiting"),
      always: { guard: not("beingDeleted"), target: "Planning" },
    }),
    Initializing: { ...RETIRED, always: "Awaiting" },
    Approved: { ...RETIRED, always: "Awaiting" },
    UnapprovedError: { ...RETIRED, always: "Error" },
  },
} as const;

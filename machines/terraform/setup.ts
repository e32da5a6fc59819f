import { Superseded } from "kubactor";
import { assign, emit, setup } from "xstate";
import { carriesState, type ClaimContext, type ClaimTaskResult, formatCounts } from "./context.ts";
import { REASONS } from "./tasks/input-error.ts";
import { TFApplyClaim } from "./resource.ts";
import { truncate } from "./step/log.ts";
import type { ClaimTasks } from "./tasks/tasks.ts";

const CREDENTIAL_REASONS: readonly (string | undefined)[] = [REASONS.noSecret, REASONS.getSecret, REASONS.noToken];

/** The guards, actions and delays that the chart refers to by name. `controller.ts` provides the tasks. */
export const claimSetup = setup({
  types: TFApplyClaim.types<ClaimContext>(),
  actors: {} as ClaimTasks,
  guards: {
    approved: ({ context }) => context.approved === true,
    mayOwn: ({ context }) => context.mayOwn === true,
    destroyAsked: ({ context }) => context.resource.spec.destroy === true,
    beingDeleted: ({ context }) => context.resource.metadata.deletionTimestamp !== undefined,
    carriesState: ({ context }) => carriesState(context, context.resource),
    periodChanged: ({ context }) => context.driftPeriod !== context.resource.spec.driftCheckSeconds,
    /** `machine.ts` replaces this if applies are limited, since each one must then be queued. */
    needsNoPermit: ({ context }) => context.resource.spec.applyWindow === undefined,
    hasOutputsSecret: ({ context }) => context.outputsSecret !== undefined,
    wasApplied: ({ context }, { updates }: ClaimTaskResult) => context.phase === "Applied" && updates.mayOwn === true,
    wasRejected: ({ context }) => context.phase === "Rejected",
    wasDestroyed: ({ context }, { updates }: ClaimTaskResult) => context.phase === "Destroyed" && !updates.mayOwn,
    meansThisPlan: ({ context, event }) => {
      const meant = event.type === "Apply" || event.type === "Approve" ? event.data?.plan : undefined;
      return meant === undefined || meant === context.plan?.hash;
    },
    succeeded: (_, { outcome }: ClaimTaskResult) => outcome === "succeeded",
    succeededWithSecret: (_, { outcome, updates }: ClaimTaskResult) =>
      outcome === "succeeded" && Boolean(updates.outputsSecret),
    interrupted: (_, { outcome }: ClaimTaskResult) => outcome === "interrupted",
    unplanned: (_, { outcome }: ClaimTaskResult) => outcome === "unplanned",
    superseded: (_, error: unknown) => error instanceof Superseded,
  },
  actions: {
    saveResult: assign((_, { updates }: ClaimTaskResult) => updates),
    setPhase: assign(({ context }, phase: string) =>
      context.phase === phase ? {} : { phase, prephase: context.phase },
    ),
    clearReason: assign({ reason: undefined, message: undefined }),
    noteCorrection: assign(({ context }) => ({
      reason: CREDENTIAL_REASONS.includes(context.reason) ? "Changed to correct spec" : undefined,
      message: undefined,
    })),
    approve: assign({ approved: true }),
    clearApproval: assign({ approved: undefined }),
    clearPlan: assign({ plan: undefined }),
    saveDriftPeriod: assign({ driftPeriod: ({ context }) => context.resource.spec.driftCheckSeconds }),
    forgetDrift: assign({ drift: undefined }),
    forgetInfrastructure: assign({ mayOwn: undefined, applied: undefined, outputs: {}, outputsSecret: undefined }),
    reject: assign(({ context, event }) => {
      const given = event.type === "Reject" ? event.data?.reason : undefined;
      // A Reject in `status.action` takes its reason from `status.reason`, which may still hold an old error of ours.
      const stale = given === context.reason && context.phase !== "Rejected";
      return { reason: given && !stale ? truncate(given, 1000) : undefined, message: undefined };
    }),
    announce: emit((_, reason: string) => ({ type: reason, message: `The claim is ${reason.toLowerCase()}.` })),
    announcePlan: emit(({ context }) => ({
      type: "Planned",
      message: `${formatCounts(context.plan?.resource)}, at ${context.plan?.commit}.`,
    })),
    announceFailure: emit(({ context }) => ({
      type: "Failed",
      message: `${context.reason}: ${context.message}`,
      warning: true,
    })),
    announceRefusal: emit({
      type: "DestroyRefused",
      message: "spec.destroy was reset, since the claim has nothing to destroy.",
      warning: true,
    }),
  },
  delays: {
    driftCheck: ({ context }) => (context.resource.spec.driftCheckSeconds ?? Infinity) * 1000,
    recheck: 5000,
  },
});

const taskResult = ({ event }: { event: { output: ClaimTaskResult } }): ClaimTaskResult => event.output;

// The helpers below are shorthand for the chart. They pass a task's result, or a constant, to a guard or an action.
export const withResult = <TGuard extends string>(type: TGuard): { type: TGuard; params: typeof taskResult } => ({
  type,
  params: taskResult,
});
export const saveResult = { type: "saveResult", params: taskResult } as const;
export const superseded = {
  type: "superseded",
  params: ({ event }: { event: { error: unknown } }): unknown => event.error,
} as const;
export const setPhase = (phase: string): { type: "setPhase"; params: string } => ({ type: "setPhase", params: phase });
export const announce = (reason: string): { type: "announce"; params: string } => ({
  type: "announce",
  params: reason,
});

/** A transition that refuses a command, with the reason that its sender is given. */
export const refuse = (refusal: string): { meta: { refusal: string } } => ({ meta: { refusal } });

/** The transitions that refuse every command but `Reject`. */
export const refuseAll = (refusal: string): Record<"Approve" | "Plan" | "Apply", ReturnType<typeof refuse>> => ({
  Approve: refuse(refusal),
  Plan: refuse(refusal),
  Apply: refuse(refusal),
});

export const BUSY: ReturnType<typeof refuseAll> = refuseAll("wait until its step has ended.");

export const FAILED = { target: "#claim.Open.Error", actions: [saveResult, "announceFailure"] } as const;

/** Tells `kubactor verify` why a state may hold back a deletion. */
export const deletionWaits = (why: string): { waive: { "deletion-can-wait": string } } => ({
  waive: { "deletion-can-wait": why },
});

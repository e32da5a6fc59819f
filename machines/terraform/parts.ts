import { Superseded } from "kubactor";
import { assign, emit, setup } from "xstate";
import { carriesState, type Facts, type Finding, summaryOf } from "./facts.ts";
import { REASONS } from "./input-error.ts";
import { TFApplyClaim } from "./resource.ts";
import { bounded } from "./step/log.ts";
import type { Tasks } from "./tasks.ts";

const CREDENTIAL_REASONS: readonly (string | undefined)[] = [REASONS.noSecret, REASONS.getSecret, REASONS.noToken];

/** The guards, actions and delays that the chart names. The operator provides the tasks. */
export const parts = setup({
  types: TFApplyClaim.types<Facts>(),
  actors: {} as Tasks,
  guards: {
    approved: ({ context }) => context.approved === true,
    mayOwn: ({ context }) => context.mayOwn === true,
    destroyAsked: ({ context }) => context.resource.spec.destroy === true,
    beingDeleted: ({ context }) => context.resource.metadata.deletionTimestamp !== undefined,
    carriesState: ({ context }) => carriesState(context, context.resource),
    periodChanged: ({ context }) => context.driftPeriod !== context.resource.spec.driftCheckSeconds,
    hasOutputsSecret: ({ context }) => context.outputsSecret !== undefined,
    wasApplied: ({ context }, { facts }: Finding) => context.phase === "Applied" && facts.mayOwn === true,
    wasRejected: ({ context }) => context.phase === "Rejected",
    wasDestroyed: ({ context }, { facts }: Finding) => context.phase === "Destroyed" && !facts.mayOwn,
    meansThisPlan: ({ context, event }) => {
      const meant = event.type === "Apply" || event.type === "Approve" ? event.data?.plan : undefined;
      return meant === undefined || meant === context.plan?.hash;
    },
    succeeded: (_, { outcome }: Finding) => outcome === "succeeded",
    succeededWithSecret: (_, { outcome, facts }: Finding) => outcome === "succeeded" && Boolean(facts.outputsSecret),
    interrupted: (_, { outcome }: Finding) => outcome === "interrupted",
    unplanned: (_, { outcome }: Finding) => outcome === "unplanned",
    superseded: (_, error: unknown) => error instanceof Superseded,
  },
  actions: {
    note: assign((_, { facts }: Finding) => facts),
    rest: assign(({ context }, phase: string) => (context.phase === phase ? {} : { phase, prephase: context.phase })),
    clearReason: assign({ reason: undefined, message: undefined }),
    corrected: assign(({ context }) => ({
      reason: CREDENTIAL_REASONS.includes(context.reason) ? "Changed to correct spec" : undefined,
      message: undefined,
    })),
    approve: assign({ approved: true }),
    voidApproval: assign({ approved: undefined }),
    voidPlan: assign({ plan: undefined }),
    takePeriod: assign({ driftPeriod: ({ context }) => context.resource.spec.driftCheckSeconds }),
    forgetDrift: assign({ drift: undefined }),
    disown: assign({ mayOwn: undefined, applied: undefined, outputs: {}, outputsSecret: undefined }),
    reject: assign(({ context, event }) => {
      const given = event.type === "Reject" ? event.data?.reason : undefined;
      // `status.action` brings along whatever `status.reason` holds, which may be an old error of ours.
      const stale = given === context.reason && context.phase !== "Rejected";
      return { reason: given && !stale ? bounded(given, 1000) : undefined, message: undefined };
    }),
    announce: emit((_, reason: string) => ({ type: reason, message: `The claim is ${reason.toLowerCase()}.` })),
    announcePlan: emit(({ context }) => ({
      type: "Planned",
      message: `${summaryOf(context.plan?.resource)}, at ${context.plan?.commit}.`,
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

const finding = ({ event }: { event: { output: Finding } }): Finding => event.output;

// Short ways for the chart to apply a guard or an action to what a task has found.
export const found = <TGuard extends string>(type: TGuard): { type: TGuard; params: typeof finding } => ({
  type,
  params: finding,
});
export const note = { type: "note", params: finding } as const;
export const superseded = {
  type: "superseded",
  params: ({ event }: { event: { error: unknown } }): unknown => event.error,
} as const;
export const rest = (phase: string): { type: "rest"; params: string } => ({ type: "rest", params: phase });
export const announce = (reason: string): { type: "announce"; params: string } => ({
  type: "announce",
  params: reason,
});

/** A handler that takes nothing, and says why. */
export const refuse = (refusal: string): { meta: { refusal: string } } => ({ meta: { refusal } });

/** The handlers that refuse every command but `Reject`. */
export const refuseAll = (refusal: string): Record<"Approve" | "Plan" | "Apply", ReturnType<typeof refuse>> => ({
  Approve: refuse(refusal),
  Plan: refuse(refusal),
  Apply: refuse(refusal),
});

export const BUSY: ReturnType<typeof refuseAll> = refuseAll("wait until its step has ended.");

export const FAILED = { target: "#claim.Open.Error", actions: [note, "announceFailure"] } as const;

/** Tells `kubactor verify` why a state may hold back a deletion. */
export const deletionWaits = (why: string): { waive: { "deletion-can-wait": string } } => ({
  waive: { "deletion-can-wait": why },
});

import { isDeepStrictEqual } from "node:util";
import type { Command, StatusPatch } from "kubactor";
import { carriesState, type Facts, summaryOf } from "./facts.ts";
import type { Claim, ClaimStatus } from "./resource.ts";
import { bounded } from "./step/log.ts";
import type { Counts } from "./step/protocol.ts";

type Context = Facts & { resource: Claim };

const KEPT_PLANS = 5;

export function because({ reason, message }: Facts): string {
  return [reason, message].filter(Boolean).join(": ");
}

export function planSummary({ plan, lastPlan }: Facts): string {
  const isCut = !plan?.review && lastPlan?.log?.includes("\n[…]\n");
  const advice = isCut ? " The middle of its text is missing. Send Plan for one that can be read whole." : "";
  return `The plan has ${summaryOf(plan?.resource)}. It waits to be applied.${advice}`;
}

export function howToGoOn(context: Context): string {
  const { name, namespace } = context.resource.metadata;
  const ways = `The claim may own infrastructure, so its deletion waits. Set spec.destroy to true to destroy that, or keep it and its state with \`kubactor release tfc/${name} -n ${namespace}\`. A new claim of this name takes that state over, and can be planned, applied and destroyed.`;
  return [ways, because(context)].filter(Boolean).join(" Last error: ");
}

/** tfc-operator's status fields, and the conditions that are this operator's own. */
export function statusOf(context: Context): StatusPatch<ClaimStatus> {
  const { prephase, reason, message, plan, apply, destroy, version, applied, counts, drift, mayOwn, resource } =
    context;
  const { outputs, stateNamespace } = context;
  return {
    prephase,
    reason,
    message,
    plan,
    plans: plansOf(context),
    apply,
    destroy,
    version,
    ...applied,
    // What the machine does not know stays as it is in status, and so outlives a checkpoint that is dropped.
    ...(stateNamespace && { stateNamespace }),
    ...(outputs && { outputs: Object.keys(outputs).length > 0 ? outputs : undefined }),
    ...(counts && { resource: withoutZeros(counts) }),
    // Removed only once its copy is stored.
    ...(!carriesState(context, resource) && { state: undefined }),
    conditions: {
      Protected: mayOwn
        ? { status: "True", reason: "MayOwnInfrastructure", message: "It must be destroyed before it can be deleted." }
        : undefined,
      Drifted: drift && {
        ...drift,
        reason: { True: "Drifted", False: "InSync", Unknown: "CheckFailed" }[drift.status],
      },
    },
  };
}

/** Earlier plans are kept in status alone, so that their logs are not stored twice. */
function plansOf({ lastPlan, resource }: Context): ClaimStatus["plans"] {
  const earlier = (resource.status?.plans ?? []).filter((plan) => !isDeepStrictEqual({ ...plan }, { ...lastPlan }));
  const plans = [
    ...(lastPlan ? [lastPlan] : []),
    ...earlier.slice(0, KEPT_PLANS).map((plan) => ({ ...plan, log: plan.log && bounded(plan.log) })),
  ];
  return plans.length > 0 ? plans.slice(0, KEPT_PLANS) : undefined;
}

function withoutZeros(counts: Counts): Partial<Counts> {
  return Object.fromEntries(Object.entries(counts).filter(([, count]) => count > 0));
}

/** `status.action` is tfc-operator's way to give a command. A rejection's reason is written beside it. */
export const commands = {
  read: ({ status: { action, reason } = {} }: Claim): Command | undefined =>
    action ? { type: action, data: action === "Reject" ? { reason } : undefined } : undefined,
  clear: (): StatusPatch<ClaimStatus> => ({ action: undefined }),
};

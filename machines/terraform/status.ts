import { isDeepStrictEqual } from "node:util";
import type { Command, StatusPatch } from "kubactor";
import { carriesState, type ClaimContext, formatCounts } from "./context.ts";
import type { Claim, ClaimStatus } from "./resource.ts";
import { truncate } from "./step/log.ts";
import type { ChangeCounts } from "./step/protocol.ts";

type ContextWithClaim = ClaimContext & { resource: Claim };

const KEPT_PLANS = 5;

export function describeFailure({ reason, message }: ClaimContext): string {
  return [reason, message].filter(Boolean).join(": ");
}

export function describePlan({ plan, lastPlan }: ClaimContext): string {
  const isCut = !plan?.review && lastPlan?.log?.includes("\n[…]\n");
  const advice = isCut ? " The middle of its text is missing. Send Plan for one that can be read whole." : "";
  return `The plan has ${formatCounts(plan?.resource)}. It waits to be applied.${advice}`;
}

export function explainProtection(context: ContextWithClaim): string {
  const { name, namespace } = context.resource.metadata;
  const ways = `The claim may own infrastructure, so its deletion waits. Set spec.destroy to true to destroy that, or keep it and its state with \`kubactor release tfc/${name} -n ${namespace}\`. A new claim of this name takes that state over, and can be planned, applied and destroyed.`;
  return [ways, describeFailure(context)].filter(Boolean).join(" Last error: ");
}

/** Computes status from the machine's context: tfc-operator's fields, and the conditions that this operator adds. */
export function computeStatus(context: ContextWithClaim): StatusPatch<ClaimStatus> {
  const { prephase, reason, message, plan, apply, destroy, version, applied, counts, drift, mayOwn, resource } =
    context;
  const { outputs, stateNamespace } = context;
  return {
    prephase,
    reason,
    message,
    plan,
    plans: listPlans(context),
    apply,
    destroy,
    version,
    ...applied,
    // A field that the context lacks is left as it is in status, so that it outlives a checkpoint that is dropped.
    ...(stateNamespace && { stateNamespace }),
    ...(outputs && { outputs: Object.keys(outputs).length > 0 ? outputs : undefined }),
    ...(counts && { resource: withoutZeros(counts) }),
    // `status.state` is removed only once its copy is stored in a Secret.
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

/** Lists the last plans, newest first. Earlier ones are not in the context, so that their logs are not stored twice. */
function listPlans({ lastPlan, resource }: ContextWithClaim): ClaimStatus["plans"] {
  const earlier = (resource.status?.plans ?? []).filter((plan) => !isDeepStrictEqual({ ...plan }, { ...lastPlan }));
  const plans = [
    ...(lastPlan ? [lastPlan] : []),
    ...earlier.slice(0, KEPT_PLANS).map((plan) => ({ ...plan, log: plan.log && truncate(plan.log) })),
  ];
  return plans.length > 0 ? plans.slice(0, KEPT_PLANS) : undefined;
}

function withoutZeros(counts: ChangeCounts): Partial<ChangeCounts> {
  return Object.fromEntries(Object.entries(counts).filter(([, count]) => count > 0));
}

/** `status.action` is tfc-operator's way to give a command. A rejection's reason is written beside it. */
export const commands = {
  read: ({ status: { action, reason } = {} }: Claim): Command | undefined =>
    action ? { type: action, data: action === "Reject" ? { reason } : undefined } : undefined,
  clear: (): StatusPatch<ClaimStatus> => ({ action: undefined }),
  typeField: "action",
  fields: { reason: "Reject" },
};

import type { Claim, ClaimStatus } from "./resource.ts";
import { bounded } from "./step/log.ts";
import { type Counts, digestOf } from "./step/protocol.ts";

/** What a claim's machine remembers. It is stored in status, so it holds no variable, token or state. */
export interface Facts
  extends Pick<
    ClaimStatus,
    "prephase" | "reason" | "message" | "plan" | "apply" | "destroy" | "version" | "outputs" | "stateNamespace"
  > {
  /** The last resting phase. */
  phase?: string;
  /** An administrator has approved the spec as it now is. The chart needs it to find its way back from a destroy. */
  approved?: boolean;
  /** An apply has begun, and no destroy has succeeded since. */
  mayOwn?: boolean;
  applied?: Pick<ClaimStatus, "url" | "branch" | "commit">;
  lastPlan?: NonNullable<ClaimStatus["plans"]>[number];
  /** Where the outputs of the last apply are to be copied. */
  outputsSecret?: string;
  counts?: Counts;
  drift?: { status: "True" | "False" | "Unknown"; message: string };
  /** The `driftCheckSeconds` that the timer was armed with. */
  driftPeriod?: number;
  /** The digest of the `status.state` that has been copied to a Secret. */
  movedState?: string;
}

/** How a task ended, and what it found out. */
export interface Finding {
  outcome: "succeeded" | "failed" | "interrupted" | "unplanned";
  facts: Facts;
}

/** What tfc-operator, or a checkpoint that has been dropped, left in status. */
export function factsIn({ status = {} }: Claim): Facts {
  const { phase, prephase, reason, apply, destroy } = status;
  return {
    phase,
    prephase,
    reason: reason && bounded(reason, 1000),
    apply: apply && bounded(apply),
    destroy: destroy && bounded(destroy),
  };
}

/** Whether status holds Terraform state of which there is no copy yet. */
export function carriesState({ movedState }: Facts, { status }: Claim): boolean {
  return Boolean(status?.state) && digestOf(status?.state) !== movedState;
}

export function succeeded(facts: Facts = {}): Finding {
  return { outcome: "succeeded", facts };
}

export function failed(reason: string, message: string): Finding {
  return { outcome: "failed", facts: { reason, message } };
}

export function summaryOf({ added = 0, updated = 0, deleted = 0 }: Partial<Counts> = {}): string {
  return `${added} to add, ${updated} to change, ${deleted} to destroy`;
}

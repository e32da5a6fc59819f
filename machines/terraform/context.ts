import type { Claim, ClaimStatus } from "./resource.ts";
import { truncate } from "./step/log.ts";
import { type ChangeCounts, hashStrings } from "./step/protocol.ts";

/** The context of a claim's machine. It is stored in status, so it must hold no variable, token or Terraform state. */
export interface ClaimContext
  extends Pick<
    ClaimStatus,
    "prephase" | "reason" | "message" | "plan" | "apply" | "destroy" | "version" | "outputs" | "stateNamespace"
  > {
  /** The last phase in which the claim waited with no step running. */
  phase?: string;
  /** Whether an administrator has approved the current spec. The chart reads it to choose a state after a failure. */
  approved?: boolean;
  /** Whether the claim may own infrastructure: an apply has begun, and no destroy has succeeded since. */
  mayOwn?: boolean;
  applied?: Pick<ClaimStatus, "url" | "branch" | "commit">;
  lastPlan?: NonNullable<ClaimStatus["plans"]>[number];
  /** The name of the Secret to which the outputs of the last apply are copied. */
  outputsSecret?: string;
  counts?: ChangeCounts;
  drift?: { status: "True" | "False" | "Unknown"; message: string };
  /** The `driftCheckSeconds` that the timer was armed with. */
  driftPeriod?: number;
  /** The digest of the `status.state` that has been copied to a Secret. */
  movedState?: string;
}

/** How a task ended. The chart merges `updates` into its context. */
export interface ClaimTaskResult {
  outcome: "succeeded" | "failed" | "interrupted" | "unplanned";
  updates: ClaimContext;
}

/** Reads the first context of a machine from what tfc-operator, or a checkpoint that was dropped, left in status. */
export function readContextFromStatus({ status = {} }: Claim): ClaimContext {
  const { phase, prephase, reason, apply, destroy } = status;
  return {
    phase,
    prephase,
    reason: reason && truncate(reason, 1000),
    apply: apply && truncate(apply),
    destroy: destroy && truncate(destroy),
  };
}

/** Whether `status.state` holds Terraform state that has not been copied to a Secret yet. */
export function carriesState({ movedState }: ClaimContext, { status }: Claim): boolean {
  return Boolean(status?.state) && hashStrings(status?.state) !== movedState;
}

export function succeeded(updates: ClaimContext = {}): ClaimTaskResult {
  return { outcome: "succeeded", updates };
}

export function failed(reason: string, message: string): ClaimTaskResult {
  return { outcome: "failed", updates: { reason, message } };
}

export function formatCounts({ added = 0, updated = 0, deleted = 0 }: Partial<ChangeCounts> = {}): string {
  return `${added} to add, ${updated} to change, ${deleted} to destroy`;
}

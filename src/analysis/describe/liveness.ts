import { isStallReason } from "../../core/step/stall.ts";
import { formatAge } from "./format-duration.ts";
import type { ObjectSummary } from "./object-summary.ts";

/** What is known of whether a kind's controller is running. Each `evidence` is a sentence. */
export type Liveness =
  | { is: "running" | "unknown" | "stopped"; evidence: string }
  /** `lease` is the namespace and name of the last of its Leases to expire, and `at` is when that was. */
  | { is: "expired"; lease: string; at: number };

/** Says whether the controller is running, and how that is known. */
export function describeLiveness(liveness: Liveness, now: number): string {
  if (liveness.is !== "expired") return liveness.evidence;
  return `The controller's Lease expired ${formatAge(now - liveness.at)} ago, and no controller has answered since. Check that it is running. If it now runs without leader election, delete the Lease ${liveness.lease}.`;
}

/**
 * Whether the object's failed tasks are being retried. Status does not change from one attempt to the next, so only a
 * controller that is known to run is evidence of that. A caller that runs the controller itself gives no `liveness`.
 */
export function isRetrying({ health, stall }: ObjectSummary, liveness: Liveness | undefined): boolean {
  const startsNoTasks = health === "paused" || isStallReason(stall?.reason);
  return !startsNoTasks && (liveness?.is ?? "running") === "running";
}

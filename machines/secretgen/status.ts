import type { StatusPatch, Summary } from "kubactor";
import { z } from "zod";

/** The status that all of secretgen's kinds share. People's scripts compare it, so its shape and wording are fixed. */
export const genericStatus = z.object({ friendlyDescription: z.string().optional() });

export const printerColumns = [
  { name: "Description", jsonPath: ".status.friendlyDescription" },
  { name: "Age", jsonPath: ".metadata.creationTimestamp", type: "date" as const },
];

type GenericStatus = z.output<typeof genericStatus> & { observedGeneration: number };

const DESCRIPTION_BYTES = 80;

/** Builds the status as secretgen-controller does: with exactly one condition, which is True and has no timestamps. */
export function projection(summary: Summary): StatusPatch<GenericStatus> {
  const { ready, stalled, problem, message, generation, observedGeneration } = summary;
  const failed = stalled || problem !== undefined;
  const [type, description] = failed
    ? ["ReconcileFailed", shortenDescription(`Reconcile failed: ${message}`)]
    : ready
      ? ["ReconcileSucceeded", "Reconcile succeeded"]
      : ["Reconciling", "Reconciling"];
  return {
    observedGeneration: problem ? generation : observedGeneration,
    friendlyDescription: description,
    conditions: {
      Reconciling: undefined,
      ReconcileSucceeded: undefined,
      ReconcileFailed: undefined,
      [type]: { status: "True", message: (failed && message) || undefined, lastTransitionTime: undefined },
    },
  };
}

/** Returns the first line, cut to `DESCRIPTION_BYTES` but never inside a character. */
function shortenDescription(text: string): string {
  const [line = ""] = text.split("\n");
  const { read } = new TextEncoder().encodeInto(line, new Uint8Array(DESCRIPTION_BYTES));
  return read < text.length ? `${line.slice(0, read)}...` : text;
}

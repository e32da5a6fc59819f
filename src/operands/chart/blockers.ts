import { shorten } from "../../resource/errors.ts";
import type { OperandNode } from "../graph.ts";
import type { OperandEvaluator } from "./evaluator.ts";
import { type OperandsContext, recordOf, stateOf } from "./records.ts";

const MAX_BLOCKERS_NAMED = 4;
const MAX_BLOCKER_LENGTH = 240;

/**
 * Builds the message of the standard conditions. It names the operands that block the others, stalled ones first, and
 * says why.
 */
export function describeBlockers(evaluator: OperandEvaluator, context: OperandsContext): string {
  const isStalled = (node: OperandNode): number => Number(stateOf(context, node) === "Stalled");
  const blocking = evaluator.graph.nodes
    .filter((node) => !["Waiting", "Ready", "Absent"].includes(stateOf(context, node)))
    .sort((a, b) => isStalled(b) - isStalled(a));
  const named = blocking.slice(0, MAX_BLOCKERS_NAMED).map((node) => describeBlocker(evaluator, context, node));
  const more = blocking.length - named.length;
  return named.join(" ") + (more > 0 ? ` And ${more} more.` : "");
}

function describeBlocker(evaluator: OperandEvaluator, context: OperandsContext, node: OperandNode): string {
  return `${shorten(`Operand ${node.name} ${describeProblem(evaluator, context, node)}`, MAX_BLOCKER_LENGTH).replace(/\.$/, "")}.`;
}

function describeProblem(evaluator: OperandEvaluator, context: OperandsContext, node: OperandNode): string {
  switch (stateOf(context, node)) {
    case "Ensuring":
      return "is being ensured";
    case "Checking":
      return "is being checked";
    case "Finishing":
      return "is running its postReady";
    case "Deleting":
      return "is being deleted";
    case "Leaving": {
      const { kind, metadata } = evaluator.listRemainingObjects(context, node)[0]?.object ?? {};
      const finalizers = metadata?.finalizers?.join(", ");
      return `is being deleted: ${kind} ${metadata?.name} still exists${finalizers ? `, held by ${finalizers}` : ""}`;
    }
    default: {
      const what = recordOf(context, node).overdue ? "has missed its deadline" : "is not ready";
      const why = evaluator.findNotReadyReason(context, node)?.why;
      return why ? `${what}: ${why}` : what;
    }
  }
}

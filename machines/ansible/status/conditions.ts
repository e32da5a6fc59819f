import type { ConditionPatch, StatusPatch, Summary } from "kubactor";
import type { AnsibleContext } from "../context.ts";
import { isRecord } from "../objects.ts";

type Conditions = Record<string, ConditionPatch | undefined>;

const BLANK = { status: "False", reason: "", message: "" } as const;
const RUNNING = { status: "True", reason: "Running", message: "Running reconciliation" } as const;

/** Builds the conditions `Running`, `Successful` and `Failure`. */
export function buildConditions(context: AnsibleContext, stored: unknown): Conditions {
  const conditions = buildResultConditions(context);
  if (context.run?.active) {
    const successful = conditions.Successful ?? readStoredSuccessful(stored);
    conditions.Running = RUNNING;
    if (successful) conditions.Successful = { ...successful, status: "False" };
  }
  // `observedGeneration` keeps `kubectl wait` from accepting the result of an earlier spec.
  const observedGeneration = context.run?.generation;
  const isStale = (type: string): boolean => type === "Failure" && context.run?.active === true;
  return Object.fromEntries(
    Object.entries(conditions).map(([type, condition]) => [
      type,
      condition && { ...condition, ...(!isStale(type) && { observedGeneration }) },
    ]),
  );
}

/** Shows a problem that the runtime reports, such as a checkpoint that it cannot read, as the `Failure` condition. */
export function projectProblem({ problem }: Summary): StatusPatch {
  return problem ? { conditions: { Failure: { status: "True", reason: "Failed", message: problem.message } } } : {};
}

function buildResultConditions({ result: { phase, reason = "", ...counts }, counted }: AnsibleContext): Conditions {
  const result = counted && { ansibleResult: { ...counts, completion: `${counts.completion}+00:00` } };
  if (phase === "Creating") return {};
  if (phase === "Failed") {
    const Failure = { status: "True", reason: "Failed", message: reason, ...result } as const;
    return { Running: { ...RUNNING, status: "False" }, Successful: BLANK, Failure };
  }
  return {
    Running: { status: "True", reason: "Successful", message: "Awaiting next reconciliation", ...result },
    Successful: { status: "True", reason: "Successful", message: "Last reconciliation succeeded" },
    Failure: BLANK,
  };
}

/** Reads the stored `Successful` condition, which operator-sdk may have written, and sets it to False. */
function readStoredSuccessful(stored: unknown): ConditionPatch | undefined {
  const found = (Array.isArray(stored) ? stored : []).filter(isRecord).find(({ type }) => type === "Successful");
  const text = (value: unknown): string => (typeof value === "string" ? value : "");
  return found && { status: "False", reason: text(found.reason), message: text(found.message) };
}

import { RESOURCE_CHANGED } from "../../core/chart/chart.ts";
import { messageOf } from "../../resource/errors.ts";
import type { KubeObject } from "../../resource/object.ts";
import { type MachineFragment, guard } from "./config.ts";
import type { OperandEvaluator } from "./evaluator.ts";
import { memoize } from "./memoize.ts";
import type { OperandsContext } from "./records.ts";

export interface ValidationHooks {
  defaults?: unknown;
  validate?: ((resource: KubeObject) => string | undefined | void) | undefined;
  suspended?: ((resource: KubeObject) => boolean) | undefined;
}

/** The states in which an invalid or suspended resource waits, so that its operands are not touched. */
interface ValidationStates {
  states: Record<string, MachineFragment>;
  /** The transitions that lead from `Operating` back to these states. */
  exits: MachineFragment;
}

/** Returns what the hooks `defaults` and `validate` have against a resource. */
export function findResourceFault(
  applyDefaults: () => KubeObject,
  validate: ValidationHooks["validate"],
): string | undefined {
  try {
    const resource = applyDefaults();
    const fault: unknown = validate?.(resource);
    if (fault === undefined || typeof fault === "string") return fault || undefined;
    return "The controller's validate hook returned something other than text. It must return what is wrong, or nothing.";
  } catch (error) {
    return messageOf(error);
  }
}

/** Builds `Validating`, `Invalid` and `Suspended`. It returns `undefined` if there is no hook that needs them. */
export function buildValidationStates(
  evaluator: OperandEvaluator,
  { defaults, validate, suspended }: ValidationHooks,
): ValidationStates | undefined {
  if (!defaults && !validate && !suspended) return undefined;
  const perResource = ({ resource }: OperandsContext): object => resource;
  const findFault = memoize(perResource, (context: OperandsContext) =>
    findResourceFault(() => evaluator.applyDefaults(context), validate),
  );
  const isInvalid = (context: OperandsContext): boolean => findFault(context) !== undefined;
  const isSuspended = memoize(
    perResource,
    (context: OperandsContext) => !isInvalid(context) && Boolean(suspended?.(evaluator.applyDefaults(context))),
  );
  // The hooks may read labels and annotations, whose changes raise no `resource.changed`. So an eventless transition
  // checks them too.
  const revalidateWhen = (label: string, holds: (context: OperandsContext) => boolean): MachineFragment => ({
    on: { [RESOURCE_CHANGED]: "Validating" },
    always: { guard: guard(label, holds), target: "Validating" },
  });
  return {
    states: {
      Validating: {
        always: [
          { guard: guard("invalid", isInvalid), target: "Invalid" },
          ...(suspended ? [{ guard: guard("suspended", isSuspended), target: "Suspended" }] : []),
          { target: "Operating" },
        ],
      },
      Invalid: {
        tags: "stalled",
        meta: { reason: "InvalidSpec", message: findFault },
        ...revalidateWhen("valid", (context) => !isInvalid(context)),
      },
      ...(suspended && { Suspended: revalidateWhen("resumed", (context) => !isSuspended(context)) }),
    },
    exits: revalidateWhen(
      suspended ? "invalid or suspended" : "invalid",
      (context) => isInvalid(context) || isSuspended(context),
    ),
  };
}

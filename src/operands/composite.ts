import type { AnyStateMachine } from "xstate";
import type { Controller, ControllerOptions } from "../core/controller.ts";
import { combinePatches, type StatusPatch, type Summary, standardProjection } from "../core/status/status.ts";
import type { Dependents } from "../resource/kube.ts";
import type { Condition, KubeObject } from "../resource/object.ts";
import { lifecycleOf } from "./lifecycle.ts";
import { type AnyGraphOptions, controllerOf, type Defaulted, type GraphOptions, judgeOf } from "./plan.ts";
import { type Context, type OperandState, stateOf } from "./records.ts";

type StatusOf<T> = T extends { status?: infer TStatus } ? NonNullable<TStatus> : object;
type InitialCondition = Pick<Condition, "type" | "status" | "reason" | "message">;

interface Hooks<T, TName extends string> {
  /** Returns, or throws, what is wrong with the resource. Nothing is ensured until it is mended. It must be pure. */
  validate?(this: void, resource: T): string | undefined | void;
  /** While this is true, nothing is ensured. A deletion still cleans up. It must be pure. */
  suspended?(this: void, resource: T): boolean;
  /** The status fields to write beside the standard ones. */
  status?(
    this: void,
    context: { resource: T; dependents: Dependents; operands: Record<TName, OperandState> },
  ): StatusPatch<StatusOf<T>>;
  /** Shown from the start until the resource is first ready. By default `Progressing`, with the reason `Initializing`. */
  initialCondition?: InitialCondition;
  /**
   * With `"finalizer"` the operands are deleted in reverse. With `"ownerReference"` Kubernetes removes their objects, in
   * no order. The default is the former if any operand has a `delete`.
   */
  cleanUp?: "ownerReference" | "finalizer";
}

type Passed<T extends KubeObject, TOwned extends KubeObject[], TWatched extends KubeObject[]> = Omit<
  ControllerOptions<T, AnyStateMachine, TOwned, TWatched>,
  "resource" | "machine" | "status" | "projection" | "migrate" | "commands"
>;

const INITIAL: InitialCondition = {
  type: "Progressing",
  status: "True",
  reason: "Initializing",
  message: "Component initializing",
};

/** A whole controller from a graph of operands. Throws on a cycle, and on an unknown or repeated name. */
export function defineComposite<
  T extends KubeObject,
  const TKinds extends readonly unknown[],
  TName extends string,
  TDefaults extends object = object,
  TOwned extends KubeObject[] = [],
  TWatched extends KubeObject[] = [],
>(
  given: GraphOptions<T, TDefaults, TKinds, TName> &
    Hooks<NoInfer<Defaulted<T, TDefaults>>, NoInfer<TName>> &
    Passed<T, TOwned, TWatched>,
): Controller {
  const options = given as unknown as AnyGraphOptions & Hooks<KubeObject, string>;
  const judge = judgeOf(options);
  const { parts } = judge.graph;
  const { resource, status, initialCondition = INITIAL } = options;
  const { cleanUp = parts.some(({ operand }) => operand.delete) ? "finalizer" : "ownerReference" } = options;
  if (!["finalizer", "ownerReference"].includes(cleanUp)) {
    throw new Error(`The cleanUp of ${resource.kind} must be "finalizer" or "ownerReference", not "${cleanUp}".`);
  }
  const statusOf = (context: Context): StatusPatch => {
    let defaulted: KubeObject;
    try {
      defaulted = judge.resourceOf(context);
    } catch {
      // The machine tells of this itself, as an invalid spec.
      return {};
    }
    const operands = Object.fromEntries(parts.map((part) => [part.name, stateOf(context, part)]));
    return status?.({ resource: defaulted, dependents: context.dependents, operands }) ?? {};
  };
  const {
    validate: _validate,
    suspended: _suspended,
    initialCondition: _initial,
    cleanUp: _cleanUp,
    ...rest
  } = options;
  const { operands: _operands, defaults: _defaults, execution: _execution, resync: _resync, ...passed } = rest;
  return controllerOf(judge, {
    ...passed,
    machine: lifecycleOf(judge, { ...options, finalizes: cleanUp === "finalizer" }),
    status: status && statusOf,
    projection: resource.builtIn ? undefined : (summary) => projectionOf(summary, initialCondition),
  });
}

function projectionOf(summary: Summary, { type, ...initial }: InitialCondition): StatusPatch {
  const { phase, ready } = summary;
  return combinePatches(
    { conditions: ready ? { [type]: undefined } : {} },
    standardProjection(summary),
    { conditions: phase === "Initializing" ? { [type]: initial } : {} },
    { conditions: phase === "Suspended" ? { Reconciling: undefined } : {} },
  );
}

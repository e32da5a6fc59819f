import type { AnyStateMachine } from "xstate";
import type { Controller, ControllerOptions } from "../core/controller.ts";
import { combinePatches, type StatusPatch, type Summary, standardProjection } from "../core/status/status.ts";
import type { Dependents } from "../resource/kube.ts";
import type { Condition, KubeObject } from "../resource/object.ts";
import { buildCompositeMachine } from "./chart/composite-machine.ts";
import { findResourceFault } from "./chart/validation-states.ts";
import type { AnyGraphOptions, Defaulted, GraphOptions } from "./options.ts";
import { defineGraphController, createEvaluator } from "./graph-controller.ts";
import { type OperandsContext, type OperandState, stateOf } from "./chart/records.ts";

type StatusOf<T> = T extends { status?: infer TStatus } ? NonNullable<TStatus> : object;
type InitialCondition = Pick<Condition, "type" | "status" | "reason" | "message">;

interface Hooks<T, TName extends string> {
  /** Returns, or throws, what is wrong with the resource. The webhook refuses such a resource, and nothing is
   * ensured for one that was stored all the same. It must be pure. */
  validate?(this: void, resource: T): string | undefined | void;
  /** While this is true, nothing is ensured. A deletion still cleans up. It must be pure. */
  suspended?(this: void, resource: T): boolean;
  /** The status fields to write beside the standard ones. */
  status?(
    this: void,
    context: { resource: T; dependents: Dependents; operands: Record<TName, OperandState> },
  ): StatusPatch<StatusOf<T>>;
  /**
   * The condition that is shown until the resource is first ready. By default it is `Progressing`, with the reason
   * `Initializing`.
   */
  initialCondition?: InitialCondition;
  /**
   * With `"finalizer"`, the operands are deleted in reverse order. With `"ownerReference"`, Kubernetes removes their
   * objects in any order. The default is `"finalizer"` if any operand has a `delete` hook, and otherwise
   * `"ownerReference"`.
   */
  cleanUp?: "ownerReference" | "finalizer";
}

/** The options that are passed on to `defineController` unchanged. */
type Passed<T extends KubeObject, TOwned extends KubeObject[], TWatched extends KubeObject[]> = Omit<
  ControllerOptions<T, AnyStateMachine, TOwned, TWatched>,
  "resource" | "machine" | "status" | "projection" | "migrate" | "commands" | "validate"
>;

const INITIAL: InitialCondition = {
  type: "Progressing",
  status: "True",
  reason: "Initializing",
  message: "Component initializing",
};

/** Defines a whole controller from a graph of operands. It throws on a cycle, and on an unknown or repeated name. */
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
  const evaluator = createEvaluator(options);
  const { nodes } = evaluator.graph;
  const { resource, status, initialCondition = INITIAL } = options;
  const { cleanUp = nodes.some(({ operand }) => operand.delete) ? "finalizer" : "ownerReference" } = options;
  if (!["finalizer", "ownerReference"].includes(cleanUp)) {
    throw new Error(`The cleanUp of ${resource.kind} must be "finalizer" or "ownerReference", not "${cleanUp}".`);
  }
  const computeStatus = (context: OperandsContext): StatusPatch => {
    let defaulted: KubeObject;
    try {
      defaulted = evaluator.applyDefaults(context);
    } catch {
      // `defaults` has thrown. The machine reports that itself, with the reason InvalidSpec.
      return {};
    }
    const operands = Object.fromEntries(nodes.map((node) => [node.name, stateOf(context, node)]));
    return status?.({ resource: defaulted, dependents: context.dependents, operands }) ?? {};
  };
  const { validate, suspended: _suspended, initialCondition: _initial, cleanUp: _cleanUp, ...rest } = options;
  const { operands: _operands, defaults: _defaults, execution: _execution, resync: _resync, ...passed } = rest;
  return defineGraphController(evaluator, {
    ...passed,
    machine: buildCompositeMachine(evaluator, { ...options, finalizes: cleanUp === "finalizer" }),
    checkSpec:
      validate && ((object) => findResourceFault(() => evaluator.applyDefaults({ resource: object }), validate)),
    status: status && computeStatus,
    projection: resource.builtIn ? undefined : (summary) => projectStatus(summary, initialCondition),
  });
}

function projectStatus(summary: Summary, { type, ...initial }: InitialCondition): StatusPatch {
  const { phase, ready } = summary;
  return combinePatches(
    { conditions: ready ? { [type]: undefined } : {} },
    standardProjection(summary),
    { conditions: phase === "Initializing" ? { [type]: initial } : {} },
    { conditions: phase === "Suspended" ? { Reconciling: undefined } : {} },
  );
}

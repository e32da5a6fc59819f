import type { SchedulerLike } from "rxjs";
import { type Controller, isController } from "../../core/controller.ts";
import { describeIssues } from "../../resource/errors.ts";
import { findOperatorDefinition, type OperatorContext } from "../../runtime/operator.ts";
import type { ClusterOptions, Subject } from "../cluster.ts";

/** Creates the controllers for one process. */
export interface ControllerFactory {
  (context: Omit<OperatorContext<never>, "options">, clock: SchedulerLike): Promise<Controller[]>;
  /** Set if every process runs the same code, so that `recheck: "changed"` works as it does in production. */
  buildId?: string | undefined;
}

/** Turns whatever a test gave as its subject (a controller, a list, an operator or a function) into a factory. */
export function toControllerFactory<TOutside>(
  subject: Subject<TOutside>,
  outside: TOutside,
  { options }: ClusterOptions,
): ControllerFactory {
  const create: ControllerFactory = async (context, clock) => {
    const exported = typeof subject === "function" ? await subject({ clock, outside }) : subject;
    const operator = findOperatorDefinition(exported);
    if (options && !operator?.options) {
      throw new Error("Only an operator that defines options takes them. Leave them out.");
    }
    const parsed = operator?.options?.strict().safeParse(options ?? {});
    if (parsed?.error) throw new Error(`The operator refuses its options. ${describeIssues("options", parsed.error)}`);
    const made =
      typeof operator?.controllers === "function"
        ? await operator.controllers({ ...context, options: parsed?.data ?? {} })
        : (operator?.controllers ?? exported);
    const controllers: unknown[] = [made].flat();
    if (controllers.length > 0 && controllers.every(isController)) return controllers;
    throw new Error(
      "There is no controller to test. Pass what defineController or defineOperator returns, or an array of controllers.",
    );
  };
  // A function may return another release each time.
  create.buildId = typeof subject === "function" ? undefined : "test";
  return create;
}

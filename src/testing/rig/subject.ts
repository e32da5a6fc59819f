import type { SchedulerLike } from "rxjs";
import { type Controller, isController } from "../../core/controller.ts";
import { describeIssues } from "../../resource/errors.ts";
import { definitionOf, type OperatorContext } from "../../runtime/operator.ts";
import type { ClusterOptions, Subject } from "../cluster.ts";

/** Makes the controllers of one process. */
export type Cast = (context: Omit<OperatorContext<never>, "options">, clock: SchedulerLike) => Promise<Controller[]>;

export function castOf<TOutside>(subject: Subject<TOutside>, outside: TOutside, { flags }: ClusterOptions): Cast {
  return async (context, clock) => {
    const exported = typeof subject === "function" ? await subject({ clock, outside }) : subject;
    const operator = definitionOf(exported);
    if (flags && !operator?.options) throw new Error("Only an operator with options takes flags. Leave them out.");
    const parsed = operator?.options?.strict().safeParse(flags ?? {});
    if (parsed?.error) throw new Error(`The operator refuses its flags. ${describeIssues("flags", parsed.error)}`);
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
}

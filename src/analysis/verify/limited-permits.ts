import type { Task } from "../../core/chart/chart.ts";
import { findPermitOptions } from "../../core/step/permits.ts";
import type { PermitOptions } from "../../resource/permit.ts";
import type { Reachability } from "./reachable-states.ts";

/** Lists the permits that a machine can ask for, except those with no limit, whose holders keep nobody waiting. */
export function listLimitedPermits({ chart, reached }: Reachability): { task: Task; options: PermitOptions }[] {
  return chart.permits.flatMap((task) => {
    const options = findPermitOptions(task);
    return options && options.limit !== Infinity && reached.has(task.node) ? { task, options } : [];
  });
}

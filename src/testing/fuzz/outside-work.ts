import { listAllTasks } from "../../core/chart/chart.ts";
import { isClusterOnly } from "../../core/controller.ts";
import type { Life } from "./life.ts";

/**
 * Throws if a made-up life could run code that reaches outside the cluster: a task that is neither declared
 * `clusterOnly` nor replaced, or such a `validate`.
 */
export function refuseOutsideWork({ harness: { controllers, mocks }, options }: Life): void {
  if (options.realTasks) return;
  const found = controllers.flatMap((controller) => {
    const tasks = listAllTasks(controller.chart).filter(
      (task) => !isClusterOnly(controller, task) && !mocks.find(controller, task).some(({ run, hold }) => run ?? hold),
    );
    const { validate, clusterOnly } = controller.options;
    const names = [
      ...new Set(tasks.map(({ name }) => `the task ${name}`)),
      ...(validate && !clusterOnly && options.webhooks !== false ? ["validate"] : []),
    ];
    return names.length > 0 ? `  ${controller.resource.kind}: ${names.join(", ")}` : [];
  });
  if (found.length === 0) return;
  throw new Error(
    [
      "fuzz would run these hundreds of times with made-up specs, and they may reach outside the cluster:",
      ...found,
      "If one uses nothing but kube, declare clusterOnly: true on it or on its controller. Otherwise replace the task in setUp, with cluster.replace. If the test has stubbed all that they call, give the option realTasks: true.",
    ].join("\n"),
  );
}

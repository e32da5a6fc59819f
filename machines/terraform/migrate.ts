import type { Migrate } from "kubactor";
import type { Flow } from "./machine.ts";

/**
 * Migrates a checkpoint from version 1 of the chart, keeping its running tasks and its timers. Version 1 had `Applied`
 * and `Protected` inside `Open`, and only the flag `approved` said whether an applied or failed claim might be planned.
 */
export function createMigration(flow: Flow): Migrate {
  return ({ state, context, tasks, timers, historyStates }) => {
    const needsApproval = flow === "approve-first" && context.approved !== true;
    const applied = needsApproval ? "Adopted" : "Applied";
    const renamed = <T>(records: Record<string, T>): Record<string, T> =>
      Object.fromEntries(
        Object.entries(records).map(([id, record]) => [id.replace(/^Open\.Applied\./, `${applied}.`), record]),
      );
    const error = needsApproval ? "UnapprovedError" : "Error";
    const before = (historyStates["Open.before"] ?? [])
      .filter((path) => !/^Open\.(Applied|Protected)/.test(path))
      .map((path) => (path === "Open.Error" ? `Open.${error}` : path));
    const moved = {
      tasks: renamed(tasks),
      timers: renamed(timers),
      historyStates: before.length > 0 ? { "Open.before": before } : {},
    };

    const open = typeof state === "object" ? state.Open : undefined;
    if (open === "Protected") return { ...moved, state: "Protected" };
    if (open === "Error") return { ...moved, state: { Open: error } };
    return typeof open === "object" ? { ...moved, state: { [applied]: open.Applied } } : moved;
  };
}

import { PATH_SEPARATOR } from "../../../core/chart/child-actions.ts";
import type { MachineState } from "../../../core/checkpoint/checkpoint.ts";
import { findMachine, qualify, type RecordedRun } from "../../../core/checkpoint/machine-tree.ts";
import { findPermitOptions } from "../../../core/step/permits.ts";
import type { PredictedTask, PredictedTransition, Statement } from "../report/report.ts";
import type { Prediction } from "./predict.ts";

/** Whether the run is one that a stored checkpoint has. */
export function isStoredRun(stored: MachineState | undefined, { path, task, record }: RecordedRun): boolean {
  return findMachine(stored, path)?.tasks[task.id]?.runId === record.runId;
}

/** Splits a state as a transition names it into the paths of its innermost states. */
export function splitLeaves(state: string | undefined): string[] {
  return state ? state.split(", ") : [];
}

/** Puts the commands, transitions and tasks of a prediction into words. Returns undefined if it has none. */
export function describeMoves({ effects, runs, before }: Prediction): Omit<Statement, "group"> | undefined {
  const transitions = effects.flatMap((effect): PredictedTransition[] => {
    if (effect.type !== "transition" && effect.type !== "child transition") return [];
    const { event, from, to } = effect.entry;
    return [{ event, from, to, ...("path" in effect && { machine: effect.path.join(PATH_SEPARATOR) }) }];
  });
  const commands = effects.flatMap((effect) => {
    if (effect.type !== "command") return [];
    const { type, reason } = effect.outcome;
    return reason ? `Refuses the command ${type}: ${reason.replace(/\.$/, "")}.` : `Accepts the command ${type}.`;
  });
  const tasks = runs
    .filter(({ task }) => !findPermitOptions(task))
    .map(
      (run): PredictedTask => ({
        task: qualify(run.path, run.task.id),
        ...(isStoredRun(before.stored, run) && !run.awaitsPermit && { resumed: true }),
        ...(run.awaitsPermit && { awaitsPermit: true }),
      }),
    );
  const permits = runs.flatMap(({ task }) => findPermitOptions(task)?.name ?? []);
  const name = (isWanted: (task: PredictedTask) => unknown): string[] => tasks.filter(isWanted).map(({ task }) => task);
  const sentences = [
    ...commands,
    ...transitions.map(formatTransition),
    ...formatList(
      "Starts",
      name(({ resumed, awaitsPermit }) => !resumed && !awaitsPermit),
    ),
    ...formatList(
      "Resumes",
      name(({ resumed }) => resumed),
    ),
    ...formatList("Asks for the permit", permits),
    ...formatList(
      "Once that is granted, runs",
      name(({ awaitsPermit }) => awaitsPermit),
    ),
  ];
  return sentences.length > 0 ? { message: sentences.join(" "), transitions, tasks } : undefined;
}

/** The parallel regions that stay where they are are left out. */
function formatTransition({ machine, event, from, to }: PredictedTransition): string {
  const [source, target] = [splitLeaves(from), splitLeaves(to)];
  const listMoved = (leaves: string[], others: string[]): string =>
    leaves.filter((leaf) => !others.includes(leaf)).join(", ") || leaves.join(", ");
  const where = machine ? `In the child machine ${machine}: ` : "";
  return from
    ? `${where}${listMoved(source, target)} → ${listMoved(target, source)} on ${event}.`
    : `${where}Begins in ${to}.`;
}

function formatList(verb: string, names: readonly string[]): string[] {
  return names.length > 0 ? [`${verb} ${names.join(", ")}.`] : [];
}

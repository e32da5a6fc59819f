import { type Chart, RESOURCE_CHANGED } from "../../core/chart/chart.ts";
import { canCoexist, isComplete, isWithin } from "../../core/chart/state-nodes.ts";
import { listActions } from "./actions.ts";
import { analyzeReachability, type Reachability } from "./reachable-states.ts";
import {
  type ChildOutlook,
  listChildIds,
  listSendingsToChild,
  listSendingsToParent,
  maySend,
  type Sending,
} from "./relatives.ts";
import { finishesAtOnce } from "./rules/busy-loops.ts";
import { isBoundToFinish } from "./rules/deletion.ts";

/** What one machine may do, and what each machine that it invokes or spawns may do. */
export interface MachineAnalysis {
  reachability: Reachability;
  /** By their names among `actors`. */
  children: ReadonlyMap<string, MachineAnalysis>;
}

/** Analyses the children first, since a state can be left through `onDone` only if its child can finish. */
export function analyzeMachines(
  chart: Chart,
  commands: readonly string[],
  fromParent?: readonly Sending[],
): MachineAnalysis {
  const children = new Map<string, MachineAnalysis>();
  for (const [src, child] of chart.childMachines) {
    if (listChildIds(chart, src).length === 0) continue;
    const sendings = listSendingsToChild(chart, src);
    children.set(src, analyzeMachines(child.chart, listChildCommands(commands, sendings), sendings));
  }
  const reachability = analyzeReachability(chart, commands, {
    fromParent,
    fromChildren: [...children.values()].flatMap((child) => listSendingsToParent(child.reachability.chart)),
    children: new Map([...children].map(([src, child]) => [src, findOutlook(child.reachability)])),
  });
  return { reachability, children };
}

/** Whether a state that invokes the machine named `src` is left, short of a deletion, only when that machine ends. */
export function isOnlyWayOut(reachability: Reachability, src: string): boolean {
  return reachability.chart.invokedMachines.some((invoked) => {
    if (invoked.src !== src) return false;
    const exits = [...reachability.beforeDeletion]
      .flatMap((leaf) => (isWithin(leaf, invoked.node) ? reachability.listEdges(leaf) : []))
      .filter(({ trigger, destination }) => destination && trigger.kind !== "deletion" && trigger.kind !== "failed");
    return exits.length > 0 && exits.every(({ trigger }) => trigger.kind === "finished" && trigger.machine === invoked);
  });
}

/** Whether a chart may stop the machine named `src` before that has ended, short of a deletion. */
export function mayStopChild({ chart, edges }: Reachability, src: string): boolean {
  const isStopping = (type: string | undefined): boolean =>
    type === "xstate.stopChild" || type === "xstate.enqueueActions";
  if (listActions(chart).some(({ body }) => isStopping(body.type))) return true;
  return chart.invokedMachines.some(
    (invoked) =>
      invoked.src === src &&
      edges.some(({ from, trigger, destination }) => {
        if (!destination || trigger.kind === "deletion" || !canCoexist(from, invoked.node)) return false;
        const isOwnEnd = (trigger.kind === "finished" || trigger.kind === "failed") && trigger.machine === invoked;
        return !isOwnEnd && destination.domain !== invoked.node && isWithin(invoked.node, destination.domain);
      }),
  );
}

/** Lists the events that a child gets only if someone acts: its parent's commands, and what only those or a change send. */
function listChildCommands(commands: readonly string[], sendings: readonly Sending[]): string[] {
  const needsSomeone = ({ cause = "" }: Sending): boolean => cause === RESOURCE_CHANGED || commands.includes(cause);
  const types = new Set([...commands, ...sendings.flatMap(({ type }) => type ?? [])]);
  types.delete(RESOURCE_CHANGED);
  return [...types].filter((event) => {
    const sure = sendings.filter(({ type }) => type === event);
    return sure.length > 0 ? sure.every(needsSomeone) : maySend(sendings, event);
  });
}

function findOutlook(child: Reachability): ChildOutlook {
  return {
    canFinish: isComplete(child.chart.machine.root, (node) => child.reached.has(node)),
    finishesAtOnce: finishesAtOnce(child),
    mustFinish: isBoundToFinish(child, false),
    finishesUnattended: isBoundToFinish(child, true),
  };
}

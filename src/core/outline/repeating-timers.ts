import type { Chart, Timer } from "../chart/chart.ts";
import {
  listChildStates,
  isIdempotent,
  isLeaf,
  isWithin,
  type ChartNode,
  type Transition,
  listTransitions,
} from "../chart/state-nodes.ts";

/**
 * Tells whether a timer repeats: whether its transition can lead back to its state with no external event. It repeats
 * `quietly` if the write of that round is deferred and then found needless, and otherwise each round is `stored`.
 */
export function classifyRepetition(chart: Chart, timer: Timer): "stored" | "quietly" | undefined {
  const fired = timer.node.transitions.get(timer.event) ?? [];
  const outcomes = new Set(
    [...chart.tasks.values(), ...chart.invokedMachines].flatMap(({ events }) => [events.done, events.error]),
  );
  const automatic = (node: ChartNode): Transition[] =>
    listTransitions(node).filter(
      ({ eventType }) => eventType === "" || outcomes.has(eventType) || eventType.startsWith("xstate.done.state."),
    );

  const returns = (passable: (node: ChartNode) => boolean): boolean => {
    const open = new Set(fired.flatMap(listEnteredStates));
    for (const node of open) {
      if (isWithin(node, timer.node)) return true;
      if (passable(node)) for (const next of automatic(node).flatMap(listEnteredStates)) open.add(next);
    }
    return false;
  };
  if (!returns(() => true)) return undefined;
  const passes = (node: ChartNode): boolean => node.invoke.length === 0;
  const staysDeferred = returns((node) => passes(node) || isIdempotent(node));
  const defersWrite = isIdempotent(timer.node) || !returns((node) => passes(node) && !isIdempotent(node));
  return staysDeferred && defersWrite ? "quietly" : "stored";
}

/** Lists the states that a transition enters. A target inside the transition's source counts only with `reenter`. */
function listEnteredStates({ source, target = [], reenter }: Transition): ChartNode[] {
  return target.filter((node) => reenter || !isWithin(node, source)).flatMap(withInitialStates);
}

function withInitialStates(node: ChartNode): ChartNode[] {
  if (isLeaf(node) || node.type === "history") return [node];
  return [node, ...(node.type === "parallel" ? listChildStates(node) : node.initial.target).flatMap(withInitialStates)];
}

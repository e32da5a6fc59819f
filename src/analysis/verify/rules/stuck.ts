import { RESOURCE_CHANGED } from "../../../core/chart/chart.ts";
import { listAncestorNodes, type ChartNode } from "../../../core/chart/state-nodes.ts";
import { type RuleViolation, listOf, widest } from "../finding.ts";
import { Graph } from "../graph.ts";
import type { Move } from "../state-transitions.ts";
import { isBeside, type Survey } from "../reachable-states.ts";

/**
 * Finds the states in which the machine of an object that is not being deleted can end up for good: with nothing left
 * to do (`dead-end`), or ignoring every change (`never-takes-change`).
 */
export function stuckStates(survey: Survey): RuleViolation[] {
  const movesOf = (leaf: ChartNode): Move[] =>
    survey.movesOf(leaf).filter(({ trigger }) => trigger.kind !== "deletion");
  const graph = new Graph(survey, survey.living, movesOf);
  const lively = graph.cycles().flat();
  const changes = survey.moves.filter(({ trigger, from }) => trigger.kind === "change" && survey.living.has(from));
  const takers = new Set(changes.map(({ from }) => from));
  const handlers = [...new Set(changes.map(({ transition }) => transition.source))];

  return graph.traps().flatMap((states): RuleViolation[] => {
    const first = states[0] as ChartNode;
    if (states.some((leaf) => takers.has(leaf) || handlers.some((handler) => isBeside(handler, leaf)))) return [];
    if (movesOf(first).length === 0 && !lively.some((leaf) => isBeside(leaf, first))) return [deadEnd(first)];
    return [
      {
        rule: "never-takes-change",
        states,
        cause: widest(first, (node) => takers.has(node)),
        problem: `Once in ${listOf(states)}, the machine never gets to a state that takes "${RESOURCE_CHANGED}". Every later edit of the resource is ignored.`,
        fix: `Handle "${RESOURCE_CHANGED}" there, with a target or actions, or add a way to a state that does.`,
      },
    ];
  });
}

function deadEnd(leaf: ChartNode): RuleViolation {
  const parallel = listAncestorNodes(leaf).findLast(({ type }) => type === "parallel");
  const unheard = leaf.type === "final" ? (parallel ?? leaf.parent) : undefined;
  return {
    rule: "dead-end",
    states: [leaf],
    cause: parallel,
    problem: `Once in ${listOf([leaf])}, the machine does nothing more for as long as the resource exists.`,
    fix: unheard?.parent
      ? `Give ${listOf([unheard])} an onDone, or handle "${RESOURCE_CHANGED}" there.`
      : `Give it a way out, such as on: { "${RESOURCE_CHANGED}": … }${leaf.invoke.length > 0 ? " or an onDone for its task" : ""}. If the resource is meant to end there, waive this.`,
  };
}

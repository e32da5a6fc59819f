import type { Chart } from "../../core/chart/chart.ts";
import {
  canCoexist,
  isWithin,
  listAncestorNodes,
  type ChartNode,
  type Transition,
  takes,
} from "../../core/chart/state-nodes.ts";
import type { Relatives } from "./relatives.ts";
import { type Destination, findDestination } from "./transition-targets.ts";
import { ALWAYS, isWildcard, type Trigger, createTriggerFinder } from "./triggers.ts";

/** An edge of the chart's graph: a transition that can be chosen while the innermost state `from` is active. */
export interface Edge {
  from: ChartNode;
  trigger: Trigger;
  transition: Transition;
  /** Undefined if no state is left or entered. */
  destination: Destination | undefined;
  /** Whether the event is taken however the guards turn out, by this transition or by another. */
  certain: boolean;
  /** Whether this very transition is chosen however the guards turn out. */
  forced: boolean;
}

/** Returns a function that lists the edges of an innermost state, from its own handlers and those of its ancestors. */
export function createEdgeLister(
  chart: Chart,
  commands: readonly string[],
  relatives: Relatives,
): (leaf: ChartNode) => Edge[] {
  const findTrigger = createTriggerFinder(chart, commands, relatives);
  const destinations = new Map<Transition, Destination>();
  const resolveDestination = (transition: Transition, leaf: ChartNode): Destination | undefined => {
    if (!transition.target?.length) return undefined;
    const destination = destinations.get(transition) ?? findDestination(transition);
    destinations.set(transition, destination);
    return destination.domain === leaf ? undefined : destination;
  };

  const listEdgesOn = (from: ChartNode, type: string): Edge[] => {
    const trigger = findTrigger(type, from);
    if (!canOccur(chart, trigger, from)) return [];
    const candidates = listAncestorNodes(from).flatMap((node) => listCandidates(node, type, trigger));
    const last = candidates.findIndex((candidate, index) => isFallback(candidate, candidates.slice(0, index)));
    const tried = last < 0 ? candidates : candidates.slice(0, last + 1);
    const certain = last >= 0 && tried.every(takes);
    return tried.filter(takes).map((transition) => ({
      from,
      trigger,
      transition,
      destination: resolveDestination(transition, from),
      certain,
      forced: last === 0,
    }));
  };

  return (leaf) => {
    const always = listEdgesOn(leaf, ALWAYS);
    // A state that an `always` leaves at once is never offered an event.
    if (leadsAway(always)) return always;
    const types = new Set([...commands, ...listAncestorNodes(leaf).flatMap((node) => [...node.transitions.keys()])]);
    return [...always, ...[...types].flatMap((type) => listEdgesOn(leaf, type))];
  };
}

/** Whether the edges of one event are sure to take the machine to another state. */
export function leadsAway(edges: readonly Edge[]): boolean {
  return (
    edges.length > 0 &&
    edges.every(({ certain, destination, from }) => certain && destination?.leaves.includes(from) === false)
  );
}

/** Lists the states that this final state completes, innermost first, assuming that other regions are complete too. */
export function listCompletedStates(leaf: ChartNode): ChartNode[] {
  if (leaf.type !== "final") return [];
  const above = listAncestorNodes(leaf).slice(1);
  const end = above.findIndex((node, index) => index > 0 && node.type !== "parallel");
  return end < 0 ? above : above.slice(0, end);
}

function canOccur(chart: Chart, trigger: Trigger, leaf: ChartNode): boolean {
  switch (trigger.kind) {
    case "deletion":
      return !chart.cleanUp.has(leaf);
    case "done":
      // A callback lives as long as its state.
      return trigger.task.work.type !== "callback" && canCoexist(trigger.task.node, leaf);
    case "error":
      // A permit never fails.
      return !chart.permits.includes(trigger.task) && canCoexist(trigger.task.node, leaf);
    case "finished":
      return trigger.outlook.canFinish && canCoexist(trigger.machine.node, leaf);
    case "failed":
      return canCoexist(trigger.machine.node, leaf);
    case "completed":
      return !isWithin(leaf, trigger.node) || listCompletedStates(leaf).includes(trigger.node);
    default:
      return true;
  }
}

/** Lists one state's transitions for an event, in the order in which XState tries them. */
function listCandidates(node: ChartNode, type: string, { kind }: Trigger): readonly Transition[] {
  if (type === ALWAYS) return node.always ?? [];
  const closedToWildcards = ["change", "deletion", "dependents", "error", "failed"].includes(kind);
  const wildcards = [...node.transitions.keys()]
    .filter((key) => !closedToWildcards && key !== type && isWildcard(key) && `${type}.`.startsWith(key.slice(0, -1)))
    .sort((a, b) => b.length - a.length);
  return [type, ...wildcards].flatMap((key) => node.transitions.get(key) ?? []);
}

/**
 * Whether a transition is sure to be chosen once the earlier ones have failed: it has no guard, or the negation of one
 * of their guards.
 */
function isFallback({ guard }: Transition, earlier: readonly Transition[]): boolean {
  return (
    !guard ||
    earlier.some((other) => findNegatedGuard(other.guard) === guard || findNegatedGuard(guard) === other.guard)
  );
}

/** Returns the operand of XState's `not`, which is a function of that name with its operand in `guards`. */
function findNegatedGuard(guard: unknown): unknown {
  return typeof guard === "function" && guard.name === "not"
    ? (guard as { guards?: unknown[] }).guards?.[0]
    : undefined;
}

import type { HistoryEntry } from "../../../src/core/checkpoint/checkpoint.ts";
import {
  listActiveStates,
  type OutlineNode,
  formatEventName,
  listAncestorStates,
  type OutlineTree,
} from "../../../src/core/outline/tree.ts";
import { transitionKey } from "../../chart/shapes.ts";

/** The most transitions that are looked for between an event and the state that it ended in. */
const LONGEST_CHAIN = 4;

/** Splits the `from` or `to` of a history entry into the paths of its states. */
export function splitLeaves(label: string | undefined): string[] {
  return label ? label.split(", ") : [];
}

/**
 * Finds the keys of the transitions behind a history entry: the event's own, and those that followed at once. History
 * does not say which guards held, so this is the shortest chain that leads where the machine went.
 */
export function findTakenTransitions(tree: OutlineTree, { event, from, to }: HistoryEntry): Set<string> {
  const reached = listActiveStates(tree, splitLeaves(to));
  const entered = (target: OutlineNode): OutlineNode[] => {
    const next = target.children.filter(({ path }) => target.type === "parallel" || path === target.initial);
    return next.length > 0 ? next.flatMap(entered) : [target];
  };
  const isEnd = (target: OutlineNode): boolean =>
    target.type?.endsWith("history")
      ? reached.includes(target.parent as OutlineNode)
      : entered(target).every((leaf) => reached.includes(leaf));

  let chains = [{ keys: [] as string[], sources: listActiveStates(tree, splitLeaves(from)) }];
  const seen = new Set<string>();
  for (let length = 0; length < LONGEST_CHAIN; length++) {
    const longer: typeof chains = [];
    for (const { keys, sources } of chains) {
      for (const { path, transitions = [] } of sources) {
        for (const [index, transition] of transitions.entries()) {
          const key = transitionKey(path, index);
          const fits =
            length === 0
              ? formatEventName(transition) === event
              : transition.on === "always" || transition.on === "final";
          const targets = (transition.targets ?? []).flatMap((target) => tree.states.get(target) ?? []);
          if (!fits || targets.length === 0 || seen.has(key)) continue;
          seen.add(key);
          if (targets.every(isEnd)) return new Set([...keys, key]);
          longer.push({ keys: [...keys, key], sources: targets.flatMap(entered).flatMap(listAncestorStates) });
        }
      }
    }
    chains = longer;
  }
  return new Set();
}

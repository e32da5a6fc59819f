import {
  findHistoryDefault,
  findTransitionDomain,
  listChildStates,
  isComplete,
  isWithin,
  listAncestorNodes,
  type ChartNode,
  type Transition,
  listTransitions,
} from "./state-nodes.ts";

/**
 * Finds the nodes that can become active if only `allowed` transitions are taken, assuming that every guard can pass.
 */
export function findReachableNodes(root: ChartNode, allowed: (transition: Transition) => boolean): Set<ChartNode> {
  const reached = new Set<ChartNode>();
  const entered = new Set<ChartNode>();

  const enterByDefault = (node: ChartNode): void => {
    if (entered.has(node)) return;
    entered.add(node);
    reached.add(node);
    if (node.type === "parallel") listChildStates(node).forEach(enterByDefault);
    else if (node.type === "compound") enter(node.initial.target, node);
    else if (node.type === "history") enter([findHistoryDefault(node)], node.parent as ChartNode);
  };

  /** Everything inside `domain` is exited and entered again. The regions outside it stay where they are. */
  const enter = (targets: readonly ChartNode[], domain: ChartNode): void => {
    const ancestors = new Set(targets.flatMap(listAncestorNodes));
    targets.forEach(enterByDefault);
    for (const node of ancestors) {
      reached.add(node);
      if (node.type !== "parallel" || !isWithin(node, domain)) continue;
      for (const region of listChildStates(node)) if (!ancestors.has(region)) enterByDefault(region);
    }
  };

  enterByDefault(root);
  // A state's `onDone` can fire only once its final states are reached, so the search repeats until it adds nothing.
  for (let before = 0; before !== reached.size + entered.size; ) {
    before = reached.size + entered.size;
    for (const node of reached) {
      const complete = isComplete(node, (other) => reached.has(other));
      for (const transition of listTransitions(node)) {
        const waitsForCompletion = transition.eventType === `xstate.done.state.${node.id}` && !complete;
        if (allowed(transition) && !waitsForCompletion) {
          enter(transition.target ?? [], findTransitionDomain(transition));
        }
      }
      // Shallow history returns to any child that has been active, by way of that child's initial state.
      const recalled =
        node.type === "history" && node.history !== "deep" ? listChildStates(node.parent as ChartNode) : [];
      recalled.filter((child) => reached.has(child)).forEach(enterByDefault);
    }
  }
  return reached;
}

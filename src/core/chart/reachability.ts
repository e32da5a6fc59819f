import {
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
export function reachableFrom(root: ChartNode, allowed: (transition: Transition) => boolean): Set<ChartNode> {
  const reached = new Set<ChartNode>();
  const entered = new Set<ChartNode>();

  const enterByDefault = (node: ChartNode): void => {
    if (entered.has(node)) return;
    entered.add(node);
    reached.add(node);
    if (node.type === "parallel") listChildStates(node).forEach(enterByDefault);
    else if (node.type === "compound") enter(node.initial.target, node);
    else if (node.type === "history") enter(historyDefaultOf(node), node.parent as ChartNode);
  };

  /** Everything inside `domain` is exited and entered again. The regions outside it stay where they are. */
  const enter = (targets: readonly ChartNode[], domain: ChartNode): void => {
    const spine = new Set(targets.flatMap(listAncestorNodes));
    targets.forEach(enterByDefault);
    for (const node of spine) {
      reached.add(node);
      if (node.type !== "parallel" || !isWithin(node, domain)) continue;
      for (const region of listChildStates(node)) if (!spine.has(region)) enterByDefault(region);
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
        if (allowed(transition) && !waitsForCompletion) enter(transition.target ?? [], domainOf(transition));
      }
      // Shallow history returns to any child that has been active, by way of that child's initial state.
      const recalled =
        node.type === "history" && node.history !== "deep" ? listChildStates(node.parent as ChartNode) : [];
      recalled.filter((child) => reached.has(child)).forEach(enterByDefault);
    }
  }
  return reached;
}

/** The innermost state that a transition does not leave. */
function domainOf({ source, target = [], reenter }: Transition): ChartNode {
  if (!reenter && target.every((node) => isWithin(node, source))) return source;
  const holdsAll = (ancestor: ChartNode): boolean =>
    [source, ...target].every((node) => node !== ancestor && isWithin(node, ancestor));
  return listAncestorNodes(source).find(holdsAll) ?? source.machine.root;
}

function historyDefaultOf(history: ChartNode): readonly ChartNode[] {
  const parent = history.parent as ChartNode;
  const target: unknown = history.config.target;
  if (typeof target !== "string") return [parent];
  if (target.startsWith("#")) return [history.machine.getStateNodeById(target)];
  return [target.split(".").reduce((node, key) => node.states[key] ?? node, parent)];
}

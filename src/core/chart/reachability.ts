import { childrenOf, isComplete, isWithin, lineageOf, type Node, type Transition, transitionsOf } from "./state-nodes.ts";

/** The nodes that can become active if only `allowed` transitions are taken. Every guard is taken to be passable. */
export function reachableFrom(root: Node, allowed: (transition: Transition) => boolean): Set<Node> {
  const reached = new Set<Node>();
  const entered = new Set<Node>();

  const enterByDefault = (node: Node): void => {
    if (entered.has(node)) return;
    entered.add(node);
    reached.add(node);
    if (node.type === "parallel") childrenOf(node).forEach(enterByDefault);
    else if (node.type === "compound") enter(node.initial.target, node);
    else if (node.type === "history") enter(historyDefaultOf(node), node.parent as Node);
  };

  /** All inside `domain` is left and entered anew. The regions around it stay where they are. */
  const enter = (targets: readonly Node[], domain: Node): void => {
    const spine = new Set(targets.flatMap(lineageOf));
    targets.forEach(enterByDefault);
    for (const node of spine) {
      reached.add(node);
      if (node.type !== "parallel" || !isWithin(node, domain)) continue;
      for (const region of childrenOf(node)) if (!spine.has(region)) enterByDefault(region);
    }
  };

  enterByDefault(root);
  // A state's `onDone` opens only once its final states are reached, so go round until nothing is added.
  for (let before = 0; before !== reached.size + entered.size; ) {
    before = reached.size + entered.size;
    for (const node of reached) {
      const complete = isComplete(node, (other) => reached.has(other));
      for (const transition of transitionsOf(node)) {
        const waitsForCompletion = transition.eventType === `xstate.done.state.${node.id}` && !complete;
        if (allowed(transition) && !waitsForCompletion) enter(transition.target ?? [], domainOf(transition));
      }
      // Shallow history returns to any child that has been active, by way of that child's initial state.
      const recalled = node.type === "history" && node.history !== "deep" ? childrenOf(node.parent as Node) : [];
      recalled.filter((child) => reached.has(child)).forEach(enterByDefault);
    }
  }
  return reached;
}

/** The innermost state that a transition does not leave. */
function domainOf({ source, target = [], reenter }: Transition): Node {
  if (!reenter && target.every((node) => isWithin(node, source))) return source;
  const holdsAll = (ancestor: Node): boolean =>
    [source, ...target].every((node) => node !== ancestor && isWithin(node, ancestor));
  return lineageOf(source).find(holdsAll) ?? source.machine.root;
}

function historyDefaultOf(history: Node): readonly Node[] {
  const parent = history.parent as Node;
  const target: unknown = history.config.target;
  if (typeof target !== "string") return [parent];
  if (target.startsWith("#")) return [history.machine.getStateNodeById(target)];
  return [target.split(".").reduce((node, key) => node.states[key] ?? node, parent)];
}

import type { ChartNode } from "../../core/chart/state-nodes.ts";
import { findCycles, findLeadingTo, type Successors, findTraps } from "./graph-search.ts";
import type { Destination } from "./transition-targets.ts";
import type { Edge } from "./edges.ts";
import type { Reachability } from "./reachable-states.ts";

/**
 * A destination is a vertex of its own. Otherwise a handler around n regions that enters n others would need n² edges.
 */
type Vertex = ChartNode | Destination;

/**
 * A graph of chosen innermost states and chosen edges between them, for the rules to search. In each set of states that
 * it returns, the one nearest to the initial state comes first.
 */
export class StateGraph {
  readonly #reachability: Reachability;
  readonly #leaves: ReadonlySet<Vertex>;
  readonly #next: Successors<Vertex>;

  constructor(
    reachability: Reachability,
    leaves: Iterable<ChartNode>,
    listEdges: (leaf: ChartNode) => readonly Edge[],
  ) {
    this.#reachability = reachability;
    this.#leaves = new Set(leaves);
    const successors = new Map<Vertex, Vertex[]>();
    for (const leaf of this.#leaves as Set<ChartNode>) {
      const edges = listEdges(leaf);
      successors.set(
        leaf,
        edges.map(({ destination }) => destination ?? leaf),
      );
      for (const { destination } of edges) {
        if (destination && !successors.has(destination)) {
          successors.set(destination, this.#keepLeaves(reachability.listTargets(destination)));
        }
      }
    }
    this.#next = (vertex) => successors.get(vertex) ?? [];
  }

  /** Finds the sets of states that lead to each other and nowhere else. */
  findTraps(): ChartNode[][] {
    return this.#sortByDistance(findTraps(this.#leaves, this.#next));
  }

  findCycles(): ChartNode[][] {
    return this.#sortByDistance(findCycles(this.#leaves, this.#next));
  }

  findLeadingTo(goals: readonly ChartNode[]): Set<ChartNode> {
    return new Set(this.#keepLeaves([...findLeadingTo<Vertex>(goals, this.#leaves, this.#next)]));
  }

  #keepLeaves(vertices: readonly Vertex[]): ChartNode[] {
    return vertices.filter((vertex): vertex is ChartNode => this.#leaves.has(vertex));
  }

  #sortByDistance(components: Vertex[][]): ChartNode[][] {
    const distance = (leaf: ChartNode): number => this.#reachability.routes.get(leaf)?.length ?? 0;
    return components
      .map((component) => this.#keepLeaves(component).sort((a, b) => distance(a) - distance(b) || a.order - b.order))
      .filter((leaves) => leaves.length > 0);
  }
}

import type { ChartNode } from "../../core/chart/state-nodes.ts";
import { cyclesOf, leadingTo, type Next, trapsOf } from "./components.ts";
import type { Landing } from "./transition-targets.ts";
import type { Move } from "./state-transitions.ts";
import type { Survey } from "./reachable-states.ts";

/**
 * A destination is a vertex of its own. Otherwise a handler around n regions that enters n others would need n² edges.
 */
type Vertex = ChartNode | Landing;

/**
 * A graph of chosen innermost states and chosen edges between them, for the rules to search. In each set of states that
 * it returns, the one nearest to the initial state comes first.
 */
export class Graph {
  readonly #survey: Survey;
  readonly #leaves: ReadonlySet<Vertex>;
  readonly #next: Next<Vertex>;

  constructor(survey: Survey, leaves: Iterable<ChartNode>, movesOf: (leaf: ChartNode) => readonly Move[]) {
    this.#survey = survey;
    this.#leaves = new Set(leaves);
    const edges = new Map<Vertex, Vertex[]>();
    for (const leaf of this.#leaves as Set<ChartNode>) {
      const moves = movesOf(leaf);
      edges.set(
        leaf,
        moves.map(({ landing }) => landing ?? leaf),
      );
      for (const { landing } of moves) {
        if (landing && !edges.has(landing)) edges.set(landing, this.#only(survey.targetsOf(landing)));
      }
    }
    this.#next = (vertex) => edges.get(vertex) ?? [];
  }

  /** Finds the sets of states that lead to each other and nowhere else. */
  traps(): ChartNode[][] {
    return this.#sorted(trapsOf(this.#leaves, this.#next));
  }

  cycles(): ChartNode[][] {
    return this.#sorted(cyclesOf(this.#leaves, this.#next));
  }

  leadingTo(goals: readonly ChartNode[]): Set<ChartNode> {
    return new Set(this.#only([...leadingTo<Vertex>(goals, this.#leaves, this.#next)]));
  }

  #only(vertices: readonly Vertex[]): ChartNode[] {
    return vertices.filter((vertex): vertex is ChartNode => this.#leaves.has(vertex));
  }

  #sorted(components: Vertex[][]): ChartNode[][] {
    const distance = (leaf: ChartNode): number => this.#survey.routes.get(leaf)?.length ?? 0;
    return components
      .map((component) => this.#only(component).sort((a, b) => distance(a) - distance(b) || a.order - b.order))
      .filter((leaves) => leaves.length > 0);
  }
}

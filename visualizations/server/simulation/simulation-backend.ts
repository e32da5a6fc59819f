import { type Observable, of } from "rxjs";
import type { CompiledController } from "../../../src/core/controller.ts";
import type { Outline } from "../../../src/core/outline/format.ts";
import { indexOutline } from "../../../src/core/outline/tree.ts";
import { groupOf } from "../../../src/resource/object.ts";
import type { Catalog } from "../../protocol/views.ts";
import type { ChartAnswer } from "../../protocol/chart.ts";
import type { SimulationAnswer, SimulationMove } from "../../protocol/simulation.ts";
import type { VisualizerBackend } from "../backend.ts";
import { describeKind, hashChart } from "../kinds.ts";
import { Replayer } from "./replayer.ts";
import type { SimulationSource } from "./simulated-cluster.ts";

interface SimulatedKind {
  chart: Promise<ChartAnswer>;
  replayer: Replayer;
}

/** Serves simulations, with no cluster. Each request brings all the moves, and nothing else decides its answer. */
export class SimulationBackend implements VisualizerBackend {
  readonly #kinds: Map<string, SimulatedKind> = new Map();
  readonly #catalog: Catalog;

  /** `controllers` are like those that the source creates. They are only read. */
  constructor(controllers: readonly CompiledController[], source: SimulationSource) {
    const kinds = controllers.map((controller) => {
      const charted = describeKind(controller);
      const outline = charted.outline as Outline;
      const replayer = new Replayer(source, controller, indexOutline(outline));
      this.#kinds.set(charted.id, { chart: Promise.resolve({ outline }), replayer });
      return { id: charted.id, kind: outline.kind, group: groupOf(charted.kind), revision: hashChart(charted) };
    });
    this.#catalog = { server: undefined, namespace: undefined, readOnly: false, access: { is: "live" }, kinds };
  }

  catalog(): Observable<Catalog> {
    return of(this.#catalog);
  }

  chart(kind: string): Promise<ChartAnswer> {
    return this.#getKind(kind).chart;
  }

  simulate(kind: string, moves: SimulationMove[]): Promise<SimulationAnswer> {
    return this.#getKind(kind).replayer.answer(moves);
  }

  close(): void {
    for (const { replayer } of this.#kinds.values()) void replayer.stop();
  }

  #getKind(kind: string): SimulatedKind {
    const simulated = this.#kinds.get(kind);
    if (!simulated) throw new Error(`No controller for ${kind} is being simulated.`);
    return simulated;
  }
}

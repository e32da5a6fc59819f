import type { Observable } from "rxjs";
import type { Decision } from "../../src/remote/send.ts";
import type { Catalog, CommandRequest, FleetQuery, Messages } from "../protocol/views.ts";
import type { ChartAnswer } from "../protocol/chart.ts";
import type { SimulationMove, SimulatedView } from "../protocol/simulation.ts";

export interface ViewQuery extends FleetQuery {
  kind: string;
  /** The name of one object, in `namespace`. Without it, the view is of the fleet. */
  object?: string | undefined;
}

/** The source of the data that the routes serve: a cluster, or a simulation. */
export interface VisualizerBackend {
  catalog(): Observable<Catalog>;
  chart(kind: string): Promise<ChartAnswer>;
  view?(query: ViewQuery): Observable<Messages["view"]>;
  /** Reads the whole text of a review, such as a Terraform plan, to which status holds only a reference. */
  review?(reference: unknown): Promise<string>;
  /** Absent if commands may not be sent. */
  command?(request: CommandRequest, signal: AbortSignal): Promise<Decision>;
  simulate?(kind: string, moves: SimulationMove[]): SimulatedView;
  close(): void;
}

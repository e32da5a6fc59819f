import type { Observable } from "rxjs";
import type { Decision } from "../../src/remote/send.ts";
import type { Catalog, CommandRequest, FleetQuery, Messages } from "../protocol/views.ts";
import type { ChartAnswer } from "../protocol/chart.ts";
import type { PauseRequest, ReviewedObject, SelectedObject, SelectionRequest } from "../protocol/selection.ts";
import type { TroubleView } from "../protocol/trouble.ts";
import type { SimulationMove, SimulationAnswer } from "../protocol/simulation.ts";

export interface ViewQuery extends FleetQuery {
  kind: string;
  /** The name of one object, in `namespace`. Without it, the view is of the fleet. */
  object?: string | undefined;
  /** With any value, the view of an object has its tree, messages and permits. */
  relations?: string | undefined;
  /** The name of a permit that the kind uses. With it, the view is of the pool that has this name and `key`. */
  pool?: string | undefined;
  key?: string | undefined;
}

/** The source of the data that the routes serve: a cluster, or a simulation. */
export interface VisualizerBackend {
  catalog(): Observable<Catalog>;
  chart(kind: string): Promise<ChartAnswer>;
  trouble?(namespace: string | undefined): Observable<TroubleView>;
  view?(query: ViewQuery): Observable<Messages["view"]>;
  /** Lists the objects on all pages of a fleet's view. */
  listMatching?(query: ViewQuery): SelectedObject[];
  reviewSelection?(request: SelectionRequest, signal: AbortSignal): Promise<ReviewedObject[]>;
  /** Absent if objects may not be paused or resumed. */
  pause?(request: PauseRequest): Promise<void>;
  /** Reads the whole text of a review, such as a Terraform plan, to which status holds only a reference. */
  review?(reference: unknown): Promise<string>;
  /** Absent if commands may not be sent. */
  command?(request: CommandRequest, signal: AbortSignal): Promise<Decision>;
  simulate?(kind: string, moves: SimulationMove[]): Promise<SimulationAnswer>;
  close(): void;
}

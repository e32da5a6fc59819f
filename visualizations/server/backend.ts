import type { Observable } from "rxjs";
import type { Decision } from "../../src/remote/send.ts";
import type { Catalog, ChartAnswer, CommandRequest, FleetQuery, Messages, Move, Simulated } from "../protocol.ts";

export interface ViewQuery extends FleetQuery {
  kind: string;
  /** The name of one object, in `namespace`. Without it, the view is of the fleet. */
  object?: string | undefined;
}

/** What the routes serve: a cluster, or a simulation. */
export interface Backend {
  catalog(): Observable<Catalog>;
  chart(kind: string): Promise<ChartAnswer>;
  view?(query: ViewQuery): Observable<Messages["view"]>;
  /** The whole text that a reference in status stands for. */
  review?(reference: unknown): Promise<string>;
  /** Absent if commands may not be sent. */
  command?(request: CommandRequest, signal: AbortSignal): Promise<Decision>;
  simulate?(kind: string, moves: Move[]): Simulated;
  close(): void;
}

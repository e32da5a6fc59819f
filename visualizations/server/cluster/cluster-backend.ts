import {
  BehaviorSubject,
  combineLatest,
  distinctUntilChanged,
  EMPTY,
  map,
  merge,
  type MonoTypeOperatorFunction,
  type Observable,
  Subscription,
  startWith,
  switchMap,
  throttleTime,
  timer,
} from "rxjs";
import type { ExplainOptions } from "../../../src/analysis/describe/explain.ts";
import { Client } from "../../../src/kube/client/client.ts";
import type { Connection } from "../../../src/kube/transport/connection.ts";
import { realEnvironment } from "../../../src/kube/time.ts";
import { readReview } from "../../../src/remote/review.ts";
import { type Decision, sendCommand } from "../../../src/remote/send.ts";
import type { PauseRequest, ReviewedObject, SelectedObject, SelectionRequest } from "../../protocol/selection.ts";
import type { TroubleView } from "../../protocol/trouble.ts";
import type { WatchStatus, Catalog, CommandRequest, Messages } from "../../protocol/views.ts";
import type { ChartAnswer } from "../../protocol/chart.ts";
import type { VisualizerBackend, ViewQuery } from "../backend.ts";
import { cacheWhileBuilding, type ClusterContext } from "./context.ts";
import { Fleet } from "./fleet.ts";
import { buildFleetView, listMatching } from "./fleet-view.ts";
import { type ChartedKind, hashChart, watchKinds } from "../kinds.ts";
import { ControllerMonitor, type LocalControllers } from "./controller-monitor.ts";
import { watchObject } from "./object-view.ts";
import { setPaused } from "./pause.ts";
import { watchPool } from "./pool-view.ts";
import { openResources, reviewSelection } from "./selection.ts";
import { buildTroubleView } from "./trouble-view.ts";
import type { UnstoredSteps } from "./unstored-steps.ts";

export interface ClusterBackendOptions {
  connection: Connection;
  /** The only namespace to show. */
  namespace?: string | undefined;
  readOnly?: boolean | undefined;
  /** Charts for the kinds whose CRD has none. */
  given: Observable<ChartedKind[]>;
  /** Under `kubactor dev`, returns the steps that a controller has taken but not stored. */
  getUnstoredSteps?(this: void, controller: string): UnstoredSteps;
  /** The controllers that this command runs itself. Any other is judged by its Lease. */
  local?: LocalControllers;
}

/** The least time between two views, however much changes. */
const VIEW_INTERVAL = 100;
const CATALOG_INTERVAL = 500;
/** Views are also renewed this often, since health and explanations change as time passes. */
const TICK = 1000;
const COMMAND_TIMEOUT = 30_000;

/** Shows a cluster with its user's own credentials. Every kind is watched from the start, so that a page opens on counts. */
export class ClusterBackend implements VisualizerBackend {
  readonly command: VisualizerBackend["command"];
  readonly pause: VisualizerBackend["pause"];
  readonly #context: ClusterContext;
  readonly #options: ClusterBackendOptions;
  readonly #client: Client;
  readonly #lifetime: Subscription = new Subscription();
  readonly #kinds: BehaviorSubject<{ access: WatchStatus; fleets: Fleet[] }>;
  readonly #controllers: ControllerMonitor;

  constructor(options: ClusterBackendOptions) {
    this.#options = options;
    // A person is watching, so a broken watch is tried again sooner than a controller's would be.
    this.#client = new Client(options.connection, realEnvironment({ retry: [250, 5000] }));
    this.#kinds = new BehaviorSubject({ access: { is: "loading" } as WatchStatus, fleets: [] as Fleet[] });
    this.command = options.readOnly ? undefined : (request, signal) => this.#send(request, signal);
    this.pause = options.readOnly ? undefined : (request) => this.#pause(request);
    this.#context = {
      client: this.#client,
      namespace: options.namespace,
      listFleets: () => this.#kinds.value.fleets,
      listElections: () => this.#controllers.listLeases(),
      getExplainOptions: cacheWhileBuilding((fleet) => this.#explainOptions(fleet)),
    };
    this.#controllers = new ControllerMonitor(this.#client, options.local);
    this.#lifetime.add(() => this.#controllers.close());
    this.#lifetime.add(
      watchKinds(this.#client, options.given).subscribe(({ access, kinds }) => {
        const before = this.#kinds.value.fleets;
        const fleets = kinds.map((charted) => {
          const revision = hashChart(charted);
          return before.find((fleet) => fleet.revision === revision) ?? this.#open(charted);
        });
        for (const fleet of before) if (!fleets.includes(fleet)) fleet.close();
        this.#kinds.next({ access, fleets });
      }),
    );
  }

  catalog(): Observable<Catalog> {
    const { connection, namespace, readOnly = false, local } = this.#options;
    return this.#kinds.pipe(
      switchMap(({ access, fleets }) =>
        merge(...fleets.map(({ members }) => members)).pipe(
          startWith(undefined),
          throttleAndRepeat(CATALOG_INTERVAL),
          map(() =>
            fleets.map((fleet) => ({
              ...fleet.toKindEntry(this.#explainOptions(fleet)),
              ...this.#controllers.diagnose(fleet),
            })),
          ),
          map((kinds) => ({
            server: connection.server,
            namespace,
            readOnly,
            access,
            kinds,
            problems: local?.problems,
          })),
        ),
      ),
    );
  }

  chart(kind: string): Promise<ChartAnswer> {
    return this.#getFleet(kind).chart;
  }

  trouble(namespace: string | undefined): Observable<TroubleView> {
    return this.#kinds.pipe(
      switchMap(({ fleets }) => merge(...fleets.map(({ members }) => members)).pipe(startWith(undefined))),
      throttleAndRepeat(CATALOG_INTERVAL),
      map(() => buildTroubleView(this.#context, namespace)),
    );
  }

  view(query: ViewQuery): Observable<Messages["view"]> {
    const { object: name, namespace, pool, key, relations } = query;
    const context = this.#context;
    const watchViews = (fleet: Fleet): Observable<(explainOptions: ExplainOptions) => Messages["view"]> => {
      if (pool !== undefined) return watchPool(context, fleet, { name: pool, key });
      if (name === undefined) return fleet.members.pipe(map(() => () => buildFleetView(context, fleet, query)));
      const { readOnly } = this.#options;
      return watchObject(context, fleet, { name, namespace }, { readOnly, withRelations: relations !== undefined });
    };
    return this.#kinds.pipe(
      map(({ fleets }) => fleets.find(({ charted }) => charted.id === query.kind)),
      distinctUntilChanged(),
      switchMap((fleet) =>
        fleet
          ? watchViews(fleet).pipe(
              throttleAndRepeat(VIEW_INTERVAL),
              map((view) => view(this.#explainOptions(fleet))),
            )
          : EMPTY,
      ),
    );
  }

  listMatching(query: ViewQuery): SelectedObject[] {
    return listMatching(this.#context, this.#getFleet(query.kind), query);
  }

  reviewSelection(request: SelectionRequest, signal: AbortSignal): Promise<ReviewedObject[]> {
    return reviewSelection(this.#context, this.#getFleet(request.kind), request, signal);
  }

  review(reference: unknown): Promise<string> {
    return readReview(this.#client, reference, this.#options.namespace);
  }

  close(): void {
    this.#lifetime.unsubscribe();
    for (const fleet of this.#kinds.value.fleets) fleet.close();
  }

  #open(charted: ChartedKind): Fleet {
    const { outline, problem } = charted;
    const { namespace, getUnstoredSteps } = this.#options;
    const chart = Promise.resolve({ outline, problem });
    const unstored = outline && getUnstoredSteps?.(outline.controller);
    return new Fleet(charted, chart, { client: this.#client, namespace, unstored });
  }

  #getFleet(kind: string): Fleet {
    const fleet = this.#kinds.value.fleets.find(({ charted }) => charted.id === kind);
    if (!fleet) throw new Error(`There is no kind ${kind} with a chart.`);
    return fleet;
  }

  #explainOptions(fleet: Fleet): ExplainOptions {
    return this.#controllers.explainOptions(fleet);
  }

  async #send({ kind: id, name, namespace, ...command }: CommandRequest, signal: AbortSignal): Promise<Decision> {
    const resources = await openResources(this.#context, this.#getFleet(id), namespace);
    return sendCommand(resources, name, command, { timeout: COMMAND_TIMEOUT, signal });
  }

  async #pause({ kind, name, namespace, uid, paused }: PauseRequest): Promise<void> {
    await setPaused(await openResources(this.#context, this.#getFleet(kind), namespace), name, uid, paused);
  }
}

/** Emits the latest value: at once after a quiet spell, at most once in `interval`, and again at each tick. */
function throttleAndRepeat<T>(interval: number): MonoTypeOperatorFunction<T> {
  return (source) =>
    combineLatest([source, timer(TICK, TICK).pipe(startWith(0))]).pipe(
      throttleTime(interval, undefined, { leading: true, trailing: true }),
      map(([value]) => value),
    );
}

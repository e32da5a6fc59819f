import { catchError, combineLatest, defer, map, type Observable, of, retry, shareReplay, switchMap } from "rxjs";
import type { CompiledController } from "../../src/core/controller.ts";
import { observe } from "../../src/core/step/observe.ts";
import { CHART_ANNOTATION, type Outline, parseOutline } from "../../src/core/outline/format.ts";
import { buildOutline } from "../../src/core/outline/outline.ts";
import { hashJson } from "../../src/resource/formats/json-hash.ts";
import type { Client } from "../../src/kube/client/client.ts";
import { CRD } from "../../src/resource/crd/crd.ts";
import { messageOf } from "../../src/resource/errors.ts";
import { groupOf, type Kind, type KubeObject } from "../../src/resource/object.ts";
import type { WatchStatus } from "../protocol/views.ts";
import { watchQuery } from "./watch-query.ts";

/** A kind that has a machine. It has either the outline of its chart, or the reason why that cannot be read. */
export interface ChartedKind {
  id: string;
  kind: Kind;
  outline?: Outline;
  problem?: string;
  /** The controller's filter, if its code is loaded and no stored checkpoint shows which objects it manages. */
  admits?: ((object: KubeObject) => boolean) | undefined;
}

interface StoredCrd extends KubeObject {
  spec: {
    group: string;
    scope: string;
    names: { kind: string; plural: string };
    versions: { name: string; served: boolean; storage: boolean }[];
  };
}

/** Describes the kind of a controller whose code is loaded. */
export function describeKind(controller: CompiledController): ChartedKind {
  const { apiVersion, kind, location } = controller.resource;
  // A kind's status holds one checkpoint, but any number of controllers may keep theirs in memory.
  const id = controller.durable ? kindId(controller.resource) : controller.name;
  const admits = controller.durable ? undefined : (object: KubeObject): boolean => observe(controller, object).matches;
  return { id, kind: { apiVersion, kind, location }, outline: buildOutline(controller), admits };
}

export function hashChart(charted: ChartedKind): string {
  // The order of keys counts, because it is the order of the fields in a command's form.
  return hashJson(charted, 12, "as given");
}

/** Watches the kinds whose CRD carries a chart. A `given` kind is added unless its CRD has a readable chart. */
export function watchKinds(
  client: Client,
  given: Observable<ChartedKind[]>,
): Observable<{ access: WatchStatus; kinds: ChartedKind[] }> {
  // CRDs are large and most have no chart, so only their metadata is watched, and those with a chart are read whole.
  const published = watchQuery(client, { kind: CRD, metadataOnly: true }, ({ metadata }) =>
    metadata.annotations?.[CHART_ANNOTATION] === undefined ? undefined : readChartedCrd(client, metadata.name),
  ).pipe(
    switchMap(({ access, items }) =>
      (items.size > 0 ? combineLatest([...items.values()]) : of([])).pipe(
        map((kinds) => ({ access, kinds: kinds.filter((charted) => charted !== undefined) })),
      ),
    ),
  );
  return combineLatest([published, given]).pipe(
    map(([{ access, kinds }, own]) => {
      const weakestFirst = [...kinds, ...own, ...kinds.filter(({ outline }) => outline)];
      const chosen = [...new Map(weakestFirst.map((charted) => [charted.id, charted])).values()];
      return { access, kinds: chosen.sort((a, b) => sortKey(a).localeCompare(sortKey(b))) };
    }),
  );
}

function sortKey({ kind, id }: ChartedKind): string {
  return `${groupOf(kind)} ${kind.kind} ${id}`;
}

function kindId(kind: Kind): string {
  return [kind.kind.toLowerCase(), groupOf(kind)].filter(Boolean).join(".");
}

function readChartedCrd(client: Client, name: string): Observable<ChartedKind | undefined> {
  return defer(() => client.get<StoredCrd>(CRD, { name })).pipe(
    retry({ count: 3, delay: 1000 }),
    map((crd) => crd && parseChartedCrd(crd)),
    catchError(() => of(undefined)),
    shareReplay(1),
  );
}

/** The kind is taken from the CRD's spec, so that no annotation can point the visualizer at another kind. */
function parseChartedCrd({ metadata, spec }: StoredCrd): ChartedKind | undefined {
  const served = spec.versions.filter((version) => version.served);
  const version = served.find(({ storage }) => storage) ?? served[0];
  if (!version) return undefined;
  const kind: Kind = {
    apiVersion: `${spec.group}/${version.name}`,
    kind: spec.names.kind,
    location: { plural: spec.names.plural, namespaced: spec.scope === "Namespaced" },
  };
  try {
    return { id: kindId(kind), kind, outline: parseOutline(metadata.annotations?.[CHART_ANNOTATION] ?? "") };
  } catch (error) {
    const problem = `The annotation ${CHART_ANNOTATION} of the CRD cannot be used: ${messageOf(error)}. Apply the CRD that \`kubactor crds\` prints, or name the controller: \`kubactor inspect <controller>\`.`;
    return { id: kindId(kind), kind, problem };
  }
}

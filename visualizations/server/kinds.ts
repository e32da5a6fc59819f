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
import type { Access } from "../protocol.ts";
import { mirror } from "./mirror.ts";

/** A kind with a machine. It has an outline, or else the problem with that. */
export interface Charted {
  id: string;
  kind: Kind;
  outline?: Outline;
  problem?: string;
  /** Its controller's filter, if the code is at hand and no checkpoint tells which objects are its own. */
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

export function chartedOf(controller: CompiledController): Charted {
  const { apiVersion, kind, location } = controller.resource;
  // A kind has room for one checkpoint, but any number of controllers may keep theirs in memory.
  const id = controller.durable ? idOf(controller.resource) : controller.name;
  const admits = controller.durable ? undefined : (object: KubeObject): boolean => observe(controller, object).matches;
  return { id, kind: { apiVersion, kind, location }, outline: buildOutline(controller), admits };
}

export function revisionOf(charted: Charted): string {
  // The order of keys counts, because it is the order of the fields in a command's form.
  return hashJson(charted, 12, "as given");
}

/** The kinds whose CRD carries a chart, and those of the `given` ones for which it carries none that can be read. */
export function watchKinds(
  client: Client,
  given: Observable<Charted[]>,
): Observable<{ access: Access; kinds: Charted[] }> {
  // CRDs are large and most are other people's, so only those with a chart are read whole.
  const published = mirror(client, { kind: CRD, metadataOnly: true }, ({ metadata }) =>
    metadata.annotations?.[CHART_ANNOTATION] === undefined ? undefined : read(client, metadata.name),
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
      return { access, kinds: chosen.sort((a, b) => orderOf(a).localeCompare(orderOf(b))) };
    }),
  );
}

function orderOf({ kind, id }: Charted): string {
  return `${groupOf(kind)} ${kind.kind} ${id}`;
}

function idOf(kind: Kind): string {
  return [kind.kind.toLowerCase(), groupOf(kind)].filter(Boolean).join(".");
}

function read(client: Client, name: string): Observable<Charted | undefined> {
  return defer(() => client.get<StoredCrd>(CRD, { name })).pipe(
    retry({ count: 3, delay: 1000 }),
    map((crd) => crd && chartedIn(crd)),
    catchError(() => of(undefined)),
    shareReplay(1),
  );
}

/** The kind comes from the CRD itself, so that no annotation can point the visualizer at another. */
function chartedIn({ metadata, spec }: StoredCrd): Charted | undefined {
  const served = spec.versions.filter((version) => version.served);
  const version = served.find(({ storage }) => storage) ?? served[0];
  if (!version) return undefined;
  const kind: Kind = {
    apiVersion: `${spec.group}/${version.name}`,
    kind: spec.names.kind,
    location: { plural: spec.names.plural, namespaced: spec.scope === "Namespaced" },
  };
  try {
    return { id: idOf(kind), kind, outline: parseOutline(metadata.annotations?.[CHART_ANNOTATION] ?? "") };
  } catch (error) {
    const problem = `The annotation ${CHART_ANNOTATION} of the CRD cannot be used: ${messageOf(error)}. Apply the CRD that \`kubactor crds\` prints, or name the controller: \`kubactor inspect <controller>\`.`;
    return { id: idOf(kind), kind, problem };
  }
}

import {
  combineLatest,
  distinctUntilChanged,
  filter,
  map,
  type Observable,
  of,
  share,
  startWith,
  switchMap,
} from "rxjs";
import type { ExplainOptions } from "../../../src/analysis/describe/explain.ts";
import { summarizeObject } from "../../../src/analysis/describe/object-summary.ts";
import { readTimeline } from "../../../src/core/checkpoint/history.ts";
import { PAUSED_ANNOTATION } from "../../../src/core/controller.ts";
import { childSelector, findNamedOwner } from "../../../src/kube/apply/ownership.ts";
import { type KubeObject, keyOf, type ObjectName } from "../../../src/resource/object.ts";
import { EVENT } from "../../../src/runtime/observability/event-recorder.ts";
import type { DependentGroup, EventRow, ObjectView } from "../../protocol/views.ts";
import type { Fleet } from "./fleet.ts";
import type { ClusterContext } from "./context.ts";
import { watchRelations } from "./relations.ts";
import { type Prohibitions, watchProhibitions } from "./rights.ts";
import { isSecret, type WatchedObjects, watchQuery } from "../watch-query.ts";
import { buildDependentDetails, buildObjectDetails, mergeTimeline } from "../object-details.ts";
import { sameEntry } from "./unstored-steps.ts";

const MOST_EVENTS = 100;
const MOST_DEPENDENTS = 50;
const READ_ONLY: Prohibitions = { commands: [], pause: "This visualizer is read-only." };

interface StoredEvent extends KubeObject, Partial<Omit<EventRow, "at">> {
  lastTimestamp?: string | null;
  eventTime?: string | null;
}

/**
 * Watches one object with its Events and children. It emits a function that builds the view, so that no time is spent
 * on views that throttling drops.
 */
export function watchObject(
  context: ClusterContext,
  fleet: Fleet,
  name: ObjectName,
  { readOnly, withRelations }: { readOnly: boolean | undefined; withRelations: boolean },
): Observable<(explainOptions: ExplainOptions) => ObjectView> {
  const { client, namespace: only } = context;
  const { kind, outline } = fleet.charted;
  const primary = watchQuery(client, { kind, ...name }, (object) => object).pipe(
    map(({ access, items }) => ({ access, object: items.get(keyOf(name)) })),
    share(),
  );
  const none: WatchedObjects<EventRow> = { access: { is: "loading" }, items: new Map() };
  const events = primary.pipe(
    map(({ object }) => object?.metadata.uid),
    filter((uid) => uid !== undefined),
    distinctUntilChanged(),
    switchMap((uid) =>
      watchQuery(
        client,
        { kind: EVENT, namespace: name.namespace ?? "default", fields: `involvedObject.uid=${uid}` },
        toEventRow,
      ),
    ),
    startWith(none),
  );
  const isChild = (child: KubeObject): boolean => {
    const owner = findNamedOwner(child, name.namespace !== undefined);
    return owner !== undefined && keyOf(owner) === keyOf(name);
  };
  const groups = (outline?.owns ?? []).map((owned) =>
    watchQuery(client, { kind: owned, namespace: only, selector: childSelector(outline?.controller ?? "") }, (child) =>
      isChild(child) ? buildDependentDetails(child) : undefined,
    ).pipe(
      map(({ access, items }) => (): DependentGroup => {
        const objects = [...items.values()].slice(0, MOST_DEPENDENTS);
        return { kind: owned.kind, access, secret: isSecret(owned), total: items.size, objects };
      }),
    ),
  );
  const children: Observable<(() => DependentGroup)[]> = groups.length > 0 ? combineLatest(groups) : of([]);
  const steps: Observable<string> = fleet.unstored?.changes.pipe(startWith("")) ?? of("");
  const rights = readOnly ? of(READ_ONLY) : watchProhibitions(client, fleet.charted, name);
  const relations = withRelations ? watchRelations(context, fleet) : of(undefined);

  // The Events subscribe first, or they would miss what the shared watch emits at once.
  return combineLatest([events, primary, children, rights, relations, steps]).pipe(
    map(
      ([happened, { access, object }, dependents, forbidden, findRelations]) =>
        (explainOptions: ExplainOptions): ObjectView => {
          const rows = [...happened.items.values()].sort((a, b) => b.at - a.at).slice(0, MOST_EVENTS);
          return {
            view: "object",
            access,
            details:
              object &&
              buildObjectDetails(
                object,
                fleet.summarize(object),
                fleet.tree,
                explainOptions,
                buildTimeline(fleet, object),
              ),
            events: { access: happened.access, rows },
            dependents: dependents.map((group) => group()),
            forbidden: forbidden.commands,
            pause: {
              isPaused: object?.metadata.annotations?.[PAUSED_ANNOTATION] === "true",
              forbidden: forbidden.pause,
            },
            deletedAt: Date.parse(object?.metadata.deletionTimestamp ?? "") || undefined,
            relations: object && findRelations?.(object),
          };
        },
    ),
  );
}

function buildTimeline({ tree, unstored }: Fleet, object: KubeObject): ReturnType<typeof mergeTimeline> {
  const stored = readTimeline(summarizeObject(object, tree).checkpoint);
  const others = unstored?.listTransitions(object.metadata.uid) ?? [];
  return mergeTimeline(
    stored,
    others.filter((entry) => !stored.some((other) => sameEntry(entry, other))),
  );
}

function toEventRow(event: StoredEvent): EventRow {
  const { type = "Normal", reason = "", message = "", count = 1, lastTimestamp, eventTime, metadata } = event;
  return {
    type,
    reason,
    message,
    count,
    at: Date.parse(lastTimestamp ?? eventTime ?? metadata.creationTimestamp ?? ""),
  };
}

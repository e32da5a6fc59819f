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
import type { ExplainOptions } from "../../src/analysis/describe/explain.ts";
import { summarizeObject } from "../../src/analysis/describe/object-summary.ts";
import type { Client } from "../../src/kube/client/client.ts";
import { childSelector, ownerNamedBy } from "../../src/kube/apply/ownership.ts";
import { type KubeObject, keyOf, type ObjectName } from "../../src/resource/object.ts";
import { EVENT } from "../../src/runtime/observability/event-recorder.ts";
import type { DependentGroup, EventRow, ObjectView } from "../protocol.ts";
import type { Fleet } from "./fleet.ts";
import { isSecret, type Mirrored, mirror } from "./mirror.ts";
import { dependentOf, subjectOf, timelineOf } from "./subject.ts";
import { sameEntry } from "./unstored.ts";

const MOST_EVENTS = 100;
const MOST_DEPENDENTS = 50;

interface StoredEvent extends KubeObject, Partial<Omit<EventRow, "at">> {
  lastTimestamp?: string | null;
  eventTime?: string | null;
}

/** Follows one object with its Events and children. It emits the way to the view, so that only those sent are made. */
export function watchObject(
  client: Client,
  fleet: Fleet,
  name: ObjectName,
  only: string | undefined,
): Observable<(moment: ExplainOptions) => ObjectView> {
  const { kind, outline } = fleet.charted;
  const primary = mirror(client, { kind, ...name }, (object) => object).pipe(
    map(({ access, items }) => ({ access, object: items.get(keyOf(name)) })),
    share(),
  );
  const none: Mirrored<EventRow> = { access: { is: "loading" }, items: new Map() };
  const events = primary.pipe(
    map(({ object }) => object?.metadata.uid),
    filter((uid) => uid !== undefined),
    distinctUntilChanged(),
    switchMap((uid) =>
      mirror(
        client,
        { kind: EVENT, namespace: name.namespace ?? "default", fields: `involvedObject.uid=${uid}` },
        eventRowOf,
      ),
    ),
    startWith(none),
  );
  const isChild = (child: KubeObject): boolean => {
    const owner = ownerNamedBy(child, name.namespace !== undefined);
    return owner !== undefined && keyOf(owner) === keyOf(name);
  };
  const groups = (outline?.owns ?? []).map((owned) =>
    mirror(client, { kind: owned, namespace: only, selector: childSelector(outline?.controller ?? "") }, (child) =>
      isChild(child) ? dependentOf(child) : undefined,
    ).pipe(
      map(({ access, items }) => (): DependentGroup => {
        const objects = [...items.values()].slice(0, MOST_DEPENDENTS);
        return { kind: owned.kind, access, secret: isSecret(owned), total: items.size, objects };
      }),
    ),
  );
  const children: Observable<(() => DependentGroup)[]> = groups.length > 0 ? combineLatest(groups) : of([]);
  const steps: Observable<string> = fleet.unstored?.changes.pipe(startWith("")) ?? of("");

  // The Events subscribe first, or they would miss what the shared watch emits at once.
  return combineLatest([events, primary, children, steps]).pipe(
    map(([happened, { access, object }, dependents]) => (moment: ExplainOptions): ObjectView => {
      const rows = [...happened.items.values()].sort((a, b) => b.at - a.at).slice(0, MOST_EVENTS);
      return {
        view: "object",
        access,
        subject: object && subjectOf(object, fleet.standingOf(object), fleet.tree, moment, timelineIn(fleet, object)),
        events: { access: happened.access, rows },
        dependents: dependents.map((group) => group()),
      };
    }),
  );
}

function timelineIn({ tree, unstored }: Fleet, object: KubeObject): ReturnType<typeof timelineOf> {
  const stored = summarizeObject(object, tree).checkpoint?.history ?? [];
  const others = unstored?.transitionsOf(object.metadata.uid) ?? [];
  return timelineOf(
    stored,
    others.filter((entry) => !stored.some((other) => sameEntry(entry, other))),
  );
}

function eventRowOf(event: StoredEvent): EventRow {
  const { type = "Normal", reason = "", message = "", count = 1, lastTimestamp, eventTime, metadata } = event;
  return {
    type,
    reason,
    message,
    count,
    at: Date.parse(lastTimestamp ?? eventTime ?? metadata.creationTimestamp ?? ""),
  };
}

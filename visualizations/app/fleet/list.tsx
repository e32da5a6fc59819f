import type { JSX } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { findChartState } from "../../../src/core/outline/tree.ts";
import { keyOf } from "../../../src/resource/object.ts";
import type { FleetView, FleetRow } from "../../protocol/views.ts";
import { useNow } from "../hooks.ts";
import { Age, Empty, HealthTag, Icon, formatNumber, NAMESPACE_HINT, Tag, Unavailable } from "../components.tsx";
import { withParams, formatHref, formatQuery, keepNamespace, type PageRoute } from "../route.ts";
import type { LoadedChart } from "../api.ts";
import { SelectionBar } from "../selection/bar.tsx";
import { type Selection, useSelection } from "../selection/selection.ts";
import { StateDetails } from "./state-details.tsx";

/** The side panel that lists one page of a fleet's objects. */
export function ObjectList({
  chart,
  route,
  view,
  readOnly,
}: {
  chart: LoadedChart;
  route: PageRoute;
  view: FleetView | undefined;
  readOnly: boolean;
}): JSX.Element {
  const now = useNow();
  const { state } = route.params;
  const chosen = state === undefined ? undefined : chart.tree && findChartState(chart.tree, state);
  const selection = useSelection();
  const rows = view?.rows ?? [];
  const selected = rows.filter((row) => selection.has(row)).length;
  const scroller = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => scroller.current?.scrollTo(0, 0), [view?.first, formatQuery(route.params)]);
  return (
    <aside class="panel" aria-label="Objects">
      <div class="panel-head">
        {!readOnly && rows.length > 0 && (
          <input
            type="checkbox"
            aria-label="Select this page"
            title="Select this page"
            checked={selected === rows.length}
            indeterminate={selected > 0 && selected < rows.length}
            onChange={({ currentTarget }) => selection.set(rows, currentTarget.checked)}
          />
        )}
        <h2 class="clip">{state ?? "All states"}</h2>
        {state && (
          <a
            class="button quiet"
            href={formatHref(withParams(route, { state: undefined, page: undefined }))}
            aria-label="Show all states"
            title="Show all states (Esc)"
          >
            <Icon name="error" />
          </a>
        )}
        <span class="muted push">{view?.access.is === "loading" ? "Loading…" : "Longest waiting first"}</span>
      </div>
      <div ref={scroller} class="scroll">
        {chosen && <StateDetails tree={chosen[0]} state={chosen[1]} />}
        {view && view.rows.length > 0 ? (
          <ul class="rows">
            {view.rows.map((row) => (
              <ObjectRow key={row.uid} row={row} route={route} now={now} selection={readOnly ? undefined : selection} />
            ))}
          </ul>
        ) : (
          <NoRows kind={chart.kind} route={route} view={view} />
        )}
      </div>
      <SelectionBar chart={chart} route={route} view={view} selection={selection} />
      {view && view.matching > 0 && <Pager route={route} view={view} />}
    </aside>
  );
}

function ObjectRow(props: {
  row: FleetRow;
  route: PageRoute;
  now: number;
  selection: Selection | undefined;
}): JSX.Element {
  const { row, route, now, selection } = props;
  const { name, namespace, leaves, since, health, isDeleting, cause, why } = row;
  const href = formatHref({ kind: route.kind, object: { name, namespace }, params: keepNamespace(route) });
  return (
    <li>
      {selection && (
        <input
          type="checkbox"
          aria-label={`Select ${keyOf(row)}`}
          checked={selection.has(row)}
          onChange={({ currentTarget }) => selection.set([row], currentTarget.checked)}
        />
      )}
      <a class={`row ${health}`} href={href} title={why}>
        <span class="row-line">
          <span class="row-name clip">{name}</span>
          {isDeleting && <Tag tone="warn">Being deleted</Tag>}
          <HealthTag health={health} />
        </span>
        {health !== "ready" && <span class="row-why">{cause}</span>}
        <span class="row-line muted">
          <span class="clip">{[namespace, leaves.join(", ") || "No state"].filter(Boolean).join(" · ")}</span>
          <Age at={since} now={now} />
        </span>
      </a>
    </li>
  );
}

function NoRows({
  kind,
  route,
  view,
}: {
  kind: LoadedChart["kind"];
  route: PageRoute;
  view: FleetView | undefined;
}): JSX.Element {
  if (view?.problem) {
    return (
      <Empty icon="warning" title="The labels cannot be read">
        {view.problem}
      </Empty>
    );
  }
  if (!view || (view.total === 0 && view.access.is !== "live")) {
    return <Unavailable access={view?.access ?? { is: "loading" }} hint={NAMESPACE_HINT} />;
  }
  if (view.total === 0) {
    return (
      <Empty icon="held" title={`No ${kind.kind} yet`}>
        Each appears here as soon as it is created.
      </Empty>
    );
  }
  const { state, page: _page, ...filters } = route.params;
  return (
    <Empty icon="held" title={Object.values(filters).some(Boolean) ? "Nothing matches" : `Nothing is in ${state}`}>
      <a href={formatHref({ kind: kind.id, params: {} })}>Show all {formatNumber(view.total)}</a>
    </Empty>
  );
}

function Pager({
  route,
  view: { first, pageSize, matching, rows },
}: {
  route: PageRoute;
  view: FleetView;
}): JSX.Element {
  const page = first / pageSize + 1;
  const to = (number: number): string =>
    formatHref(withParams(route, { page: number > 1 ? String(number) : undefined }));
  return (
    <nav class="pager" aria-label="Pages">
      <span class="muted">{`${formatNumber(first + 1)}–${formatNumber(first + rows.length)} of ${formatNumber(matching)}`}</span>
      {page > 1 && (
        <a class="button" href={to(page - 1)}>
          <Icon name="left" /> Previous
        </a>
      )}
      {first + rows.length < matching && (
        <a class="button" href={to(page + 1)}>
          Next <Icon name="right" />
        </a>
      )}
    </nav>
  );
}

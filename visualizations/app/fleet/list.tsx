import type { JSX } from "preact";
import { findChartState } from "../../../src/core/outline/tree.ts";
import type { FleetView, FleetRow } from "../../protocol/views.ts";
import { useNow } from "../hooks.ts";
import { Age, Empty, HealthTag, Icon, formatNumber, Unavailable } from "../components.tsx";
import { withParams, formatHref, type PageRoute } from "../route.ts";
import type { LoadedChart } from "../api.ts";
import { StateDetails } from "./state-details.tsx";

/** The side panel that lists one page of a fleet's objects. */
export function ObjectList({
  chart,
  route,
  view,
}: {
  chart: LoadedChart;
  route: PageRoute;
  view: FleetView | undefined;
}): JSX.Element {
  const now = useNow();
  const { state } = route.params;
  const chosen = state === undefined ? undefined : chart.tree && findChartState(chart.tree, state);
  return (
    <aside class="panel" aria-label="Objects">
      <div class="panel-head">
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
      <div class="scroll">
        {chosen && <StateDetails tree={chosen[0]} state={chosen[1]} />}
        {view && view.rows.length > 0 ? (
          <ul class="rows">
            {view.rows.map((row) => (
              <ObjectRow key={`${row.namespace}/${row.name}`} row={row} kind={chart.kind.id} now={now} />
            ))}
          </ul>
        ) : (
          <NoRows kind={chart.kind} route={route} view={view} />
        )}
      </div>
      {view && view.matching > 0 && <Pager route={route} view={view} />}
    </aside>
  );
}

function ObjectRow({ row, kind, now }: { row: FleetRow; kind: string; now: number }): JSX.Element {
  const { name, namespace, leaves, since, health, why } = row;
  return (
    <li>
      <a class={`row ${health}`} href={formatHref({ kind, object: { name, namespace }, params: {} })}>
        <span class="row-line">
          <span class="row-name clip">{name}</span>
          <HealthTag health={health} />
        </span>
        <span class="row-line muted">
          <span class="clip">{[namespace, leaves.join(", ") || "No state"].filter(Boolean).join(" · ")}</span>
          <Age at={since} now={now} />
        </span>
        {health !== "ready" && <span class="row-why">{why}</span>}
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
    const hint = "If your rights end at one namespace, name it: kubactor inspect -n <namespace>.";
    return <Unavailable access={view?.access ?? { is: "loading" }} hint={hint} />;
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

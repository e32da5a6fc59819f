import type { JSX } from "preact";
import { findChartState } from "../../../src/core/outline/tree.ts";
import type { FleetView } from "../../protocol/views.ts";
import { Canvas, type StateMark } from "../canvas.tsx";
import { useShortcuts } from "../hooks.ts";
import { Icon, formatNumber, Stale } from "../components.tsx";
import { withParams, navigate, formatHref, type PageRoute } from "../route.ts";
import type { LoadedChart } from "../api.ts";
import { Filters } from "./filters.tsx";
import { countAll, HealthChips } from "./health-chips.tsx";
import { ObjectList } from "./list.tsx";

/** Shows all objects of a kind: the chart with a count on each state, and a list of the objects. */
export function FleetPage({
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
  const { state: chosen } = route.params;
  const counts = new Map(view?.states.map(([path, ...rest]) => [path, rest]));
  const to = (params: PageRoute["params"]): PageRoute => withParams(route, { ...params, page: undefined });
  useShortcuts({ Escape: () => chosen && navigate(to({ state: undefined })) });

  const getMark = (path: string): StateMark => {
    const [count = 0, troubled = 0] = counts.get(path) ?? [];
    const isPlace = path !== "" && !(chart.tree && findChartState(chart.tree, path))?.[1].type?.endsWith("history");
    if (!isPlace) return { class: "", words: "" };
    return {
      class: [count > 0 ? "occupied" : "vacant", troubled > 0 && "troubled", path === chosen && "chosen"]
        .filter(Boolean)
        .join(" "),
      words: `${formatNumber(count)} ${count === 1 ? "object" : "objects"}${troubled > 0 ? `, ${formatNumber(troubled)} in trouble` : ""}`,
      href: formatHref(to({ state: path === chosen ? undefined : path })),
      badges: [
        ...(count > troubled ? [{ text: formatNumber(count), troubled: false }] : []),
        ...(troubled > 0 ? [{ text: formatNumber(troubled), troubled: true }] : []),
      ],
    };
  };

  return (
    <>
      <header class="head">
        <div class="head-line">
          <h1>{chart.kind.kind}</h1>
          <span class="muted clip">{chart.kind.group}</span>
          <Filters route={route} namespaces={view?.namespaces ?? []} problem={view?.problem} />
        </div>
        <nav class="chips" aria-label="Health">
          {view && (view.total > 0 || view.access.is === "live") && (
            <>
              <a
                class="chip"
                href={formatHref(to({ health: undefined }))}
                aria-current={route.params.health ? undefined : "true"}
              >
                All <b>{formatNumber(countAll(view.healths))}</b>
              </a>
              <HealthChips
                healths={view.healths}
                chosen={route.params.health}
                hrefFor={(health) => formatHref(to({ health }))}
              />
            </>
          )}
          {view?.cause !== undefined && (
            <a
              class="chip cause-filter push"
              href={formatHref(to({ cause: undefined }))}
              title={`${view.cause}\nClick to show all causes.`}
            >
              <span class="clip">{`Cause: ${view.cause || "one that has passed"}`}</span>
              <Icon name="error" />
            </a>
          )}
        </nav>
      </header>
      {view && view.total > 0 && <Stale access={view.access} />}
      <div class="split">
        <Canvas chart={chart} getMark={getMark} version={JSON.stringify([view?.states, route.params])} />
        <ObjectList chart={chart} route={route} view={view} readOnly={readOnly} />
      </div>
    </>
  );
}

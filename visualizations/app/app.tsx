import type { JSX } from "preact";
import { useEffect, useErrorBoundary } from "preact/hooks";
import type { Catalog, KindEntry } from "../protocol/views.ts";
import { DiagnosticBanners } from "./diagnostics.tsx";
import { FleetPage } from "./fleet/page.tsx";
import { PoolPage } from "./fleet/pool-page.tsx";
import { Notices } from "./notices.tsx";
import { LivePage } from "./object/live.tsx";
import { Banner, Empty, Unavailable } from "./components.tsx";
import { currentRoute, navigate, formatQuery, type PageRoute, useRoute } from "./route.ts";
import { type Stream, useChart, useStream } from "./api.ts";
import { Sidebar } from "./sidebar.tsx";
import { SimulationPage } from "./simulation/page.tsx";
import { TroublePage } from "./trouble/page.tsx";

/** The whole page: the sidebar, and the view that the URL names. */
export function App(): JSX.Element {
  const route = useRoute();
  const { kind: id, object, params } = route;
  const stream = useStream(...toStreamQuery(route));
  const { catalog, link, failure } = stream;
  const kind = catalog?.kinds.find((entry) => entry.id === id);
  // A simulation has no fleet to be in trouble, so it opens on its first kind.
  const first = catalog?.server === undefined ? catalog?.kinds[0]?.id : undefined;

  useEffect(() => {
    // The URL is read again, since the user may have followed a link between the render and this effect.
    if (currentRoute().kind === undefined && first !== undefined) navigate({ kind: first, params: {} }, "replace");
  }, [id, first]);
  useEffect(() => {
    document.title = [object?.name ?? params.pool, kind?.kind, "kubactor"].filter(Boolean).join(" · ");
  }, [object?.name, params.pool, kind?.kind]);

  return (
    <div class="app">
      <Sidebar catalog={catalog} route={route} />
      <main>
        {link === "lost" && (
          <Banner tone="warn" icon="again" title="Reconnecting to kubactor.">
            This is what was last seen. If it has been stopped, start it again and open the URL that it prints.
          </Banner>
        )}
        {link === "refused" && (
          <Banner tone="bad" icon="unplugged" title="This page is no longer live.">
            kubactor has been restarted. Open the URL that it printed.
          </Banner>
        )}
        {failure && (
          <Banner tone="bad" icon="warning" title="This view cannot be shown.">
            {failure}
          </Banner>
        )}
        {catalog && <DiagnosticBanners catalog={catalog} kind={kind} />}
        {catalog && kind ? (
          <KindPage key={kind.id} kind={kind} catalog={catalog} route={route} view={stream.view} />
        ) : catalog?.server !== undefined && id === undefined && catalog.kinds.length > 0 ? (
          <TroublePage
            catalog={catalog}
            route={route}
            view={stream.view?.view === "trouble" ? stream.view : undefined}
          />
        ) : (
          <NoKind catalog={catalog} id={id} />
        )}
      </main>
      <Notices />
    </div>
  );
}

/** Returns the query of the stream for a route, and its topic: the part of it that says what is being looked at. */
function toStreamQuery({ kind, object, params }: PageRoute): [query: string, topic: string] {
  const { state, health, namespace, name, labels, cause, page, pool, key, tab } = params;
  if (object) {
    const target = { kind, object: object.name, namespace: object.namespace };
    return [formatQuery({ ...target, relations: tab === "tree" ? "yes" : undefined }), formatQuery(target)];
  }
  if (pool) {
    const query = `${formatQuery({ kind, pool })}${key === undefined ? "" : `&${new URLSearchParams({ key }).toString()}`}`;
    return [query, query];
  }
  return [formatQuery({ kind, state, health, namespace, name, labels, cause, page }), formatQuery({ kind })];
}

function KindPage(props: { kind: KindEntry; catalog: Catalog; route: PageRoute; view: Stream["view"] }): JSX.Element {
  const { kind, catalog, route, view } = props;
  const chart = useChart(kind);
  const [error, recover] = useErrorBoundary();
  useEffect(recover, [route]);
  if (error) {
    return (
      <Empty icon="warning" title="This view cannot be shown">
        {String(error)}
      </Empty>
    );
  }
  if (catalog.server === undefined) return <SimulationPage chart={chart} route={route} />;
  if (!route.object && route.params.pool) {
    return <PoolPage route={route} view={view?.view === "pool" ? view : undefined} />;
  }
  if (!route.object) {
    return (
      <FleetPage
        chart={chart}
        route={route}
        view={view?.view === "fleet" ? view : undefined}
        readOnly={catalog.readOnly}
      />
    );
  }
  return (
    <LivePage
      chart={chart}
      route={route}
      view={view?.view === "object" ? view : undefined}
      readOnly={catalog.readOnly}
    />
  );
}

function NoKind({ catalog, id }: { catalog: Catalog | undefined; id: string | undefined }): JSX.Element {
  if (catalog?.access.is !== "live") {
    const hint = "Charts are read from CRDs. Without that right, name the controllers: kubactor inspect <controller>.";
    return <Unavailable access={catalog?.access ?? { is: "loading" }} hint={hint} />;
  }
  return (
    <Empty icon="held" title={id === undefined ? "No charts in this cluster" : `No chart for ${id}`}>
      A kind appears here as soon as its CRD carries a chart. Install one with{" "}
      <code>kubactor crds &lt;controller&gt; | kubectl apply -f -</code>, or name the controller:{" "}
      <code>kubactor inspect &lt;controller&gt;</code>.
    </Empty>
  );
}

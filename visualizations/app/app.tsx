import type { JSX } from "preact";
import { useEffect, useErrorBoundary } from "preact/hooks";
import type { Catalog, KindEntry } from "../protocol/views.ts";
import { DiagnosticBanners } from "./diagnostics.tsx";
import { FleetPage } from "./fleet/page.tsx";
import { LivePage } from "./object/live.tsx";
import { Banner, Empty, Unavailable } from "./components.tsx";
import { currentRoute, navigate, formatQuery, type PageRoute, useRoute } from "./route.ts";
import { type Stream, useChart, useStream } from "./api.ts";
import { Sidebar } from "./sidebar.tsx";
import { SimulationPage } from "./simulation/page.tsx";

/** The whole page: the sidebar, and the view that the URL names. */
export function App(): JSX.Element {
  const route = useRoute();
  const { kind: id, object, params } = route;
  const { state, health, namespace, name, labels, page } = params;
  const target = { kind: id, object: object?.name, namespace: object?.namespace };
  const stream = useStream(
    formatQuery(object ? target : { kind: id, state, health, namespace, name, labels, page }),
    formatQuery(target),
  );
  const { catalog, link, failure } = stream;
  const kind = catalog?.kinds.find((entry) => entry.id === id);
  const first = catalog?.kinds[0]?.id;

  useEffect(() => {
    // The URL is read again, since the user may have followed a link between the render and this effect.
    if (currentRoute().kind === undefined && first !== undefined) navigate({ kind: first, params: {} }, "replace");
  }, [id, first]);
  useEffect(() => {
    document.title = [object?.name, kind?.kind, "kubactor"].filter(Boolean).join(" · ");
  }, [object?.name, kind?.kind]);

  return (
    <div class="app">
      <Sidebar catalog={catalog} current={id} />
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
        ) : (
          <NoKind catalog={catalog} id={id} />
        )}
      </main>
    </div>
  );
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
  if (!route.object) return <FleetPage chart={chart} route={route} view={view?.view === "fleet" ? view : undefined} />;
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

import type { JSX } from "preact";
import { formatPool } from "../../../src/resource/permit.ts";
import type { CauseGroup, TroubleView } from "../../protocol/trouble.ts";
import type { Catalog, KindEntry } from "../../protocol/views.ts";
import {
  Age,
  Banner,
  Empty,
  formatCount,
  formatNumber,
  HEALTHS,
  HealthTag,
  NAMESPACE_HINT,
  Stale,
} from "../components.tsx";
import { Filters } from "../fleet/filters.tsx";
import { countAll, HealthChips } from "../fleet/health-chips.tsx";
import { useNow } from "../hooks.ts";
import { formatObjectHref, formatPoolHref, RelatedObjectLine } from "../related-object.tsx";
import { formatHref, keepNamespace, type PageRoute } from "../route.ts";
import "../style/trouble.css";

/** The first page: all that is in trouble, across kinds and grouped by cause, and beside it all kinds and pools. */
export function TroublePage(props: { catalog: Catalog; route: PageRoute; view: TroubleView | undefined }): JSX.Element {
  const { catalog, route, view } = props;
  const now = useNow();
  const stale = catalog.kinds.find(({ access }) => access?.is === "reconnecting")?.access;
  const unread = catalog.kinds.filter(({ access }) => access?.is === "forbidden" || access?.is === "missing");
  return (
    <>
      <header class="head">
        <div class="head-line">
          <h1>In trouble</h1>
          <span class="muted" data-trouble>
            {view &&
              view.troubled > 0 &&
              `${formatCount(view.troubled, "object")}, ${formatCount(view.causes, "cause")}`}
          </span>
          <Filters route={route} keys={["namespace"]} namespaces={view?.namespaces ?? []} problem={undefined} />
        </div>
      </header>
      {stale && <Stale access={stale} />}
      {unread.length > 0 && <UnreadKinds kinds={unread} catalog={catalog} />}
      <div class="split">
        <div class="scroll" tabindex={0} role="group" aria-label="Causes">
          {view && view.troubled > 0 ? (
            <ul class="causes">
              {view.groups.map((group) => (
                <Cause key={group.id} group={group} route={route} now={now} />
              ))}
              {view.causes > view.groups.length && (
                <li class="muted">{`And ${formatCount(view.causes - view.groups.length, "smaller group")}. Each kind lists all its objects.`}</li>
              )}
            </ul>
          ) : (
            <NoTrouble catalog={catalog} route={route} view={view} />
          )}
        </div>
        {view && view.kinds.length > 0 && <Totals view={view} route={route} />}
      </div>
    </>
  );
}

function Cause({ group, route, now }: { group: CauseGroup; route: PageRoute; now: number }): JSX.Element {
  const { id, health, cause, count, kinds, examples } = group;
  const params = keepNamespace(route);
  return (
    <li class={`cause ${HEALTHS[health].tone}`}>
      <div class="cause-head">
        <h2 title={cause}>{cause}</h2>
        <HealthTag health={health} />
      </div>
      <ul>
        {examples.map((object) => (
          <li key={`${object.kindId}/${object.namespace}/${object.name}`} title={object.why}>
            <RelatedObjectLine
              object={{ ...object, state: object.leaves.join(", ") }}
              href={formatObjectHref(object, params)}
            >
              <span class="muted">
                <Age at={object.since} now={now} />
              </span>
            </RelatedObjectLine>
          </li>
        ))}
      </ul>
      {count > 1 && (
        <div class="chips">
          <span class="muted">{`All ${formatNumber(count)}:`}</span>
          {kinds.map((kind) => (
            <a
              key={kind.id}
              class="chip neutral"
              href={formatHref({ kind: kind.id, params: { ...params, cause: id } })}
            >
              {kind.kind} <b>{formatNumber(kind.count)}</b>
            </a>
          ))}
        </div>
      )}
    </li>
  );
}

function UnreadKinds({ kinds, catalog }: { kinds: KindEntry[]; catalog: Catalog }): JSX.Element {
  const mayNeedNamespace = !catalog.namespace && kinds.some(({ access }) => access?.is === "forbidden");
  return (
    <Banner tone="neutral" icon="lock" title={`${formatCount(kinds.length, "kind")} cannot be read.`}>
      {"Any trouble there is not shown: "}
      {kinds.map(({ id, kind }, index) => (
        <>
          <a href={formatHref({ kind: id, params: {} })}>{kind}</a>
          {index < kinds.length - 1 ? ", " : ". "}
        </>
      ))}
      {mayNeedNamespace && NAMESPACE_HINT}
    </Banner>
  );
}

function NoTrouble(props: { catalog: Catalog; route: PageRoute; view: TroubleView | undefined }): JSX.Element {
  const { catalog, route, view } = props;
  const { namespace } = route.params;
  if (!view || catalog.kinds.some(({ access }) => access?.is === "loading")) return <Empty title="Loading…" />;
  if (catalog.kinds.every(({ total }) => total === undefined)) return <Empty icon="lock" title="No kind can be read" />;
  const total = view.kinds.reduce((sum, { healths }) => sum + countAll(healths), 0);
  if (total === 0) {
    return (
      <Empty icon="held" title={namespace ? `No objects in a namespace like ${namespace}` : "No objects yet"}>
        Choose a kind to see its chart.
      </Empty>
    );
  }
  return (
    <Empty icon="done" title="Nothing is in trouble">
      {`Of ${formatCount(total, "object")}, none is stalled, failing or unanswered. Choose a kind to see its chart.`}
    </Empty>
  );
}

function Totals({ view: { kinds, pools }, route }: { view: TroubleView; route: PageRoute }): JSX.Element {
  const params = keepNamespace(route);
  return (
    <aside class="panel" aria-label="Totals">
      <div class="scroll">
        <section class="section" aria-label="All objects">
          <h2>All objects</h2>
          <ul>
            {kinds.map(({ id, kind, healths }) => (
              <li key={id} class="card">
                <span class="row-line">
                  <a class="clip" href={formatHref({ kind: id, params })} title={id}>
                    <b>{kind}</b>
                  </a>
                  <span class="muted push count">{formatNumber(countAll(healths))}</span>
                </span>
                <span class="chips">
                  <HealthChips
                    healths={healths}
                    hrefFor={(health) => formatHref({ kind: id, params: { ...params, health } })}
                  />
                </span>
              </li>
            ))}
          </ul>
        </section>
        {pools.length > 0 && (
          <section class="section" aria-label="Permits">
            <h2>Permits</h2>
            <ul>
              {pools.map((pool) => (
                <li class="card">
                  <span class="row-line">
                    <a class="clip" href={formatPoolHref(pool, route)}>
                      <b>{formatPool(pool)}</b>
                    </a>
                    <span class="muted push">{`${formatNumber(pool.held)} held, ${formatNumber(pool.waiting)} waiting`}</span>
                  </span>
                </li>
              ))}
            </ul>
          </section>
        )}
      </div>
    </aside>
  );
}

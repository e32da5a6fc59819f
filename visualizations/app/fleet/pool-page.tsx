import type { JSX } from "preact";
import { formatPool } from "../../../src/resource/permit.ts";
import type { PoolEntry, PoolView } from "../../protocol/relations.ts";
import { Age, Banner, Empty, formatNumber, Tag } from "../components.tsx";
import { useNow } from "../hooks.ts";
import { formatObjectHref, RelatedObjectLine } from "../related-object.tsx";
import { formatHref, keepNamespace, type PageRoute } from "../route.ts";

/** Shows who holds the permits of a pool, and who waits for one. */
export function PoolPage({ route, view }: { route: PageRoute; view: PoolView | undefined }): JSX.Element {
  const { pool: name = "", key } = route.params;
  const now = useNow();
  if (!view) return <Empty title="Loading…" />;
  const { limit, caveats, holders, queue, waiting } = view;
  const renderEntry = (entry: PoolEntry): JSX.Element => (
    <RelatedObjectLine
      object={{ ...entry, cause: entry.note ?? entry.cause }}
      href={formatObjectHref(entry, keepNamespace(route))}
    >
      {entry.rank !== undefined && <Tag tone="neutral">rank {entry.rank}</Tag>}
      {entry.since !== undefined && (
        <span class="muted">
          <Age at={entry.since} now={now} />
        </span>
      )}
    </RelatedObjectLine>
  );
  return (
    <>
      <header class="head">
        <div class="head-line">
          <span class="crumbs">
            <a href={formatHref({ params: keepNamespace(route) })}>Permits</a>
          </span>
          <h1 class="clip">{formatPool({ name, key })}</h1>
          <span class="muted" data-pool>
            {`${formatNumber(holders.length)}${limit === undefined ? "" : ` of ${formatNumber(limit)}`} held, ${formatNumber(waiting)} waiting`}
          </span>
        </div>
      </header>
      {caveats.length > 0 && (
        <Banner tone="neutral" icon="warning" title="This may not be all.">
          {caveats.join(" ")}
        </Banner>
      )}
      <div class="scroll" tabindex={0} role="group" aria-label="Pool">
        <div class="column">
          <section class="section" aria-label="Holders">
            <h2>Holders</h2>
            {holders.length === 0 && <p class="muted">Nobody holds this permit.</p>}
            <ul>
              {holders.map((entry) => (
                <li class="card">{renderEntry(entry)}</li>
              ))}
            </ul>
          </section>
          <section class="section" aria-label="Queue">
            <h2>Queue</h2>
            {waiting === 0 && <p class="muted">Nobody waits for it.</p>}
            <ol class="queue">
              {queue.map((entry) => (
                <li class="card">{renderEntry(entry)}</li>
              ))}
            </ol>
            {waiting > queue.length && <p class="muted">And {formatNumber(waiting - queue.length)} more.</p>}
          </section>
        </div>
      </div>
    </>
  );
}

import type { JSX } from "preact";
import type { Catalog, KindEntry } from "../protocol/views.ts";
import logo from "./logo.svg";
import { formatNumber, Tag } from "./components.tsx";
import { formatHref } from "./route.ts";
import { ThemeChoice } from "./theme.tsx";

/** Lists the kinds by API group, with their counts. */
export function Sidebar({
  catalog,
  current,
}: {
  catalog: Catalog | undefined;
  current: string | undefined;
}): JSX.Element {
  const kinds = catalog?.kinds ?? [];
  const groups = [...new Set(kinds.map(({ group }) => group))];
  return (
    <nav class="sidebar" aria-label="Kinds">
      <a class="brand" href="#/">
        <img src={logo} alt="" width={22} height={22} />
        kubactor
      </a>
      <div class="kinds">
        {groups.map((group) => (
          <div key={group}>
            <p class="group-name" title={group}>
              {group || "core"}
            </p>
            {kinds.map(
              (kind) => kind.group === group && <KindLink key={kind.id} kind={kind} current={kind.id === current} />,
            )}
          </div>
        ))}
      </div>
      <div class="about">
        {catalog && (
          <p title={catalog.server}>{catalog.server?.replace(/^\w+:\/\//, "") ?? "A simulation: no cluster"}</p>
        )}
        {catalog?.namespace && <p>Only {catalog.namespace}</p>}
        {catalog?.readOnly && (
          <Tag tone="neutral" icon="lock">
            Read-only
          </Tag>
        )}
        <ThemeChoice />
      </div>
    </nav>
  );
}

function KindLink({
  kind: { id, kind, total, troubled },
  current,
}: {
  kind: KindEntry;
  current: boolean;
}): JSX.Element {
  return (
    <a class="kind" href={formatHref({ kind: id, params: {} })} aria-current={current ? "page" : undefined} title={id}>
      <span class="clip">{kind}</span>
      {Boolean(troubled) && (
        <Tag tone="bad" icon="warning">
          {formatNumber(troubled ?? 0)}
          <span class="unseen"> in trouble, of</span>
        </Tag>
      )}
      {total !== undefined && <span class="count">{formatNumber(total)}</span>}
    </a>
  );
}

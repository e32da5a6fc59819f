import type { JSX } from "preact";
import type { Catalog, KindEntry } from "../protocol/views.ts";
import logo from "./logo.svg";
import { formatNumber, Icon, Tag } from "./components.tsx";
import { formatHref, keepNamespace, type PageRoute } from "./route.ts";
import { ThemeChoice } from "./theme.tsx";

/** Links to the first page, and lists the kinds by API group, with their counts. */
export function Sidebar({ catalog, route }: { catalog: Catalog | undefined; route: PageRoute }): JSX.Element {
  const params = keepNamespace(route);
  const kinds = catalog?.kinds ?? [];
  const groups = [...new Set(kinds.map(({ group }) => group))];
  const troubled = kinds.reduce((sum, kind) => sum + (kind.troubled ?? 0), 0);
  return (
    <nav class="sidebar" aria-label="Kinds">
      <a class="brand" href="#/">
        <img src={logo} alt="" width={22} height={22} />
        kubactor
      </a>
      <div class="kinds">
        {catalog?.server !== undefined && (
          <a class="first-page" href={formatHref({ params })} aria-current={route.kind ? undefined : "page"}>
            <span class="clip">In trouble</span>
            {troubled > 0 && (
              <Tag tone="bad" icon="warning">
                {formatNumber(troubled)}
              </Tag>
            )}
          </a>
        )}
        {groups.map((group) => (
          <div key={group}>
            <p class="group-name" title={group}>
              {group || "core"}
            </p>
            {kinds.map((kind) => kind.group === group && <KindLink key={kind.id} kind={kind} route={route} />)}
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
  kind: { id, kind, total, troubled, access },
  route,
}: {
  kind: KindEntry;
  route: PageRoute;
}): JSX.Element {
  return (
    <a
      class="kind"
      href={formatHref({ kind: id, params: keepNamespace(route) })}
      aria-current={id === route.kind ? "page" : undefined}
      title={id}
    >
      <span class="clip">{kind}</span>
      {Boolean(troubled) && (
        <Tag tone="bad" icon="warning">
          {formatNumber(troubled ?? 0)}
          <span class="unseen"> in trouble, of</span>
        </Tag>
      )}
      {access?.is === "forbidden" && (
        <span class="count">
          <Icon name="lock" />
          <span class="unseen">forbidden</span>
        </span>
      )}
      {total !== undefined && <span class="count">{formatNumber(total)}</span>}
    </a>
  );
}

import type { JSX } from "preact";
import { listReviews } from "../../../src/core/outline/pins.ts";
import { isRecord } from "../../../src/resource/object.ts";
import type { ObjectView } from "../../protocol/views.ts";
import type { ObjectDetails } from "../../protocol/object-details.ts";
import { Empty } from "../components.tsx";
import { withParams, formatHref, type PageRoute } from "../route.ts";
import type { LoadedChart } from "../api.ts";
import { Overview } from "./overview.tsx";
import { Dependents, Events } from "./related.tsx";
import { TreeTab } from "./relations.tsx";
import { ReviewTab } from "./review.tsx";
import { Value } from "./value.tsx";

export interface Tab {
  name: string;
  count?: number;
  content: JSX.Element;
}

/** The side panel of an object, with its tabs. */
export function Panel(props: {
  chart: LoadedChart;
  route: PageRoute;
  view: ObjectView;
  details: ObjectDetails;
  now: number;
  /** An extra tab to show before the others. */
  first?: Tab | undefined;
}): JSX.Element {
  const { chart, route, view, details, now, first } = props;
  const reviews = listReviews(chart.outline?.commands ?? [], details);
  const data = (name: string, value: unknown): Tab => ({
    name,
    content:
      value === undefined || (isRecord(value) && Object.keys(value).length === 0) ? (
        <Empty title={`Its ${name.toLowerCase()} is empty`} />
      ) : (
        <div class="section">
          <Value value={value} />
        </div>
      ),
  });
  const tabs: Tab[] = [
    ...(first ? [first] : []),
    ...(reviews.length > 0 ? [{ name: "Review", content: <ReviewTab reviews={reviews} /> }] : []),
    { name: "Overview", content: <Overview details={details} now={now} /> },
    // A simulation, which has its own first tab, has no other objects to link to.
    ...(!first ? [{ name: "Tree", content: <TreeTab relations={view.relations} route={route} /> }] : []),
    data("Spec", details.spec),
    data("Status", details.status),
    data("Context", details.context),
    { name: "Events", count: view.events.rows.length, content: <Events events={view.events} now={now} /> },
    {
      name: "Dependents",
      count: view.dependents.reduce((sum, { total }) => sum + total, 0),
      content: <Dependents groups={view.dependents} outline={chart.outline} now={now} />,
    },
  ];
  const open = tabs.find(({ name }) => name.toLowerCase() === route.params.tab) ?? (tabs[0] as Tab);

  return (
    <aside class="panel roomy" aria-label="Details">
      <nav class="tabs" aria-label="Parts of the object">
        {tabs.map((tab) => (
          <a
            key={tab.name}
            href={formatHref(withParams(route, { tab: tab.name.toLowerCase() }))}
            aria-current={tab === open ? "page" : undefined}
          >
            {tab.name}
            {Boolean(tab.count) && <span class="count">{tab.count}</span>}
          </a>
        ))}
      </nav>
      <div key={open.name} class="scroll" tabindex={0} role="group" aria-label={open.name}>
        {open.content}
      </div>
    </aside>
  );
}

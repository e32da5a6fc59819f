import type { JSX } from "preact";
import { listReviews } from "../../../src/core/outline/pins.ts";
import { isRecord } from "../../../src/resource/object.ts";
import type { ObjectView, Subject } from "../../protocol.ts";
import { Empty } from "../parts.tsx";
import { amended, hrefOf, type Route } from "../route.ts";
import type { Chart } from "../server.ts";
import { Overview } from "./overview.tsx";
import { Dependents, Events } from "./related.tsx";
import { ReviewTab } from "./review.tsx";
import { Value } from "./value.tsx";

export interface Tab {
  name: string;
  count?: number;
  content: JSX.Element;
}

export function Panel(props: {
  chart: Chart;
  route: Route;
  view: ObjectView;
  subject: Subject;
  now: number;
  /** Shown before the others. */
  first?: Tab | undefined;
}): JSX.Element {
  const { chart, route, view, subject, now, first } = props;
  const reviews = listReviews(chart.outline?.commands ?? [], subject);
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
    { name: "Overview", content: <Overview subject={subject} now={now} /> },
    data("Spec", subject.spec),
    data("Status", subject.status),
    data("Context", subject.context),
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
            href={hrefOf(amended(route, { tab: tab.name.toLowerCase() }))}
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

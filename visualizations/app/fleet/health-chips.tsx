import type { JSX } from "preact";
import type { DisplayedHealth } from "../../../src/analysis/describe/object-summary.ts";
import type { FleetView } from "../../protocol/views.ts";
import { formatNumber, HEALTHS, Icon } from "../components.tsx";

/** One link for each health that some object has, with its count. */
export function HealthChips(props: {
  healths: FleetView["healths"];
  chosen?: string | undefined;
  hrefFor(this: void, health: DisplayedHealth | undefined): string;
}): JSX.Element {
  const { healths, chosen, hrefFor } = props;
  return (
    <>
      {(Object.keys(HEALTHS) as DisplayedHealth[]).map((health) => {
        const { label, icon, tone } = HEALTHS[health];
        const count = healths[health] ?? 0;
        return (
          (count > 0 || health === chosen) && (
            <a
              key={health}
              class={`chip ${tone}`}
              href={hrefFor(health === chosen ? undefined : health)}
              aria-current={health === chosen ? "true" : undefined}
            >
              <Icon name={icon} />
              {label} <b>{formatNumber(count)}</b>
            </a>
          )
        );
      })}
    </>
  );
}

export function countAll(healths: FleetView["healths"]): number {
  return Object.values(healths).reduce((sum, count) => sum + count, 0);
}

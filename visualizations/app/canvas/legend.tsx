import type { JSX } from "preact";
import { listLegend } from "../../chart/legend.tsx";
import type { ChartLayout } from "../../chart/shapes.ts";

/** Explains the symbols of the chart that is shown. With `counts`, it also explains the badges of a fleet. */
export function Legend({ layout, counts }: { layout: ChartLayout; counts: boolean }): JSX.Element {
  return (
    <ul class="chart-legend" aria-label="Legend">
      {listLegend(layout).map(({ symbol, width, text }) => (
        <li key={text}>
          <svg class="chart" width={width} height={14} aria-hidden="true">
            {symbol}
          </svg>
          {text}
        </li>
      ))}
      {counts && (
        <>
          <li>
            <span class="swatch" /> Objects here
          </li>
          <li>
            <span class="swatch trouble" /> In trouble
          </li>
        </>
      )}
    </ul>
  );
}

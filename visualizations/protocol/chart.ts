import type { Outline } from "../../src/core/outline/format.ts";
import type { ChartLayout } from "../chart/shapes.ts";

/** A kind's chart. It has an outline but no layout if the chart could be read, but was too hard to lay out. */
export interface ChartAnswer {
  outline?: Outline;
  layout?: ChartLayout;
  problem?: string;
}

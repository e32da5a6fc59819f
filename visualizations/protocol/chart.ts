import type { Outline } from "../../src/core/outline/format.ts";
import type { ChartLayout } from "../chart/shapes.ts";

/** A kind's chart. `layout` is that of the full chart. It is there only on request, and if it could be made. */
export interface ChartAnswer {
  outline?: Outline;
  layout?: ChartLayout;
  problem?: string;
}

import { select } from "d3-selection";
import { type ZoomTransform, zoom, zoomIdentity, zoomTransform } from "d3-zoom";
import type { Rectangle, ChartLayout } from "../../chart/shapes.ts";

/** Below this scale small print cannot be read, so names and counts are enlarged instead. */
const FAR = 0.62;
const CLOSE_UP = 1;
/** At this scale the smallest text of an overview, of 12 pixels, is just over 11 pixels high. */
export const READABLE = 0.92;
const LARGEST_FIT = 1.25;
const MARGIN = 24;

/** Pans and zooms one `svg`, by pointer or on request. */
export class Viewport {
  /** Whether the user has moved it, after which it no longer fits itself to its window. */
  moved: boolean = false;
  readonly #svg: SVGSVGElement;
  readonly #zoom: ReturnType<typeof zoom<SVGSVGElement, unknown>> = zoom<SVGSVGElement, unknown>().scaleExtent([
    0.03, 3,
  ]);

  constructor(svg: SVGSVGElement, content: SVGGElement) {
    this.#svg = svg;
    this.#zoom
      .clickDistance(4)
      .on("zoom", ({ transform, sourceEvent }: { transform: ZoomTransform; sourceEvent: unknown }) => {
        const { x, y, k } = transform;
        if (sourceEvent) this.moved = true;
        if (sourceEvent) content.classList.remove("gliding");
        content.style.transform = `translate(${x}px, ${y}px) scale(${k})`;
        content.style.setProperty("--boost", String(Math.min(2.4, Math.max(1, 0.9 / k)).toFixed(1)));
        content.classList.toggle("far", k < FAR);
        // The animation is switched on only after this frame, so that the first positioning is not animated.
        if (!sourceEvent) requestAnimationFrame(() => content.classList.add("gliding"));
      });
    // Two quick clicks select or open states, and so must not zoom.
    select(svg).call(this.#zoom).on("dblclick.zoom", null);
  }

  /**
   * Shows the `whole` chart, unless that is too small to read and there is a `focus` to show instead. A `readable` fit
   * never makes the text smaller than 11 pixels: it shows as much as it can around the focus, or else around the first box.
   */
  fit({ width, height, boxes }: ChartLayout, how: "whole" | "readable", focus?: Rectangle): void {
    this.moved = false;
    const { clientWidth, clientHeight } = this.#svg;
    const scale = Math.min(LARGEST_FIT, clientWidth / width, clientHeight / height);
    if (!(scale > 0)) return;
    if (how === "readable" && scale < READABLE) {
      const [across, down] = [clientWidth / READABLE, clientHeight / READABLE];
      const { x, y, width: wide, height: high } = focus ?? boxes[0] ?? { x: 0, y: 0, width, height };
      const left = placeWindow(across, width, x + wide / 2 - across / 2);
      const top = placeWindow(down, height, Math.min(y - 2 * MARGIN, y + high / 2 - down / 2));
      this.#centre({ x: left, y: top, width: across, height: down }, READABLE);
    } else if (focus && scale < FAR) {
      this.#centre(focus, Math.max(scale, Math.min(CLOSE_UP, clientWidth / (focus.width + 2 * MARGIN))));
    } else this.#centre({ x: 0, y: 0, width, height }, scale);
  }

  /** Pans to a place that is out of sight. */
  reveal(place: Rectangle): void {
    const { clientWidth, clientHeight } = this.#svg;
    const view = zoomTransform(this.#svg);
    const [left, top] = view.apply([place.x, place.y]);
    const [right, bottom] = view.apply([place.x + place.width, place.y + place.height]);
    if (left >= 0 && top >= 0 && right <= clientWidth && bottom <= clientHeight) return;
    // If the place is larger than the window, its upper left corner is shown.
    const shift = (start: number, end: number, size: number): number =>
      start < 0 || end > size ? Math.max(MARGIN - start, Math.min(0, size - MARGIN - end)) : 0;
    const [x, y] = [shift(left, right, clientWidth), shift(top, bottom, clientHeight)];
    this.#zoom.translateBy(select(this.#svg), x / view.k, y / view.k);
  }

  scaleBy(factor: number): void {
    this.moved = true;
    this.#zoom.scaleBy(select(this.#svg), factor);
  }

  /** Pans by a distance in pixels of the screen. */
  panBy(x: number, y: number): void {
    this.moved = true;
    const { k } = zoomTransform(this.#svg);
    this.#zoom.translateBy(select(this.#svg), x / k, y / k);
  }

  #centre({ x, y, width, height }: Rectangle, scale: number): void {
    const { clientWidth, clientHeight } = this.#svg;
    const view = zoomIdentity
      .translate(clientWidth / 2, clientHeight / 2)
      .scale(scale)
      .translate(-x - width / 2, -y - height / 2);
    this.#zoom.transform(select(this.#svg), view);
  }
}

/** Moves a window that should begin at `wanted` so that it shows no blank space. Smaller content is centred in it. */
function placeWindow(size: number, content: number, wanted: number): number {
  return size >= content ? (content - size) / 2 : Math.max(0, Math.min(content - size, wanted));
}

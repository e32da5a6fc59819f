import { select } from "d3-selection";
import { type ZoomTransform, zoom, zoomIdentity, zoomTransform } from "d3-zoom";
import type { Rectangle, ChartLayout } from "../chart/shapes.ts";

/** Below this scale small print cannot be read, so names and counts are enlarged instead. */
const FAR = 0.62;
const CLOSE_UP = 0.85;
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
    select(svg).call(this.#zoom);
  }

  /** Shows the whole chart, unless that is too small to read and there is a `focus` to show instead. */
  fit({ width, height }: ChartLayout, focus?: Rectangle): void {
    this.moved = false;
    const { clientWidth, clientHeight } = this.#svg;
    const scale = Math.min(LARGEST_FIT, (clientWidth - MARGIN) / width, (clientHeight - MARGIN) / height);
    if (!(scale > 0)) return;
    if (focus && scale < FAR) {
      this.#centre(focus, Math.max(scale, Math.min(CLOSE_UP, clientWidth / (focus.width + 2 * MARGIN))));
    } else this.#centre({ x: 0, y: 0, width, height }, scale);
  }

  /** Pans to a place that is out of sight. */
  reveal(place: Rectangle): void {
    const { clientWidth, clientHeight } = this.#svg;
    const view = zoomTransform(this.#svg);
    const [left, top] = view.apply([place.x, place.y]);
    const [right, bottom] = view.apply([place.x + place.width, place.y + place.height]);
    if (left < 0 || top < 0 || right > clientWidth || bottom > clientHeight) this.#centre(place, view.k);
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

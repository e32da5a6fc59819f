import type { RefObject } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { Box, ChartLayout, Rectangle } from "../../chart/shapes.ts";
import { containsPath } from "../../chart/ways-out.ts";
import { Viewport } from "./viewport.ts";

const STEP = 80;

export interface ViewportControls {
  svg: RefObject<SVGSVGElement | null>;
  content: RefObject<SVGGElement | null>;
  /** Does what a key does, such as `+`. */
  move(this: void, key: string): void;
  onKeyDown(this: void, event: KeyboardEvent): void;
  reveal(this: void, box: Box): void;
  /** Keeps a state in sight through the next change of the layout, in place of the focus. */
  hold(this: void, path: string): void;
}

/**
 * Keeps a layout fitted to its `svg` until the user moves it. Each entry of `focus` is the path of a state to keep in
 * sight, followed by those of the boxes that may hide it.
 */
export function useViewport(layout: ChartLayout | undefined, isDetailed: boolean, focus: string[][]): ViewportControls {
  const svg = useRef<SVGSVGElement | null>(null);
  const content = useRef<SVGGElement | null>(null);
  const viewport = useRef<Viewport | undefined>(undefined);
  const held = useRef<string | undefined>(undefined);
  const findBox = ([path = "", ...hiders]: string[]): Box | [] =>
    layout?.boxes.findLast((box) => box.path !== "" && (containsPath(box, path) || hiders.includes(box.path))) ?? [];
  const findFocus = (): Rectangle | undefined =>
    computeBounds((held.current === undefined ? focus : [[held.current]]).flatMap(findBox));
  const fit = useRef(() => {});
  fit.current = (): void => layout && viewport.current?.fit(layout, isDetailed ? "whole" : "readable", findFocus());

  useLayoutEffect(() => {
    const view = (viewport.current ??= new Viewport(svg.current as SVGSVGElement, content.current as SVGGElement));
    fit.current();
    const resizes = new ResizeObserver(() => !view.moved && fit.current());
    resizes.observe(svg.current?.parentElement as Element);
    return () => resizes.disconnect();
  }, [isDetailed, layout === undefined]);
  useLayoutEffect(() => {
    if (!viewport.current?.moved) fit.current();
  }, [layout?.width, layout?.height]);
  useLayoutEffect(() => {
    held.current = undefined;
    const place = findFocus();
    if (place) viewport.current?.reveal(place);
  }, [focus.join()]);

  const moves: Record<string, (view: Viewport) => void> = {
    "+": (view) => view.scaleBy(1.3),
    "=": (view) => view.scaleBy(1.3),
    "-": (view) => view.scaleBy(1 / 1.3),
    "0": (view) => {
      if (layout) view.fit(layout, "whole");
      view.moved = true;
    },
    ArrowLeft: (view) => view.panBy(STEP, 0),
    ArrowRight: (view) => view.panBy(-STEP, 0),
    ArrowUp: (view) => view.panBy(0, STEP),
    ArrowDown: (view) => view.panBy(0, -STEP),
  };
  const move = (key: string): void => moves[key]?.(viewport.current as Viewport);
  return {
    svg,
    content,
    move,
    onKeyDown(event: KeyboardEvent): void {
      if (!Object.hasOwn(moves, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      move(event.key);
    },
    reveal: (box) =>
      viewport.current?.reveal({ ...box, width: Math.min(box.width, 200), height: Math.min(box.height, 80) }),
    hold: (path) => void (held.current = path),
  };
}

function computeBounds(boxes: readonly Rectangle[]): Rectangle | undefined {
  if (boxes.length === 0) return undefined;
  const [x, y] = [Math.min(...boxes.map((box) => box.x)), Math.min(...boxes.map((box) => box.y))];
  const right = Math.max(...boxes.map((box) => box.x + box.width));
  return { x, y, width: right - x, height: Math.max(...boxes.map((box) => box.y + box.height)) - y };
}

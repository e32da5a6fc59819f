import type { JSX } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { Drawing } from "../chart/drawing.tsx";
import type { Arrow, Box, Rectangle, ChartLayout } from "../chart/shapes.ts";
import { type Badge, Badges, LargeName } from "./state-overlays.tsx";
import { Empty, Icon } from "./components.tsx";
import { formatQuery } from "./route.ts";
import type { LoadedChart } from "./api.ts";
import { Viewport } from "./viewport.ts";

/** How a view shows one state. */
export interface StateMark {
  class: string;
  /** What a screen reader says after its path. */
  words: string;
  href?: string;
  badges?: Badge[];
}

interface CanvasProps {
  chart: LoadedChart;
  getMark(this: void, path: string): StateMark;
  /** The keys of the transitions to highlight. */
  taken?: ReadonlySet<string>;
  /** The paths of the states to keep in sight. */
  focus?: readonly string[];
  /** It must change whenever a mark or `taken` does. The chart, which may be large, is redrawn only then. */
  version: string;
}

/** Shows a chart that can be panned and zoomed, with its states marked as the view asks. */
export function Canvas(props: CanvasProps): JSX.Element {
  const { layout, problem } = props.chart;
  return (
    <section class="canvas" aria-label="Chart">
      {layout && <ChartViewer {...props} layout={layout} />}
      {!layout && !problem && <Empty title="Laying out the chart…" />}
      {problem && (
        <Empty icon="warning" title="The chart cannot be shown">
          {problem}
        </Empty>
      )}
    </section>
  );
}

const STEP = 80;

function ChartViewer({
  chart,
  layout,
  getMark,
  taken,
  focus = [],
  version,
}: CanvasProps & { layout: ChartLayout }): JSX.Element {
  const svg = useRef<SVGSVGElement>(null);
  const content = useRef<SVGGElement>(null);
  const viewport = useRef<Viewport | undefined>(undefined);
  const [pointed, setPointed] = useState<string>();
  const focused = useRef<Rectangle | undefined>(undefined);
  focused.current = computeBounds(layout.boxes.filter(({ path }) => focus.includes(path)));

  useLayoutEffect(() => {
    const view = (viewport.current ??= new Viewport(svg.current as SVGSVGElement, content.current as SVGGElement));
    view.fit(layout, focused.current);
    const resizes = new ResizeObserver(() => !view.moved && view.fit(layout, focused.current));
    resizes.observe(svg.current?.parentElement as Element);
    return () => resizes.disconnect();
  }, [layout]);
  useLayoutEffect(() => {
    if (focused.current) viewport.current?.reveal(focused.current);
  }, [focus.join()]);

  const moves: Record<string, (view: Viewport) => void> = {
    "+": (view) => view.scaleBy(1.3),
    "=": (view) => view.scaleBy(1.3),
    "-": (view) => view.scaleBy(1 / 1.3),
    "0": (view) => {
      view.fit(layout);
      view.moved = true;
    },
    ArrowLeft: (view) => view.panBy(STEP, 0),
    ArrowRight: (view) => view.panBy(-STEP, 0),
    ArrowUp: (view) => view.panBy(0, STEP),
    ArrowDown: (view) => view.panBy(0, -STEP),
  };
  const move = (key: string): void => moves[key]?.(viewport.current as Viewport);
  const onKeyDown = (event: KeyboardEvent): void => {
    if (!Object.hasOwn(moves, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    move(event.key);
  };

  const drawing = useMemo(() => {
    const state = (box: Box, drawn: JSX.Element): JSX.Element => {
      const { class: name, words, href } = getMark(box.path);
      const label = [box.path || box.name, words].filter(Boolean).join(", ");
      const onFocus = (event: FocusEvent): void => {
        if (!(event.currentTarget as Element).matches(":focus-visible")) return;
        setPointed(box.path);
        viewport.current?.reveal({ ...box, width: Math.min(box.width, 200), height: Math.min(box.height, 80) });
      };
      const unpoint = (): void => setPointed(undefined);
      return (
        <g
          key={box.path}
          class={`mark ${name}`}
          data-state={box.path}
          onPointerEnter={() => setPointed(box.path)}
          onPointerLeave={unpoint}
        >
          <g role="img" aria-label={label} aria-hidden={href !== undefined}>
            {drawn}
            <LargeName box={box} />
          </g>
          {href !== undefined && (
            <a href={href} aria-label={label} onFocus={onFocus} onBlur={unpoint}>
              <rect class="target" x={box.x} y={box.y} width={box.width} height={box.height} rx={9} />
            </a>
          )}
        </g>
      );
    };
    const arrow = ({ source, target, label }: Arrow): string =>
      [
        label?.lines.some(({ key = "" }) => taken?.has(key)) && "taken",
        pointed !== undefined && source !== undefined && (source === pointed || target === pointed) && "pointed",
      ]
        .filter(Boolean)
        .join(" ");
    return (
      <>
        <Drawing layout={layout} overlay={{ state, arrow }} />
        {layout.boxes.map((box) => (
          <Badges key={box.path} box={box} badges={getMark(box.path).badges ?? []} />
        ))}
      </>
    );
  }, [layout, version, pointed]);

  return (
    <>
      <svg
        ref={svg}
        class="chart"
        role="group"
        tabindex={0}
        aria-label={`The statechart of ${layout.title}. Arrow keys pan, plus and minus zoom.`}
        onKeyDown={onKeyDown}
      >
        <g ref={content}>{drawing}</g>
      </svg>
      <div class="tools">
        <button type="button" aria-label="Zoom in" title="Zoom in (+)" onClick={() => move("+")}>
          <Icon name="plus" />
        </button>
        <button type="button" aria-label="Zoom out" title="Zoom out (-)" onClick={() => move("-")}>
          <Icon name="minus" />
        </button>
        <button
          type="button"
          aria-label="Show the whole chart"
          title="Show the whole chart (0)"
          onClick={() => move("0")}
        >
          <Icon name="fit" />
        </button>
        <a
          href={`api/chart.svg?${formatQuery({ kind: chart.kind.id })}`}
          download={`${chart.kind.id}.svg`}
          aria-label="Save as SVG"
          title="Save as SVG"
        >
          <Icon name="download" />
        </a>
      </div>
    </>
  );
}

function computeBounds(boxes: readonly Rectangle[]): Rectangle | undefined {
  if (boxes.length === 0) return undefined;
  const [x, y] = [Math.min(...boxes.map((box) => box.x)), Math.min(...boxes.map((box) => box.y))];
  const right = Math.max(...boxes.map((box) => box.x + box.width));
  return { x, y, width: right - x, height: Math.max(...boxes.map((box) => box.y + box.height)) - y };
}

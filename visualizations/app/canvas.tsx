import type { JSX } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { listTrees, type OutlineTree, toChartPath } from "../../src/core/outline/tree.ts";
import { NO_STATE } from "../chart/no-state.ts";
import type { LoadedChart } from "./api.ts";
import { Legend } from "./canvas/legend.tsx";
import { MarkedDrawing } from "./canvas/marked-drawing.tsx";
import { assignFindings, hasClass, type StateMark } from "./canvas/marks.ts";
import { NoStateMarker, Selection } from "./canvas/notes.tsx";
import { useFullChart } from "./canvas/use-full-chart.ts";
import { useOverview } from "./canvas/use-overview.ts";
import { useViewport } from "./canvas/use-viewport.ts";
import { READABLE } from "./canvas/viewport.ts";
import { Empty, Icon } from "./components.tsx";
import { formatQuery } from "./route.ts";

export type { StateMark };

interface CanvasProps {
  chart: LoadedChart;
  getMark(this: void, path: string): StateMark;
  /** The keys of the transitions to highlight. */
  taken?: ReadonlySet<string>;
  /** The paths of the states to keep in sight. It is empty for an object that has no state, and absent for a fleet. */
  focus?: readonly string[];
  /** The state that the object has last recorded for each operand. */
  operandStates?: Readonly<Record<string, string | undefined>> | undefined;
  /** It must change whenever a mark or `taken` does. The chart, which may be large, is redrawn only then. */
  version: string;
}

/** The legend is shown at first if the canvas has this much height to spare for it and for the tools. */
const LEGEND_ROOM = 110;

/** Shows a chart's overview or its full form, with its states marked as the view asks. Both can be panned and zoomed. */
export function Canvas(props: CanvasProps): JSX.Element {
  const { tree, problem, kind } = props.chart;
  return (
    <section class="canvas" aria-label="Chart">
      {tree ? <ChartViewer key={kind.id} {...props} tree={tree} /> : <Unavailable problem={problem} />}
    </section>
  );
}

function Unavailable({ problem }: { problem: string | undefined }): JSX.Element {
  if (problem === undefined) return <Empty title="Laying out the chart…" />;
  return (
    <Empty icon="warning" title="The chart cannot be shown">
      {problem}
    </Empty>
  );
}

function ChartViewer(props: CanvasProps & { tree: OutlineTree }): JSX.Element {
  const { chart, tree, getMark, taken, focus, operandStates, version } = props;
  const { findings = [] } = chart.kind;
  const [wantsDetail, setWantsDetail] = useState(false);
  const [showsLegend, setShowsLegend] = useState(false);
  const [clicked, setClicked] = useState<string>();
  const marked = useMemo(() => listMarked(tree, getMark), [tree, version]);
  const selected = clicked ?? marked.chosen[0];
  const overview = useOverview(tree, { shown: marked.active, left: marked.left, taken, selected });
  const isDetailed = wantsDetail || !overview.layout;
  const full = useFullChart(chart, isDetailed);
  const layout = isDetailed ? full.layout : overview.layout;
  const { svg, content, move, reveal, hold, onKeyDown } = useViewport(
    layout,
    isDetailed,
    (selected === undefined ? (focus ?? []) : [selected]).map((path) => [path, ...overview.listHiders(path)]),
  );
  useLayoutEffect(() => {
    const needed = (layout?.height ?? Infinity) * READABLE + LEGEND_ROOM;
    setShowsLegend((svg.current?.closest(".canvas")?.clientHeight ?? 0) >= needed);
  }, []);
  // A selection changes the arrows. If the legend followed, its height would change, and the chart would jump.
  const explained = useRef(layout);
  if (selected === undefined || isDetailed) explained.current = layout;

  const found = assignFindings(findings, layout?.boxes ?? [], overview.listHiders);
  const noState = focus ? undefined : getMark(NO_STATE);
  const hasNoState = noState
    ? hasClass(noState, "occupied") || hasClass(noState, "chosen")
    : !focus?.some((path) => tree.states.has(path));
  const onOpen = (path: string, open: boolean): void => {
    hold(path);
    overview.setOpen(path, open);
  };
  const download = formatQuery({ kind: chart.kind.id, detail: isDetailed ? "true" : undefined });

  return (
    <>
      <div class="stage">
        <svg
          ref={svg}
          class={`chart ${isDetailed ? "detailed" : "overview"}`}
          role="group"
          tabindex={0}
          aria-label={`The statechart of ${layout?.title ?? chart.kind.kind}. Arrow keys pan, plus and minus zoom.`}
          onKeyDown={(event) => (event.key === "Escape" ? setClicked(undefined) : onKeyDown(event))}
        >
          <g ref={content}>
            {layout && (
              <MarkedDrawing
                {...{ tree, layout, getMark, taken, selected, operandStates, onOpen }}
                findings={found}
                version={JSON.stringify([version, findings, operandStates])}
                onSelect={setClicked}
                onKeyboardFocus={reveal}
              />
            )}
          </g>
        </svg>
        {!layout && <Unavailable problem={full.problem} />}
        <div class="chart-notes">{hasNoState && <NoStateMarker mark={noState} />}</div>
      </div>
      {selected !== undefined && (
        <Selection
          tree={tree}
          path={selected}
          findings={found.get(selected) ?? []}
          close={clicked === undefined ? undefined : () => setClicked(undefined)}
        />
      )}
      {showsLegend && explained.current && <Legend layout={explained.current} counts={!focus} />}
      <div class="tools">
        {overview.layout && (
          <div class="views" role="group" aria-label="View">
            <button type="button" aria-pressed={!isDetailed} onClick={() => setWantsDetail(false)}>
              Overview
            </button>
            <button type="button" aria-pressed={isDetailed} onClick={() => setWantsDetail(true)}>
              Full chart
            </button>
          </div>
        )}
        <button type="button" aria-pressed={showsLegend} onClick={() => setShowsLegend(!showsLegend)}>
          Legend
        </button>
        <span class="hint clip">
          {selected === undefined ? "Select a state to see all its ways out." : `The ways out of ${selected}`}
        </span>
        <button type="button" aria-label="Zoom in" title="Zoom in (+)" onClick={() => move("+")}>
          <Icon name="plus" />
        </button>
        <button type="button" aria-label="Zoom out" title="Zoom out (-)" onClick={() => move("-")}>
          <Icon name="minus" />
        </button>
        <button type="button" aria-label="Fit to the window" title="Fit to the window (0)" onClick={() => move("0")}>
          <Icon name="fit" />
        </button>
        <a
          href={`api/chart.svg?${download}`}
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

/** Lists the paths of the states whose marks change what is drawn. */
function listMarked(
  root: OutlineTree,
  getMark: CanvasProps["getMark"],
): Record<"active" | "left" | "chosen", string[]> {
  const marks = listTrees(root)
    .flatMap((tree) => [...tree.states.keys()].map((path) => toChartPath(tree, path)))
    .map((path) => ({ path, mark: getMark(path) }));
  const listWith = (name: string): string[] => marks.flatMap(({ path, mark }) => (hasClass(mark, name) ? path : []));
  return { active: listWith("active"), left: listWith("left"), chosen: listWith("chosen") };
}

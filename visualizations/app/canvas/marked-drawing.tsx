import type { JSX } from "preact";
import { useMemo, useState } from "preact/hooks";
import { findChartState, type OutlineTree } from "../../../src/core/outline/tree.ts";
import { Drawing } from "../../chart/drawing.tsx";
import type { Arrow, Box, ChartLayout } from "../../chart/shapes.ts";
import { listWaysOut } from "../../chart/ways-out.ts";
import { formatFinding, type StateMark } from "./marks.ts";
import { OperandState } from "./operand-state.tsx";
import type { ChartFinding } from "../../protocol/diagnostics.ts";
import { Badges, FindingMarker, LargeName, OpenButton, toButton } from "./state-overlays.tsx";

export interface MarkedDrawingProps {
  tree: OutlineTree;
  layout: ChartLayout;
  getMark(this: void, path: string): StateMark;
  taken: ReadonlySet<string> | undefined;
  selected: string | undefined;
  /** The findings by the path of the box that shows them. */
  findings: ReadonlyMap<string, ChartFinding[]>;
  operandStates: Readonly<Record<string, string | undefined>> | undefined;
  /** The drawing is renewed only when this, the layout or the selection changes. */
  version: string;
  onSelect(this: void, path: string | undefined): void;
  onOpen(this: void, path: string, open: boolean): void;
  onKeyboardFocus(this: void, box: Box): void;
}

/** Draws a layout with all that the page adds: marks, badges, findings, and what can be clicked. */
export function MarkedDrawing(props: MarkedDrawingProps): JSX.Element {
  const { tree, layout, getMark, taken, selected, findings, operandStates, version } = props;
  const [pointed, setPointed] = useState<string>();

  return useMemo(() => {
    const state = (box: Box, drawn: JSX.Element): JSX.Element => {
      const { class: name, words, href } = getMark(box.path);
      const found = findings.get(box.path) ?? [];
      const label = [box.path || box.name, words, ...found.map(formatFinding)].filter(Boolean).join(", ");
      const isSelected = box.path === selected;
      const onFocus = (event: FocusEvent): void => {
        if (!(event.currentTarget as Element).matches(":focus-visible")) return;
        setPointed(box.path);
        props.onKeyboardFocus(box);
      };
      const unpoint = (): void => setPointed(undefined);
      const handlers = { "aria-label": href === undefined ? `State ${label}` : label, onFocus, onBlur: unpoint };
      const target = (
        <rect class="target" x={box.x} y={box.y} width={box.width} height={box.height} rx={box.brief ? 7 : 9}>
          <title>{[box.brief?.title ?? box.path, ...found.map(formatFinding)].join("\n")}</title>
        </rect>
      );
      return (
        <g
          key={box.path}
          class={`mark ${name}${isSelected ? " selected" : ""}`}
          data-state={box.path}
          onPointerEnter={() => setPointed(box.path)}
          onPointerLeave={unpoint}
        >
          <g aria-hidden="true">
            {drawn}
            {!box.brief && <LargeName box={box} />}
          </g>
          {href === undefined ? (
            <g
              {...handlers}
              {...toButton(() => props.onSelect(isSelected ? undefined : box.path))}
              aria-pressed={isSelected}
            >
              {target}
            </g>
          ) : (
            <a href={href} {...handlers} onClick={() => props.onSelect(undefined)}>
              {target}
            </a>
          )}
        </g>
      );
    };

    const chosen = selected === undefined ? undefined : findChartState(tree, selected);
    const waysOut = new Set(chosen && listWaysOut(...chosen).map(({ line }) => line.key));
    const arrow = ({
      source,
      target,
      label,
      role,
      keys = label?.lines.map(({ key = "" }) => key) ?? [],
    }: Arrow): string =>
      [
        !chosen && keys.some((key) => taken?.has(key)) && "taken",
        chosen?.[1].waitsFor && role === "dependency" && ([source, target].includes(selected) ? "way-out" : "dimmed"),
        chosen && role !== "dependency" && (keys.some((key) => waysOut.has(key)) ? "way-out" : "dimmed"),
        !chosen &&
          pointed !== undefined &&
          source !== undefined &&
          (source === pointed || target === pointed) &&
          "pointed",
      ]
        .filter(Boolean)
        .join(" ");
    const overlay = (box: Box): JSX.Element => (
      <g key={box.path}>
        {box.shape === "operand" ? (
          <OperandState box={box} tree={tree} getMark={getMark} recorded={getRecorded(operandStates, box, tree)} />
        ) : (
          <Badges box={box} badges={getMark(box.path).badges ?? []} />
        )}
        <FindingMarker box={box} findings={findings.get(box.path) ?? []} />
        <OpenButton box={box} onOpen={props.onOpen} onFocus={() => props.onKeyboardFocus(box)} />
      </g>
    );
    return (
      <>
        <Drawing layout={layout} overlay={{ state, arrow }} />
        {layout.boxes.map(overlay)}
      </>
    );
  }, [layout, version, pointed, selected]);
}

function getRecorded(
  states: MarkedDrawingProps["operandStates"],
  { path }: Box,
  tree: OutlineTree,
): string | undefined {
  const name = tree.states.get(path)?.name;
  return states && name !== undefined && Object.hasOwn(states, name) ? states[name] : undefined;
}

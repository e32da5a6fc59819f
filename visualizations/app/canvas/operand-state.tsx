import type { JSX } from "preact";
import { findChartState, type OutlineNode, type OutlineTree, toChartPath } from "../../../src/core/outline/tree.ts";
import { isRecord } from "../../../src/resource/object.ts";
import { clipToWidth, FONT, measureText } from "../../chart/metrics.ts";
import type { Box } from "../../chart/shapes.ts";
import { hasClass, type StateMark } from "./marks.ts";

const TONES = ["stalled", "working", "waiting", "settled"] as const;
const WIDEST = 78;

interface OperandStateProps {
  box: Box;
  tree: OutlineTree;
  getMark(this: void, path: string): StateMark;
  /** The state that the object last recorded for the operand. It is shown while the operand's region is not active. */
  recorded: string | undefined;
}

/** Names the state of an operand in its box. For many objects, that is the state which most needs attention. */
export function OperandState({ box, tree, getMark, recorded }: OperandStateProps): JSX.Element | null {
  const [own, region] = findChartState(tree, box.path) ?? [];
  if (!own || !region) return null;
  const states = region.children
    .map((state) => ({ state, path: toChartPath(own, state.path), mark: getMark(toChartPath(own, state.path)) }))
    .sort((a, b) => TONES.indexOf(chooseTone(a.state)) - TONES.indexOf(chooseTone(b.state)));
  const marked = states.filter(({ mark }) => hasClass(mark, "active") || hasClass(mark, "occupied"));
  const first = marked[0] ?? states.find(({ state }) => state.name === recorded);
  if (!first) return null;
  const { state, path, mark } = first;
  const count = hasClass(mark, "occupied") ? mark.badges?.[0]?.text : undefined;
  const text = clipToWidth([count, state.name].filter(Boolean).join(" "), FONT.line, WIDEST);
  const width = measureText(text, FONT.line) + 10;
  const title = (marked.length > 0 ? marked : [first]).map((one) =>
    [one.path, one.mark.words].filter(Boolean).join(", "),
  );
  const pill = (
    <rect width={width} height={18} rx={9}>
      <title>{title.join("\n")}</title>
    </rect>
  );
  return (
    <g class={`mark ${mark.class}`} data-state={path}>
      <g
        class={`operand-state ${chooseTone(state)}`}
        transform={`translate(${box.x + box.width - width - 5} ${box.y + 5})`}
      >
        {mark.href === undefined ? (
          <g role="img" aria-label={title.join("; ")}>
            {pill}
          </g>
        ) : (
          <a href={mark.href} aria-label={title.join("; ")}>
            {pill}
          </a>
        )}
        <text x={width / 2} y={13} aria-hidden="true">
          {text}
        </text>
      </g>
    </g>
  );
}

/** Reads the state that a machine's context records for each operand. */
export function readOperandStates(context: unknown): Record<string, string> | undefined {
  if (!isRecord(context) || !isRecord(context.operands)) return undefined;
  const states = Object.entries(context.operands).flatMap(([name, record]) =>
    isRecord(record) && typeof record.state === "string" ? [[name, record.state] as const] : [],
  );
  return Object.fromEntries(states);
}

function chooseTone({ tags, path, parent, tasks, transitions }: OutlineNode): (typeof TONES)[number] {
  if (tags?.includes("stalled")) return "stalled";
  if (parent?.initial === path) return "waiting";
  return tasks || transitions ? "working" : "settled";
}

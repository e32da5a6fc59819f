import type { JSX } from "preact";
import type { OutlineNode, OutlineTree } from "../../../src/core/outline/tree.ts";
import { listNotes, labelTasks } from "../../chart/labels.ts";
import { containsPath, listWaysOut } from "../../chart/ways-out.ts";
import { Icon, Tag } from "../components.tsx";

interface StateProps {
  tree: OutlineTree;
  state: OutlineNode;
}

/** Describes the selected state beside its objects. */
export function StateDetails({ tree, state }: StateProps): JSX.Element {
  return (
    <details class="state-details">
      <summary>
        About this state
        {listNotes(state).map((note) => (
          <Tag tone={note === "ready" ? "good" : note === "stalled" ? "bad" : "neutral"}>{note}</Tag>
        ))}
      </summary>
      <WaysOut tree={tree} state={state} />
    </details>
  );
}

/** Lists a state's tasks and all its ways out, with the whole text that the arrows of the chart cut short. */
export function WaysOut({ tree, state }: StateProps): JSX.Element {
  return (
    <>
      {state.description && <p>{state.description}</p>}
      <ul>
        {labelTasks(state).map(({ icon, title }) => (
          <li>
            <Icon name={icon} />
            {title}
          </li>
        ))}
        {listWaysOut(tree, state).map(({ line, targets, source }) => (
          <li>
            <Icon name={line.icon} />
            <span>
              {line.title}
              {targets.length > 0 && <b> → {targets.join(", ")}</b>}
              {source !== state && (
                <span class="muted">
                  {` (${containsPath(state, source.path) ? "only in" : "of"} ${source.path || "the whole machine"})`}
                </span>
              )}
            </span>
          </li>
        ))}
      </ul>
    </>
  );
}

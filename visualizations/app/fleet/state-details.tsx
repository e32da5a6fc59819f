import type { JSX } from "preact";
import { type OutlineNode, listAncestorStates, type OutlineTree } from "../../../src/core/outline/tree.ts";
import { listNotes, labelTasks, labelTransitions } from "../../chart/labels.ts";
import { Icon, Tag } from "../components.tsx";

/** Lists a state's tasks and transitions as text, for those who cannot see the arrows of the chart. */
export function StateDetails({ tree, state }: { tree: OutlineTree; state: OutlineNode }): JSX.Element {
  return (
    <details class="state-details">
      <summary>
        About this state
        {listNotes(state).map((note) => (
          <Tag tone={note === "ready" ? "good" : note === "stalled" ? "bad" : "neutral"}>{note}</Tag>
        ))}
      </summary>
      {state.description && <p>{state.description}</p>}
      <ul>
        {labelTasks(state).map(({ icon, title }) => (
          <li>
            <Icon name={icon} />
            {title}
          </li>
        ))}
        {listAncestorStates(state).flatMap((source) =>
          labelTransitions(tree, source).map(({ line, targets }) => (
            <li>
              <Icon name={line.icon} />
              <span>
                {line.title}
                {targets.length > 0 && <b> → {targets.join(", ")}</b>}
                {source !== state && <span class="muted"> (of {source.path || "the whole machine"})</span>}
              </span>
            </li>
          )),
        )}
        {state.transitions?.map(
          ({ shields, name, guard, refusal }) =>
            shields && (
              <li class="muted">
                <Icon name="unplugged" />
                {`Does not take ${name}${guard ? ` [${guard}]` : ""}${refusal ? `: ${refusal}` : ""}`}
              </li>
            ),
        )}
      </ul>
    </details>
  );
}

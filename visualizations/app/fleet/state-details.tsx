import type { JSX } from "preact";
import { type OutlineNode, listAncestorStates, type OutlineTree } from "../../../src/core/outline/tree.ts";
import { notesOf, tasksOf, transitionsOf } from "../../chart/wording.ts";
import { Icon, Tag } from "../parts.tsx";

/** What a state does and how it is left, in words: all that its arrows say, for whoever cannot see those. */
export function StateDetails({ tree, state }: { tree: OutlineTree; state: OutlineNode }): JSX.Element {
  return (
    <details class="state-details">
      <summary>
        About this state
        {notesOf(state).map((note) => (
          <Tag tone={note === "ready" ? "good" : note === "stalled" ? "bad" : "neutral"}>{note}</Tag>
        ))}
      </summary>
      {state.description && <p>{state.description}</p>}
      <ul>
        {tasksOf(state).map(({ icon, title }) => (
          <li>
            <Icon name={icon} />
            {title}
          </li>
        ))}
        {listAncestorStates(state).flatMap((source) =>
          transitionsOf(tree, source).map(({ line, targets }) => (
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

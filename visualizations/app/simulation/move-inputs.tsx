import { type ComponentChildren, createContext, type JSX } from "preact";
import { useContext } from "preact/hooks";
import { stringifyJson } from "../../../src/resource/formats/json-text.ts";
import type { IconName } from "../../chart/icons.tsx";
import type { SimulationMove } from "../../protocol/simulation.ts";
import { parseJsonInput } from "../object/fields.ts";
import { Icon } from "../components.tsx";

/** Makes the move that a function builds. If that throws, or the move cannot be made, the page says why. */
export const AttemptMove = createContext<(build: () => SimulationMove) => void>(() => {});

export function MoveButton(props: {
  label: string;
  move: SimulationMove;
  icon?: IconName;
  disabled?: boolean;
}): JSX.Element {
  const attempt = useContext(AttemptMove);
  return (
    <button type="button" class="button" disabled={props.disabled} onClick={() => attempt(() => props.move)}>
      {props.icon && <Icon name={props.icon} />}
      {props.label}
    </button>
  );
}

/** A form that is folded away until its title is clicked. */
export function MoveForm(props: {
  title: string;
  action: string;
  open?: boolean | undefined;
  toMove(this: void, form: FormData): SimulationMove;
  children: ComponentChildren;
}): JSX.Element {
  const attempt = useContext(AttemptMove);
  return (
    <details open={props.open}>
      <summary>{props.title}…</summary>
      <form
        class="editor"
        onSubmit={(event) => {
          event.preventDefault();
          const form = new FormData(event.currentTarget);
          attempt(() => props.toMove(form));
        }}
      >
        {props.children}
        <button type="submit" class="button">
          {props.action}
        </button>
      </form>
    </details>
  );
}

/** A form for one JSON value, which is `first` until it is edited. */
export function JsonForm(props: {
  title: string;
  action: string;
  open?: boolean;
  first: unknown;
  toMove(this: void, value: unknown): SimulationMove;
}): JSX.Element {
  const { title, action, open, first, toMove } = props;
  const text = formatJson(first);
  return (
    <MoveForm {...{ title, action, open }} toMove={(form) => toMove(parseJsonInput(form.get("json") as string, title))}>
      <textarea
        key={text}
        name="json"
        class="mono"
        aria-label={title}
        rows={Math.min(12, text.split("\n").length + 1)}
        spellcheck={false}
        defaultValue={text}
      />
    </MoveForm>
  );
}

/** Writes JSON with one member on each line. `JSON.stringify` could indent too, but it throws on a `bigint`. */
function formatJson(value: unknown): string {
  if (typeof value !== "object" || value === null || Object.keys(value).length === 0) return stringifyJson(value);
  const isList = Array.isArray(value);
  const members = Object.entries(value).map(
    ([key, member]) => (isList ? "" : `${stringifyJson(key)}: `) + formatJson(member),
  );
  const body = members.join(",\n").replaceAll("\n", "\n  ");
  return isList ? `[\n  ${body}\n]` : `{\n  ${body}\n}`;
}

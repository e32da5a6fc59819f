import type { JSX } from "preact";
import { valueAt } from "../../../src/core/outline/pins.ts";
import { stringifyJson } from "../../../src/resource/formats/json-text.ts";
import type { ObjectDetails } from "../../protocol/object-details.ts";
import { Icon } from "../components.tsx";
import type { Blank, CommandField } from "./field-tree.ts";

const BLANKS: Record<Blank, string> = { omit: "leave it out", empty: "send an empty text", null: "send null" };

/** One labelled input of a command's form. A pinned field is read-only, and is hidden if it has no value. */
export function Input({
  field,
  index,
  details,
}: {
  field: CommandField;
  index: number;
  details: ObjectDetails;
}): JSX.Element | null {
  const { label, description, required, pin } = field;
  const [id, hint] = [`field-${index}`, `hint-${index}`];
  const pinned = pin === undefined ? undefined : valueAt(details, pin);
  if (pin !== undefined && pinned === undefined) return null;
  return (
    <div class="field">
      <div class="field-head">
        <label for={id} id={`label-${index}`}>
          {label}
          {pin !== undefined && <Icon name="lock" />}
          <span class="muted">{pin === undefined ? !required && " optional" : " as you see it here"}</span>
        </label>
        {pin === undefined && <BlankChoice field={field} index={index} />}
      </div>
      {pin === undefined ? (
        <Control field={field} id={id} name={String(index)} required={required} aria-describedby={hint} />
      ) : (
        <textarea id={id} class="mono" rows={1} readOnly value={formatValue(pinned)} aria-describedby={hint} />
      )}
      <p id={hint} class="muted">
        {description}
      </p>
    </div>
  );
}

function Control(props: {
  field: CommandField;
  id: string;
  name: string;
  required: boolean;
  "aria-describedby": string;
}): JSX.Element {
  const { field, ...common } = props;
  const { type, choices, byDefault } = field;
  const placeholder = byDefault === undefined ? undefined : formatValue(byDefault);
  switch (type) {
    case "choice":
      return (
        <select {...common}>
          <option value="">{placeholder ? `(${placeholder})` : ""}</option>
          {choices.map((choice) => (
            <option value={stringifyJson(choice)}>{formatValue(choice) || '""'}</option>
          ))}
        </select>
      );
    case "text":
      return <textarea {...common} rows={1} autocomplete="off" placeholder={placeholder} onKeyDown={sendOnCtrlEnter} />;
    case "json":
      return (
        <textarea
          {...common}
          class="mono"
          rows={3}
          spellcheck={false}
          placeholder={placeholder ?? "JSON"}
          onKeyDown={sendOnCtrlEnter}
        />
      );
    default:
      // An input of the type "number" changes under the wheel, and silently drops the comma of "1,5".
      return <input {...common} type="text" autocomplete="off" placeholder={placeholder ?? describeNumber(field)} />;
  }
}

/** Says what a blank input stands for, and lets the user choose if the schema allows more than one thing. */
function BlankChoice({ field, index }: { field: CommandField; index: number }): JSX.Element | null {
  const { blanks, isSent } = field;
  const [first, second] = blanks;
  const lead = isSent || first === "omit" ? "If blank:" : "If blank, and its object is sent:";
  if (!second) return first && first !== "omit" ? <span class="muted">{`${lead} ${BLANKS[first]}`}</span> : null;
  return (
    <label class="muted">
      {lead}
      <select name={`${index}-blank`} aria-describedby={`label-${index}`}>
        {blanks.map((blank) => (
          <option value={blank}>{BLANKS[blank]}</option>
        ))}
      </select>
    </label>
  );
}

/** Enter alone begins a new line. */
function sendOnCtrlEnter({ key, ctrlKey, metaKey, currentTarget }: KeyboardEvent): void {
  if (key === "Enter" && (ctrlKey || metaKey)) (currentTarget as HTMLTextAreaElement).form?.requestSubmit();
}

function describeNumber({ type, min, max }: CommandField): string {
  // The schema of every integer has the safe range as its bounds.
  const bound = (word: string, value: number | undefined): string =>
    value === undefined || Math.abs(value) >= Number.MAX_SAFE_INTEGER ? "" : ` ${word} ${value}`;
  return `${type === "integer" ? "A whole number" : "A number"}${bound("from", min)}${bound("up to", max)}`;
}

function formatValue(value: unknown): string {
  return typeof value === "string" ? value : stringifyJson(value);
}

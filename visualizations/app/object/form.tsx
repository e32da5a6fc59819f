import type { JSX } from "preact";
import { valueAt } from "../../../src/core/outline/pins.ts";
import { stringifyJson } from "../../../src/resource/formats/json-text.ts";
import type { ObjectDetails } from "../../protocol/object-details.ts";
import { Icon } from "../components.tsx";
import type { CommandField } from "./fields.ts";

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
      <label for={id}>
        {label}
        {pin !== undefined && <Icon name="lock" />}
        <span class="muted">{pin === undefined ? !required && " optional" : " as you see it here"}</span>
      </label>
      {pin === undefined ? (
        <Control field={field} id={id} name={String(index)} required={required} aria-describedby={hint} />
      ) : (
        <input id={id} class="mono" readOnly value={formatValue(pinned)} aria-describedby={hint} />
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
  const { type, choices, byDefault, min, max } = field;
  const placeholder = byDefault === undefined ? undefined : formatValue(byDefault);
  switch (type) {
    case "choice":
      return (
        <select {...common}>
          <option value="">{placeholder ? `(${placeholder})` : ""}</option>
          {choices.map((choice) => (
            <option value={stringifyJson(choice)}>{formatValue(choice)}</option>
          ))}
        </select>
      );
    case "text":
      return (
        <input {...common} type="text" autocomplete="off" placeholder={placeholder} minLength={min} maxLength={max} />
      );
    case "json":
      return <textarea {...common} class="mono" rows={3} spellcheck={false} placeholder={placeholder ?? "JSON"} />;
    default:
      return (
        <input
          {...common}
          type="number"
          step={type === "integer" ? 1 : "any"}
          placeholder={placeholder}
          min={min}
          max={max}
        />
      );
  }
}

function formatValue(value: unknown): string {
  return typeof value === "string" ? value : stringifyJson(value);
}

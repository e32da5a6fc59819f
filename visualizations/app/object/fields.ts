import type { OutlineCommand } from "../../../src/core/outline/format.ts";
import { valueAt } from "../../../src/core/outline/pins.ts";
import { isRecord } from "../../../src/resource/object.ts";
import { parseJson } from "../../../src/resource/formats/json-text.ts";
import type { ObjectDetails } from "../../protocol/object-details.ts";

/** One input of a command's form. Its schema comes from an annotation, so nothing in that is trusted. */
export interface CommandField {
  /** Where the value goes in the command's data. The path is empty if the value is the whole data. */
  path: string[];
  label: string;
  description: string | undefined;
  type: "text" | "number" | "integer" | "choice" | "json";
  required: boolean;
  choices: unknown[];
  byDefault: unknown;
  min: number | undefined;
  max: number | undefined;
  /** The path in the object from which the value is taken, if the user does not type it. */
  pin: string | undefined;
}

const MOST_FIELDS = 200;

export function listFields({ data }: OutlineCommand): CommandField[] {
  return data ? listSchemaFields(data.schema, [], data.required).slice(0, MOST_FIELDS) : [];
}

function listSchemaFields(given: unknown, path: string[], required: boolean): CommandField[] {
  const schema = isRecord(given) ? given : {};
  if (schema.type === "object" && isRecord(schema.properties)) {
    const needed: unknown[] = Array.isArray(schema.required) ? schema.required : [];
    return Object.entries(schema.properties).flatMap(([key, inner]) =>
      listSchemaFields(inner, [...path, key], required && needed.includes(key)),
    );
  }
  const text = (key: string): string | undefined => (typeof schema[key] === "string" ? schema[key] : undefined);
  const number = (key: string): number | undefined => (typeof schema[key] === "number" ? schema[key] : undefined);
  const listed = "const" in schema ? [schema.const] : schema.type === "boolean" ? [true, false] : schema.enum;
  const choices: unknown[] = Array.isArray(listed) ? listed : [];
  const plain =
    schema.type === "string" ? "text" : schema.type === "number" || schema.type === "integer" ? schema.type : "json";
  return [
    {
      path,
      label: text("title") ?? (path.join(".") || "data"),
      description: text("description"),
      type: choices.length > 0 ? "choice" : plain,
      required,
      choices,
      byDefault: schema.default,
      min: number(plain === "text" ? "minLength" : "minimum"),
      max: number(plain === "text" ? "maxLength" : "maximum"),
      pin: text("pin"),
    },
  ];
}

/**
 * Reads a command's data from its form, whose inputs are named by their index. An empty input is left out. A pinned
 * field with no value is sent as `null`, so that the controller can check that there is still none.
 */
export function readCommandData(command: OutlineCommand, form: FormData, details: ObjectDetails): unknown {
  const fields = listFields(command);
  const holder: Record<string, unknown> = Object.create(null);
  const put = (path: string[], value: unknown): void => {
    const keys = ["data", ...path];
    const parent = keys
      .slice(0, -1)
      .reduce((outer, key) => (outer[key] ??= Object.create(null)) as typeof holder, holder);
    parent[keys.at(-1) as string] = value;
  };
  if (command.data?.required && command.data.schema.type === "object") put([], Object.create(null));
  for (const [index, field] of fields.entries()) {
    const typed = form.get(String(index)) as string | null;
    if (field.pin !== undefined) put(field.path, valueAt(details, field.pin) ?? null);
    else if (typed) put(field.path, parseField(field, typed));
  }
  return holder.data;
}

function parseField({ type, label }: CommandField, typed: string): unknown {
  if (type === "text") return typed;
  // `parseJson` keeps all the digits of a long integer.
  if (type === "number" || type === "integer") return /^-?[1-9]\d*$/.test(typed) ? parseJson(typed) : Number(typed);
  return parseJsonInput(typed, label);
}

export function parseJsonInput(text: string, label: string): unknown {
  try {
    return parseJson(text);
  } catch (error) {
    throw new Error(`${label} is not JSON: ${(error as Error).message}`);
  }
}

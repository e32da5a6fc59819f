import type { OutlineCommand } from "../../../src/core/outline/format.ts";
import { isRecord } from "../../../src/resource/object.ts";

/** What a blank input can stand for: no value, an empty text, or `null`. */
export type Blank = "omit" | "empty" | "null";

/** One input of a command's form. Its schema comes from an annotation, so nothing in that is trusted. */
export interface CommandField {
  /** Where the value goes in the command's data. The path is empty if the value is the whole data. */
  path: string[];
  label: string;
  description: string | undefined;
  type: "text" | "number" | "integer" | "choice" | "json";
  /** The form cannot be sent while this input is blank. */
  required: boolean;
  /** What the input may stand for if it is blank and its object is sent, the default first. */
  blanks: Blank[];
  /** Its object is sent even if all the inputs of that are blank. */
  isSent: boolean;
  choices: unknown[];
  byDefault: unknown;
  /** The bounds of a number, or of a text's length. */
  min: number | undefined;
  max: number | undefined;
  /** The path in the object from which the value is taken, if the user does not type it. */
  pin: string | undefined;
}

/** An object in a command's data. */
export interface FieldGroup {
  members: [key: string, member: FieldGroup | CommandField][];
  /** What is sent for it if all its inputs are blank. With `empty`, each member decides for itself. */
  blank: Blank;
}

type Schema = Record<string, unknown>;

const MOST_FIELDS = 200;

/** Returns undefined for a command that takes no data. */
export function buildFieldTree({ data }: OutlineCommand): FieldGroup | CommandField | undefined {
  return data && toFieldTree(data.schema, [], data.required, true);
}

/** Lists the fields that get an input, in the order of the form. */
export function listFieldsOf(root: FieldGroup | CommandField): CommandField[] {
  const flatten = (node: FieldGroup | CommandField): CommandField[] =>
    "members" in node ? node.members.flatMap(([, member]) => flatten(member)) : [node];
  return flatten(root).slice(0, MOST_FIELDS);
}

/** `isNeeded` says that the object around the value requires it, and `isSent` that this object is always sent. */
function toFieldTree(given: unknown, path: string[], isNeeded: boolean, isSent: boolean): FieldGroup | CommandField {
  const { schema, nullable } = withoutNull(isRecord(given) ? given : {});
  if (schema.type === "object" && isRecord(schema.properties)) {
    const needed: unknown[] = Array.isArray(schema.required) ? schema.required : [];
    const blank = isNeeded ? (nullable ? "null" : "empty") : "omit";
    const members = Object.entries(schema.properties).map(([key, inner]): FieldGroup["members"][number] => [
      key,
      toFieldTree(inner, [...path, key], needed.includes(key), isSent && blank === "empty"),
    ]);
    return { members, blank };
  }
  const text = (key: string): string | undefined => (typeof schema[key] === "string" ? schema[key] : undefined);
  const number = (key: string): number | undefined => (typeof schema[key] === "number" ? schema[key] : undefined);
  const choices = listChoices(schema);
  const plain =
    schema.type === "string" ? "text" : schema.type === "number" || schema.type === "integer" ? schema.type : "json";
  const type = choices.length > 0 ? "choice" : plain;
  const allowed = { omit: !isNeeded, null: nullable, empty: type === "text" && allowsEmptyText(schema) };
  const blanks = (["omit", "null", "empty"] as const).filter((blank) => allowed[blank]);
  return {
    path,
    label: text("title") ?? (path.join(".") || "data"),
    description: text("description"),
    type,
    required: isSent && blanks.length === 0,
    blanks,
    isSent,
    choices,
    byDefault: schema.default,
    min: number(plain === "text" ? "minLength" : "minimum"),
    max: number(plain === "text" ? "maxLength" : "maximum"),
    pin: text("pin"),
  };
}

/** Takes `null` out of a schema's alternatives. If only one is left, the result is that one's schema. */
function withoutNull(schema: Schema): { schema: Schema; nullable: boolean } {
  const { anyOf, type, ...rest } = schema;
  const types = Array.isArray(type) ? type.map((one: unknown) => ({ type: one })) : [];
  const all = Array.isArray(anyOf) ? anyOf.filter(isRecord) : types;
  const others = all.filter((alternative) => alternative.type !== "null");
  if (others.length === all.length) return { schema, nullable: type === "null" };
  return { schema: others.length === 1 ? { ...others[0], ...rest } : { ...rest, anyOf: others }, nullable: true };
}

/** Lists the values that a schema allows, if it names them all. */
function listChoices(schema: Schema): unknown[] {
  if ("const" in schema) return [schema.const];
  if (schema.type === "boolean") return [true, false];
  if (Array.isArray(schema.enum)) return schema.enum;
  const lists = (Array.isArray(schema.anyOf) ? schema.anyOf : []).map((one) => (isRecord(one) ? listChoices(one) : []));
  return lists.every((list) => list.length > 0) ? lists.flat() : [];
}

function allowsEmptyText({ minLength, pattern, format }: Schema): boolean {
  if (typeof minLength === "number" && minLength > 0) return false;
  if (typeof pattern !== "string") return format === undefined;
  try {
    return new RegExp(pattern).test("");
  } catch {
    // The controller checks it in any case.
    return true;
  }
}

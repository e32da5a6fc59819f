import type { OutlineCommand } from "../../../src/core/outline/format.ts";
import { valueAt } from "../../../src/core/outline/pins.ts";
import { parseJson } from "../../../src/resource/formats/json-text.ts";
import type { ObjectDetails } from "../../protocol/object-details.ts";
import { type Blank, buildFieldTree, type CommandField, type FieldGroup, listFieldsOf } from "./field-tree.ts";

const BLANK_VALUES: Record<Blank, unknown> = { omit: undefined, empty: "", null: null };
const DECIMAL = /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i;

/** Lists the inputs of a command's form. */
export function listFields(command: OutlineCommand): CommandField[] {
  const root = buildFieldTree(command);
  return root ? listFieldsOf(root) : [];
}

/**
 * Reads a command's data from its form, and throws if an input is not valid. The inputs are named by their index, and
 * `<index>-blank` chooses what a blank one stands for. A pinned field with no value is sent as `null`, so that the
 * controller can check that there is still none.
 */
export function readCommandData(command: OutlineCommand, form: FormData, details: ObjectDetails): unknown {
  const root = buildFieldTree(command);
  if (!root) return undefined;
  const given = new Map<CommandField, unknown>();
  for (const [index, field] of listFieldsOf(root).entries()) {
    const raw = (form.get(String(index)) as string | null) ?? "";
    const typed = field.type === "text" ? raw : raw.trim();
    const blank = field.blanks.slice(1).find((other) => other === form.get(`${index}-blank`));
    if (field.pin !== undefined) given.set(field, valueAt(details, field.pin) ?? null);
    else if (typed) given.set(field, parseField(field, typed));
    else if (blank) given.set(field, BLANK_VALUES[blank]);
  }
  return assemble(root, given);
}

function assemble(node: FieldGroup | CommandField, given: ReadonlyMap<CommandField, unknown>): unknown {
  if (!("members" in node)) {
    if (given.has(node)) return given.get(node);
    if (!node.blanks[0]) throw new Error(`${node.label} needs a value.`);
    return BLANK_VALUES[node.blanks[0]];
  }
  if (node.blank !== "empty" && !listFieldsOf(node).some((field) => given.has(field))) return BLANK_VALUES[node.blank];
  const members = node.members.map(([key, member]) => [key, assemble(member, given)]);
  return Object.fromEntries(members.filter(([, value]) => value !== undefined));
}

function parseField(field: CommandField, typed: string): unknown {
  const { type, label } = field;
  if (type === "json" || type === "choice") return parseJsonInput(typed, label);
  if (type === "text") {
    checkBounds(field, typed.length, (bound) => `have ${bound} characters`);
    return typed;
  }
  const number = Number(typed);
  if (!DECIMAL.test(typed) || !Number.isFinite(number)) {
    throw new Error(`${label} must be a number, such as 12 or 0.5.`);
  }
  if (type === "integer" && !Number.isInteger(number)) throw new Error(`${label} must be a whole number.`);
  checkBounds(field, number, (bound) => `be ${bound}`);
  // `parseJson` keeps all the digits of a long integer.
  return /^-?[1-9]\d*$/.test(typed) ? parseJson(typed) : number;
}

function checkBounds({ label, min, max }: CommandField, size: number, phrase: (bound: string) => string): void {
  if (min !== undefined && size < min) throw new Error(`${label} must ${phrase(`at least ${min}`)}.`);
  if (max !== undefined && size > max) throw new Error(`${label} must ${phrase(`at most ${max}`)}.`);
}

export function parseJsonInput(text: string, label: string): unknown {
  try {
    return parseJson(text);
  } catch (error) {
    throw new Error(`${label} is not JSON: ${(error as Error).message}`);
  }
}

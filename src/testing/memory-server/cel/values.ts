import { isRecord } from "../../../resource/object.ts";
import { own } from "../json.ts";
import { hasItems, toItemStep } from "../managed-fields/structure.ts";
import { ANY, findMemberShape, itemOf, type Shape } from "../schema/shape.ts";
import { evaluateCel } from "./expression.ts";

const RESERVED: ReadonlySet<string> = new Set(
  "true false null in as break const continue else for function if import let loop package namespace return var void while".split(
    " ",
  ),
);
const ESCAPES: Record<string, string> = { __: "__underscores__", ".": "__dot__", "-": "__dash__", "/": "__slash__" };

/**
 * Gives a JSON value the CEL types that its schema calls for. In Kubernetes, the order of a set or a keyed list does not
 * count in a comparison. So such a list takes the order of its counterpart in `orderedLike`, if both have the same items.
 */
export function toCelValue(value: unknown, shape: Shape, orderedLike?: unknown): unknown {
  if (typeof value === "number") return shape.type !== "number" && Number.isInteger(value) ? BigInt(value) : value;
  if (typeof value === "string") return shape.format ? parseFormatted(value, shape.format) : value;
  if (Array.isArray(value)) return toCelList(value, shape, orderedLike);
  if (!isRecord(value)) return value;
  const members = new Map<string, unknown>();
  for (const [key, member] of Object.entries(value)) {
    const isField = own(shape.properties, key) !== undefined;
    if (member === undefined || (member === null && isField)) continue;
    const converted = toCelValue(member, findMemberShape(shape, key) ?? ANY, own(orderedLike, key));
    members.set(isField ? key.replace(/__|[./-]/g, (found) => ESCAPES[found] as string) : key, converted);
    if (isField && RESERVED.has(key)) members.set(`__${key}__`, converted);
  }
  return members;
}

function toCelList(items: unknown[], shape: Shape, orderedLike: unknown): unknown[] {
  const convert = (item: unknown, other: unknown): unknown => toCelValue(item, itemOf(shape), other);
  if (hasItems(items, shape) && hasItems(orderedLike, shape) && items.length === orderedLike.length) {
    const byStep = new Map(items.map((item) => [toItemStep(item, shape), item]));
    const sorted = orderedLike.map((other) => byStep.get(toItemStep(other, shape)));
    if (!sorted.includes(undefined)) return sorted.map((item, index) => convert(item, orderedLike[index]));
  }
  return items.map((item, index) => convert(item, Array.isArray(orderedLike) ? orderedLike[index] : undefined));
}

/** A text that is not in its format stays text. A rule that uses it as anything else is then reported as not checked. */
function parseFormatted(text: string, format: string): unknown {
  if (format === "byte") return new Uint8Array(Buffer.from(text, "base64"));
  if (format === "date" || format === "date-time") return Number.isNaN(Date.parse(text)) ? text : new Date(text);
  const parsed = format === "duration" ? evaluateCel("duration(self)", { self: text }) : undefined;
  return parsed && "value" in parsed ? parsed.value : text;
}

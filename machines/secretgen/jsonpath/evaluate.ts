import { stringifyGoJson, isObject, toInt64 } from "../go-json.ts";
import { LimitError, type TemplateNode, type JsonPathStep } from "./parse.ts";

/** Limits the work and the output of all the templates of one object together. */
export class Budget {
  #values: number;
  #characters: number = 1024 * 1024;

  constructor(values: number = 1_000_000) {
    this.#values = values;
  }

  visit(count: number): void {
    this.#values -= count;
    if (this.#values < 0) throw new LimitError("the expressions visit more than a million values");
  }

  write(text: string): string {
    this.#characters -= text.length;
    if (this.#characters < 0) throw new LimitError("the output is more than the 1 MiB that a Secret can hold");
    return text;
  }
}

export interface EvaluationOptions {
  budget: Budget;
  /** If set, a missing key yields no value instead of an error. */
  lenient?: boolean;
}

/** Renders a template as kubectl does. No error message shows a value, since that may come from a Secret. */
export function render(nodes: readonly TemplateNode[], data: unknown, options: EvaluationOptions): string {
  const texts = nodes.map((node) => {
    options.budget.visit(1);
    if (typeof node === "string") return options.budget.write(node);
    if ("range" in node) {
      return walk(node.range, [data], options)
        .map((item) => render(node.body, item, options))
        .join("");
    }
    return walk(node.print, [data], options)
      .map((value) => options.budget.write(formatValue(value)))
      .join(" ");
  });
  return texts.join("");
}

function formatValue(value: unknown): string {
  if (typeof value === "object") return stringifyGoJson(value);
  if (nameGoType(value) !== "float64") return String(value as string);
  const float = Number(value);
  if (Math.abs(float) >= 2 ** 63) return float.toExponential();
  // Go turns to an exponent sooner, and gives it two digits.
  return Math.abs(float) < 1e-4 ? float.toExponential().replace(/e-(\d)$/, "e-0$1") : String(float);
}

function walk(steps: readonly JsonPathStep[], from: unknown[], options: EvaluationOptions): unknown[] {
  return steps.reduce((values, step) => {
    options.budget.visit(values.length + 1);
    return applyStep(step, values, options);
  }, from);
}

function applyStep(step: JsonPathStep, values: unknown[], options: EvaluationOptions): unknown[] {
  const counted = (found: unknown[]): unknown[] => {
    options.budget.visit(found.length);
    return found;
  };
  switch (step.type) {
    case "literal":
      return typeof step.value === "string" ? [step.value] : values.map(() => step.value);
    case "field": {
      const found = values.flatMap((value) =>
        isObject(value) && Object.hasOwn(value, step.name) ? [value[step.name]] : [],
      );
      if (found.length === 0 && values.length > 0 && !options.lenient) throw new Error(`${step.name} is not found`);
      return found;
    }
    case "wildcard":
      return values.flatMap((value) => counted(listMembers(value)));
    case "descend":
      return descend(values, options.budget);
    case "slice":
      return values.flatMap((value) => (value === null ? [] : counted(slice(value, step))));
    case "union":
      return step.branches.flatMap((branch) => walk(branch, values, options));
    case "filter":
      return values.flatMap((value) => {
        if (!Array.isArray(value)) throw new Error("the value is not array or slice and cannot be filtered");
        return value.filter((item) => matchesFilter(item, step, options));
      });
  }
}

/** Go visits a map in no fixed order, so any order is correct. Sorting the keys keeps the output stable. */
function listMembers(value: unknown): unknown[] {
  if (Array.isArray(value)) return value;
  if (typeof value === "string") return [...Buffer.from(value)];
  return isObject(value)
    ? Object.keys(value)
        .sort()
        .map((key) => value[key])
    : [];
}

/** Implements `..`: returns those of the values, and of their descendants, that have members. */
function descend(values: unknown[], budget: Budget): unknown[] {
  const found: unknown[] = [];
  for (const open = values.toReversed(); open.length > 0; ) {
    const value = open.pop();
    const members = typeof value === "string" ? [] : listMembers(value);
    budget.visit(members.length);
    if (members.length > 0 || (typeof value === "string" && value !== "")) found.push(value);
    for (const member of members.toReversed()) open.push(member);
  }
  return found;
}

function slice(value: unknown, step: Extract<JsonPathStep, { type: "slice" }>): unknown[] {
  if (!Array.isArray(value)) {
    throw new Error(`${isObject(value) ? "map[string]interface {}" : nameGoType(value)} is not array or slice`);
  }
  const { length } = value;
  const placed = (index: number): number => (index < 0 ? index + length : index);
  const start = placed(step.start ?? 0);
  const end = step.single ? start + 1 : placed(step.end ?? length);
  if (start === end) return [];
  const outside = start < 0 || start >= length ? start : end < 0 || end > length ? end - 1 : undefined;
  if (outside !== undefined) throw new Error(`array index out of bounds: index ${outside}, length ${length}`);
  if (start > end) throw new Error(`starting index ${start} is greater than ending index ${end}`);
  const { stride = 1 } = step;
  if (stride <= 0) throw new Error("step must be > 0");
  return value.slice(start, end).filter((_, index) => index % stride === 0);
}

function matchesFilter(
  item: unknown,
  { left, operator, right = [] }: Extract<JsonPathStep, { type: "filter" }>,
  options: EvaluationOptions,
): boolean {
  if (operator === undefined) return walk(left, [item], { ...options, lenient: true }).length > 0;
  const operands: unknown[] = [];
  for (const side of [left, right]) {
    const values = walk(side, [item], options);
    if (values.length === 0) return false;
    if (values.length > 1) throw new Error("can only compare one element at a time");
    operands.push(values[0]);
  }
  const kinds = [left, right].map((side, index) => nameGoType(operands[index], side.at(-1)));
  const orders = operator !== "==" && operator !== "!=";
  if (kinds.includes("object") || (orders && kinds[0] === "bool")) throw new Error("invalid type for comparison");
  if (kinds[0] !== kinds[1]) throw new Error("incompatible types for comparison");
  const [a, b] = operands.map((value) =>
    kinds[0] === "int64" ? toInt64(value) : kinds[0] === "float64" ? Number(value) : value,
  ) as [number, number];
  const results: Record<string, boolean> = {
    "==": a === b,
    "!=": a !== b,
    "<": a < b,
    "<=": a <= b,
    ">": a > b,
    ">=": a >= b,
  };
  if (results[operator] === undefined) throw new Error(`unrecognized filter operator ${operator}`);
  return results[operator];
}

/** Returns Go's name for the type of a scalar. Go refuses to compare an `int64` with a `float64`. */
function nameGoType(value: unknown, source?: JsonPathStep): string {
  if (typeof value === "boolean") return "bool";
  if (typeof value !== "number" && typeof value !== "bigint") return typeof value;
  const isFloatLiteral = source?.type === "literal" && typeof source.value === "number";
  return isFloatLiteral || toInt64(value) === undefined ? "float64" : "int64";
}

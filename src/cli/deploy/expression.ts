import { randomUUID } from "node:crypto";

// The manifests are built by one body of code, for `kubectl` and for Helm alike. For a chart, that code is given
// expressions in place of the values that Helm supplies later. Each function here works out its result if its arguments
// are known, and otherwise returns a description of how Helm is to do so. helm/format-template.ts prints those.

declare const RESULT: unique symbol;

/** Stands for a value that Helm computes. It is a string, so that it can be part of a longer one, such as a name. */
export type Expression<T> = string & { readonly [RESULT]: T };
export type Value<T> = T | Expression<T>;

/** The random part keeps a user's text from being taken for an expression. It never reaches the output. */
const MARK = `\uE000${randomUUID()}`;
const EXPRESSION = new RegExp(`${MARK}([0-9a-f]+)\uE001`);

/** One of two values of a field, or one of two runs of items in a list. */
export class Conditional {
  readonly condition: string;
  readonly ifTrue: unknown;
  readonly ifFalse: unknown;

  constructor(condition: string, ifTrue: unknown, ifFalse: unknown) {
    this.condition = condition;
    this.ifTrue = ifTrue;
    this.ifFalse = ifFalse;
  }
}

/** A run of items in a list, which is repeated for each element of another. */
export class Loop {
  readonly variable: string;
  readonly list: string;
  readonly items: readonly unknown[];

  constructor(variable: string, list: string, items: readonly unknown[]) {
    this.variable = variable;
    this.list = list;
    this.items = items;
  }
}

/** `code` is one operand in Go's template language, such as `$.Values.replicas` or `(len $list)`. */
export function expression<T>(code: string): Expression<T> {
  return `${MARK}${Buffer.from(code).toString("hex")}\uE001` as Expression<T>;
}

/** Whether a value is an expression, or has one within it. */
export function hasExpression(value: unknown): boolean {
  if (typeof value === "string") return value.includes(MARK);
  return typeof value === "object" && value !== null && Object.values(value).some(hasExpression);
}

/** Writes a value as an operand in Go's template language. */
export function toOperand(value: unknown): string {
  if (Array.isArray(value)) return `(${["list", ...value.map(toOperand)].join(" ")})`;
  if (typeof value === "object" && value !== null) {
    return `(${["dict", ...Object.entries(value).flat().map(toOperand)].join(" ")})`;
  }
  if (typeof value !== "string") return JSON.stringify(value);
  const parts = value
    .split(EXPRESSION)
    .flatMap((part, index) => (index % 2 ? Buffer.from(part, "hex").toString() : part ? JSON.stringify(part) : []));
  return parts.length > 1 ? `(printf "${"%v".repeat(parts.length)}" ${parts.join(" ")})` : (parts[0] ?? '""');
}

/** Calls one of Helm's functions. `compute` must do the same for arguments that are known. */
export function call<TArgs extends unknown[], T>(
  name: string,
  args: { [K in keyof TArgs]: Value<TArgs[K]> },
  compute: (...args: TArgs) => T,
): Value<T> {
  return hasExpression(args)
    ? expression(`(${name} ${args.map(toOperand).join(" ")})`)
    : compute(...(args as unknown as TArgs));
}

/** The value of a field, by a condition. As in Helm, an empty list or object counts as false. */
export function choose<T>(condition: unknown, ifTrue: T, ifFalse: T): T {
  if (hasExpression(condition)) return new Conditional(toOperand(condition), ifTrue, ifFalse) as T;
  const holds = typeof condition === "object" && condition !== null ? Object.keys(condition).length > 0 : condition;
  return holds ? ifTrue : ifFalse;
}

/** The value of a field that is left out if it is empty. */
export function unlessEmpty<T>(value: T): T | undefined {
  return choose(value, value, undefined);
}

/** Items for a list, by a condition. Spread the result into the list, and read it only with `mapItems`. */
export function when<T>(condition: unknown, ifTrue: T[], ifFalse: T[] = []): T[] {
  const chosen = choose(condition, ifTrue, ifFalse);
  return Array.isArray(chosen) ? chosen : [chosen];
}

/** Like `flatMap`. Spread the result into a list, and read it only with `mapItems`. */
export function forEach<T, U>(list: Value<readonly T[]>, variable: string, build: (element: T) => U[]): U[] {
  if (!hasExpression(list)) return (list as readonly T[]).flatMap(build);
  return [new Loop(`$${variable}`, toOperand(list), build(expression(`$${variable}`) as T)) as U];
}

/** The elements of a list, to be spread into another. */
export function itemsOf<T>(list: Value<readonly T[]>): T[] {
  return forEach(list, "item", (item: T) => [item]);
}

/** Like `map`, for a list with results of `when` and `forEach`. */
export function mapItems<T, U>(items: readonly T[], change: (item: T) => U): U[] {
  const mapRun = (run: unknown): U[] => mapItems(run as T[], change);
  return items.map((item) => {
    if (item instanceof Loop) return new Loop(item.variable, item.list, mapRun(item.items)) as U;
    if (item instanceof Conditional) {
      return new Conditional(item.condition, mapRun(item.ifTrue), mapRun(item.ifFalse)) as U;
    }
    return change(item);
  });
}

export function includes(list: Value<readonly string[]>, text: string): Value<boolean> {
  return call("has", [text, list], (one: string, all: readonly string[]) => all.includes(one));
}

/** The texts of all the lists, sorted, and each once. */
export function union(lists: Value<readonly string[]>[]): Value<string[]> {
  const all = call("concat", lists, (...known: (readonly string[])[]) => known.flat());
  const distinct = call("uniq", [all], (known: string[]) => [...new Set(known)]);
  return call("sortAlpha", [distinct], (known: string[]) => known.toSorted());
}

import { isDeepStrictEqual } from "node:util";
import { distinct, type OpenApiSchema, PRESERVE } from "../../resource/crd/openapi/schema.ts";
import { isRecord } from "../../resource/object.ts";
import type { Chance } from "./chance.ts";

/** A schema's maximum is tried only up to this, since a count of thousands would make as many objects. */
const LARGEST_MAXIMUM = 10;
/** Lists grow to this length at most, unless an example has a longer one. */
const LONGEST_LIST = 4;

/**
 * Makes and changes values for the schemas of one kind. Every text, and every key of a map, comes from the examples or
 * from the schema's own `enum`, `default` and `example`. Numbers stay near those. The results may break a refinement.
 */
export class ValueSource {
  /** The values that the examples have under each field's name. The items of a list are under `name[]`. */
  readonly #known: Map<string, unknown[]> = new Map();
  /** All their texts, for a field that has too few of its own to be changed. */
  readonly #texts: string[];

  constructor(contents: readonly Record<string, unknown>[], names: readonly string[]) {
    for (const content of contents) this.#learn(content, "");
    const texts = [...this.#known.values()].flat().filter((value) => typeof value === "string");
    this.#texts = [...new Set([...texts, ...names])];
  }

  /** Returns a copy of `value` with one part changed, added or removed. */
  change(chance: Chance, schema: OpenApiSchema, value: unknown): unknown {
    const changes = this.#listChanges(chance, schema, value, "");
    return changes.length > 0 ? chance.pick(changes)?.() : value;
  }

  /** Makes a value for the field `name`, or returns undefined if there is nothing to make one from. */
  make(chance: Chance, given: OpenApiSchema, name: string): unknown {
    const schema = flatten(given);
    const known = this.#listKnown(schema, name);
    if (schema.enum) return chance.pick(schema.enum);
    const type = schema.type ?? typeOf(chance.pick(known));
    switch (type) {
      case "boolean":
        return chance.happens(0.7);
      case "integer":
      case "number":
        return chance.pick(listNumbers(schema, known));
      case "string":
        return chance.pick(known.length > 1 || (known.length > 0 && chance.happens(0.5)) ? known : this.#texts);
      case "array": {
        if (known.length > 0 && chance.happens(0.5)) return chance.pick(known);
        const length = Math.max(1, schema.minItems ?? 0);
        const items = Array.from({ length }, () => this.make(chance, schema.items ?? {}, `${name}[]`));
        return items.filter((item) => item !== undefined);
      }
      case "object": {
        if (known.length > 0 && (!schema.properties || chance.happens(0.7))) return chance.pick(known);
        const fields = Object.entries(schema.properties ?? {})
          .filter(([key]) => schema.required?.includes(key) || chance.happens(0.3))
          .map(([key, field]) => [key, this.make(chance, field, key)]);
        return Object.fromEntries(fields.filter(([, value]) => value !== undefined));
      }
      default:
        return chance.pick(known);
    }
  }

  #learn(value: unknown, name: string): void {
    this.#known.set(name, distinct(this.#known.get(name), [value]) ?? []);
    if (Array.isArray(value)) for (const item of value) this.#learn(item, `${name}[]`);
    else if (isRecord(value)) for (const [key, member] of Object.entries(value)) this.#learn(member, key);
  }

  #listKnown(schema: OpenApiSchema, name: string): unknown[] {
    const type = schema.type === "integer" ? "number" : schema.type;
    const all = distinct(this.#known.get(name), [schema.default, schema.example]) ?? [];
    return all.filter((value) => value !== undefined && value !== null && (!type || typeOf(value) === type));
  }

  /** Lists one way to change each part of a value, so that a deep field is no less likely to change than another. */
  #listChanges(chance: Chance, given: OpenApiSchema, value: unknown, name: string): (() => unknown)[] {
    const schema = flatten(given);
    if (Array.isArray(value)) return this.#listItemChanges(chance, schema, value, name);
    if (isRecord(value)) return this.#listFieldChanges(chance, schema, value, name);
    const typed = { ...schema, type: schema.type ?? (typeof value as OpenApiSchema["type"]) };
    return weigh(typed, () => (typeof value === "boolean" ? !value : (this.make(chance, schema, name) ?? value)));
  }

  #listItemChanges(chance: Chance, schema: OpenApiSchema, list: unknown[], name: string): (() => unknown)[] {
    const { items = {} } = schema;
    const add = (): unknown[] => {
      const item = this.make(chance, items, `${name}[]`);
      return item === undefined || list.some((other) => isDeepStrictEqual(other, item)) ? list : [...list, item];
    };
    return [
      ...(list.length < LONGEST_LIST ? [add] : []),
      ...(list.length > 0 ? [() => list.toSpliced(chance.below(list.length), 1)] : []),
      ...(list.length > 1 ? [() => list.toReversed()] : []),
      ...list.flatMap((item, index) =>
        this.#listChanges(chance, items, item, `${name}[]`).map((change) => () => list.with(index, change())),
      ),
    ];
  }

  #listFieldChanges(
    chance: Chance,
    schema: OpenApiSchema,
    record: Record<string, unknown>,
    name: string,
  ): (() => unknown)[] {
    const { properties, required = [], additionalProperties = {} } = schema;
    const isOpen = !properties || schema[PRESERVE];
    const seen = isOpen ? [record, ...this.#listKnown(schema, name)].filter(isRecord).flatMap(Object.keys) : [];
    return [...new Set([...Object.keys(properties ?? {}), ...seen])].flatMap((key) => {
      const field = (properties && Object.hasOwn(properties, key) && properties[key]) || additionalProperties;
      const { [key]: _removed, ...others } = record;
      const set = (value: unknown): unknown => (value === undefined ? others : { ...record, [key]: value });
      if (!Object.hasOwn(record, key)) return weigh(flatten(field), () => set(this.make(chance, field, key)));
      const inner = this.#listChanges(chance, field, record[key], key).map((change) => () => set(change()));
      return required.includes(key) ? inner : [...inner, () => others];
    });
  }
}

/** Lists a change three times if it is of a number, a flag or a choice, since those steer a chart more often than text. */
function weigh({ type, enum: choices }: OpenApiSchema, change: () => unknown): (() => unknown)[] {
  return choices || type === "boolean" || type === "integer" || type === "number" ? [change, change, change] : [change];
}

/** A nullable `enum` is written under `allOf`. */
function flatten(schema: OpenApiSchema): OpenApiSchema {
  return schema.allOf ? Object.assign({}, ...schema.allOf, schema) : schema;
}

function typeOf(value: unknown): string {
  return Array.isArray(value) ? "array" : typeof value;
}

/** The known numbers, their neighbours and the bounds. */
function listNumbers(
  { minimum = -Infinity, maximum = Infinity, multipleOf = 1 }: OpenApiSchema,
  given: unknown[],
): number[] {
  const known = given.filter((value) => typeof value === "number");
  const least = Math.min(Math.max(minimum, 0), maximum);
  const near = (known.length > 0 ? known : [least + multipleOf]).flatMap((value) =>
    [-2, -1, 0, 0, 1, 2].map((steps) => value + steps * multipleOf),
  );
  // A negative number is tried only if the schema or an example suggests one. `z.int()` has the least safe integer.
  const floor = Math.min(least, ...known, minimum >= -LARGEST_MAXIMUM ? minimum : 0);
  return [floor, least, ...near, ...(maximum <= LARGEST_MAXIMUM ? [maximum] : [])].filter(
    (value) => value >= Math.max(floor, minimum) && value <= maximum,
  );
}

/** The merge patch that turns one object into another. It is empty if they are equal. */
export function toMergePatch(from: Record<string, unknown>, to: Record<string, unknown>): Record<string, unknown> {
  const changed = [...new Set([...Object.keys(from), ...Object.keys(to)])].filter(
    (key) => !isDeepStrictEqual(from[key], to[key]),
  );
  return Object.fromEntries(
    changed.map((key) => {
      const [before, after] = [from[key], Object.hasOwn(to, key) ? to[key] : null];
      return [key, isRecord(before) && isRecord(after) ? toMergePatch(before, after) : after];
    }),
  );
}

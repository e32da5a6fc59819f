import { isRecord } from "../../../resource/object.ts";
import { type FieldSet, type Fields, isMember, LEAF, node } from "./field-set.ts";
import { equal, type Json, own } from "../json.ts";
import { ANY, isField, itemOf, memberOf, type Shape } from "../schema/shape.ts";

// Values as server-side apply sees them: maps and keyed lists have parts with owners, and all else is owned whole.

/** How an item of a set or a keyed list is named in a field set. */
export function stepOf(item: unknown, list: Shape): string {
  const keys = list["x-kubernetes-list-map-keys"];
  if (!keys) return `v:${JSON.stringify(item)}`;
  const { properties, keyDefaults } = itemOf(list);
  const key: Json = {};
  for (const name of keys.toSorted()) key[name] = own(item, name) ?? keyDefaults?.[name] ?? properties?.[name]?.default;
  return `k:${JSON.stringify(key)}`;
}

export function hasItems(value: unknown, shape: Shape): value is unknown[] {
  return Array.isArray(value) && (shape["x-kubernetes-list-type"] ?? "atomic") !== "atomic";
}

function hasMembers(value: unknown, shape: Shape): value is Json {
  return isRecord(value) && shape["x-kubernetes-map-type"] !== "atomic";
}

/** The parts by their steps, or undefined for a value that is owned whole. */
function partsOf(value: unknown, shape: Shape): Map<string, unknown> | undefined {
  if (hasItems(value, shape)) return new Map(value.map((item) => [stepOf(item, shape), item]));
  if (!hasMembers(value, shape)) return undefined;
  const parts = new Map<string, unknown>();
  for (const key in value) if (value[key] !== undefined) parts.set(`f:${key}`, value[key]);
  return parts;
}

function shapeAt(shape: Shape, step: string): Shape {
  return step.startsWith("f:") ? (memberOf(shape, step.slice(2)) ?? ANY) : itemOf(shape);
}

function isNamed(shape: Shape, step: string): boolean {
  return step.startsWith("f:") && isField(shape, step.slice(2));
}

function assemble(parts: Map<string, unknown>, like: unknown): unknown {
  if (Array.isArray(like)) return [...parts.values()];
  const result: Json = {};
  for (const [step, part] of parts) result[step.slice(2)] = part;
  return result;
}

/** What whoever applies this value owns. A struct's field that has parts is owned only through them. */
export function fieldsOf(value: unknown, shape: Shape, named: boolean = true): Fields {
  const parts = partsOf(value, shape);
  if (!parts) return LEAF;
  let children: Fields;
  for (const [step, part] of parts) {
    const fields = fieldsOf(part, shapeAt(shape, step), isNamed(shape, step));
    if (fields) (children ??= {})[step] = fields;
  }
  return node(!named || (parts.size === 0 && isRecord(value)), children);
}

export interface Comparison {
  /** Added or modified. */
  changed?: Fields;
  removed?: Fields;
}

const SAME: Comparison = {};

export function compare(before: unknown, after: unknown, shape: Shape): Comparison {
  if (equal(before, after)) return SAME;
  const [old, now] = [partsOf(before, shape), partsOf(after, shape)];
  let changed: Fields;
  let removed: Fields;
  const descend = (step: string): void => {
    const inner = compare(old?.get(step), now?.get(step), shapeAt(shape, step));
    if (inner.changed) (changed ??= {})[step] = inner.changed;
    if (inner.removed) (removed ??= {})[step] = inner.removed;
  };
  if (now) for (const step of now.keys()) descend(step);
  if (old) for (const step of old.keys()) if (!now?.has(step)) descend(step);
  const throughParts = (old && (now || (after === null && old.size > 0))) || (before === null && now?.size);
  return {
    changed: node(after !== undefined && !throughParts, changed),
    removed: node(after === undefined, removed),
  };
}

/** The live value with the applied one laid over it. */
export function merge(live: unknown, applied: unknown, shape: Shape): unknown {
  if (live === undefined) return applied;
  if (equal(live, applied)) return live;
  const [old, given] = [partsOf(live, shape), partsOf(applied, shape)];
  if (applied === null && old?.size) return live;
  if (!old || !given || Array.isArray(live) !== Array.isArray(applied)) return applied;
  const parts = new Map<string, unknown>();
  for (const step of Array.isArray(live)
    ? interleave([...old.keys()], [...given.keys()])
    : [...old.keys(), ...given.keys()]) {
    if (parts.has(step)) continue;
    parts.set(step, given.has(step) ? merge(old.get(step), given.get(step), shapeAt(shape, step)) : old.get(step));
  }
  return assemble(parts, live);
}

/** Applied items come in the applied order. The others keep their place, as far as that allows. */
function interleave(live: string[], applied: string[]): string[] {
  const order: string[] = [];
  let next = 0;
  for (const step of live) {
    const index = applied.indexOf(step);
    if (index < 0) order.push(step);
    else if (step === applied.slice(next).find((other) => live.includes(other))) {
      order.push(...applied.slice(next, index + 1));
      next = index + 1;
    }
  }
  return [...order, ...applied.slice(next)];
}

/** The value without what an applier owned `before`, unless someone has it `still`. */
export function withoutDropped(value: unknown, shape: Shape, before: FieldSet, still: Fields): unknown {
  const parts = partsOf(value, shape);
  if (!parts?.size) return value;
  for (const [step, part] of parts) {
    const [had, has] = [before[step], still?.[step]];
    if (!had) continue;
    // To own something within a struct's field is to have a stake in the field. Not so for an item or a map's entry.
    const dropped = isNamed(shape, step) ? !has : isMember(had) && !isMember(has);
    if (dropped) parts.delete(step);
    else parts.set(step, withoutDropped(part, shapeAt(shape, step), had, has));
  }
  // The real server leaves null, not an empty map or list, where it has removed everything.
  return parts.size > 0 ? assemble(parts, value) : null;
}

import { stringifyJson } from "../../../resource/formats/json-text.ts";
import { isRecord } from "../../../resource/object.ts";
import { type FieldSet, type OptionalFieldSet, isMember, LEAF, node } from "./field-set.ts";
import { equal, type JsonRecord, own } from "../json.ts";
import { ANY, isField, itemOf, findMemberShape, type Shape } from "../schema/shape.ts";

// This file compares and merges values as server-side apply does. Each part of a map or a keyed list has its own
// owners, and every other value is owned whole.

/** Returns the step that names an item of a set or a keyed list in a field set. */
export function toItemStep(item: unknown, list: Shape): string {
  const keys = list["x-kubernetes-list-map-keys"];
  if (!keys) return `v:${stringifyJson(item)}`;
  const { properties, keyDefaults } = itemOf(list);
  const key: JsonRecord = {};
  for (const name of keys.toSorted()) key[name] = own(item, name) ?? keyDefaults?.[name] ?? properties?.[name]?.default;
  return `k:${stringifyJson(key)}`;
}

export function hasItems(value: unknown, shape: Shape): value is unknown[] {
  return Array.isArray(value) && (shape["x-kubernetes-list-type"] ?? "atomic") !== "atomic";
}

function hasMembers(value: unknown, shape: Shape): value is JsonRecord {
  return isRecord(value) && shape["x-kubernetes-map-type"] !== "atomic";
}

/** Returns a value's parts by their steps, or undefined for a value that is owned whole. */
function splitIntoParts(value: unknown, shape: Shape): Map<string, unknown> | undefined {
  if (hasItems(value, shape)) return new Map(value.map((item) => [toItemStep(item, shape), item]));
  if (!hasMembers(value, shape)) return undefined;
  const parts = new Map<string, unknown>();
  for (const key in value) if (value[key] !== undefined) parts.set(`f:${key}`, value[key]);
  return parts;
}

function shapeAt(shape: Shape, step: string): Shape {
  return step.startsWith("f:") ? (findMemberShape(shape, step.slice(2)) ?? ANY) : itemOf(shape);
}

function isNamed(shape: Shape, step: string): boolean {
  return step.startsWith("f:") && isField(shape, step.slice(2));
}

function assemble(parts: Map<string, unknown>, like: unknown): unknown {
  if (Array.isArray(like)) return [...parts.values()];
  const result: JsonRecord = {};
  for (const [step, part] of parts) result[step.slice(2)] = part;
  return result;
}

/**
 * Returns the fields that a manager owns by applying this value. A struct's field that has parts is owned only through
 * those parts.
 */
export function collectFields(value: unknown, shape: Shape, named: boolean = true): OptionalFieldSet {
  const parts = splitIntoParts(value, shape);
  if (!parts) return LEAF;
  let children: OptionalFieldSet;
  for (const [step, part] of parts) {
    const fields = collectFields(part, shapeAt(shape, step), isNamed(shape, step));
    if (fields) (children ??= {})[step] = fields;
  }
  return node(!named || (parts.size === 0 && isRecord(value)), children);
}

export interface Comparison {
  /** The fields that were added or modified. */
  changed?: OptionalFieldSet;
  removed?: OptionalFieldSet;
}

const SAME: Comparison = {};

export function compare(before: unknown, after: unknown, shape: Shape): Comparison {
  if (equal(before, after)) return SAME;
  const [old, now] = [splitIntoParts(before, shape), splitIntoParts(after, shape)];
  let changed: OptionalFieldSet;
  let removed: OptionalFieldSet;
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

/** Merges an applied value into the live one. */
export function merge(live: unknown, applied: unknown, shape: Shape): unknown {
  if (live === undefined) return applied;
  if (equal(live, applied)) return live;
  const [old, given] = [splitIntoParts(live, shape), splitIntoParts(applied, shape)];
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

/**
 * Orders the items of a merged list. Applied items come in the applied order, and the others keep their place as far as
 * that allows.
 */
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

/** Removes the fields that an applier owned `before`, except those that a manager `still` owns. */
export function withoutDropped(value: unknown, shape: Shape, before: FieldSet, still: OptionalFieldSet): unknown {
  const parts = splitIntoParts(value, shape);
  if (!parts?.size) return value;
  for (const [step, part] of parts) {
    const [had, has] = [before[step], still?.[step]];
    if (!had) continue;
    // A struct's field is kept if anything within it is owned. A list's item or a map's entry is kept only if it is
    // owned itself.
    const dropped = isNamed(shape, step) ? !has : isMember(had) && !isMember(has);
    if (dropped) parts.delete(step);
    else parts.set(step, withoutDropped(part, shapeAt(shape, step), had, has));
  }
  // The real server leaves null, not an empty map or list, where it has removed everything.
  return parts.size > 0 ? assemble(parts, value) : null;
}

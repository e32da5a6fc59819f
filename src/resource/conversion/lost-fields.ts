import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { hashJson } from "../formats/json-hash.ts";
import { parseJson } from "../formats/json-text.ts";
import { isRecord } from "../object.ts";

/** A part of a spec that a round trip through another version changes. An absent member means an absent field. */
export interface LostField {
  path: string[];
  value?: unknown;
  /** What the round trip makes of it. While the field still comes back as this, nobody has edited it. */
  converted?: unknown;
}

const lostFieldsSchema = z.array(
  z.object({ path: z.array(z.string()).max(256), value: z.unknown().optional(), converted: z.unknown().optional() }),
);

/** Compares a spec with what a round trip made of it. */
export function findLostFields(value: unknown, converted: unknown, path: string[] = []): LostField[] {
  if (!isRecord(value) || !isRecord(converted)) {
    return isDeepStrictEqual(value, converted) ? [] : [{ path, value, converted }];
  }
  return [...new Set([...Object.keys(value), ...Object.keys(converted)])]
    .sort()
    .flatMap((key) => findLostFields(readField(value, key), readField(converted, key), [...path, key]));
}

/** Anyone who may edit the object can damage the annotation. That must not make the object unreadable. */
export function readLostFields(annotation: string | undefined): LostField[] {
  try {
    return annotation === undefined ? [] : lostFieldsSchema.parse(parseJson(annotation));
  } catch {
    return [];
  }
}

/** Puts lost fields back into a freshly converted spec, which it changes. A field that was edited meanwhile keeps its edit. */
export function restoreLostFields(spec: unknown, lost: readonly LostField[]): unknown {
  for (const { path, value, converted } of lost) {
    const key = path.at(-1);
    const parent = path.slice(0, -1).reduce(readField, spec);
    if (key === undefined || key === "__proto__" || !isRecord(parent)) continue;
    const restored = restoreValue(readField(parent, key), value, converted);
    if (restored === undefined) delete parent[key];
    else parent[key] = restored;
  }
  return spec;
}

function restoreValue(edited: unknown, value: unknown, converted: unknown): unknown {
  if (isDeepStrictEqual(edited, converted)) return value;
  if (isRecord(edited)) return restoreLostFields(edited, findLostFields(value, converted));
  const isList = Array.isArray(edited) && Array.isArray(value) && Array.isArray(converted);
  return isList ? restoreItems(edited, value, converted) : edited;
}

/** The round trip may have reordered the list, or left out items. Those that it left out return to their places. */
function restoreItems(edited: readonly unknown[], value: readonly unknown[], converted: readonly unknown[]): unknown[] {
  const origins = matchItems(converted, value);
  const taken = new Set(origins);
  // In a list that has become shorter, an item with no name is the next one of which it is a part.
  let next = 0;
  for (const [index, item] of converted.entries()) {
    while (origins[index] === undefined && next < value.length) {
      if (!taken.has(next) && isPartOf(item, value[next])) taken.add((origins[index] = next));
      next++;
    }
  }
  const restored = matchItems(edited, converted).map((match, index) => {
    const origin = match === undefined ? undefined : origins[match];
    return origin === undefined ? edited[index] : restoreValue(edited[index], value[origin], converted[match ?? 0]);
  });
  // An item of unknown origin may stand for one that seems to be left out.
  if (origins.includes(undefined)) return restored;
  const present = new Set(restored.map(identifyItem));
  for (const [index, item] of value.entries()) {
    if (!taken.has(index) && !present.has(identifyItem(item))) restored.splice(index, 0, item);
  }
  return restored;
}

function isPartOf(part: unknown, whole: unknown): boolean {
  return findLostFields(whole, part).every(({ converted }) => converted === undefined);
}

function identifyItem(item: unknown): unknown {
  return readField(item, "name") ?? hashJson(item, 16);
}

/**
 * Finds for each item of an edited list which item it was before. That is an equal one, or else the one with its `name`.
 * Items with no name are matched by their place, if the list is as long as it was.
 */
function matchItems(edited: readonly unknown[], before: readonly unknown[]): (number | undefined)[] {
  const matches: (number | undefined)[] = edited.map(() => undefined);
  const unmatched = new Set(before.keys());
  const toKeys: ((item: unknown, index: number) => unknown)[] = [
    (item) => hashJson(item, 16),
    (item) => readField(item, "name"),
    (item, index) => (edited.length === before.length && readField(item, "name") === undefined ? index : undefined),
  ];
  for (const toKey of toKeys) {
    const byKey = new Map<unknown, number[]>();
    for (const index of [...unmatched].reverse()) {
      const key = toKey(before[index], index);
      if (key !== undefined && !byKey.get(key)?.push(index)) byKey.set(key, [index]);
    }
    for (const [index, item] of edited.entries()) {
      matches[index] ??= byKey.get(toKey(item, index))?.pop();
      unmatched.delete(matches[index] ?? -1);
    }
  }
  return matches;
}

function readField(parent: unknown, key: string): unknown {
  return isRecord(parent) && Object.hasOwn(parent, key) ? parent[key] : undefined;
}

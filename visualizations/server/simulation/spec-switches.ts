import { isRecord } from "../../../src/resource/object.ts";
import type { SpecSwitch } from "../../protocol/simulation.ts";
import type { JsonSchema } from "./examples.ts";

const DEEPEST_SWITCH = 16;
const MOST_SWITCHES = 12;

type Path = SpecSwitch["path"];

/** Lists the spec's boolean fields, and those that its schema allows in the objects that it has. */
export function listSwitches(spec: unknown, schema: JsonSchema): SpecSwitch[] {
  return findSwitches(spec ?? {}, schema, []).slice(0, MOST_SWITCHES);
}

function findSwitches(value: unknown, given: JsonSchema, path: Path): SpecSwitch[] {
  const schema = typeof given === "object" ? given : {};
  if (path.length > DEEPEST_SWITCH) return [];
  if (typeof value === "boolean") return [{ path, value: !value }];
  if (value === undefined) return schema.type === "boolean" ? [{ path, value: schema.default !== true }] : [];
  if (Array.isArray(value)) {
    const items = Array.isArray(schema.items) ? undefined : schema.items;
    return value.flatMap((item, index) => findSwitches(item, items, [...path, index]));
  }
  if (!isRecord(value)) return [];
  const keys = new Set([...Object.keys(schema.properties ?? {}), ...Object.keys(value)]);
  return [...keys].flatMap((key) => findSwitches(value[key], schema.properties?.[key], [...path, key]));
}

/** Returns a copy of `within` that has `value` at `path`. Throws if the path leads through something that is missing. */
export function setSwitch(within: unknown, [key, ...rest]: Path, value: boolean): unknown {
  if (key === undefined) return value;
  if (Array.isArray(within) && typeof key === "number" && key < within.length) {
    return within.with(key, setSwitch(within[key], rest, value));
  }
  if (!isRecord(within)) throw new Error(`The spec has no place for the field ${key}`);
  return { ...within, [key]: setSwitch(Object.hasOwn(within, key) ? within[key] : undefined, rest, value) };
}

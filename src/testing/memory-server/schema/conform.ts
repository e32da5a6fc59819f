import { isRecord } from "../../../resource/object.ts";
import { type Json, own } from "../json.ts";
import { ANY, asRoot, fitsType, itemOf, memberOf, type Shape, typeOf } from "./shape.ts";

/** One reading of a request's object, and what it came across, by path. */
export interface Reading {
  /** In a custom object, leave a null that has no default for validation to refuse. */
  keepsNulls: boolean;
  unknown: string[];
  mistyped: string[];
}

/** The value as the server reads it: pruned and defaulted. What needs no change is returned as it is. */
export function conform<T>(value: T, shape: Shape, reading?: Reading): T {
  return visit(value, shape, false, "", reading) as T;
}

function visit(value: unknown, shape: Shape, inNative: boolean, path: string, reading?: Reading): unknown {
  if (shape === ANY) return value;
  const native = inNative || shape.native === true;
  if (native && !fitsType(shape, value)) {
    reading?.mistyped.push(`cannot unmarshal ${typeOf(value)} into the field ${path} of type ${shape.type}`);
    return value;
  }
  if (Array.isArray(value)) {
    const items = value.map((item, index) => visit(item, itemOf(shape), native, `${path}[${index}]`, reading));
    return items.every((item, index) => item === value[index]) ? value : items;
  }
  if (!isRecord(value)) return value;
  return visitMembers(value, shape["x-kubernetes-embedded-resource"] ? asRoot(shape) : shape, native, path, reading);
}

function visitMembers(value: Json, shape: Shape, native: boolean, path: string, reading?: Reading): Json {
  let result = value;
  const set = (key: string, member: unknown): void => {
    if (result === value) result = Object.assign({}, value);
    if (member === undefined) delete result[key];
    else result[key] = member;
  };
  for (const key in value) {
    const given = value[key];
    if (given === undefined) continue;
    const inner = memberOf(shape, key);
    if (inner && typeof given !== "object" && given !== "" && (!native || fitsType(inner, given))) continue;
    const where = path ? `${path}.${key}` : key;
    if (!inner) {
      reading?.unknown.push(where);
      set(key, undefined);
    } else if (given === null) {
      const kept = inner === ANY || inner.nullable === true || (!native && reading?.keepsNulls === true);
      if (!kept) set(key, native && shape.additionalProperties ? "" : undefined);
    } else {
      const member = visit(given, inner, native, where, reading);
      if (native && !shape.additionalProperties && isOmitted(member, inner)) set(key, undefined);
      else if (member !== given) set(key, member);
    }
  }
  if (native) return result;
  for (const key in shape.properties) {
    const inner = shape.properties[key] as Shape;
    if (inner.default === undefined) continue;
    if (own(result, key) === undefined || (value[key] === null && !inner.nullable)) {
      set(key, visit(structuredClone(inner.default), inner, false, ""));
    }
  }
  return result;
}

/** Go's `omitempty`, where it can be told from the shape. */
function isOmitted(value: unknown, shape: Shape): boolean {
  if (Array.isArray(value)) return value.length === 0;
  if (shape.additionalProperties) return isRecord(value) && Object.keys(value).length === 0;
  return value === "" && shape.type === "string";
}

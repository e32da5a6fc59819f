import { isRecord } from "../../../resource/object.ts";
import { type JsonRecord, own } from "../json.ts";
import { ANY, asRoot, fitsType, itemOf, findMemberShape, type Shape, jsonType } from "./shape.ts";

/** The setting for decoding a request's object, and the paths of the problems that were found. */
export interface DecodeReport {
  /** Whether a custom object keeps a null that has no default, so that validation refuses it. */
  keepsNulls: boolean;
  unknown: string[];
  mistyped: string[];
}

/**
 * Prunes unknown fields and fills in defaults, as the server does on reading. A part that needs no change is not
 * copied.
 */
export function pruneAndDefault<T>(value: T, shape: Shape, report?: DecodeReport): T {
  return visit(value, shape, false, "", report) as T;
}

function visit(value: unknown, shape: Shape, inNative: boolean, path: string, report?: DecodeReport): unknown {
  if (shape === ANY) return value;
  const native = inNative || shape.native === true;
  if (native && !fitsType(shape, value)) {
    report?.mistyped.push(`cannot unmarshal ${jsonType(value)} into the field ${path} of type ${shape.type}`);
    return value;
  }
  if (Array.isArray(value)) {
    const items = value.map((item, index) => visit(item, itemOf(shape), native, `${path}[${index}]`, report));
    return items.every((item, index) => item === value[index]) ? value : items;
  }
  if (!isRecord(value)) return value;
  return visitMembers(value, shape["x-kubernetes-embedded-resource"] ? asRoot(shape) : shape, native, path, report);
}

function visitMembers(
  value: JsonRecord,
  shape: Shape,
  native: boolean,
  path: string,
  report?: DecodeReport,
): JsonRecord {
  let result = value;
  const set = (key: string, member: unknown): void => {
    if (result === value) result = Object.assign({}, value);
    if (member === undefined) delete result[key];
    else result[key] = member;
  };
  for (const key in value) {
    const given = value[key];
    if (given === undefined) continue;
    const inner = findMemberShape(shape, key);
    if (inner && typeof given !== "object" && given !== "" && (!native || fitsType(inner, given))) continue;
    const where = path ? `${path}.${key}` : key;
    if (!inner) {
      report?.unknown.push(where);
      set(key, undefined);
    } else if (given === null) {
      const kept = inner === ANY || inner.nullable === true || (!native && report?.keepsNulls === true);
      if (!kept) set(key, native && shape.additionalProperties ? "" : undefined);
    } else {
      const member = visit(given, inner, native, where, report);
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

/** Whether Go's `omitempty` would leave the value out, as far as the shape tells. */
function isOmitted(value: unknown, shape: Shape): boolean {
  if (Array.isArray(value)) return value.length === 0;
  if (shape.additionalProperties) return isRecord(value) && Object.keys(value).length === 0;
  return value === "" && shape.type === "string";
}

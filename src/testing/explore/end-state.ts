import { stringifyJson } from "../../resource/formats/json-text.ts";
import { isRecord, type KubeObject, keyOf } from "../../resource/object.ts";
import { COUNTED_ID } from "../harness/determinism.ts";
import { START } from "../simulate.ts";

/**
 * How a run ended, without the details that differ between equally good runs. It has each object under its kind and
 * name, and the outside world under `outside`.
 */
export type EndState = Record<string, unknown>;

export interface Difference {
  /** The object, as its key in the end state. */
  key: string;
  /** The field, in the form that the option `volatile` takes. */
  field: string;
  text: string;
}

const TIME = /\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z/g;
/** These kinds are not compared: Events are best effort, and the test installs the CRDs itself. */
const UNCOMPARED = ["Event", "CustomResourceDefinition"];
const HOUR = 3_600_000;
const DAY: number = 24 * HOUR;
const SHOWN_LENGTH = 200;
const SHOWN_DIFFERENCES = 12;

/** Builds the end state of a run, with ids, times and the `volatile` fields masked. */
export function captureEndState(all: readonly KubeObject[], outside: unknown, volatile: readonly string[]): EndState {
  const objects = all.filter(({ kind }) => !UNCOMPARED.includes(kind));
  const uids = new Map(objects.map(({ kind, metadata }) => [metadata.uid, `<uid of ${kind} ${keyOf(metadata)}>`]));
  const mask = (text: string): string =>
    text.replace(COUNTED_ID, (id) => uids.get(id) ?? "<id>").replace(TIME, "<time>");
  const patterns = volatile.map(toFieldPattern);

  const normalise = (value: unknown, field: string, above: readonly unknown[]): unknown => {
    if (value === undefined || typeof value === "function") return undefined;
    if (patterns.some((pattern) => pattern.test(field))) return "<volatile>";
    if (typeof value === "string") return mask(value);
    if (typeof value !== "object" || value === null) return typeof value === "bigint" ? String(value) : value;
    if (value instanceof Date) return "<time>";
    if (value instanceof Uint8Array) return Buffer.from(value).toString("base64");
    if (above.includes(value)) return "<circular>";
    const inner = (member: unknown, key: string | number): unknown =>
      normalise(member, `${field}.${key}`, [...above, value]);
    if (Array.isArray(value)) return value.map(inner);
    if (value instanceof Set) {
      return [...value].map(inner).sort((a, b) => (stringifyJson(a) < stringifyJson(b) ? -1 : 1));
    }
    const record: Record<string, unknown> = {};
    for (const [key, member] of value instanceof Map ? value : Object.entries(value)) {
      addMember(record, mask(String(key)), inner(member, key));
    }
    return record;
  };

  const state: EndState = {};
  for (const object of objects) {
    const { kind, metadata } = object;
    const name = patterns.some((pattern) => pattern.test(`${kind}.metadata.name`)) ? "<volatile>" : metadata.name;
    addMember(state, `${kind} ${mask(keyOf({ ...metadata, name }))}`, normalise(withoutBookkeeping(object), kind, []));
  }
  addMember(state, "outside", normalise(outside, "outside", []));
  return state;
}

/** Turns an entry of the option `volatile` into a pattern for fields. */
export function toFieldPattern(field: string): RegExp {
  return new RegExp(`^${field.replace(/[^\w*]/g, "\\$&").replaceAll("*", ".*")}$`, "s");
}

/**
 * Adds a member under a free key. Two keys that differed only in an id are equal once it is masked, and must stay two.
 */
function addMember(record: Record<string, unknown>, key: string, value: unknown): void {
  if (value === undefined) return;
  let free = key;
  for (let count = 2; Object.hasOwn(record, free); count++) free = `${key} #${count}`;
  record[free] = value;
}

/** Leaves out the bookkeeping of the server and the runtime, which records how a run went and not how it ended. */
export function withoutBookkeeping(object: KubeObject & { status?: unknown }): object {
  const { resourceVersion: _version, managedFields: _fields, uid: _uid, annotations, ...metadata } = object.metadata;
  const { "kubactor.dev/applied": _hash, ...kept } = annotations ?? {};
  let { status } = object;
  if (isRecord(status) && isRecord(status.machine)) {
    const { state, context } = status.machine;
    status = { ...status, machine: { state, context } };
  }
  return { ...object, metadata: { ...metadata, annotations: annotations && kept }, status };
}

export function findDifferences(found: EndState, expected: EndState): Difference[] {
  return listAllKeys(found, expected).flatMap((key) => {
    const [kind = key] = key.split(" ");
    if (!(key in expected)) return [{ key, field: kind, text: `${key} exists, and should not` }];
    if (!(key in found)) return [{ key, field: kind, text: `${key} is missing` }];
    return compare(found[key], expected[key], []).map(({ path, is, should }) => ({
      key,
      field: [kind, ...path].join("."),
      text: `${key}${path.length > 0 ? `: ${path.join(".")}` : ""} is ${formatValue(is)}, not ${formatValue(should)}`,
    }));
  });
}

export function formatDifferences(found: readonly Pick<Difference, "text">[] = []): string {
  const more = found.length - SHOWN_DIFFERENCES;
  const lines = [
    ...found.slice(0, SHOWN_DIFFERENCES).map(({ text }) => text),
    ...(more > 0 ? [`and ${more} more`] : []),
  ];
  return lines.map((line) => `  ${line}`).join("\n");
}

function compare(is: unknown, should: unknown, path: string[]): { path: string[]; is: unknown; should: unknown }[] {
  const alike =
    (isRecord(is) && isRecord(should)) || (Array.isArray(is) && Array.isArray(should) && is.length === should.length);
  if (!alike) return Object.is(is, should) || areCloseTimes(is, should) ? [] : [{ path, is, should }];
  const [a, b] = [is, should] as [EndState, EndState];
  return listAllKeys(a, b).flatMap((key) => compare(a[key], b[key], [...path, key]));
}

/**
 * Whether both are times within an hour of each other. A fault delays what follows it, and so moves any deadline that
 * was computed from `now`.
 */
function areCloseTimes(a: unknown, b: unknown): boolean {
  const isTime = (value: unknown): value is number =>
    typeof value === "number" && value >= START && value < START + 1000 * DAY;
  return isTime(a) && isTime(b) && Math.abs(a - b) < HOUR;
}

function listAllKeys(a: object, b: object): string[] {
  return [...new Set([...Object.keys(a), ...Object.keys(b)])];
}

function formatValue(value: unknown): string {
  const text = value === undefined ? "absent" : stringifyJson(value);
  return text.length > SHOWN_LENGTH ? `${text.slice(0, SHOWN_LENGTH)}…` : text;
}

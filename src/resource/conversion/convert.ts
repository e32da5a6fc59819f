import { isDeepStrictEqual } from "node:util";
import { messageOf } from "../errors.ts";
import { stringifyJson } from "../formats/json-text.ts";
import { isRecord, type KubeObject } from "../object.ts";
import type { ResourceDefinition } from "../resource.ts";
import { formatKeptAnnotation, UNCONVERTED_ANNOTATION } from "./annotations.ts";
import { callConvert, convertSpec, type Direction, findDirections } from "./direction.ts";
import { findLostFields, type LostField, readLostFields, restoreLostFields } from "./lost-fields.ts";
import { toStoredForm } from "./stored-form.ts";

type Versioned = KubeObject & { spec?: unknown };

/** Each kept field that is tried by itself costs a conversion, and anyone who may edit an object can write many. */
const MOST_FIELDS_TRIED = 100;

/**
 * Converts an object to another version of its kind. Only the spec and kubactor's own annotations change.
 *
 * It throws only for a version that the kind does not have. One object that could not be converted would otherwise
 * make every list of its kind fail. Such an object gets no spec, and an annotation that says why.
 */
export function convertObject(definition: ResourceDefinition, object: KubeObject, version: string): KubeObject {
  const from = object.apiVersion.slice(definition.group.length + 1);
  if (from === version) return object;
  const [first, second] = [from, version].map((name) =>
    name === definition.version ? undefined : findDirections(definition, name),
  );
  const atCurrent = first ? convertOnce(object, first.up, first.down) : object;
  return second ? convertOnce(atCurrent, second.down, second.up) : atCurrent;
}

function convertOnce(object: Versioned, there: Direction, back: Direction): Versioned {
  const { from, to } = there;
  const [sourceKey, targetKey] = [formatKeptAnnotation(from.name), formatKeptAnnotation(to.name)];
  const { [targetKey]: kept, [UNCONVERTED_ANNOTATION]: fault, ...annotations } = object.metadata.annotations ?? {};
  const [lostEarlier, given] = [readLostFields(kept), toStoredForm(from.schema, object.spec ?? {})];
  const isEmpty = isDeepStrictEqual(given, toStoredForm(from.schema, {}));
  let spec: unknown;
  if (fault !== undefined) {
    // If someone has given a spec to an object that could not be converted, neither spec may silently win.
    const original = isEmpty ? lostEarlier.find(({ path }) => path.length === 0)?.value : undefined;
    if (isRecord(original)) spec = original;
    else annotations[UNCONVERTED_ANNOTATION] = fault;
  } else {
    delete annotations[sourceKey];
    try {
      const { converted, lost } = convertKeepingFields(given, lostEarlier, there, back);
      if (lost.length > 0) annotations[sourceKey] = stringifyJson(lost);
      // A server-side apply may take out the whole spec. An object that really has none has no kept fields either.
      const hasNoSpec = object.spec === undefined && kept === undefined;
      spec = hasNoSpec ? converted : omitFilledDefaults(there, object.spec ?? {}, given, converted);
    } catch (error) {
      annotations[sourceKey] = stringifyJson([{ path: [], value: given }]);
      annotations[UNCONVERTED_ANNOTATION] =
        `The spec cannot be converted from ${from.name} to ${to.name}: ${messageOf(error).replace(/\.$/, "")}. Correct it in ${from.name}.`;
    }
  }
  // What was kept for the target version is still needed if nothing could be done with it.
  if (kept !== undefined && spec === undefined) annotations[targetKey] = kept;
  const staysAbsent =
    object.spec === undefined && fault === undefined && isDeepStrictEqual(spec, toStoredForm(to.schema, {}));
  return {
    ...object,
    apiVersion: object.apiVersion.replace(/[^/]*$/, to.name),
    metadata: { ...object.metadata, annotations: Object.keys(annotations).length > 0 ? annotations : undefined },
    spec: staysAbsent ? undefined : spec,
  };
}

/** Converts a spec and puts back what was lost earlier. `lost` is what the way back would lose in turn. */
function convertKeepingFields(
  given: unknown,
  lostEarlier: readonly LostField[],
  there: Direction,
  back: Direction,
): { converted: unknown; lost: LostField[] } {
  const plain = convertSpec(there, given);
  const restore = (fields: readonly LostField[]): { converted: unknown; lost: LostField[] } => {
    const converted = toStoredForm(there.to.schema, restoreLostFields(structuredClone(plain), fields));
    try {
      return { converted, lost: findLostFields(given, convertSpec(back, converted)) };
    } catch {
      // The spec is good, and the way back is reported when it is taken. Until that is mended, any field may be lost.
      return { converted, lost: findLostFields(given, {}) };
    }
  };
  const whole = restore(lostEarlier);
  if (lostEarlier.length === 0 || whole.lost.length === 0) return whole;

  // A kept field must not override an edit. If `paused: true` reads as `size: 0`, then `size: 5` ends the pause.
  let best = restore([]);
  const lostAnyway = new Set(best.lost.map(({ path }) => stringifyJson(path)));
  const keepsEdits = ({ lost }: typeof whole): boolean => lost.every(({ path }) => lostAnyway.has(stringifyJson(path)));
  if (keepsEdits(whole) || lostEarlier.length > MOST_FIELDS_TRIED) return whole;
  const accepted: LostField[] = [];
  for (const field of lostEarlier) {
    const tried = restore([...accepted, field]);
    if (!keepsEdits(tried)) continue;
    accepted.push(field);
    best = tried;
  }
  return best;
}

/**
 * Leaves out a default that stands for one which the sent spec lacks. The API server sends such a spec only during a
 * server-side apply, to learn which fields the applier has dropped. It would keep the old value of any that came back.
 */
function omitFilledDefaults(there: Direction, sent: unknown, given: unknown, converted: unknown): unknown {
  if (isDeepStrictEqual(sent, given)) return converted;
  try {
    const [full, partial] = [given, sent].map((spec) => callConvert(there, structuredClone(spec)));
    const absent = findLostFields(partial, full).filter(({ value }) => value === undefined);
    const omitted = restoreLostFields(structuredClone(converted), absent);
    return isDeepStrictEqual(toStoredForm(there.to.schema, omitted), converted) ? omitted : converted;
  } catch {
    // The function relies on a default, as its type allows.
    return converted;
  }
}

import { stringifyJson } from "../../../resource/formats/json-text.ts";
import { isRecord } from "../../../resource/object.ts";
import { equal, type JsonRecord, own } from "../json.ts";
import { type StatusCause, invalidValue, requiredValue, tooLong } from "../status-error.ts";
import { ANY, fitsType, itemOf, findMemberShape, type Shape, jsonType } from "./shape.ts";
import { hasItems, toItemStep } from "../managed-fields/structure.ts";

/** Checks a custom object against its schema. As on the real server, a value that an update leaves alone passes. */
export function validateSchema(value: unknown, shape: Shape, old: unknown): StatusCause[] {
  const causes: StatusCause[] = [];
  check(value, shape, old, "", causes);
  return causes;
}

function check(value: unknown, shape: Shape, old: unknown, path: string, causes: StatusCause[]): void {
  if (shape === ANY || shape.native || equal(value, old) || (value === null && shape.nullable)) return;
  const fail = (why: string, shown: unknown = value): void => {
    causes.push(invalidValue(path, shown, `${path} in body ${why}`));
  };
  if (!fitsType(shape, value)) {
    const why = `${path} in body must be of type ${shape.type ?? "integer,string"}: "${jsonType(value)}"`;
    causes.push({ ...invalidValue(path, jsonType(value), why), reason: "FieldValueTypeInvalid" });
  } else if (typeof value === "string") {
    const length = shape.maxLength === undefined && !shape.minLength ? 0 : Array.from(value).length;
    if (length > (shape.maxLength ?? Infinity)) causes.push(tooLong(path, shape.maxLength as number));
    else if (length < (shape.minLength ?? 0)) fail(`should be at least ${shape.minLength} chars long`);
    else if (shape.pattern && !matches(shape.pattern, value)) fail(`should match '${shape.pattern}'`);
  } else if (typeof value === "number" || typeof value === "bigint") {
    checkNumber(Number(value), shape, fail);
  } else if (Array.isArray(value)) {
    if (value.length < (shape.minItems ?? 0)) fail(`should have at least ${shape.minItems} items`, value.length);
    checkCount(value.length, shape.maxItems, path, causes);
    checkItems(value, shape, old, path, causes);
  } else if (isRecord(value)) {
    const count = Object.keys(value).length;
    if (count < (shape.minProperties ?? 0)) fail(`should have at least ${shape.minProperties} properties`, count);
    checkCount(count, shape.maxProperties, path, causes);
    checkMembers(value, shape, old, path, causes);
  }
  if (shape.enum && !shape.enum.some((option) => equal(option, value))) {
    const options = shape.enum.map((option) =>
      stringifyJson(typeof option === "string" ? option : stringifyJson(option)),
    );
    const message = `Unsupported value: ${stringifyJson(value)}: supported values: ${options.join(", ")}`;
    causes.push({ reason: "FieldValueNotSupported", message, field: path });
  }
  if (shape.allOf ?? shape.anyOf ?? shape.oneOf ?? shape.not) checkAlternatives(value, shape, path, causes);
}

function checkNumber(value: number, shape: Shape, fail: (why: string) => void): void {
  const { minimum = -Infinity, maximum = Infinity, exclusiveMinimum, exclusiveMaximum, multipleOf } = shape;
  if (exclusiveMinimum ? value <= minimum : value < minimum) {
    fail(`should be greater than ${exclusiveMinimum ? "" : "or equal to "}${minimum}`);
  }
  if (exclusiveMaximum ? value >= maximum : value > maximum) {
    fail(`should be less than ${exclusiveMaximum ? "" : "or equal to "}${maximum}`);
  }
  // Dividing decimal fractions is not exact.
  if (multipleOf && Math.abs(value / multipleOf - Math.round(value / multipleOf)) > 1e-9) {
    fail(`should be a multiple of ${multipleOf}`);
  }
}

function checkCount(count: number, most: number | undefined, field: string, causes: StatusCause[]): void {
  if (most === undefined || count <= most) return;
  const message = `Too many: ${count}: must have at most ${most} ${most === 1 ? "item" : "items"}`;
  causes.push({ reason: "FieldValueTooMany", message, field });
}

function checkItems(items: unknown[], shape: Shape, old: unknown, path: string, causes: StatusCause[]): void {
  const steps = hasItems(items, shape) ? (items as unknown[]).map((item) => toItemStep(item, shape)) : [];
  const earlier = hasItems(old, shape) ? new Map(old.map((item) => [toItemStep(item, shape), item])) : undefined;
  items.forEach((item, index) => {
    const [field, step] = [`${path}[${index}]`, steps[index]];
    check(item, itemOf(shape), step && earlier?.get(step), field, causes);
    if (step && steps.indexOf(step) < index) {
      causes.push({ reason: "FieldValueDuplicate", message: `Duplicate value: ${step.slice(2)}`, field });
    }
  });
}

function checkMembers(value: JsonRecord, shape: Shape, old: unknown, path: string, causes: StatusCause[]): void {
  const prefix = path && `${path}.`;
  for (const key in value) {
    if (value[key] !== undefined) {
      check(value[key], findMemberShape(shape, key) ?? ANY, own(old, key), prefix + key, causes);
    }
  }
  for (const key of shape.required ?? []) if (own(value, key) === undefined) causes.push(requiredValue(prefix + key));
}

function checkAlternatives(value: unknown, shape: Shape, path: string, causes: StatusCause[]): void {
  const holds = (alternative: Shape): boolean => validateSchema(value, alternative, undefined).length === 0;
  const fail = (why: string): void => void causes.push(invalidValue("<nil>", "", `"${path}" ${why}`));
  for (const part of shape.allOf ?? []) check(value, part, undefined, path, causes);
  if (shape.anyOf?.some(holds) === false) fail("must validate at least one schema (anyOf)");
  if (shape.oneOf && shape.oneOf.filter(holds).length !== 1) fail("must validate one and only one schema (oneOf)");
  if (shape.not && holds(shape.not)) fail("must not validate the schema (not)");
}

/** Go's patterns are close to JavaScript's. One that JavaScript cannot read in either mode is not enforced. */
function matches(pattern: string, text: string): boolean {
  for (const flags of ["u", ""]) {
    try {
      return new RegExp(pattern, flags).test(text);
    } catch {
      // Unicode mode refuses escapes that Go allows.
    }
  }
  return true;
}

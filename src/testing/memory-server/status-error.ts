import { stringifyJson } from "../../resource/formats/json-text.ts";
import type { JsonRecord } from "./json.ts";

/** What the messages need to know of a kind. */
interface KindNames {
  group: string;
  kind: string;
  plural: string;
}

/** An item of a Status's `details.causes`: one problem with one field. */
export interface StatusCause {
  reason: string;
  message: string;
  field: string;
}

/** A failed request. The messages copy the real server's, because clients read them. */
export class StatusError extends Error {
  readonly code: number;
  readonly status: JsonRecord;

  constructor(code: number, reason: string | undefined, message: string, details?: JsonRecord) {
    super(message);
    this.code = code;
    this.status = { kind: "Status", apiVersion: "v1", metadata: {}, status: "Failure", message, reason, details, code };
  }
}

export function qualifyName(name: string, group: string): string {
  return group ? `${name}.${group}` : name;
}

export function buildDetails({ group, plural }: KindNames, name: string): JsonRecord {
  return { name, group: group || undefined, kind: plural };
}

function describeObject({ group, plural }: KindNames, name: string): string {
  return `${qualifyName(plural, group)} "${name}"`;
}

export function badRequest(message: string): StatusError {
  return new StatusError(400, "BadRequest", message);
}

export function noSuchPath(): StatusError {
  return new StatusError(404, "NotFound", "the server could not find the requested resource", {});
}

export function notAllowed(): StatusError {
  return new StatusError(
    405,
    "MethodNotAllowed",
    "the server does not allow this method on the requested resource",
    {},
  );
}

export function notFound(kind: KindNames, name: string): StatusError {
  return new StatusError(404, "NotFound", `${describeObject(kind, name)} not found`, buildDetails(kind, name));
}

export function alreadyExists(kind: KindNames, name: string, deleting: boolean): StatusError {
  const message = `${deleting ? "object is being deleted: " : ""}${describeObject(kind, name)} already exists`;
  return new StatusError(409, "AlreadyExists", message, buildDetails(kind, name));
}

export function conflict(kind: KindNames, name: string, why: string): StatusError {
  const message = `Operation cannot be fulfilled on ${describeObject(kind, name)}: ${why}`;
  return new StatusError(409, "Conflict", message, buildDetails(kind, name));
}

export function forbidden(kind: KindNames, name: string, why: string, causes?: StatusCause[]): StatusError {
  const details = { ...buildDetails(kind, name), causes };
  return new StatusError(403, "Forbidden", `${describeObject(kind, name)} is forbidden: ${why}`, details);
}

export function invalid({ group, kind }: Omit<KindNames, "plural">, name: string, causes: StatusCause[]): StatusError {
  const faults = [...new Set(causes.map(({ field, message }) => `${field}: ${message}`))];
  const list = faults.length === 1 ? faults[0] : `[${faults.join(", ")}]`;
  const details = { name: name || undefined, group: group || undefined, kind: kind || undefined, causes };
  return new StatusError(422, "Invalid", `${qualifyName(kind, group)} "${name}" is invalid: ${list}`, details);
}

export function invalidValue(field: string, value: unknown, why: string): StatusCause {
  return { reason: "FieldValueInvalid", message: `Invalid value: ${stringifyJson(value ?? null)}: ${why}`, field };
}

export function requiredValue(field: string, why?: string): StatusCause {
  return { reason: "FieldValueRequired", message: why ? `Required value: ${why}` : "Required value", field };
}

export function forbiddenValue(field: string, why: string): StatusCause {
  return { reason: "FieldValueForbidden", message: `Forbidden: ${why}`, field };
}

export function tooLong(field: string, limit: number): StatusCause {
  const message = `Too long: may not be more than ${limit} ${limit === 1 ? "byte" : "bytes"}`;
  return { reason: "FieldValueTooLong", message, field };
}

import type { Json } from "./json.ts";

/** What the messages need to know of a kind. */
interface Named {
  group: string;
  kind: string;
  plural: string;
}

/** One thing wrong with one field. */
export interface Cause {
  reason: string;
  message: string;
  field: string;
}

/** An answer other than success. Its words are the real server's, since clients read them. */
export class Refusal extends Error {
  readonly code: number;
  readonly status: Json;

  constructor(code: number, reason: string | undefined, message: string, details?: Json) {
    super(message);
    this.code = code;
    this.status = { kind: "Status", apiVersion: "v1", metadata: {}, status: "Failure", message, reason, details, code };
  }
}

export function qualified(name: string, group: string): string {
  return group ? `${name}.${group}` : name;
}

export function detailsOf({ group, plural }: Named, name: string): Json {
  return { name, group: group || undefined, kind: plural };
}

function subject({ group, plural }: Named, name: string): string {
  return `${qualified(plural, group)} "${name}"`;
}

export function badRequest(message: string): Refusal {
  return new Refusal(400, "BadRequest", message);
}

export function noSuchPath(): Refusal {
  return new Refusal(404, "NotFound", "the server could not find the requested resource", {});
}

export function notAllowed(): Refusal {
  return new Refusal(405, "MethodNotAllowed", "the server does not allow this method on the requested resource", {});
}

export function notFound(kind: Named, name: string): Refusal {
  return new Refusal(404, "NotFound", `${subject(kind, name)} not found`, detailsOf(kind, name));
}

export function alreadyExists(kind: Named, name: string, deleting: boolean): Refusal {
  const message = `${deleting ? "object is being deleted: " : ""}${subject(kind, name)} already exists`;
  return new Refusal(409, "AlreadyExists", message, detailsOf(kind, name));
}

export function conflict(kind: Named, name: string, why: string): Refusal {
  const message = `Operation cannot be fulfilled on ${subject(kind, name)}: ${why}`;
  return new Refusal(409, "Conflict", message, detailsOf(kind, name));
}

export function forbidden(kind: Named, name: string, why: string, causes?: Cause[]): Refusal {
  const details = { ...detailsOf(kind, name), causes };
  return new Refusal(403, "Forbidden", `${subject(kind, name)} is forbidden: ${why}`, details);
}

export function invalid({ group, kind }: Omit<Named, "plural">, name: string, causes: Cause[]): Refusal {
  const faults = [...new Set(causes.map(({ field, message }) => `${field}: ${message}`))];
  const list = faults.length === 1 ? faults[0] : `[${faults.join(", ")}]`;
  const details = { name: name || undefined, group: group || undefined, kind: kind || undefined, causes };
  return new Refusal(422, "Invalid", `${qualified(kind, group)} "${name}" is invalid: ${list}`, details);
}

export function invalidValue(field: string, value: unknown, why: string): Cause {
  return { reason: "FieldValueInvalid", message: `Invalid value: ${JSON.stringify(value ?? null)}: ${why}`, field };
}

export function requiredValue(field: string, why?: string): Cause {
  return { reason: "FieldValueRequired", message: why ? `Required value: ${why}` : "Required value", field };
}

export function forbiddenValue(field: string, why: string): Cause {
  return { reason: "FieldValueForbidden", message: `Forbidden: ${why}`, field };
}

export function tooLong(field: string, limit: number): Cause {
  const message = `Too long: may not be more than ${limit} ${limit === 1 ? "byte" : "bytes"}`;
  return { reason: "FieldValueTooLong", message, field };
}

import { isRecord } from "../../../resource/object.ts";
import { APPLY, type Call } from "../call.ts";
import { conform, type Reading } from "../schema/conform.ts";
import { type Document, withMetadata } from "../json.ts";
import { badRequest, type Refusal } from "../refusal.ts";

export function parseBody(body: string): unknown {
  try {
    return JSON.parse(body);
  } catch {
    throw badRequest("the body of the request is not JSON");
  }
}

/** Reads an object of the call's kind. Each verb has its own way to `refuse` one that cannot be read. */
export function decode(call: Call, value: unknown, refuse: (why: string) => Refusal): Document {
  const { kind, query } = call;
  if (!isRecord(value)) throw refuse("the body is not an object");
  const type = kind.custom ? value : { apiVersion: value.apiVersion ?? kind.apiVersion, kind: value.kind ?? kind.kind };
  if (!type.kind) throw refuse(`Object 'Kind' is missing in '${JSON.stringify(value)}'`);
  if (type.apiVersion !== kind.apiVersion) {
    throw badRequest(
      `the API version in the data (${String(type.apiVersion)}) does not match the expected API version (${kind.apiVersion})`,
    );
  }
  if (type.kind !== kind.kind) throw refuse(`its kind is ${JSON.stringify(type.kind)}`);

  const reading: Reading = { keepsNulls: call.contentType === APPLY, unknown: [], mistyped: [] };
  const whole = { ...value, apiVersion: kind.apiVersion, kind: kind.kind, metadata: value.metadata ?? {} };
  const object = conform(whole as Document, kind.shape, reading);
  if (reading.mistyped[0]) throw refuse(`json: ${reading.mistyped[0]}`);
  if (reading.unknown.length > 0 && query.get("fieldValidation") === "Strict") {
    const fields = reading.unknown.sort().map((path) => `unknown field "${path}"`);
    throw refuse(`strict decoding error: ${fields.join(", ")}`);
  }
  return placed(call, kind.normalize?.(object) ?? object);
}

function placed({ name, namespace }: Call, object: Document): Document {
  const given = object.metadata;
  if (namespace && given.namespace && given.namespace !== namespace) {
    throw badRequest("the namespace of the provided object does not match the namespace sent on the request");
  }
  if (name && given.name !== name) {
    throw badRequest(`the name of the object (${given.name ?? ""}) does not match the name on the URL (${name})`);
  }
  return given.namespace === namespace ? object : withMetadata(object, { namespace });
}

/** The object that a `POST` or a `PUT` carries. */
export function decodeBody(call: Call): Document {
  const { kind, apiVersion } = call.kind;
  const version = apiVersion.slice(apiVersion.indexOf("/") + 1);
  return decode(call, parseBody(call.body), (why) =>
    badRequest(`${kind} in version "${version}" cannot be handled as a ${kind}: ${why}`),
  );
}

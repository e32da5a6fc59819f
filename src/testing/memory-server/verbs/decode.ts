import { parseJson, stringifyJson } from "../../../resource/formats/json-text.ts";
import { isRecord } from "../../../resource/object.ts";
import { APPLY, type ApiCall } from "../call.ts";
import { pruneAndDefault, type DecodeReport } from "../schema/prune-and-default.ts";
import { type Document, withMetadata } from "../json.ts";
import { badRequest, type StatusError } from "../status-error.ts";

export function parseBody(body: string): unknown {
  try {
    return parseJson(body);
  } catch {
    throw badRequest("the body of the request is not JSON");
  }
}

/**
 * Decodes an object of the call's kind. Each verb passes its own `refuse`, which builds the error for an object that
 * cannot be decoded.
 */
export function decode(call: ApiCall, value: unknown, refuse: (why: string) => StatusError): Document {
  const { kind, query } = call;
  if (!isRecord(value)) throw refuse("the body is not an object");
  const type = kind.custom ? value : { apiVersion: value.apiVersion ?? kind.apiVersion, kind: value.kind ?? kind.kind };
  if (!type.kind) throw refuse(`Object 'Kind' is missing in '${stringifyJson(value)}'`);
  if (type.apiVersion !== kind.apiVersion) {
    throw badRequest(
      `the API version in the data (${String(type.apiVersion)}) does not match the expected API version (${kind.apiVersion})`,
    );
  }
  if (type.kind !== kind.kind) throw refuse(`its kind is ${stringifyJson(type.kind)}`);

  const report: DecodeReport = { keepsNulls: call.contentType === APPLY, unknown: [], mistyped: [] };
  const whole = { ...value, apiVersion: kind.apiVersion, kind: kind.kind, metadata: value.metadata ?? {} };
  const object = pruneAndDefault(whole as Document, kind.shape, report);
  if (report.mistyped[0]) throw refuse(`json: ${report.mistyped[0]}`);
  if (report.unknown.length > 0 && query.get("fieldValidation") === "Strict") {
    const fields = report.unknown.sort().map((path) => `unknown field "${path}"`);
    throw refuse(`strict decoding error: ${fields.join(", ")}`);
  }
  return matchToUrl(call, kind.normalize?.(object) ?? object);
}

function matchToUrl({ name, namespace }: ApiCall, object: Document): Document {
  const given = object.metadata;
  if (namespace && given.namespace && given.namespace !== namespace) {
    throw badRequest("the namespace of the provided object does not match the namespace sent on the request");
  }
  if (name && given.name !== name) {
    throw badRequest(`the name of the object (${given.name ?? ""}) does not match the name on the URL (${name})`);
  }
  return given.namespace === namespace ? object : withMetadata(object, { namespace });
}

/** Decodes the object in the body of a `POST` or a `PUT`. */
export function decodeBody(call: ApiCall): Document {
  const { kind, apiVersion } = call.kind;
  const version = apiVersion.slice(apiVersion.indexOf("/") + 1);
  return decode(call, parseBody(call.body), (why) =>
    badRequest(`${kind} in version "${version}" cannot be handled as a ${kind}: ${why}`),
  );
}

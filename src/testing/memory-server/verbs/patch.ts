import { applyPatch, type Operation } from "rfc6902";
import { parseJson, stringifyJson } from "../../../resource/formats/json-text.ts";
import { isRecord } from "../../../resource/object.ts";
import { applyTo } from "./apply.ts";
import { type ApiResponse, APPLY, type ServerBackend, type ApiCall } from "../call.ts";
import { decode, parseBody } from "./decode.ts";
import { type JsonRecord, own } from "../json.ts";
import { trackUpdate } from "../managed-fields/managed-fields.ts";
import { getExisting } from "./read.ts";
import { badRequest, conflict, invalid, invalidValue, StatusError } from "../status-error.ts";
import type { StorageEntry } from "../storage.ts";
import { create, update } from "./write.ts";

const JSON_PATCH = "application/json-patch+json";
const MERGE_PATCH = "application/merge-patch+json";

/** Answers a `PATCH`: a JSON patch, a merge patch or a server-side apply. */
export function patch(backend: ServerBackend, call: ApiCall): ApiResponse {
  const { contentType, body } = call;
  if (contentType === APPLY) return apply(backend, call);
  if (contentType !== JSON_PATCH && contentType !== MERGE_PATCH) {
    const accepted = `accepted media types include: ${JSON_PATCH}, ${MERGE_PATCH}, ${APPLY}`;
    throw new StatusError(
      415,
      "UnsupportedMediaType",
      `the body of the request was in an unknown format - ${accepted}`,
    );
  }
  const old = getExisting(backend, call);
  const given = parseBody(body);
  if (contentType === MERGE_PATCH && !isRecord(given)) throw badRequest("error decoding patch: it is not an object");
  const patched = contentType === JSON_PATCH ? applyJsonPatch(old, given) : applyMergePatch(old.object, given);
  const object = decode(call, patched, (why) =>
    invalid({ group: "", kind: "" }, "", [invalidValue("patch", stringifyJson(patched), why)]),
  );
  return update(backend, call, old, trackUpdate(backend, call, old.object, object));
}

function apply(backend: ServerBackend, call: ApiCall): ApiResponse {
  const old = call.subresource ? getExisting(backend, call) : backend.storage.get(call.kind, call);
  const object = applyTo(backend, call, old?.object);
  if (old) return update(backend, call, old, object);
  const { uid } = object.metadata;
  if (!uid) return create(backend, call, object);
  const why = `uid mismatch: the provided object specified uid ${uid}, and no existing object was found`;
  throw conflict(call.kind, call.name, why);
}

/** Applies a merge patch (RFC 7386). The result shares with the target every part that the patch leaves alone. */
function applyMergePatch(target: unknown, changes: unknown): unknown {
  if (!isRecord(changes)) return changes;
  const result: JsonRecord = isRecord(target) ? { ...target } : {};
  for (const [key, value] of Object.entries(changes)) {
    if (value === null) delete result[key];
    else result[key] = applyMergePatch(own(target, key), value);
  }
  return result;
}

function applyJsonPatch({ text }: StorageEntry, operations: unknown): unknown {
  if (!Array.isArray(operations) || !operations.every(isRecord)) {
    throw badRequest("error decoding patch: it is not a list of operations");
  }
  const object: unknown = parseJson(text);
  if (operations.every((operation) => tryOperation(object, operation as unknown as Operation))) return object;
  throw new StatusError(422, "Invalid", "the server rejected our request due to an error in our request", {});
}

function tryOperation(object: unknown, operation: Operation): boolean {
  try {
    if (!applyPatch(object, [operation])[0]) return true;
    // Unlike RFC 6902, Kubernetes replaces a member that an object lacks, though not an item that a list lacks.
    const lenient = operation.op === "replace" && !/\/(\d+|-)$/.test(operation.path);
    return lenient && !applyPatch(object, [{ ...operation, op: "add" }])[0];
  } catch {
    // The library throws on a malformed pointer.
    return false;
  }
}

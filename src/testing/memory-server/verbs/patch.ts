import { applyPatch, type Operation } from "rfc6902";
import { isRecord } from "../../../resource/object.ts";
import { applyTo } from "./apply.ts";
import { type Answer, APPLY, type Backend, type Call } from "../call.ts";
import { decode, parseBody } from "./decode.ts";
import { type Json, own } from "../json.ts";
import { trackUpdate } from "../managed-fields/managed-fields.ts";
import { existing } from "./read.ts";
import { badRequest, conflict, invalid, invalidValue, Refusal } from "../refusal.ts";
import type { Entry } from "../storage.ts";
import { create, update } from "./write.ts";

const JSON_PATCH = "application/json-patch+json";
const MERGE_PATCH = "application/merge-patch+json";

export function patch(backend: Backend, call: Call): Answer {
  const { contentType, body } = call;
  if (contentType === APPLY) return apply(backend, call);
  if (contentType !== JSON_PATCH && contentType !== MERGE_PATCH) {
    const accepted = `accepted media types include: ${JSON_PATCH}, ${MERGE_PATCH}, ${APPLY}`;
    throw new Refusal(415, "UnsupportedMediaType", `the body of the request was in an unknown format - ${accepted}`);
  }
  const old = existing(backend, call);
  const given = parseBody(body);
  if (contentType === MERGE_PATCH && !isRecord(given)) throw badRequest("error decoding patch: it is not an object");
  const patched = contentType === JSON_PATCH ? jsonPatched(old, given) : merged(old.object, given);
  const object = decode(call, patched, (why) =>
    invalid({ group: "", kind: "" }, "", [invalidValue("patch", JSON.stringify(patched), why)]),
  );
  return update(backend, call, old, trackUpdate(backend, call, old.object, object));
}

function apply(backend: Backend, call: Call): Answer {
  const old = call.subresource ? existing(backend, call) : backend.storage.get(call.kind, call);
  const object = applyTo(backend, call, old?.object);
  if (old) return update(backend, call, old, object);
  const { uid } = object.metadata;
  if (!uid) return create(backend, call, object);
  const why = `uid mismatch: the provided object specified uid ${uid}, and no existing object was found`;
  throw conflict(call.kind, call.name, why);
}

/** RFC 7386, sharing with the target all that the patch leaves alone. */
function merged(target: unknown, changes: unknown): unknown {
  if (!isRecord(changes)) return changes;
  const result: Json = isRecord(target) ? { ...target } : {};
  for (const [key, value] of Object.entries(changes)) {
    if (value === null) delete result[key];
    else result[key] = merged(own(target, key), value);
  }
  return result;
}

function jsonPatched({ text }: Entry, operations: unknown): unknown {
  if (!Array.isArray(operations) || !operations.every(isRecord)) {
    throw badRequest("error decoding patch: it is not a list of operations");
  }
  const object: unknown = JSON.parse(text);
  if (operations.every((operation) => performed(object, operation as unknown as Operation))) return object;
  throw new Refusal(422, "Invalid", "the server rejected our request due to an error in our request", {});
}

function performed(object: unknown, operation: Operation): boolean {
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

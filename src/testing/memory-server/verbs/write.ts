import { stringifyJson } from "../../../resource/formats/json-text.ts";
import { requireApproval } from "../admission.ts";
import { CRDS, NAMESPACES } from "../kinds/built-in-kinds.ts";
import { type ApiResponse, type ServerBackend, type ApiCall, isDryRun } from "../call.ts";
import { validateRules } from "../cel/rules.ts";
import { decodeBody } from "./decode.ts";
import { isFinalized } from "./delete.ts";
import { type Document, equal, freezeSorted, timestamp, withMetadata } from "../json.ts";
import { trackUpdate, withoutNewTimes } from "../managed-fields/managed-fields.ts";
import { getExisting, serializeEntry } from "./read.ts";
import { alreadyExists, conflict, forbidden, invalid, invalidValue, notFound, StatusError } from "../status-error.ts";
import { type StorageEntry, createEntry } from "../storage.ts";
import { validateMetadata } from "../schema/validate-metadata.ts";
import { validateSchema } from "../schema/validate-schema.ts";

const MODIFIED = "the object has been modified; please apply your changes to the latest version and try again";

export function post(backend: ServerBackend, call: ApiCall): ApiResponse {
  const object = decodeBody(call);
  return create(backend, call, trackUpdate(backend, call, undefined, object), object.metadata.resourceVersion);
}

export function put(backend: ServerBackend, call: ApiCall): ApiResponse {
  const { kind, name, namespace } = call;
  const object = decodeBody(call);
  const { uid } = object.metadata;
  if (kind.createsOnUpdate && !call.subresource && !uid && !backend.storage.get(kind, call)) {
    return create(backend, call, trackUpdate(backend, call, undefined, object));
  }
  const old = getExisting(backend, call);
  const stored = old.object.metadata.uid;
  if (uid && uid !== stored) {
    const key = ["/registry", kind.custom && kind.group, kind.plural, namespace, name].filter(Boolean).join("/");
    const why = `Precondition failed: UID in precondition: ${uid}, UID in object meta: ${stored}`;
    throw conflict(
      kind,
      name,
      `StorageError: invalid object, Code: 4, Key: ${key}, ResourceVersion: 0, AdditionalErrorMsg: ${why}`,
    );
  }
  return update(backend, call, old, trackUpdate(backend, call, old.object, object));
}

/**
 * Stores a new object. Only a `POST` refuses an object that has a resourceVersion, so only a `POST` passes `version`.
 */
export function create(backend: ServerBackend, call: ApiCall, given: Document, version?: string): ApiResponse {
  const { storage, clock, newId } = backend;
  const { kind } = call;
  const { generateName } = given.metadata;
  const name = given.metadata.name ?? (generateName ? generateName.slice(0, 58) + newId().slice(-5) : "");
  checkCanCreate(backend, call, name);
  const fresh = withMetadata(given, {
    name,
    uid: newId(),
    resourceVersion: undefined,
    creationTimestamp: timestamp(clock.now()),
    generation: kind.generation ? 1 : given.metadata.generation,
    deletionTimestamp: undefined,
    deletionGracePeriodSeconds: undefined,
  });
  if (kind.hasStatus) fresh.status = kind.custom ? undefined : {};
  const prepared = kind.prepare?.(fresh, undefined) ?? fresh;
  const object = backend.allocate?.(prepared) ?? prepared;
  validate(backend, call, object, undefined);
  requireApproval(backend, kind, object, undefined);
  if (version) throw new StatusError(500, undefined, "resourceVersion should not be set on objects to be created");
  const taken = storage.get(kind, object.metadata);
  if (taken) throw alreadyExists(kind, name, taken.object.metadata.deletionTimestamp !== undefined);
  return {
    status: 201,
    text: serializeEntry(call, isDryRun(call) ? createEntry(kind, object) : storage.put(kind, object)),
  };
}

export function update(backend: ServerBackend, call: ApiCall, old: StorageEntry, given: Document): ApiResponse {
  const { storage } = backend;
  const { kind, name } = call;
  const { resourceVersion } = given.metadata;
  if (!resourceVersion && kind.needsVersion) {
    const cause = invalidValue("metadata.resourceVersion", 0, "must be specified for an update");
    throw invalid({ group: kind.group, kind: kind.plural }, name, [cause]);
  }
  if (resourceVersion && resourceVersion !== old.object.metadata.resourceVersion) throw conflict(kind, name, MODIFIED);

  const object = buildUpdated(call, old.object, given);
  validate(backend, call, object, old.object);
  requireApproval(backend, kind, object, old.object);
  const answer = (entry: StorageEntry): ApiResponse => ({ status: 200, text: serializeEntry(call, entry) });
  if (equal(withoutNewTimes(object, old.written), old.written)) return answer(old);
  if (!isFinalized(kind, object)) return answer(isDryRun(call) ? createEntry(kind, object) : storage.put(kind, object));
  // The write that removes the last finalizer is never stored, so watches see the object deleted as it was before.
  if (!isDryRun(call)) storage.remove(old);
  return answer({ ...old, object, text: stringifyJson(freezeSorted(object)) });
}

/** Takes from `given` the fields that an update may change, and the others from `old`. */
function buildUpdated({ kind, subresource }: ApiCall, old: Document, given: Document): Document {
  const before = old.metadata;
  if (subresource) {
    return {
      ...withMetadata(old, { managedFields: given.metadata.managedFields }),
      status: given.status ?? (kind.custom ? undefined : {}),
    };
  }
  const kept = withMetadata(given, {
    uid: given.metadata.uid ?? before.uid,
    resourceVersion: before.resourceVersion,
    generation: before.generation,
    creationTimestamp: before.creationTimestamp,
    deletionTimestamp: before.deletionTimestamp ?? given.metadata.deletionTimestamp,
    deletionGracePeriodSeconds: given.metadata.deletionGracePeriodSeconds ?? before.deletionGracePeriodSeconds,
  });
  if (kind.hasStatus) kept.status = old.status;
  const object = kind.prepare?.(kept, old) ?? kept;
  if (!kind.generation || equal(kind.generation(object), kind.generation(old))) return object;
  return withMetadata(object, { generation: (before.generation ?? 0) + 1 });
}

function validate(
  { onUnchecked }: ServerBackend,
  { kind }: ApiCall,
  object: Document,
  old: Document | undefined,
): void {
  const causes = [
    ...validateMetadata(kind, object.metadata, old?.metadata),
    ...(kind.custom ? validateSchema(object, kind.shape, old) : (kind.validate?.(object, old) ?? [])),
  ];
  if (kind.custom) causes.push(...validateRules({ object, old, shape: kind.shape }, causes, onUnchecked));
  if (causes.length > 0) throw invalid(kind, object.metadata.name, causes);
}

/** Refuses a new object if its namespace is missing, or if its namespace or its CRD is being deleted. */
function checkCanCreate({ storage }: ServerBackend, { kind, namespace }: ApiCall, name: string): void {
  if (kind.custom && storage.get(CRDS, { name: kind.resource })?.object.metadata.deletionTimestamp) {
    throw forbidden(kind, name, "create not allowed while custom resource definition is terminating");
  }
  if (!namespace) return;
  const home = storage.get(NAMESPACES, { name: namespace });
  if (!home) throw notFound(NAMESPACES, namespace);
  if (!home.object.metadata.deletionTimestamp) return;
  const message = `namespace ${namespace} is being terminated`;
  throw forbidden(kind, name, `unable to create new content in namespace ${namespace} because it is being terminated`, [
    { reason: "NamespaceTerminating", message, field: "metadata.namespace" },
  ]);
}

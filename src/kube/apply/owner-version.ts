import { groupOf, type Kind, type KubeObject, type OwnerReference } from "../../resource/object.ts";
import type { ObjectRequest } from "../client/client.ts";
import { toFieldManager } from "./managed-fields.ts";

// The garbage collector looks an owner up in the version that the owner reference names. Once that version is no longer
// served, the lookup fails for ever, and the dependent outlives its owner.

/** Whether a reference is to this kind, but names another version of it. */
export function namesOtherVersion(reference: OwnerReference, kind: Kind): boolean {
  return (
    reference.apiVersion !== kind.apiVersion && reference.kind === kind.kind && groupOf(reference) === groupOf(kind)
  );
}

/**
 * Builds the patch that moves an object's owner references to this version of their kind. Returns undefined if none
 * needs it. The patch fails with a conflict if the object has changed, so it cannot put back a reference that was removed.
 */
export function buildOwnerVersionPatch(
  { metadata }: KubeObject,
  { kind, controller }: { kind: Kind; controller: string },
): ObjectRequest | undefined {
  const { ownerReferences: references = [], resourceVersion } = metadata;
  if (!references.some((reference) => namesOtherVersion(reference, kind))) return undefined;
  const ownerReferences = references.map((reference) =>
    namesOtherVersion(reference, kind) ? { ...reference, apiVersion: kind.apiVersion } : reference,
  );
  const query = { fieldManager: toFieldManager(controller) };
  return { method: "PATCH", patch: "merge", query, body: { metadata: { resourceVersion, ownerReferences } } };
}

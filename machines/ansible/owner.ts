import type { KubeObject } from "kubactor";
import { groupOf } from "./objects.ts";

const OWNER_NAME = "operator-sdk/primary-resource";
const OWNER_TYPE = "operator-sdk/primary-resource-type";

/** The part of an object's metadata that names its owner. */
export type OwnerMetadata = Pick<KubeObject["metadata"], "ownerReferences" | "annotations">;

/**
 * Returns the metadata that makes `owner` the owner of an object in `namespace`. Kubernetes allows an owner reference
 * only to a cluster-scoped owner or within one namespace, so other objects get annotations instead.
 */
export function buildOwnerMetadata(owner: KubeObject, namespace: string | undefined): OwnerMetadata {
  const { apiVersion, kind, metadata } = owner;
  return !metadata.namespace || metadata.namespace === namespace
    ? { ownerReferences: [{ apiVersion, kind, name: metadata.name, uid: metadata.uid }] }
    : { annotations: { [OWNER_NAME]: formatOwnerName(owner), [OWNER_TYPE]: formatOwnerType(owner) } };
}

/** Returns the object's references and annotations that name this owner, or another owner of the same kind. */
export function pickOwnerMetadata(
  { ownerReferences = [], annotations = {} }: OwnerMetadata,
  owner: KubeObject,
): OwnerMetadata {
  const references = ownerReferences.filter((reference) => formatOwnerType(reference) === formatOwnerType(owner));
  const name = annotations[OWNER_TYPE] === formatOwnerType(owner) && annotations[OWNER_NAME];
  return {
    ...(references.length > 0 && { ownerReferences: references }),
    ...(name && { annotations: { [OWNER_NAME]: name, [OWNER_TYPE]: formatOwnerType(owner) } }),
  };
}

/**
 * Returns the fields of `metadata` to write so that an object also has the `wanted` owners. Owners that it already
 * names take precedence.
 */
export function findMissingOwners(
  { ownerReferences, annotations }: OwnerMetadata,
  wanted: OwnerMetadata,
): OwnerMetadata {
  const references =
    wanted.ownerReferences?.filter(({ uid }) => !ownerReferences?.some((other) => other.uid === uid)) ?? [];
  return {
    ...(references.length > 0 && { ownerReferences: [...(ownerReferences ?? []), ...references] }),
    ...(wanted.annotations && !annotations?.[OWNER_NAME] && { annotations: { ...annotations, ...wanted.annotations } }),
  };
}

/** Whether the object names this owner. The UID is not compared, because a restore from backup changes it. */
export function isOwnedBy({ metadata }: KubeObject, owner: KubeObject): boolean {
  const { name, namespace = metadata.namespace } = owner.metadata;
  const { ownerReferences, annotations } = pickOwnerMetadata(metadata, owner);
  const isReferred = namespace === metadata.namespace && ownerReferences?.some((reference) => reference.name === name);
  return isReferred === true || annotations?.[OWNER_NAME] === formatOwnerName(owner);
}

export function hasOwner({ metadata }: KubeObject): boolean {
  return Boolean(metadata.ownerReferences?.length || metadata.annotations?.[OWNER_NAME]);
}

export function pickOwnerAnnotations({ metadata }: KubeObject): Record<string, string> {
  return Object.fromEntries(
    Object.entries(metadata.annotations ?? {}).filter(([key]) => key === OWNER_NAME || key === OWNER_TYPE),
  );
}

function formatOwnerName({ metadata }: KubeObject): string {
  return `${metadata.namespace ?? ""}/${metadata.name}`;
}

function formatOwnerType(type: { apiVersion: string; kind: string }): string {
  return [type.kind, groupOf(type)].filter(Boolean).join(".");
}

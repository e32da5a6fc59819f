import type { KubeObject } from "kubactor";
import { groupOf } from "./objects.ts";

const NAME = "operator-sdk/primary-resource";
const TYPE = "operator-sdk/primary-resource-type";

/** The part of an object's metadata that names its owner. */
export type Marks = Pick<KubeObject["metadata"], "ownerReferences" | "annotations">;

/**
 * Returns the metadata that makes `owner` the owner of an object in `namespace`. Kubernetes allows an owner reference
 * only to a cluster-scoped owner or within one namespace, so other objects get annotations instead.
 */
export function marksFor(owner: KubeObject, namespace: string | undefined): Marks {
  const { apiVersion, kind, metadata } = owner;
  return !metadata.namespace || metadata.namespace === namespace
    ? { ownerReferences: [{ apiVersion, kind, name: metadata.name, uid: metadata.uid }] }
    : { annotations: { [NAME]: nameOf(owner), [TYPE]: typeOf(owner) } };
}

/** Returns the object's references and annotations that name this owner, or another owner of the same kind. */
export function marksIn({ ownerReferences = [], annotations = {} }: Marks, owner: KubeObject): Marks {
  const references = ownerReferences.filter((reference) => typeOf(reference) === typeOf(owner));
  const name = annotations[TYPE] === typeOf(owner) && annotations[NAME];
  return {
    ...(references.length > 0 && { ownerReferences: references }),
    ...(name && { annotations: { [NAME]: name, [TYPE]: typeOf(owner) } }),
  };
}

/**
 * Returns the fields of `metadata` to write so that an object also has the `wanted` owners. Owners that it already
 * names take precedence.
 */
export function missingMarks({ ownerReferences, annotations }: Marks, marks: Marks): Marks {
  const references =
    marks.ownerReferences?.filter(({ uid }) => !ownerReferences?.some((other) => other.uid === uid)) ?? [];
  return {
    ...(references.length > 0 && { ownerReferences: [...(ownerReferences ?? []), ...references] }),
    ...(marks.annotations && !annotations?.[NAME] && { annotations: { ...annotations, ...marks.annotations } }),
  };
}

/** Whether the object names this owner. The UID is not compared, because a restore from backup changes it. */
export function isOwnedBy({ metadata }: KubeObject, owner: KubeObject): boolean {
  const { name, namespace = metadata.namespace } = owner.metadata;
  const { ownerReferences, annotations } = marksIn(metadata, owner);
  const isReferred = namespace === metadata.namespace && ownerReferences?.some((reference) => reference.name === name);
  return isReferred === true || annotations?.[NAME] === nameOf(owner);
}

export function hasOwner({ metadata }: KubeObject): boolean {
  return Boolean(metadata.ownerReferences?.length || metadata.annotations?.[NAME]);
}

export function ownerAnnotationsOf({ metadata }: KubeObject): Record<string, string> {
  return Object.fromEntries(Object.entries(metadata.annotations ?? {}).filter(([key]) => key === NAME || key === TYPE));
}

function nameOf({ metadata }: KubeObject): string {
  return `${metadata.namespace ?? ""}/${metadata.name}`;
}

function typeOf(type: { apiVersion: string; kind: string }): string {
  return [type.kind, groupOf(type)].filter(Boolean).join(".");
}

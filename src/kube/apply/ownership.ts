import {
  groupOf,
  type Kind,
  type KubeObject,
  keyOf,
  type LabelSelector,
  type Metadata,
  type ObjectName,
  type OwnerReference,
} from "../../resource/object.ts";

const CONTROLLER_LABEL = "kubactor.dev/controller";
/** The owner's name, with its namespace only if the child is elsewhere, so that it holds after a restore into another. */
const OWNER_ANNOTATION = "kubactor.dev/owner";
/** A child with this annotation outlives its owner. It gets no owner reference, and loses its marks when the owner goes. */
export const KEEP_ANNOTATION = "kubactor.dev/keep";

export interface Owner {
  controller: string;
  kind: Kind;
  metadata: Pick<Metadata, "name" | "namespace" | "uid">;
}

type Marks = Pick<Metadata, "labels" | "annotations" | "ownerReferences">;

/** The merge patch of metadata that takes the marks off a child. */
export const UNMARKED: object = { labels: { [CONTROLLER_LABEL]: null }, annotations: { [OWNER_ANNOTATION]: null } };

export function childSelector(controller: string): LabelSelector {
  return { matchLabels: { [CONTROLLER_LABEL]: controller } };
}

/** Kubernetes allows an owner reference only to a cluster-scoped owner, or within a namespace. */
export function mayRefer(owner: Owner, child: ObjectName): boolean {
  return !owner.metadata.namespace || owner.metadata.namespace === child.namespace;
}

export function isKept({ annotations }: Pick<Metadata, "annotations">): boolean {
  return annotations?.[KEEP_ANNOTATION] !== undefined;
}

/** The metadata that makes a child the owner's. */
export function buildOwnerMarks(owner: Owner, child: ObjectName & Pick<Metadata, "annotations">): Marks {
  const { name, uid } = owner.metadata;
  const { apiVersion, kind } = owner.kind;
  const referable = mayRefer(owner, child);
  return {
    labels: { [CONTROLLER_LABEL]: owner.controller },
    annotations: { [OWNER_ANNOTATION]: referable ? name : keyOf(owner.metadata) },
    ownerReferences:
      referable && !isKept(child)
        ? [{ apiVersion, kind, name, uid, controller: true, blockOwnerDeletion: true }]
        : undefined,
  };
}

/** The owner that a labelled child names. */
export function ownerNamedBy({ metadata }: KubeObject, ownersAreNamespaced: boolean): ObjectName | undefined {
  const [first, second] = metadata.annotations?.[OWNER_ANNOTATION]?.split("/") ?? [];
  if (!first) return undefined;
  return second
    ? { namespace: first, name: second }
    : { namespace: ownersAreNamespaced ? metadata.namespace : undefined, name: first };
}

/** Whether a child's mark alone records its owner, so that the garbage collector will not remove it. */
export function isUnreferenced({ metadata }: KubeObject): boolean {
  return metadata.annotations?.[OWNER_ANNOTATION]?.includes("/") === true || isKept(metadata);
}

export function findControllerRef({ metadata }: KubeObject): OwnerReference | undefined {
  return metadata.ownerReferences?.find((reference) => reference.controller);
}

/** Who has a claim on an object, by a reference or by a mark, in words. */
export function describeClaimant(object: KubeObject): string | undefined {
  const reference = findControllerRef(object);
  if (reference) return `${reference.kind} ${reference.name}`;
  const { labels, annotations } = object.metadata;
  return (
    labels?.[CONTROLLER_LABEL] &&
    annotations?.[OWNER_ANNOTATION] &&
    `${annotations[OWNER_ANNOTATION]} of ${labels[CONTROLLER_LABEL]}`
  );
}

/** Whether a reference is to the owner's kind and name. The UID does not matter: a restore from backup changes it. */
export function refersTo(reference: OwnerReference, owner: Owner): boolean {
  return (
    reference.name === owner.metadata.name &&
    reference.kind === owner.kind.kind &&
    groupOf(reference) === groupOf(owner.kind)
  );
}

export function isOurs(child: KubeObject, owner: Owner): boolean {
  const controller = findControllerRef(child);
  return controller ? mayRefer(owner, child.metadata) && refersTo(controller, owner) : hasMarks(child, owner);
}

/** Whether one of our children has all that it needs to be cached, and to be collected with this very owner. */
export function isClaimed(child: KubeObject, owner: Owner): boolean {
  if (isKept(child.metadata)) return hasMarks(child, owner) && !findControllerRef(child);
  return (
    hasMarks(child, owner) && (!mayRefer(owner, child.metadata) || findControllerRef(child)?.uid === owner.metadata.uid)
  );
}

function hasMarks({ metadata }: KubeObject, owner: Owner): boolean {
  const { annotations } = buildOwnerMarks(owner, metadata);
  return (
    metadata.labels?.[CONTROLLER_LABEL] === owner.controller &&
    metadata.annotations?.[OWNER_ANNOTATION] === annotations?.[OWNER_ANNOTATION]
  );
}

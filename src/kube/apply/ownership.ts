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

export const CONTROLLER_LABEL = "kubactor.dev/controller";
/**
 * Names a child's owner. It includes the namespace only if the child is in another one, so that it stays right when
 * both are restored into a new namespace.
 */
const OWNER_ANNOTATION = "kubactor.dev/owner";
/** A child with this annotation outlives its owner. It gets no owner reference, and loses its marks when the owner goes. */
export const KEEP_ANNOTATION = "kubactor.dev/keep";

/** A resource that has children. `controller` is the name of its controller. */
export interface Owner {
  controller: string;
  kind: Kind;
  metadata: Pick<Metadata, "name" | "namespace" | "uid">;
}

/** The metadata that shows whose child an object is. */
type OwnerMarks = Pick<Metadata, "labels" | "annotations" | "ownerReferences">;

/** The merge patch of metadata that takes the marks off a child. */
export const UNMARKED: object = { labels: { [CONTROLLER_LABEL]: null }, annotations: { [OWNER_ANNOTATION]: null } };

export function childSelector(controller: string): LabelSelector {
  return { matchLabels: { [CONTROLLER_LABEL]: controller } };
}

/** Kubernetes allows an owner reference only to a cluster-scoped owner, or within a namespace. */
export function canHaveOwnerReference(owner: Owner, child: ObjectName): boolean {
  return !owner.metadata.namespace || owner.metadata.namespace === child.namespace;
}

export function isKept({ annotations }: Pick<Metadata, "annotations">): boolean {
  return annotations?.[KEEP_ANNOTATION] !== undefined;
}

/** Builds the label, annotation and owner reference that make an object the owner's child. */
export function buildOwnerMarks(owner: Owner, child: ObjectName & Pick<Metadata, "annotations">): OwnerMarks {
  const { name, uid } = owner.metadata;
  const { apiVersion, kind } = owner.kind;
  const referable = canHaveOwnerReference(owner, child);
  return {
    labels: { [CONTROLLER_LABEL]: owner.controller },
    annotations: { [OWNER_ANNOTATION]: referable ? name : keyOf(owner.metadata) },
    ownerReferences:
      referable && !isKept(child)
        ? [{ apiVersion, kind, name, uid, controller: true, blockOwnerDeletion: true }]
        : undefined,
  };
}

/** Reads the owner's name from a child's annotation. */
export function findNamedOwner({ metadata }: KubeObject, ownersAreNamespaced: boolean): ObjectName | undefined {
  const [first, second] = metadata.annotations?.[OWNER_ANNOTATION]?.split("/") ?? [];
  if (!first) return undefined;
  return second
    ? { namespace: first, name: second }
    : { namespace: ownersAreNamespaced ? metadata.namespace : undefined, name: first };
}

/** Whether only an annotation records the child's owner. The garbage collector does not remove such a child. */
export function isUnreferenced({ metadata }: KubeObject): boolean {
  return metadata.annotations?.[OWNER_ANNOTATION]?.includes("/") === true || isKept(metadata);
}

export function findControllerRef({ metadata }: KubeObject): OwnerReference | undefined {
  return metadata.ownerReferences?.find((reference) => reference.controller);
}

/** Names whoever owns an object, by its owner reference or else by kubactor's label and annotation. */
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

/**
 * Whether an object is the owner's child, by its controller reference or, if it has none, by its label and annotation.
 */
export function isOurs(child: KubeObject, owner: Owner): boolean {
  const controller = findControllerRef(child);
  return controller
    ? canHaveOwnerReference(owner, child.metadata) && refersTo(controller, owner)
    : hasMarks(child, owner);
}

/**
 * Whether one of our children is fully marked: it has the label that gets it cached, and any owner reference has the
 * owner's current UID.
 */
export function isFullyMarked(child: KubeObject, owner: Owner): boolean {
  if (isKept(child.metadata)) return hasMarks(child, owner) && !findControllerRef(child);
  return (
    hasMarks(child, owner) &&
    (!canHaveOwnerReference(owner, child.metadata) || findControllerRef(child)?.uid === owner.metadata.uid)
  );
}

function hasMarks({ metadata }: KubeObject, owner: Owner): boolean {
  const { annotations } = buildOwnerMarks(owner, metadata);
  return (
    metadata.labels?.[CONTROLLER_LABEL] === owner.controller &&
    metadata.annotations?.[OWNER_ANNOTATION] === annotations?.[OWNER_ANNOTATION]
  );
}

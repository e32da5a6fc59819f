import { isDeepStrictEqual } from "node:util";
import { isOurApply } from "../../kube/apply/managed-fields.ts";
import { findControllerRef, isUnreferenced, findNamedOwner } from "../../kube/apply/ownership.ts";
import type { Change, Dependents } from "../../resource/kube.ts";
import {
  groupOf,
  type Kind,
  type KubeObject,
  keyOf,
  type LabelSelector,
  type ObjectName,
} from "../../resource/object.ts";

/** The label whose value names the operand that made an object. */
export const OPERAND_LABEL = "kubactor.dev/operand";
/**
 * Holds the name of the object that carries it, so that a renamed copy can be told from the object that an operand
 * made.
 */
export const NAME_ANNOTATION = "kubactor.dev/object";
export const HELM_POLICY_ANNOTATION = "helm.sh/resource-policy";
const LABELLED: LabelSelector = { matchExpressions: [{ key: OPERAND_LABEL, operator: "Exists" }] };

/** A cached object that an operand has made, with the name of that operand. */
export interface Child {
  kind: Kind;
  object: KubeObject;
  operand: string;
}

/**
 * The key of a child in the checkpoint, such as `Deployment.apps/web`. It includes a namespace only if that differs
 * from the owner's, so the key stays valid after a restore into another namespace.
 */
export function childKey({ apiVersion, kind, metadata }: Kind & { metadata: ObjectName }, owner: KubeObject): string {
  const group = groupOf({ apiVersion });
  const name = metadata.namespace === owner.metadata.namespace ? metadata.name : keyOf(metadata);
  return `${kind}${group && `.${group}`}/${name}`;
}

/** The value of `NAME_ANNOTATION`. Like `childKey`, it leaves out the owner's own namespace. */
export function formatNameAnnotation({ name, namespace }: ObjectName, owner: KubeObject): string {
  return namespace === owner.metadata.namespace ? name : keyOf({ name, namespace });
}

/**
 * Whether someone copied this object from an operand's under another name, with our labels and annotations still on it.
 */
export function isCopy({ metadata }: KubeObject): boolean {
  const [name, namespace] = metadata.annotations?.[NAME_ANNOTATION]?.split("/").reverse() ?? [];
  if (name === undefined) return false;
  // A manifest may give a namespace to a cluster-scoped object, and the server then drops it.
  return name !== metadata.name || (!!namespace && !!metadata.namespace && namespace !== metadata.namespace);
}

/** The cached objects that operands have made for this resource, by key. */
export function findChildren(owner: KubeObject, dependents: Dependents, kinds: readonly Kind[]): Map<string, Child> {
  const children = new Map<string, Child>();
  for (const kind of kinds) {
    for (const object of dependents.list(kind, { selector: LABELLED })) {
      const operand = object.metadata.labels?.[OPERAND_LABEL] as string;
      if (belongsTo(object, owner)) children.set(childKey(object, owner), { kind, object, operand });
    }
  }
  return children;
}

/**
 * Whether an object is this owner's child. The dependents also include watched objects, which may be the children of
 * other resources.
 */
export function belongsTo(object: KubeObject, owner: KubeObject): boolean {
  const { name, namespace, deletionTimestamp, finalizers } = owner.metadata;
  const named = findNamedOwner(object, namespace !== undefined);
  if (named?.name !== name || named.namespace !== namespace) return false;
  const controller = findControllerRef(object);
  // `kubectl delete --cascade=orphan` first sets the finalizer "orphan", and the garbage collector then removes the
  // owner references. From either moment on, the children must be left alone.
  if (deletionTimestamp && (finalizers?.includes("orphan") || !(controller ?? isUnreferenced(object)))) return false;
  return !controller || (controller.kind === owner.kind && controller.name === name);
}

/**
 * Whether a child's change may be drift, so that the operands must be ensured again. A change of status alone is not,
 * and neither is a label or annotation that someone else adds, except Helm's keep policy. Readiness does not depend on
 * this, since guards check it and see every change.
 */
export function mayBeDrift({ previous, current }: Change<KubeObject>): boolean {
  return !previous || !current || !isDeepStrictEqual(pickDriftFields(previous), pickDriftFields(current));
}

function pickDriftFields({ metadata, status: _status, ...content }: KubeObject & { status?: unknown }): unknown {
  // A client that edits or removes one of our fields takes it from our field manager, so this list changes.
  const ours = metadata.managedFields?.filter(isOurApply).map(({ fieldsV1 }) => fieldsV1);
  return [content, ours, metadata.deletionTimestamp, metadata.annotations?.[HELM_POLICY_ANNOTATION]];
}

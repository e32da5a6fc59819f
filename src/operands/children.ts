import { isDeepStrictEqual } from "node:util";
import { isOurApply } from "../kube/apply/managed-fields.ts";
import { findControllerRef, isUnreferenced, ownerNamedBy } from "../kube/apply/ownership.ts";
import type { Change, Dependents } from "../resource/kube.ts";
import { groupOf, type Kind, type KubeObject, keyOf, type LabelSelector, type ObjectName } from "../resource/object.ts";

export const OPERAND_LABEL = "kubactor.dev/operand";
/** Names the object that it is on, so that a renamed copy can be told from what an operand made. */
export const NAME_ANNOTATION = "kubactor.dev/object";
export const HELM_POLICY_ANNOTATION = "helm.sh/resource-policy";
const LABELLED: LabelSelector = { matchExpressions: [{ key: OPERAND_LABEL, operator: "Exists" }] };

export interface Child {
  kind: Kind;
  object: KubeObject;
  operand: string;
}

/** `Deployment.apps/web`. It has a namespace only if that is not the owner's, so it holds after a restore elsewhere. */
export function childKey({ apiVersion, kind, metadata }: Kind & { metadata: ObjectName }, owner: KubeObject): string {
  const group = groupOf({ apiVersion });
  const name = metadata.namespace === owner.metadata.namespace ? metadata.name : keyOf(metadata);
  return `${kind}${group && `.${group}`}/${name}`;
}

/** The value of the name annotation. Like a key, it leaves out the owner's own namespace. */
export function markedName({ name, namespace }: ObjectName, owner: KubeObject): string {
  return namespace === owner.metadata.namespace ? name : keyOf({ name, namespace });
}

/** Whether someone made this object from one of an operand's, under another name and with our marks still on it. */
export function isCopy({ metadata }: KubeObject): boolean {
  const [name, namespace] = metadata.annotations?.[NAME_ANNOTATION]?.split("/").reverse() ?? [];
  if (name === undefined) return false;
  // A manifest may give a namespace to a cluster-scoped object, and the server then drops it.
  return name !== metadata.name || (!!namespace && !!metadata.namespace && namespace !== metadata.namespace);
}

/** The cached objects that operands have made for this resource, by key. */
export function childrenOf(owner: KubeObject, dependents: Dependents, kinds: readonly Kind[]): Map<string, Child> {
  const children = new Map<string, Child>();
  for (const kind of kinds) {
    for (const object of dependents.list(kind, { selector: LABELLED })) {
      const operand = object.metadata.labels?.[OPERAND_LABEL] as string;
      if (belongsTo(object, owner)) children.set(childKey(object, owner), { kind, object, operand });
    }
  }
  return children;
}

/** The dependents also hold watched objects, among which may be the children of others. */
export function belongsTo(object: KubeObject, owner: KubeObject): boolean {
  const { name, namespace, deletionTimestamp, finalizers } = owner.metadata;
  const named = ownerNamedBy(object, namespace !== undefined);
  if (named?.name !== name || named.namespace !== namespace) return false;
  const controller = findControllerRef(object);
  // `kubectl delete --cascade=orphan` first sets this finalizer, and then has the references taken away.
  if (deletionTimestamp && (finalizers?.includes("orphan") || !(controller ?? isUnreferenced(object)))) return false;
  return !controller || (controller.kind === owner.kind && controller.name === name);
}

/**
 * Whether a change of a child calls for ensuring again. One of status alone does not, nor a stranger's own label or
 * annotation, unless that asks for the object to be kept. Readiness is judged by guards, which see every change.
 */
export function mayBeDrift({ previous, current }: Change<KubeObject>): boolean {
  return !previous || !current || !isDeepStrictEqual(substanceOf(previous), substanceOf(current));
}

function substanceOf({ metadata, status: _status, ...content }: KubeObject & { status?: unknown }): unknown {
  // Whoever edits or removes a field of ours takes it from our manager.
  const ours = metadata.managedFields?.filter(isOurApply).map(({ fieldsV1 }) => fieldsV1);
  return [content, ours, metadata.deletionTimestamp, metadata.annotations?.[HELM_POLICY_ANNOTATION]];
}

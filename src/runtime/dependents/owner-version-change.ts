import { isDeepStrictEqual } from "node:util";
import type { Change } from "../../resource/kube.ts";
import { groupOf, type KubeObject } from "../../resource/object.ts";

/** Whether all that has changed is the version that an owner reference names. */
export function isOwnerVersionChange({ previous, current }: Change<KubeObject>): boolean {
  const [before = [], after = []] = [previous?.metadata.ownerReferences, current?.metadata.ownerReferences];
  if (!previous || !current || before.every(({ apiVersion }, index) => apiVersion === after[index]?.apiVersion)) {
    return false;
  }
  return isDeepStrictEqual(withoutVersions(previous), withoutVersions(current));
}

function withoutVersions(object: KubeObject): unknown {
  const { resourceVersion: _version, managedFields: _fields, ownerReferences, ...metadata } = object.metadata;
  const owners = ownerReferences?.map((reference) => ({ ...reference, apiVersion: groupOf(reference) }));
  return { ...object, metadata: { ...metadata, owners } };
}

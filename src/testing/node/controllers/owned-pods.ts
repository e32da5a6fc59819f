import { createHash } from "node:crypto";
import { stringifyJson } from "../../../resource/formats/json-text.ts";
import { type Deployment, Pod } from "../../../resource/built-in.ts";
import type { KubeObject, OwnerReference } from "../../../resource/object.ts";
import type { Sync } from "../sync.ts";

export type PodTemplate = NonNullable<Deployment["spec"]>["template"];

/** Returns a hash in the form of the simulator's ids, which `explore` does not compare. A template may hold such an id. */
export function hashOf(value: unknown): string {
  const number = createHash("sha256")
    .update(stringifyJson(value ?? null))
    .digest()
    .readUInt32BE();
  return `sem${String(number).padStart(10, "0")}`;
}

export function listOwnedPods(sync: Sync, { metadata }: KubeObject): Pod[] {
  const owned = sync.list(Pod).filter((pod) => pod.metadata.ownerReferences?.some(({ uid }) => uid === metadata.uid));
  return owned.sort((a, b) => a.metadata.name.localeCompare(b.metadata.name, "en", { numeric: true }));
}

export function isLive({ metadata }: KubeObject): boolean {
  return !metadata.deletionTimestamp;
}

export function toOwnerReference({ apiVersion, kind, metadata: { name, uid } }: KubeObject): OwnerReference {
  return { apiVersion, kind, name, uid, controller: true, blockOwnerDeletion: true };
}

export function createPod(
  sync: Sync,
  owner: KubeObject,
  template: PodTemplate | undefined,
  added: { name: string; labels: Record<string, string>; spec?: object },
): void {
  const metadata = {
    name: added.name,
    namespace: owner.metadata.namespace,
    labels: { ...template?.metadata?.labels, ...added.labels },
    annotations: template?.metadata?.annotations,
    ownerReferences: [toOwnerReference(owner)],
  };
  const pod = { metadata, spec: { ...template?.spec, ...added.spec } };
  sync.create(Pod, pod);
}

/** Returns the first `count` names of the form `prefix-0` that none of the Pods has. */
export function findFreeNames(prefix: string, pods: readonly Pod[], count: number): string[] {
  const taken = new Set(pods.map(({ metadata }) => metadata.name));
  const names: string[] = [];
  for (let index = 0; names.length < count; index++) {
    if (!taken.has(`${prefix}-${index}`)) names.push(`${prefix}-${index}`);
  }
  return names;
}

import type { Compiled } from "../core/controller.ts";
import { managerOf } from "../kube/applied.ts";
import type { Writer } from "../kube/store.ts";
import type { KubeObject } from "../resource/object.ts";
import type { Stage } from "./services.ts";

function isOurs({ finalizer, options }: Compiled, name: string): boolean {
  return name === finalizer || options.finalizer?.replaces?.includes(name) === true;
}

/** Whether our finalizer, or a predecessor's, keeps the object until clean-up is done. */
export function isGuarded(controller: Compiled, { metadata }: KubeObject): boolean {
  return metadata.finalizers?.some((name) => isOurs(controller, name)) === true;
}

/**
 * Makes the object have our finalizer or not, and none of a predecessor. Returns the object as it then is.
 * The resourceVersion turns both races into conflicts: with a deletion, and with another writer of the list.
 */
export async function setFinalizer(
  stage: Stage,
  object: KubeObject,
  wanted: boolean,
  writer: Writer,
): Promise<KubeObject> {
  const { controller, store } = stage;
  const { finalizers: present = [], resourceVersion } = object.metadata;
  const finalizers = present.filter((name) => (wanted && name === controller.finalizer) || !isOurs(controller, name));
  const missing = wanted && !present.includes(controller.finalizer);
  if (!missing && finalizers.length === present.length) return object;
  if (missing) finalizers.push(controller.finalizer);
  const query = { fieldManager: managerOf(controller.name) };
  const body = { metadata: { resourceVersion, finalizers } };
  return store.write(controller.resource, object.metadata, { method: "PATCH", patch: "merge", query, body }, writer);
}

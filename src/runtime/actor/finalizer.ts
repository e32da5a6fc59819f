import type { CompiledController } from "../../core/controller.ts";
import { asConflict } from "../../kube/errors.ts";
import { toFieldManager } from "../../kube/apply/managed-fields.ts";
import type { CachingClient, Writer } from "../../kube/cache/caching-client.ts";
import type { KubeObject } from "../../resource/object.ts";

function isOurs({ finalizer, options }: CompiledController, name: string): boolean {
  return name === finalizer || options.finalizer?.replaces?.includes(name) === true;
}

/** Whether our finalizer, or a predecessor's, keeps the object until clean-up is done. */
export function hasOurFinalizer(controller: CompiledController, { metadata }: KubeObject): boolean {
  return metadata.finalizers?.some((name) => isOurs(controller, name)) === true;
}

/**
 * Adds or removes our finalizer, and removes those of a predecessor. Returns the object as it then is.
 * The write carries the resourceVersion, so a race with a deletion or with another writer of the list ends in a conflict.
 * With `despiteEdits` only the list itself must be unchanged. The server still refuses to add to it during a deletion.
 */
export async function setFinalizer(
  { controller, client }: { controller: CompiledController; client: CachingClient },
  object: KubeObject,
  wanted: boolean,
  writer: Writer,
  despiteEdits: boolean = false,
): Promise<KubeObject> {
  const { finalizers: present = [], resourceVersion, uid } = object.metadata;
  const finalizers = present.filter((name) => (wanted && name === controller.finalizer) || !isOurs(controller, name));
  const missing = wanted && !present.includes(controller.finalizer);
  if (!missing && finalizers.length === present.length) return object;
  if (missing) finalizers.push(controller.finalizer);
  const query = { fieldManager: toFieldManager(controller.name) };
  const send = (patch: "merge" | "json", body: unknown): Promise<KubeObject> =>
    client.write(controller.resource, object.metadata, { method: "PATCH", patch, query, body }, writer);
  if (!despiteEdits) return send("merge", { metadata: { resourceVersion, finalizers } });
  return send("json", [
    { op: "test", path: "/metadata/uid", value: uid },
    { op: "test", path: "/metadata/finalizers", value: object.metadata.finalizers ?? null },
    { op: "add", path: "/metadata/finalizers", value: finalizers },
  ]).catch((error: unknown) => Promise.reject(asConflict(error)));
}

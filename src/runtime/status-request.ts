import type { Compiled } from "../core/controller.ts";
import type { ObjectRequest } from "../kube/client.ts";
import type { KubeObject } from "../resource/object.ts";

/**
 * The request that replaces an object's status, on condition that it is still at the version given.
 * An update must carry the rest of the object too: what it leaves out stays, but its field manager loses it.
 * So an object that the cache may have trimmed gets a patch, and so does a kind whose status is not ours.
 */
export function statusRequest({ durable, options }: Compiled, object: KubeObject, status: object): ObjectRequest {
  const { managedFields: _, ...metadata } = object.metadata;
  if (durable && !options.trim) return { method: "PUT", subresource: "status", body: { ...object, metadata, status } };
  const body = [
    { op: "replace", path: "/metadata/resourceVersion", value: metadata.resourceVersion },
    { op: "add", path: "/status", value: status },
  ];
  return { method: "PATCH", patch: "json", subresource: "status", body };
}

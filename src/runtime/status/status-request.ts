import type { CompiledController } from "../../core/controller.ts";
import type { ObjectRequest } from "../../kube/client/client.ts";
import { findSizeFault, isRecord, type KubeObject } from "../../resource/object.ts";

/**
 * The request that replaces an object's status, on condition that the object is still at the version given.
 * With `despiteEdits`, the condition is only that its status is as given: the spec and the metadata may have changed.
 *
 * An update must carry the rest of the object too: what it leaves out stays, but its field manager loses it.
 * So an object of which the cache has only a part gets a patch, and so does a kind whose status is not ours.
 */
export function buildStatusRequest(
  { durable, options }: CompiledController,
  object: KubeObject,
  status: Record<string, unknown>,
  despiteEdits: boolean = false,
): ObjectRequest {
  const { managedFields: _, ...metadata } = object.metadata;
  if (durable && !options.trim && !despiteEdits && !findSizeFault(object)) {
    return { method: "PUT", subresource: "status", body: { ...object, metadata, status } };
  }
  const { status: stored } = object as { status?: unknown };
  const conditions = despiteEdits
    ? [
        { op: "test", path: "/metadata/uid", value: metadata.uid },
        { op: "test", path: "/status", value: stored ?? null },
      ]
    : [{ op: "replace", path: "/metadata/resourceVersion", value: metadata.resourceVersion }];
  return { method: "PATCH", patch: "json", subresource: "status", body: [...conditions, ...listEdits(stored, status)] };
}

/** Field by field, so that a field that was too large to read is left as it is. */
function listEdits(stored: unknown, status: Record<string, unknown>): object[] {
  if (!isRecord(stored) || Object.keys(stored).length === 0) return [{ op: "add", path: "/status", value: status }];
  const pathOf = (key: string): string => `/status/${key.replaceAll("~", "~0").replaceAll("/", "~1")}`;
  return [
    ...Object.keys(stored).flatMap((key) => (key in status ? [] : { op: "remove", path: pathOf(key) })),
    ...Object.entries(status).map(([key, value]) => ({ op: "add", path: pathOf(key), value })),
  ];
}

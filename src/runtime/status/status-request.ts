import type { CompiledController } from "../../core/controller.ts";
import type { ObjectRequest } from "../../kube/client/client.ts";
import { hasStatus } from "../../kube/errors.ts";
import { findSizeFault, isRecord, type KubeObject } from "../../resource/object.ts";

/**
 * Builds the request that replaces an object's status, on condition that the object is still at the version given.
 * With `despiteEdits`, the condition is only that its status is as given: the spec and the metadata may have changed.
 *
 * A `PUT` must carry the rest of the object too. A field that it leaves out stays, but loses its field manager.
 * So this uses a patch if the cache has only a part of the object, or if the status is not ours alone.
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

/** Whether the server refused a write under strict validation because the CRD has no place for `status.machine`. */
export function isCheckpointPruned(error: unknown): boolean {
  return hasStatus(error, 400, 422) && /unknown field "status(\.machine[".]|")/.test(error.message);
}

/** The edits go field by field, so that a field which was too large to read is left as it is. */
function listEdits(stored: unknown, status: Record<string, unknown>): object[] {
  if (!isRecord(stored) || Object.keys(stored).length === 0) return [{ op: "add", path: "/status", value: status }];
  const toPointer = (key: string): string => `/status/${key.replaceAll("~", "~0").replaceAll("/", "~1")}`;
  return [
    ...Object.keys(stored).flatMap((key) => (key in status ? [] : { op: "remove", path: toPointer(key) })),
    ...Object.entries(status).map(([key, value]) => ({ op: "add", path: toPointer(key), value })),
  ];
}

import { PAUSED_ANNOTATION } from "../../../src/core/controller.ts";
import { isAllowed } from "../../../src/kube/client/self-review.ts";
import { hasStatus } from "../../../src/kube/errors.ts";
import type { ResourceClient } from "../../../src/remote/resource-client.ts";

/** The answer to a write is the object, and a Secret's data must never be read. */
const METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";

/** Pauses or resumes the object that has this UID, in the user's name. */
export async function setPaused(resources: ResourceClient, name: string, uid: string, paused: boolean): Promise<void> {
  const { client, kind, namespace } = resources;
  // A UID cannot be changed, so the server refuses this patch for any other object of the name.
  const body = { metadata: { uid, annotations: { [PAUSED_ANNOTATION]: paused ? "true" : null } } };
  const query = { fieldManager: "visualizer" };
  try {
    await client.request(
      kind,
      { name, namespace },
      { method: "PATCH", patch: "merge", accept: METADATA_ONLY, query, body },
    );
  } catch (error) {
    if (hasStatus(error, 404) || (hasStatus(error, 409, 422) && /\buid\b/i.test(error.message))) {
      throw new Error(`${resources.nameOf(name)} has been deleted.`);
    }
    throw error;
  }
}

/** Says why the user may not pause or resume an object, or returns undefined if they may. */
export async function findPauseProhibition(
  { client, kind, namespace }: ResourceClient,
  name: string,
  signal: AbortSignal,
): Promise<string | undefined> {
  const allowed = await isAllowed(client, { kind, namespace, name, subresource: "", verb: "patch" }, signal);
  return allowed ? undefined : `You lack the verb patch on ${kind.location.plural}.`;
}

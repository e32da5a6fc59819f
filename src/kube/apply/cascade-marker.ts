import { hash } from "node:crypto";
import type { Kind, KubeObject, ObjectName } from "../../resource/object.ts";
import type { Client } from "../client/client.ts";
import { ifMissing } from "../errors.ts";
import { toFieldManager } from "./managed-fields.ts";
import type { Owner } from "./ownership.ts";

// A child outside its owner's namespace has no owner reference, so the controller must delete it, unless the owner was
// deleted with `--cascade=orphan`. Once the owner is gone, the only trace of that flag is what the garbage collector
// did to its dependents. So such an owner gets one small dependent in its own namespace: the marker. If the marker
// outlives the owner and has lost its owner reference, the children are to be kept.

/**
 * The marker's kind. No controller acts on a stray ControllerRevision, so the right to write them grants little else.
 */
export const CONTROLLER_REVISION: Kind = {
  apiVersion: "apps/v1",
  kind: "ControllerRevision",
  location: { plural: "controllerrevisions", namespaced: true },
};

const PURPOSE = "Shows the controller whether the owner of this object was deleted with --cascade=orphan.";

/** Gives the owner its marker, unless it has one. */
export async function ensureCascadeMarker(client: Client, owner: Owner, signal?: AbortSignal): Promise<void> {
  const { name, uid } = owner.metadata;
  const place = nameMarker(owner.controller, owner.metadata);
  const stored = await client.get(CONTROLLER_REVISION, place, signal);
  const reference = stored?.metadata.ownerReferences?.find((candidate) => candidate.uid === uid);
  if (reference?.apiVersion === owner.kind.apiVersion) return;
  const { apiVersion, kind } = CONTROLLER_REVISION;
  const ownerReferences = [{ apiVersion: owner.kind.apiVersion, kind: owner.kind.kind, name, uid }];
  await client.request(CONTROLLER_REVISION, place, {
    method: "PATCH",
    patch: "apply",
    query: { fieldManager: toFieldManager(owner.controller), force: "true" },
    body: { apiVersion, kind, metadata: { ...place, ownerReferences }, revision: 0, data: { purpose: PURPOSE } },
    signal,
  });
}

/** Whether the garbage collector has orphaned the owner's dependents. */
export async function isOrphaned(
  client: Client,
  controller: string,
  owner: ObjectName,
  signal?: AbortSignal,
): Promise<boolean> {
  const marker = await client.get<KubeObject>(CONTROLLER_REVISION, nameMarker(controller, owner), signal);
  return marker !== undefined && !marker.metadata.ownerReferences?.length;
}

export async function removeCascadeMarker(
  client: Client,
  controller: string,
  owner: ObjectName,
  signal?: AbortSignal,
): Promise<void> {
  await client
    .request(CONTROLLER_REVISION, nameMarker(controller, owner), { method: "DELETE", signal })
    .catch(ifMissing);
}

/** A later release must find the markers of this one, so this must never change. */
export function nameMarker(controller: string, { name, namespace }: ObjectName): ObjectName {
  return { name: `kubactor-cascade-${hash("sha256", `${controller}/${name}`).slice(0, 20)}`, namespace };
}

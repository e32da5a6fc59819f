import { withEncodedData } from "../../../src/kube/apply/secrets.ts";
import type { Client } from "../../../src/kube/client/client.ts";
import { Namespace } from "../../../src/resource/built-in.ts";
import type { Manifest } from "../../../src/resource/crd/admission-policy.ts";
import { isRecord, type Kind, type KubeObject, type ObjectName } from "../../../src/resource/object.ts";
import type { ObjectRef } from "../../protocol/simulation.ts";

// These are the requests that a person with kubectl would make to the simulated cluster.

const QUERY = { fieldManager: "kubectl", fieldValidation: "Strict" } as const;

export function toRef({ apiVersion, kind, metadata: { name, namespace } }: Manifest | KubeObject): ObjectRef {
  return { apiVersion, kind, name, namespace };
}

/** Creates an object, or merges the manifest into the one that exists. A missing namespace is created first. */
export async function putObject(client: Client, manifest: unknown, defaultNamespace: string): Promise<ObjectRef> {
  if (!isManifest(manifest)) throw new Error("An object needs an apiVersion, a kind and a metadata.name");
  const { status, ...content } = manifest;
  const kind = { apiVersion: manifest.apiVersion, kind: manifest.kind };
  const { name, namespace: given = defaultNamespace } = manifest.metadata;
  const namespace = (await client.locate(kind)).namespaced ? given : undefined;
  if (namespace !== undefined && !(await client.get(Namespace, { name: namespace }))) {
    await putObject(client, { apiVersion: "v1", kind: "Namespace", metadata: { name: namespace } }, namespace);
  }
  const ref = { ...kind, name, namespace };
  const body = withEncodedData({ ...content, metadata: { ...manifest.metadata, namespace } });
  if (await client.get(kind, ref)) await patchObject(client, ref, body);
  else await client.request(kind, ref, { method: "POST", query: QUERY, body });
  if (status !== undefined) await patchObject(client, ref, { status }, "status");
  return ref;
}

export async function patchObject(client: Client, ref: ObjectRef, body: object, subresource?: "status"): Promise<void> {
  await client.request(...locate(ref), { method: "PATCH", patch: "merge", query: QUERY, subresource, body });
}

/** Replaces the spec. For a kind that has none, such as a ConfigMap, it replaces all but the metadata and the status. */
export async function replaceSpec(client: Client, object: KubeObject, spec: unknown): Promise<void> {
  const { apiVersion, kind, metadata, status } = object as KubeObject & { status?: unknown };
  const body = { ...toContent(object, spec), apiVersion, kind, metadata, status };
  await client.request(...locate(toRef(object)), { method: "PUT", query: QUERY, body });
}

/** Returns the members of an object that hold this spec. */
export function toContent(object: Manifest | KubeObject, spec: unknown): object {
  return "spec" in object || object.apiVersion !== "v1" ? { spec } : { ...(spec as object) };
}

/** Reads what `toContent` would be given to leave the object as it is. */
export function readSpec(object: Manifest | KubeObject): unknown {
  const { apiVersion, kind: _kind, metadata: _metadata, status: _status, ...content } = object as Manifest;
  return "spec" in content || apiVersion !== "v1" ? (content.spec ?? {}) : content;
}

export async function deleteObject(client: Client, ref: ObjectRef): Promise<void> {
  await client.request(...locate(ref), { method: "DELETE", body: { propagationPolicy: "Background" } });
}

function locate({ apiVersion, kind, name, namespace }: ObjectRef): [Kind, ObjectName] {
  return [
    { apiVersion, kind },
    { name, namespace },
  ];
}

function isManifest(value: unknown): value is Manifest {
  if (!isRecord(value) || !isRecord(value.metadata)) return false;
  return [value.apiVersion, value.kind, value.metadata.name].every((field) => typeof field === "string" && field);
}

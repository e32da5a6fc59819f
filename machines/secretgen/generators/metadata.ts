import { type Kube, Secret } from "kubactor";
import { findController } from "../secrets.ts";
import { buildSecretMetadata, type TemplatedResource } from "./secret-template.ts";

/**
 * The keys of the labels and annotations that were copied from the resource to its Secret. Only these may be removed.
 */
export interface CopiedMetadataKeys {
  labels?: string[];
  annotations?: string[];
}

/** The operator writes these annotations itself, to record how the values were generated or filled. */
const OWN_RECORD = /^secretgen\.(kubactor\.dev\/|k14s\.io\/generate-inputs$|carvel\.dev\/status$)/;

/**
 * Copies the resource's labels and annotations to its Secret, if it owns that. It makes no request if nothing differs.
 */
export async function syncMetadata(
  kube: Kube,
  resource: TemplatedResource,
  secret: Secret,
  before: CopiedMetadataKeys | undefined,
): Promise<{ secret: Secret; copied: CopiedMetadataKeys | undefined }> {
  const { name, resourceVersion } = secret.metadata;
  if (findController(secret)?.uid !== resource.metadata.uid) return { secret, copied: undefined };

  const metadata = buildSecretMetadata(resource);
  const copied: CopiedMetadataKeys = {};
  const changes: Partial<Record<keyof CopiedMetadataKeys, Record<string, string | null>>> = {};
  for (const field of ["labels", "annotations"] as const) {
    const wanted = new Map(Object.entries(metadata[field]).filter(([key]) => !OWN_RECORD.test(key)));
    const present = new Map(Object.entries(secret.metadata[field] ?? {}));
    const differing = [...new Set([...wanted.keys(), ...(before?.[field] ?? [])])].filter(
      (key) => wanted.get(key) !== present.get(key),
    );
    if (wanted.size > 0) copied[field] = [...wanted.keys()].sort();
    if (differing.length > 0) {
      changes[field] = Object.fromEntries(differing.map((key) => [key, wanted.get(key) ?? null]));
    }
  }
  const isInStep = Object.keys(changes).length === 0;
  return {
    secret: isInStep ? secret : await kube.patch(Secret, name, { metadata: { resourceVersion, ...changes } }),
    copied: Object.keys(copied).length > 0 ? copied : undefined,
  };
}

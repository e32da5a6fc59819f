import { cloneJson, type Json } from "../../core/checkpoint/json.ts";
import { TerminalError } from "../../resource/errors.ts";
import { isRecord } from "../../resource/object.ts";
import type { LoadedManifest, ManifestObject } from "./documents.ts";

/**
 * Changes to objects, which are made in the order listed here. They work on parsed objects, so no value can inject
 * YAML.
 */
export interface Transform {
  /** Labels and annotations are merged into each object's own. */
  labels?: Record<string, string> | undefined;
  annotations?: Record<string, string> | undefined;
  /** Sets `spec.replicas` of Deployments, StatefulSets, ReplicaSets, and any other object that has the field. */
  replicas?: number | undefined;
  /** Changes a private copy of each object in place. */
  edit?: ((object: ManifestObject) => void) | undefined;
}

/** Changes to a package's kustomization. */
export interface KustomizeEdits {
  /** Labels and annotations are merged into the kustomization's own. */
  commonLabels?: Record<string, string> | undefined;
  commonAnnotations?: Record<string, string> | undefined;
  namespace?: string | undefined;
  namePrefix?: string | undefined;
  nameSuffix?: string | undefined;
  /** Further files or folders of the package, relative to the kustomization. */
  resources?: readonly string[] | undefined;
  /** Each image replaces an earlier entry of the same name. */
  images?: readonly { name: string; newName?: string; newTag?: string; digest?: string }[] | undefined;
}

/**
 * What an operand's `transform` returns. `files` is applied first, then the changes for all objects, and then
 * `kustomize`.
 */
export interface Transforms extends Transform {
  /** Changes to the objects of single files, by their path within the folder or package. */
  files?: Record<string, Transform> | undefined;
  kustomize?: KustomizeEdits | undefined;
}

const SCALABLE = ["Deployment", "StatefulSet", "ReplicaSet"];

/** Returns copies of the manifests, with each transform applied in turn. */
export function applyTransforms(
  manifests: readonly LoadedManifest[],
  transforms: readonly (Transform | undefined)[],
): LoadedManifest[] {
  return manifests.map(({ object: original, origin }) => {
    const object = cloneJson(original as unknown as Json) as unknown as ManifestObject;
    for (const transform of transforms) if (transform) applyTransform(object, transform);
    return { object, origin };
  });
}

function applyTransform(object: ManifestObject, { labels, annotations, replicas, edit }: Transform): void {
  const { metadata, spec } = object;
  if (labels) metadata.labels = { ...metadata.labels, ...labels };
  if (annotations) metadata.annotations = { ...metadata.annotations, ...annotations };
  if (replicas !== undefined && isRecord(spec) && (SCALABLE.includes(object.kind) || "replicas" in spec)) {
    spec.replicas = replicas;
  }
  edit?.(object);
}

/** Throws if a transform names a file that does not exist, since it would otherwise silently do nothing. */
export function checkPaths({ files = {} }: Transforms, known: ReadonlyMap<string, unknown>): void {
  const unknown = Object.keys(files).find((path) => !known.has(path));
  if (unknown === undefined) return;
  throw new TerminalError(
    `A transform names the file "${unknown}", which is not among ${[...known.keys()].join(", ")}.`,
  );
}

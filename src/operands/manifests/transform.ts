import { cloneJson, type Json } from "../../core/checkpoint/json.ts";
import { TerminalError } from "../../resource/errors.ts";
import { isRecord } from "../../resource/object.ts";
import type { Manifest, ManifestObject } from "./documents.ts";

/** Changes to objects, made in this order. They work on parsed values, so no value can alter the structure. */
export interface Transform {
  /** Merged into each object's own. */
  labels?: Record<string, string> | undefined;
  annotations?: Record<string, string> | undefined;
  /** For Deployments, StatefulSets, ReplicaSets, and whatever else has `spec.replicas`. */
  replicas?: number | undefined;
  /** Changes a private copy of each object in place. */
  edit?: ((object: ManifestObject) => void) | undefined;
}

export interface KustomizeEdits {
  /** Merged into the kustomization's own. */
  commonLabels?: Record<string, string> | undefined;
  commonAnnotations?: Record<string, string> | undefined;
  namespace?: string | undefined;
  namePrefix?: string | undefined;
  nameSuffix?: string | undefined;
  /** Further files or folders of the package, relative to the kustomization. */
  resources?: readonly string[] | undefined;
  /** Each replaces an earlier one of its name. */
  images?: readonly { name: string; newName?: string; newTag?: string; digest?: string }[] | undefined;
}

/** First come `files`, then the transform for all objects, and then `kustomize`. */
export interface Transforms extends Transform {
  /** By path within the folder or package. */
  files?: Record<string, Transform> | undefined;
  kustomize?: KustomizeEdits | undefined;
}

const SCALABLE = ["Deployment", "StatefulSet", "ReplicaSet"];

/** Copies of the manifests, with each transform made in turn. */
export function transformed(
  manifests: readonly Manifest[],
  transforms: readonly (Transform | undefined)[],
): Manifest[] {
  return manifests.map(({ object: original, origin }) => {
    const object = cloneJson(original as unknown as Json) as unknown as ManifestObject;
    for (const transform of transforms) if (transform) change(object, transform);
    return { object, origin };
  });
}

function change(object: ManifestObject, { labels, annotations, replicas, edit }: Transform): void {
  const { metadata, spec } = object;
  if (labels) metadata.labels = { ...metadata.labels, ...labels };
  if (annotations) metadata.annotations = { ...metadata.annotations, ...annotations };
  if (replicas !== undefined && isRecord(spec) && (SCALABLE.includes(object.kind) || "replicas" in spec)) {
    spec.replicas = replicas;
  }
  edit?.(object);
}

/** A transform for a file that is not there would otherwise do nothing, unnoticed. */
export function checkPaths({ files = {} }: Transforms, known: ReadonlyMap<string, unknown>): void {
  const unknown = Object.keys(files).find((path) => !known.has(path));
  if (unknown === undefined) return;
  throw new TerminalError(
    `A transform names the file "${unknown}", which is not among ${[...known.keys()].join(", ")}.`,
  );
}

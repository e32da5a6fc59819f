import { isKept, KEEP_ANNOTATION, refersTo, UNMARKED } from "../../kube/apply/ownership.ts";
import type { Kube } from "../../resource/kube.ts";
import { groupOf, type Kind, type KubeObject, keyOf, type Metadata } from "../../resource/object.ts";
import { type Child, HELM_POLICY_ANNOTATION, isCopy, NAME_ANNOTATION, OPERAND_LABEL } from "./children.ts";
import type { AnyOperand } from "../operand.ts";

type Described = Kind & { metadata: Pick<Metadata, "name" | "annotations"> };

/**
 * Deleting a Namespace deletes everything in it, and deleting a CRD deletes every object of its kind, whoever made
 * them.
 */
const KEPT_BY_DEFAULT = ["/Namespace", "apiextensions.k8s.io/CustomResourceDefinition"];

/** Whether a manifest, or a person who annotated the stored object, has asked for it to be kept. */
export function hasKeepPolicy(object: Described | undefined): boolean {
  return object?.metadata.annotations?.[HELM_POLICY_ANNOTATION]?.trim().toLowerCase() === "keep";
}

/**
 * Whether an object must outlive its resource. `operand` is undefined if a new release of the controller has dropped
 * it.
 */
export function shouldKeep(operand: AnyOperand | undefined, object: Described, resource: KubeObject): boolean {
  if (hasKeepPolicy(object)) return true;
  const { keep } = operand ?? {};
  const choice = typeof keep === "function" ? keep(object, resource) : keep;
  return choice ?? KEPT_BY_DEFAULT.includes(`${groupOf(object)}/${object.kind}`);
}

/**
 * The value of the keep annotation, which names the resource. It stays on a released object, so that the same resource
 * can adopt the object again.
 */
export function formatKeepAnnotation(resource: KubeObject): string {
  return `${resource.kind}.${groupOf(resource)}/${keyOf(resource.metadata)}`;
}

/**
 * Deletes an object that no operand wants any more. An object that is kept, or is someone's copy, is released instead:
 * it only loses our labels, annotations and owner reference.
 */
export async function deleteOrRelease(
  kube: Kube,
  resource: KubeObject,
  operand: AnyOperand | undefined,
  { kind, object }: Child,
): Promise<void> {
  const { name, namespace, ownerReferences = [], resourceVersion } = object.metadata;
  const copied = isCopy(object);
  if (!copied && !isKept(object.metadata) && !shouldKeep(operand, object, resource)) {
    // Foreground deletion makes a workload stay until its Pods are gone.
    await kube.delete(kind, name, namespace, { foreground: true });
    return;
  }
  const owner = { controller: "", kind: resource, metadata: resource.metadata };
  const { labels, annotations } = UNMARKED as Pick<Metadata, "labels" | "annotations">;
  const metadata = {
    // The patch replaces the whole list of owner references, so it must fail if the object has changed since it was
    // read.
    resourceVersion,
    ownerReferences: ownerReferences.filter((reference) => !refersTo(reference, owner)),
    labels: { ...labels, [OPERAND_LABEL]: null },
    annotations: {
      ...annotations,
      [NAME_ANNOTATION]: null,
      [KEEP_ANNOTATION]: copied ? null : formatKeepAnnotation(resource),
    },
  };
  await kube.patch(kind, name, { metadata }, namespace);
}

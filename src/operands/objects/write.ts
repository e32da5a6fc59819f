import { describeClaimant, findControllerRef, isKept, KEEP_ANNOTATION } from "../../kube/apply/ownership.ts";
import { type Draft, type Kind, type KubeObject, keyOf, type UnknownObject } from "../../resource/object.ts";
import type { TaskArgs } from "../../resource/task.ts";
import { belongsTo, formatNameAnnotation, NAME_ANNOTATION, OPERAND_LABEL } from "./children.ts";
import type { OperandNode } from "../graph.ts";
import { hasKeepPolicy, formatKeepAnnotation, shouldKeep } from "./keep.ts";
import type { DesiredObject } from "./desired.ts";

/** Writes one object of an operand, as its `update` says. `cached` is the child of that name, if there is one. */
export async function writeObject(
  node: OperandNode,
  kind: DesiredObject["kind"],
  draft: DesiredObject["draft"],
  cached: KubeObject | undefined,
  args: TaskArgs<KubeObject>,
): Promise<UnknownObject> {
  const { kube, resource } = args;
  const write = node.operand.update === "never" ? createOnce : apply;
  const isKeptByOperand = shouldKeep(
    node.operand,
    { ...draft, apiVersion: kind.apiVersion, kind: kind.kind },
    resource,
  );
  const writeWith = (keep: boolean): Promise<UnknownObject> =>
    write(node, kind, withMarks(node, draft, keep, resource), args);

  let stored = await writeWith(isKeptByOperand || hasKeepPolicy(cached));
  // Only the stored object shows whether a person set the keep policy, or whether it came from a manifest that no
  // longer has it.
  const keep = isKeptByOperand || hasKeepPolicy(stored);
  if (keep !== isKept(stored.metadata)) stored = await writeWith(keep);
  // An apply cannot remove an owner reference that another write left. `create` can, since it repairs the ownership of
  // an existing object.
  return keep && findControllerRef(stored) ? kube.create(kind, draft) : stored;
}

/** Adds the operand's label, and the name and keep annotations. */
function withMarks(
  { name }: OperandNode,
  draft: DesiredObject["draft"],
  keep: boolean,
  resource: KubeObject,
): DesiredObject["draft"] {
  const { [KEEP_ANNOTATION]: _copied, ...own } = draft.metadata.annotations ?? {};
  const annotations = {
    ...own,
    [NAME_ANNOTATION]: formatNameAnnotation(draft.metadata, resource),
    ...(keep && { [KEEP_ANNOTATION]: formatKeepAnnotation(resource) }),
  };
  return {
    ...draft,
    metadata: { ...draft.metadata, labels: { ...draft.metadata.labels, [OPERAND_LABEL]: name }, annotations },
  };
}

/** Whether this resource, or an earlier one of the same name, released the object, and nothing has claimed it since. */
function wasReleasedBy(resource: KubeObject, object: KubeObject | undefined): boolean {
  return (
    object?.metadata.annotations?.[KEEP_ANNOTATION] === formatKeepAnnotation(resource) && !describeClaimant(object)
  );
}

async function apply(
  { operand: { adopt, update } }: OperandNode,
  kind: DesiredObject["kind"],
  draft: Draft<UnknownObject>,
  { kube, resource }: TaskArgs<KubeObject>,
): Promise<UnknownObject> {
  const { name, namespace } = draft.metadata;
  const existing = typeof adopt === "function" && (await kube.get(kind, name, namespace));
  const mayAdopt = existing ? adopt(existing, resource) : adopt === true;
  // Recreating an object deletes it first, which must not happen to one that is kept.
  const recreate = update === "recreate" && !isKept(draft.metadata);
  try {
    return await kube.apply(kind, draft, { adopt: mayAdopt, recreate });
  } catch (error) {
    // The object is read only after a refusal, so the usual case costs no further request.
    if (!wasReleasedBy(resource, await kube.get(kind, name, namespace).catch(() => undefined))) throw error;
    return kube.apply(kind, draft, { adopt: true });
  }
}

/**
 * Implements `update: "never"`: creates the object if it is missing, and otherwise updates only our label and
 * annotations.
 */
async function createOnce(
  _node: OperandNode,
  kind: DesiredObject["kind"],
  draft: Draft<UnknownObject>,
  { kube, resource }: TaskArgs<KubeObject>,
): Promise<UnknownObject> {
  const { name, namespace, labels = {}, annotations = {} } = draft.metadata;
  let stored = await kube.create(kind, draft);
  if (wasReleasedBy(resource, stored)) {
    const marksOnly = {
      metadata: { name, namespace, annotations: { [KEEP_ANNOTATION]: formatKeepAnnotation(resource) } },
    };
    stored = await kube.apply(kind, marksOnly, { adopt: true });
  }
  if (!belongsTo(stored, resource)) {
    const whose = describeClaimant(stored) ? `belongs to ${describeClaimant(stored)}` : "exists and is not ours";
    throw new Error(`${kind.kind} ${keyOf(stored.metadata)} ${whose}. Choose another name, or remove it.`);
  }
  const marks = [NAME_ANNOTATION, KEEP_ANNOTATION];
  const isMarked =
    stored.metadata.labels?.[OPERAND_LABEL] === labels[OPERAND_LABEL] &&
    marks.every((key) => stored.metadata.annotations?.[key] === annotations[key]);
  if (isMarked) return stored;
  const metadata = {
    labels: { [OPERAND_LABEL]: labels[OPERAND_LABEL] },
    annotations: Object.fromEntries(marks.map((key) => [key, annotations[key] ?? null])),
  };
  await kube.patch(kind as Kind, name, { metadata }, namespace);
  // `create` adds or removes the owner reference of an existing object, as the keep annotation now requires.
  return kube.create(kind, draft);
}

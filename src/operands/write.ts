import { describeClaimant, findControllerRef, isKept, KEEP_ANNOTATION } from "../kube/apply/ownership.ts";
import { type Draft, type Kind, type KubeObject, keyOf, type UnknownObject } from "../resource/object.ts";
import type { TaskArgs } from "../resource/task.ts";
import { belongsTo, markedName, NAME_ANNOTATION, OPERAND_LABEL } from "./children.ts";
import type { Part } from "./graph.ts";
import { hasKeepPolicy, keeperName, shouldKeep } from "./keep.ts";
import type { Wanted } from "./wanted.ts";

/** Writes one object of an operand, as its `update` says. `cached` is the child of that name, if there is one. */
export async function writeObject(
  part: Part,
  kind: Wanted["kind"],
  draft: Wanted["draft"],
  cached: KubeObject | undefined,
  args: TaskArgs<KubeObject>,
): Promise<UnknownObject> {
  const { kube, resource } = args;
  const write = part.operand.update === "never" ? createOnce : apply;
  const isKeptByOperand = shouldKeep(
    part.operand,
    { ...draft, apiVersion: kind.apiVersion, kind: kind.kind },
    resource,
  );
  const writeWith = (keep: boolean): Promise<UnknownObject> =>
    write(part, kind, withMarks(part, draft, keep, resource), args);

  let stored = await writeWith(isKeptByOperand || hasKeepPolicy(cached));
  // Only the stored object shows whether the policy was a person's, or came from a manifest that has since lost it.
  const keep = isKeptByOperand || hasKeepPolicy(stored);
  if (keep !== isKept(stored.metadata)) stored = await writeWith(keep);
  // An apply cannot remove an owner reference that another write left, but `create` repairs the marks of what exists.
  return keep && findControllerRef(stored) ? kube.create(kind, draft) : stored;
}

function withMarks({ name }: Part, draft: Wanted["draft"], keep: boolean, resource: KubeObject): Wanted["draft"] {
  const { [KEEP_ANNOTATION]: _copied, ...own } = draft.metadata.annotations ?? {};
  const annotations = {
    ...own,
    [NAME_ANNOTATION]: markedName(draft.metadata, resource),
    ...(keep && { [KEEP_ANNOTATION]: keeperName(resource) }),
  };
  return {
    ...draft,
    metadata: { ...draft.metadata, labels: { ...draft.metadata.labels, [OPERAND_LABEL]: name }, annotations },
  };
}

/** Whether this resource, or an earlier one of its name, kept the object and let it go. */
function wasReleasedBy(resource: KubeObject, object: KubeObject | undefined): boolean {
  return object?.metadata.annotations?.[KEEP_ANNOTATION] === keeperName(resource) && !describeClaimant(object);
}

async function apply(
  { operand: { adopt, update } }: Part,
  kind: Wanted["kind"],
  draft: Draft<UnknownObject>,
  { kube, resource }: TaskArgs<KubeObject>,
): Promise<UnknownObject> {
  const { name, namespace } = draft.metadata;
  const existing = typeof adopt === "function" && (await kube.get(kind, name, namespace));
  const mayAdopt = existing ? adopt(existing, resource) : adopt === true;
  // To recreate an object is to delete it first.
  const recreate = update === "recreate" && !isKept(draft.metadata);
  try {
    return await kube.apply(kind, draft, { adopt: mayAdopt, recreate });
  } catch (error) {
    // Only a refusal calls for this read, so the usual case makes no further request.
    if (!wasReleasedBy(resource, await kube.get(kind, name, namespace).catch(() => undefined))) throw error;
    return kube.apply(kind, draft, { adopt: true });
  }
}

async function createOnce(
  _part: Part,
  kind: Wanted["kind"],
  draft: Draft<UnknownObject>,
  { kube, resource }: TaskArgs<KubeObject>,
): Promise<UnknownObject> {
  const { name, namespace, labels = {}, annotations = {} } = draft.metadata;
  let stored = await kube.create(kind, draft);
  if (wasReleasedBy(resource, stored)) {
    const marksOnly = { metadata: { name, namespace, annotations: { [KEEP_ANNOTATION]: keeperName(resource) } } };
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
  // This gives it an owner reference, or takes that away, as the keep annotation now says.
  return kube.create(kind, draft);
}

import { claimantOf } from "../kube/ownership.ts";
import { TerminalError } from "../resource/errors.ts";
import type { Dependents } from "../resource/kube.ts";
import { type Draft, isRecord, type Kind, type KubeObject, keyOf, type UnknownObject } from "../resource/object.ts";
import type { TaskArgs } from "../resource/task.ts";
import { belongsTo, childKey, OPERAND_LABEL } from "./children.ts";
import type { Part } from "./graph.ts";
import { inContext } from "./in-context.ts";

interface Wanted {
  kind: Kind<UnknownObject, Draft<UnknownObject>>;
  draft: Draft<UnknownObject>;
  /** The file and line that it came from. */
  origin: string | undefined;
}

/** Others may need these to exist. */
const FIRST = ["Namespace", "CustomResourceDefinition"];

/** Applies an operand's objects. Returns their keys, and whether any was written. */
export async function applyObjects(
  part: Part,
  args: TaskArgs<KubeObject>,
  dependents: Dependents,
): Promise<{ keys: string[]; changed: boolean }> {
  const keys: string[] = [];
  let changed = false;
  for (const wanted of await wantedBy(part, args)) {
    const { name, namespace } = wanted.draft.metadata;
    const before = dependents.get(wanted.kind, name, namespace);
    const stored = await inContext(wanted.origin, () => put(part, wanted, args));
    changed ||= stored.metadata.resourceVersion !== before?.metadata.resourceVersion;
    keys.push(childKey(stored, args.resource));
  }
  return { keys, changed };
}

/** All are checked before the first is applied. */
async function wantedBy(part: Part, args: TaskArgs<KubeObject>): Promise<Wanted[]> {
  const { objects, manifests, transform } = part.operand;
  const read = (await manifests?.build((await transform?.(args.resource, args)) ?? {}, args.signal)) ?? [];
  const made: unknown[] = objects ? [await objects(args.resource, args)].flat() : [];
  const all = [
    ...read.map(({ object, origin }) => identify(part, object, origin)),
    ...made.map((object) => identify(part, object, undefined)),
  ];
  const seen = new Map<string, Wanted>();
  for (const wanted of all) {
    const { name, namespace = args.resource.metadata.namespace } = wanted.draft.metadata;
    const what = `${wanted.kind.kind} ${keyOf({ name, namespace })}`;
    const twin = seen.get(`${wanted.kind.apiVersion} ${what}`);
    const origins = [twin?.origin, wanted.origin].filter(Boolean).join(" and ");
    if (twin) throw new TerminalError(`It has ${what} twice${origins && `, at ${origins}`}.`);
    seen.set(`${wanted.kind.apiVersion} ${what}`, wanted);
  }
  const goesFirst = ({ kind }: Wanted): number => Number(FIRST.includes(kind.kind));
  return all.sort((a, b) => goesFirst(b) - goesFirst(a));
}

function identify({ kinds, name }: Part, object: unknown, origin: string | undefined): Wanted {
  // Nothing is no empty list: a forgotten `return` must not have everything pruned.
  if (!isRecord(object) || !isRecord(object.metadata) || typeof object.metadata.name !== "string") {
    throw new TerminalError("Each of its objects needs a metadata.name. For no objects, return [].");
  }
  const { apiVersion, kind: kindName } = object;
  const [kind, other] = kinds.filter(
    (candidate) =>
      candidate.kind === (kindName ?? candidate.kind) && candidate.apiVersion === (apiVersion ?? candidate.apiVersion),
  );
  const draft = object as Draft<UnknownObject>;
  if (other) {
    throw new TerminalError(`It has several kinds, so "${draft.metadata.name}" needs an apiVersion and a kind.`);
  }
  if (!kind) {
    const what = [apiVersion, kindName].filter(Boolean).map(String).join(" ");
    throw new TerminalError(`"${draft.metadata.name}" is of the kind ${what}. Add that to the operand's kind.`);
  }
  const metadata = { ...draft.metadata, labels: { ...draft.metadata.labels, [OPERAND_LABEL]: name } };
  return { kind: kind as Wanted["kind"], draft: { ...draft, metadata }, origin };
}

async function put(part: Part, { kind, draft }: Wanted, { kube, resource }: TaskArgs<KubeObject>): Promise<KubeObject> {
  const { update, adopt } = part.operand;
  const { name, namespace } = draft.metadata;
  if (update !== "never") {
    const existing = typeof adopt === "function" && (await kube.get(kind, name, namespace));
    const mayAdopt = existing ? adopt(existing, resource) : adopt === true;
    return kube.apply(kind, draft, { adopt: mayAdopt, recreate: update === "recreate" });
  }
  const stored = await kube.create(kind, draft);
  if (!belongsTo(stored, resource)) {
    const whose = claimantOf(stored) ? `belongs to ${claimantOf(stored)}` : "exists and is not ours";
    throw new Error(`${kind.kind} ${keyOf(stored.metadata)} ${whose}. Choose another name, or remove it.`);
  }
  if (stored.metadata.labels?.[OPERAND_LABEL] === part.name) return stored;
  return kube.patch(kind as Kind, name, { metadata: { labels: { [OPERAND_LABEL]: part.name } } }, namespace);
}

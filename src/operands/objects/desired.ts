import { TerminalError } from "../../resource/errors.ts";
import { type Draft, isRecord, type Kind, type KubeObject, keyOf, type UnknownObject } from "../../resource/object.ts";
import type { TaskArgs } from "../../resource/task.ts";
import type { OperandNode } from "../graph.ts";

/** An object that an operand says should exist. */
export interface DesiredObject {
  kind: Kind<UnknownObject, Draft<UnknownObject>>;
  draft: Draft<UnknownObject>;
  /** The file and line that the object came from, if it is from a manifest. */
  origin: string | undefined;
}

/** These kinds are applied first, since other objects may need them. */
const APPLIED_FIRST = ["Namespace", "CustomResourceDefinition"];

/** Builds an operand's objects, in the order in which to apply them. All are checked before the first is applied. */
export async function buildObjects(node: OperandNode, args: TaskArgs<KubeObject>): Promise<DesiredObject[]> {
  const { objects, manifests, transform } = node.operand;
  const read = (await manifests?.build((await transform?.(args.resource, args)) ?? {}, args.signal)) ?? [];
  const made: unknown[] = objects ? [await objects(args.resource, args)].flat() : [];
  const all = [
    ...read.map(({ object, origin }) => toDesiredObject(node, object, origin)),
    ...made.map((object) => toDesiredObject(node, object, undefined)),
  ];
  const seen = new Map<string, DesiredObject>();
  for (const desired of all) {
    const { name, namespace = args.resource.metadata.namespace } = desired.draft.metadata;
    const what = `${desired.kind.kind} ${keyOf({ name, namespace })}`;
    const duplicate = seen.get(`${desired.kind.apiVersion} ${what}`);
    const origins = [duplicate?.origin, desired.origin].filter(Boolean).join(" and ");
    if (duplicate) throw new TerminalError(`It has ${what} twice${origins && `, at ${origins}`}.`);
    seen.set(`${desired.kind.apiVersion} ${what}`, desired);
  }
  const goesFirst = ({ kind }: DesiredObject): number => Number(APPLIED_FIRST.includes(kind.kind));
  return all.sort((a, b) => goesFirst(b) - goesFirst(a));
}

/** Checks an object, and finds its kind among the operand's. */
function toDesiredObject({ kinds }: OperandNode, object: unknown, origin: string | undefined): DesiredObject {
  // `undefined` does not count as an empty list, or a forgotten `return` would have everything pruned.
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
  return { kind: kind as DesiredObject["kind"], draft, origin };
}

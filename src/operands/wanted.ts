import { TerminalError } from "../resource/errors.ts";
import { type Draft, isRecord, type Kind, type KubeObject, keyOf, type UnknownObject } from "../resource/object.ts";
import type { TaskArgs } from "../resource/task.ts";
import type { Part } from "./graph.ts";

/** An object that an operand says should exist. */
export interface Wanted {
  kind: Kind<UnknownObject, Draft<UnknownObject>>;
  draft: Draft<UnknownObject>;
  /** The file and line that it came from. */
  origin: string | undefined;
}

/** Others may need these to exist. */
const FIRST = ["Namespace", "CustomResourceDefinition"];

/** An operand's objects, in the order to apply them. All are checked before the first is applied. */
export async function buildObjects(part: Part, args: TaskArgs<KubeObject>): Promise<Wanted[]> {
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

function identify({ kinds }: Part, object: unknown, origin: string | undefined): Wanted {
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
  return { kind: kind as Wanted["kind"], draft, origin };
}

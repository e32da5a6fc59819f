import { AwaitingDeletion, ChildFailed, shorten } from "./errors.ts";
import { type Draft, type Kind, type KubeObject, type ObjectName, type UnknownObject } from "./object.ts";
import { type OptionNames, refuseUnknownOptions } from "./options.ts";
import { findNotReadyReason, type NotReadyReason } from "./readiness.ts";
import type { TaskArgs, Work } from "./task.ts";

export interface ChildOptions<T> {
  /** Replaces the built-in rule. It returns `true` if the child is ready, and otherwise `false` or what the child lacks. */
  ready?(this: void, object: T): boolean | string;
  /** With `"delete"`, the child is deleted when the invoking state is left. By default it stays. */
  onExit?: "keep" | "delete";
  /** As for `kube.apply`: if the child cannot be changed in place, it is deleted and made anew. */
  recreate?: boolean;
  /** As for a task: with `"taken"`, nothing is applied while a change is held, and `onError` receives `Superseded`. */
  spec?: "latest" | "taken";
  /** As for a task, but `true` by default. Give `false` if building the child reaches outside the cluster. */
  clusterOnly?: boolean;
}

/** On a child with `onExit: "delete"`, this names the run that it belongs to. The runtime deletes it when that run is over. */
export const RUN_ANNOTATION = "kubactor.dev/delete-after-run";

const OPTIONS: OptionNames<ChildOptions<KubeObject>> = {
  ready: true,
  onExit: true,
  recreate: true,
  spec: true,
  clusterOnly: true,
};

const WAITING: unique symbol = Symbol.for("kubactor.waiting");

/** The result of an attempt whose child is not ready. The runtime makes another attempt when that child changes. */
export interface ChildWait {
  child: ObjectName;
  message: string;
}

export function findChildWait(result: unknown): ChildWait | undefined {
  return typeof result === "object" && result !== null ? (result as { [WAITING]?: ChildWait })[WAITING] : undefined;
}

/** The work of `Resource.child`. Each attempt applies the child, which takes no request if it is as wanted, and judges it. */
export function createChildWork(
  kind: Kind<UnknownObject>,
  build: (args: TaskArgs<KubeObject>, input: unknown) => Draft<UnknownObject> | Promise<Draft<UnknownObject>>,
  options: ChildOptions<KubeObject> = {},
): Work {
  if (typeof kind?.kind !== "string" || typeof build !== "function") {
    throw new Error("child needs a kind, such as Deployment, and a function that returns the object.");
  }
  refuseUnknownOptions(options, OPTIONS, `child(${kind.kind}, …)`);
  const { ready, onExit = "keep", recreate, spec, clusterOnly = true } = options;
  if (onExit !== "keep" && onExit !== "delete") {
    throw new Error(`The onExit of a child ${kind.kind} must be "keep" or "delete", not "${String(onExit)}".`);
  }
  const run = async (args: TaskArgs<KubeObject>, input: unknown): Promise<unknown> => {
    const { kube, runId } = args;
    const draft = await build(args, input);
    const { metadata } = draft;
    const annotations = { ...metadata.annotations, [RUN_ANNOTATION]: runId };
    const wanted = onExit === "delete" ? { ...draft, metadata: { ...metadata, annotations } } : draft;
    // A child that is still being deleted, such as the Job of an earlier visit, must not be taken for the new one.
    const existing = await kube.get(kind, metadata.name, metadata.namespace);
    const apply = (): Promise<UnknownObject | undefined> =>
      kube.apply(kind, wanted, { recreate }).catch((error: unknown) => {
        if (!(error instanceof AwaitingDeletion) || !existing) throw error;
        return undefined;
      });
    const applied = existing?.metadata.deletionTimestamp ? undefined : await apply();
    const live = (applied ?? existing) as UnknownObject;
    const lack = applied ? judge(applied, ready) : { why: "is being deleted, and will then be made anew" };
    if (!lack) return live;
    const message = `${kind.kind} ${live.metadata.name} ${lack.why.replace(/\.$/, "")}.`;
    if (lack.failed) throw new ChildFailed(message, lack.reason);
    const child = { name: live.metadata.name, namespace: live.metadata.namespace };
    return { [WAITING]: { child, message: shorten(args.secrets.redact(message)) } satisfies ChildWait };
  };
  return { type: "promise", options: { spec, clusterOnly }, child: { kind, onExit }, run };
}

/** The author's `ready` decides whether the child is ready. One that is not still fails if the built-in rule says so. */
function judge(live: KubeObject, ready: ChildOptions<KubeObject>["ready"]): NotReadyReason | undefined {
  const builtIn = findNotReadyReason(live);
  if (!ready) return builtIn;
  const answer = ready(live);
  if (answer === true) return undefined;
  return builtIn?.failed ? builtIn : { why: answer ? `is not ready: ${answer}` : "is not ready" };
}

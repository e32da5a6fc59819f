import type { Dependents, EventDraft } from "../resource/kube.ts";
import type { Draft, Kind, KubeObject, UnknownObject } from "../resource/object.ts";
import type { Again, TaskArgs } from "../resource/task.ts";
import type { Manifests } from "./manifests/read.ts";
import type { Transforms } from "./manifests/transform.ts";

type Awaitable<T> = T | Promise<T>;

/** Where an operand has several kinds, each object says which it is. */
type Marked<TKind> =
  TKind extends Kind<KubeObject, infer TDraft> ? TDraft & { apiVersion: string; kind: string } : never;

type Drafted<TKind> = TKind extends readonly (infer TEach)[]
  ? Marked<TEach>
  : TKind extends Kind<KubeObject, infer TDraft>
    ? TDraft
    : "an operand with objects needs a kind";

type Stored<TKind> = TKind extends readonly (infer TEach)[]
  ? Stored<TEach>
  : TKind extends Kind<infer TObject>
    ? TObject
    : UnknownObject;

/** An Event means that something was changed. With `again` the hook is called once more before the operand goes on. */
export type Outcome = EventDraft | Again | undefined | void;

/** One part of what a resource `T` stands for. Every hook must be safe to call again at any time. */
export interface Operand<T extends KubeObject = KubeObject, TKind = unknown, TName extends string = string> {
  /** Its region in the chart, and the value of its objects' label `kubactor.dev/operand`. */
  name: TName;
  /** These must be ready first, and are deleted later. If one of them is not wanted, neither is this. */
  requires?: readonly TName[];
  /** Like `requires`, except that one that is not wanted is passed over. */
  after?: readonly TName[];
  /** While this is false, the operand is deleted. It must be pure. */
  wanted?(this: void, resource: T, dependents: Dependents): boolean;

  /** The kind or kinds that it makes. They join the controller's `owns`. */
  kind?: TKind & (Kind | readonly Kind[]);
  /** What should exist. Whatever it no longer returns is pruned. */
  objects?(this: void, resource: T, args: TaskArgs<T>): Awaitable<Drafted<TKind> | Drafted<TKind>[]>;
  /** Objects from files, from `readManifests` or `readPackage`. */
  manifests?: Manifests;
  /** How the `manifests` are fitted to the resource. */
  transform?(this: void, resource: T, args: TaskArgs<T>): Awaitable<Transforms>;
  /** `"recreate"` replaces an object whose immutable field changes. `"never"` only creates what is missing. */
  update?: "apply" | "recreate" | "never";
  /** Whether to take over an object that exists, and that nothing else controls. */
  adopt?: boolean | ((this: void, existing: Stored<TKind>, resource: T) => boolean);
  /**
   * Whether its objects stay when they are no longer wanted, or the resource is deleted. By default, and where the
   * function returns `undefined`, only Namespaces and CRDs do. One with `helm.sh/resource-policy: keep` always does.
   */
  keep?:
    | boolean
    | ((
        this: void,
        object: Pick<KubeObject, "apiVersion" | "kind"> & Draft<KubeObject>,
        resource: T,
      ) => boolean | undefined);

  /** Any other work, done after the objects are applied. */
  ensure?(this: void, args: TaskArgs<T>): Awaitable<Outcome>;
  /** With `"always"`, an ensure or delete that changed something is repeated, until one changes nothing. */
  requeue?: "onError" | "always";
  /** Judges one object: `true`, or `false` or the reason, or `undefined` for the built-in rule. It must be pure. */
  ready?(this: void, object: Stored<TKind>, resource: T): boolean | string | undefined;
  /** A further test of readiness, once the objects pass: `true`, or `false` or the reason. It is polled. */
  check?(this: void, args: TaskArgs<T>): Awaitable<boolean | string>;
  /** Called each time that the operand is found ready, before anything that requires it starts. */
  postReady?(this: void, args: TaskArgs<T>): Awaitable<Outcome>;
  /** Undoes `ensure`, before the objects are deleted. It is also called if `ensure` never ran. */
  delete?(this: void, args: TaskArgs<T>): Awaitable<Outcome>;

  /** Milliseconds that it may take to become ready, before the resource shows `Stalled`. Ten minutes by default. */
  deadline?: number;
  /** Milliseconds between a failed `check` and the next ensure. Five seconds by default. */
  interval?: number;
  /** Milliseconds for one call of a hook, as for any task. */
  timeout?: number;
}

/**
 * A list of operands in which each one's kind types its objects, and only the list's names can be required.
 * The first branch is never taken. It is there for the names to be inferred from, which a mapped type does not allow.
 */
export type OperandList<T extends KubeObject, TKinds extends readonly unknown[], TName extends string> = [
  TName,
] extends [never]
  ? readonly { name: TName }[]
  : { [K in keyof TKinds]: Operand<NoInfer<T>, TKinds[K], NoInfer<TName>> };

/** An operand as the library sees it, whatever its types were. */
export type AnyOperand = Operand<KubeObject, Kind<UnknownObject, object> | Kind<UnknownObject, object>[]>;

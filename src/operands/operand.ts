import type { Dependents, EventDraft } from "../resource/kube.ts";
import type { Draft, Kind, KubeObject, UnknownObject } from "../resource/object.ts";
import type { Again, TaskArgs } from "../resource/task.ts";
import type { Manifests } from "./manifests/read.ts";
import type { Transforms } from "./manifests/transform.ts";

type Awaitable<T> = T | Promise<T>;

/** If an operand has several kinds, each of its objects must give its `apiVersion` and `kind`. */
type Marked<TKind> =
  TKind extends Kind<KubeObject, infer TDraft> ? TDraft & { apiVersion: string; kind: string } : never;

/** What `objects` returns for an operand's `kind`. */
type Drafted<TKind> = TKind extends readonly (infer TEach)[]
  ? Marked<TEach>
  : TKind extends Kind<KubeObject, infer TDraft>
    ? TDraft
    : "an operand with objects needs a kind";

/** An object of an operand's `kind`, as the server returns it. */
type Stored<TKind> = TKind extends readonly (infer TEach)[]
  ? Stored<TEach>
  : TKind extends Kind<infer TObject>
    ? TObject
    : UnknownObject;

/**
 * What a hook may return. An Event is recorded, and means that the hook changed something. With `again`, the hook is
 * called once more before the operand goes on.
 */
export type Outcome = EventDraft | Again | undefined | void;

/**
 * One part of what a resource `T` installs, such as its database. Every hook must be safe to call again at any time.
 */
export interface Operand<T extends KubeObject = KubeObject, TKind = unknown, TName extends string = string> {
  /** The name of the operand's region in the chart, and the value of its objects' label `kubactor.dev/operand`. */
  name: TName;
  /**
   * The operands that must be ready before this one starts, and that are deleted after it. If one of them is not
   * wanted, neither is this one.
   */
  requires?: readonly TName[];
  /** Like `requires`, except that an operand that is not wanted is ignored. */
  after?: readonly TName[];
  /** While this is false, the operand is deleted. It must be pure. */
  wanted?(this: void, resource: T, dependents: Dependents): boolean;

  /** The kind or kinds of the operand's objects. They are added to the controller's `owns`. */
  kind?: TKind & (Kind | readonly Kind[]);
  /** Returns the objects that should exist. An object that it no longer returns is pruned. */
  objects?(this: void, resource: T, args: TaskArgs<T>): Awaitable<Drafted<TKind> | Drafted<TKind>[]>;
  /** Objects from files, from `readManifests` or `readPackage`. */
  manifests?: Manifests;
  /** Returns the changes that adapt the `manifests` to the resource. */
  transform?(this: void, resource: T, args: TaskArgs<T>): Awaitable<Transforms>;
  /** `"recreate"` replaces an object whose immutable field changes. `"never"` only creates what is missing. */
  update?: "apply" | "recreate" | "never";
  /** Whether to take over an object that exists, and that nothing else controls. */
  adopt?: boolean | ((this: void, existing: Stored<TKind>, resource: T) => boolean);
  /**
   * Whether the operand's objects stay when they are no longer wanted, or when the resource is deleted. By default, and
   * where the function returns `undefined`, only Namespaces and CRDs stay. An object with the annotation
   * `helm.sh/resource-policy: keep` always stays.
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
  /**
   * Says whether one object is ready. It returns `true` if so, `false` or the reason if not, and `undefined` to use the
   * built-in rule. It must be pure.
   */
  ready?(this: void, object: Stored<TKind>, resource: T): boolean | string | undefined;
  /**
   * A further test of readiness, which is polled once the objects are ready. It returns `true`, or else `false` or the
   * reason.
   */
  check?(this: void, args: TaskArgs<T>): Awaitable<boolean | string>;
  /** Called each time that the operand is found ready, before anything that requires it starts. */
  postReady?(this: void, args: TaskArgs<T>): Awaitable<Outcome>;
  /** Undoes `ensure`, before the objects are deleted. It is also called if `ensure` never ran. */
  delete?(this: void, args: TaskArgs<T>): Awaitable<Outcome>;

  /**
   * Milliseconds that the operand may take to become ready, before the resource shows `Stalled`. Ten minutes by
   * default.
   */
  deadline?: number;
  /** Milliseconds between a failed `check` and the next ensure. Five seconds by default. */
  interval?: number;
  /** Milliseconds that one call of a hook may take, as for any task. */
  timeout?: number;
  /**
   * Whether its hooks read and change nothing but the cluster, as for any task. By default `objects` and `transform`
   * count as doing so, and the other hooks are as the controller declares.
   */
  clusterOnly?: boolean;
}

/**
 * A list of operands in which each one's `kind` gives the type of its objects, and only names in the list can be
 * required. The first branch is never taken. It lets TypeScript infer the names, which it cannot do from a mapped type.
 */
export type OperandList<T extends KubeObject, TKinds extends readonly unknown[], TName extends string> = [
  TName,
] extends [never]
  ? readonly { name: TName }[]
  : { [K in keyof TKinds]: Operand<NoInfer<T>, TKinds[K], NoInfer<TName>> };

/** An operand without its author's type arguments, as the library handles it. */
export type AnyOperand = Operand<KubeObject, Kind<UnknownObject, object> | Kind<UnknownObject, object>[]>;

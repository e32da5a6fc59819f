import type { KubeConfig } from "@kubernetes/client-node";
import type { Observable } from "rxjs";
import type { MessageOutcome } from "./mailbox.ts";
import type { Kind, KubeObject, LabelSelector, ObjectName } from "./object.ts";

export interface ListOptions {
  /** By default the resource's own; all of them for a cluster-scoped resource. `"*"` means all. */
  namespace?: string;
  selector?: LabelSelector;
}

/** A JSON merge patch: `null` removes a field, and an array is replaced whole. */
export type MergePatch<T> = T extends readonly unknown[]
  ? T
  : T extends object
    ? { [K in keyof T]?: MergePatch<T[K]> | null }
    : T;

/** How a watched object changed. `previous` is absent for a creation, and `current` for a deletion. */
export interface Change<T> {
  previous: T | undefined;
  current: T | undefined;
  /** `current`, or `previous` after a deletion. */
  object: T;
}

/** What a cache keeps of a kind. */
export interface CacheOptions<T> {
  /** Fetch and keep metadata alone. */
  metadataOnly?: boolean;
  /** Objects that fail this are not cached. One that stops passing counts as deleted. */
  filter?(this: void, object: T): boolean;
  /** Returns what to cache in place of the object. */
  trim?(this: void, object: T): T;
}

export interface DependentOptions<T> extends CacheOptions<T> {
  /** Which changes raise `dependents.changed`. All of them re-evaluate `always` and status. */
  when?(this: void, change: Change<T>): boolean;
}

/** Calls share a cache if they have the same query and the very same `filter` and `trim`. */
export interface WatchOptions<T> extends ListOptions, CacheOptions<T> {
  name?: string;
  /** Changes that fail this do not wake the resource at all. */
  concerns?(this: void, change: Change<T>): boolean;
}

/** Which objects `kube.changes` follows. It shares a cache as `kube.watch` does. */
export type ChangesOptions<T> = Omit<WatchOptions<T>, "concerns">;

/** The cached resources of the controller, for a watch's `map`. */
export interface Primaries<TPrimary> {
  get(name: string, namespace?: string): TPrimary | undefined;
  /** Those of one namespace, or all. With a selector, it takes time only for those that match. */
  list(namespace?: string, selector?: LabelSelector): TPrimary[];
}

/**
 * An object, or its name. With no namespace, it is in the namespace of the object that refers to it. `undefined` is
 * ignored.
 */
export type Named = string | ObjectName | KubeObject | undefined;

/** Objects that a controller depends on without owning them. It needs `refs`, `map` or a `name`. */
export interface Watch<T extends KubeObject, TPrimary> extends DependentOptions<T> {
  resource: Kind<T>;
  /** All namespaces by default. */
  namespace?: string;
  /** With no `refs` or `map`, every resource refers to this object. */
  name?: string;
  selector?: LabelSelector;
  /** Names the objects that a resource refers to, and whose changes therefore concern it. */
  refs?(this: void, resource: TPrimary): Iterable<Named>;
  /** Names the resources that a change concerns. `watched` reads what the controller's watches have cached. */
  map?(this: void, change: Change<T>, primaries: Primaries<TPrimary>, watched: Dependents): Iterable<Named>;
}

/** The cluster as a ServiceAccount of the resource's namespace may read it. */
export interface Reader {
  /** Asks the server. Rejects with an `ApiError` if there is no such object, or the account may not read it. */
  read<T extends KubeObject>(kind: Kind<T>, name: string): Promise<T>;
}

export interface SendOptions {
  /** The receiver's namespace. By default it is the sender's. */
  namespace?: string;
  /** Tells apart several commands of one type that one run gives to one receiver. */
  key?: string;
}

/** The data of a command, as an argument, followed by `TRest`. It may be left out only if its schema allows that. */
export type CommandArguments<TCommand, TType, TRest extends unknown[] = []> = TCommand extends {
  type: TType;
  data: infer TData;
}
  ? undefined extends TData
    ? [data?: TData, ...rest: Partial<TRest>]
    : [data: TData, ...rest: Partial<TRest>]
  : never;

/** A Kubernetes Event about the resource. */
export interface EventDraft {
  reason: string;
  message: string;
  type?: "Normal" | "Warning";
}

/**
 * The cluster as one task sees it. A namespace that is left out is the resource's own.
 * Every call fails once the task's signal is aborted.
 */
export interface Kube {
  /** Reads a cache where one has the answer, and the server otherwise. It sees this process's writes at once. */
  get<T extends KubeObject>(kind: Kind<T>, name: string, namespace?: string): Promise<T | undefined>;
  /** Sorted by namespace and name. */
  list<T extends KubeObject>(kind: Kind<T>, options?: ListOptions): Promise<T[]>;
  /**
   * Makes a child match `draft` by server-side apply, with no request if the cached child already does.
   * An object that is not ours is refused; `adopt` takes one that nothing else controls.
   * Changing an immutable field throws `TerminalError`; with `recreate` the child is deleted and made anew, if a dry run allows.
   * With `inherit`, the fields that a predecessor wrote become ours, so those that `draft` lacks are removed.
   */
  apply<T extends KubeObject, D>(
    kind: Kind<T, D>,
    draft: NoInfer<D>,
    options?: { adopt?: boolean; recreate?: boolean; inherit?: boolean },
  ): Promise<T>;
  /** Whether an object is a child of this resource, as `apply` and `delete` judge it. */
  isOurs(object: KubeObject): Promise<boolean>;
  /** Creates a child unless an object of its name exists, whoever made that. Returns what is stored. */
  create<T extends KubeObject, D>(kind: Kind<T, D>, draft: NoInfer<D>): Promise<T>;
  /** Merge-patches any object, ours or not. */
  patch<T extends KubeObject>(
    kind: Kind<T>,
    name: string,
    patch: NoInfer<MergePatch<T>>,
    namespace?: string,
  ): Promise<T>;
  /**
   * Deletes a child if it exists and is ours. Resolves to whether it is gone, which finalizers may delay.
   * With `foreground` it stays until its own children, such as Pods, are gone.
   */
  delete(kind: Kind, name: string, namespace?: string, options?: { foreground?: boolean }): Promise<boolean>;
  /** Deletes our children of this kind but those in `keep`: names, or objects such as `apply` returns. */
  prune(kind: Kind, options: { keep: Iterable<string | ObjectName | KubeObject> }): Promise<void>;
  /**
   * Makes this resource depend on the matching objects until it is gone or the process ends.
   * Resolves once they are cached, so read them afterwards.
   */
  watch<T extends KubeObject>(kind: Kind<T>, options?: WatchOptions<NoInfer<T>>): Promise<void>;
  /**
   * Streams the matching objects: first those that exist, as creations, and then each change. It fails if they cannot
   * be listed, and completes when the task's signal is aborted. Unlike `watch`, it does not make them dependents.
   */
  changes<T extends KubeObject>(kind: Kind<T>, options?: ChangesOptions<NoInfer<T>>): Observable<Change<T>>;
  /**
   * Writes objects that must outlive the resource. These methods neither set nor check an owner, so they change or
   * delete whichever object has the name.
   */
  readonly unowned: {
    apply<T extends KubeObject, D>(kind: Kind<T, D>, draft: NoInfer<D>): Promise<T>;
    create: Kube["create"];
    delete(kind: Kind, name: string, namespace?: string): Promise<boolean>;
  };
  /**
   * Gives another resource one of its commands, and waits until that is accepted or refused. Its kind must be in the
   * controller's `sends`. A call is decided exactly once: one with the same run, receiver, type and `key` gets the
   * first outcome.
   */
  send<TCommand extends { type: string }, TType extends TCommand["type"]>(
    kind: Kind & { readonly "~commands"?: TCommand },
    name: string,
    type: TType,
    ...rest: CommandArguments<TCommand, TType, [options: SendOptions]>
  ): Promise<MessageOutcome>;
  /** Reads with a ServiceAccount's rights in place of the controller's. It requests a token, which lasts an hour. */
  as(serviceAccount: string): Promise<Reader>;
  /**
   * Loads `@kubernetes/client-node`, and configures it to act as the controller, for logs, `exec` and subresources.
   * Each request takes the current credentials, and ends when the task's signal is aborted. It fails in a simulation.
   */
  clientConfig(): Promise<KubeConfig>;
  /** Records a Kubernetes Event in the background. Repeats are counted, and a flood is dropped. */
  event(event: EventDraft): void;
}

/** The cached children and watched objects, for guards and `status`. Its objects are frozen. */
export interface Dependents {
  get<T extends KubeObject>(kind: Kind<T>, name: string, namespace?: string): T | undefined;
  /** Sorted by namespace and name. */
  list<T extends KubeObject>(kind: Kind<T>, options?: ListOptions): T[];
}

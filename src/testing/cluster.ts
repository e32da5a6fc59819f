import type { SchedulerLike } from "rxjs";
import type { AnyActorLogic, AnyEventObject, InputFrom, PromiseActorLogic } from "xstate";
import type { CommandOutcome } from "../core/checkpoint/checkpoint.ts";
import type { Controller } from "../core/controller.ts";
import type { CommandArguments, EventDraft, ListOptions, MergePatch } from "../resource/kube.ts";
import type { Kind, KubeObject, Metadata, ObjectName } from "../resource/object.ts";
import type { Manifest } from "../resource/crd/admission-policy.ts";
import type { OptionNames } from "../resource/options.ts";
import type { AnyResource } from "../resource/resource.ts";
import type { Again, TaskArgs } from "../resource/task.ts";
import type { Operator } from "../runtime/operator.ts";
import type { StoredObject } from "./stored-object.ts";

type Exported = Controller | readonly Controller[] | Operator;

/** What is tested: the export of a controller's module, or a function that creates it anew for each process. */
export type Subject<TOutside = undefined> =
  Exported | ((given: { clock: SchedulerLike; outside: TOutside }) => Exported | Promise<Exported>);

export interface ClusterOptions {
  /** An operator's options, as its zod schema takes them. */
  options?: Record<string, unknown>;
  /** Further kinds to install: from `defineResource`, or as a CRD's manifest. */
  crds?: readonly (AnyResource | Manifest)[];
  /** How many real milliseconds to wait for real work. 10 s in a simulation, and 60 s on a control plane. */
  patience?: number;
  /** With `false`, no webhook validates a write. This shows what a controller does with a bad object that was stored. */
  webhooks?: boolean;
}

export const CLUSTER_OPTIONS: OptionNames<ClusterOptions> = {
  options: true,
  crds: true,
  patience: true,
  webhooks: true,
};

/** A test's steps. */
export type Scenario = (cluster: Cluster) => Promise<unknown>;

/** An object's name, in the cluster's own namespace unless it says otherwise. */
export type Name = string | ObjectName;

export interface Wait {
  /** How many milliseconds the clock may be advanced. An hour by default. */
  within?: number;
}

/** A function that a test runs in place of a task. */
export type Replacement<T extends KubeObject, TInput = unknown, TOutput = unknown> = (
  args: TaskArgs<T> & {
    /** Waits on the test's clock. */
    sleep(this: void, milliseconds: number): Promise<void>;
    /** Sends an event to the machine. It is for the replacement of a callback. */
    sendBack(this: void, event: AnyEventObject): void;
  },
  input: TInput,
) => TOutput;

type OutputOf<TLogic> = TLogic extends PromiseActorLogic<infer TOutput, infer _TInput> ? TOutput : unknown;
type InputOf<TLogic> = TLogic extends AnyActorLogic ? InputFrom<TLogic> : unknown;

/**
 * A task that waits for the test. The answer that the test gives also applies to later attempts, until the task is held
 * or replaced again.
 */
export interface Hold<TOutput = unknown> {
  /** Resolves once an attempt is waiting. */
  reached(wait?: Wait): Promise<void>;
  finish(output: TOutput): Promise<void>;
  fail(error: unknown): Promise<void>;
  /** Lets the task do what it would have done. */
  release(): Promise<void>;
}

export interface RecordedEvent extends Required<EventDraft> {
  count: number;
}

/**
 * Controllers that run against an API server, on a clock that only the test moves. Each method resolves once they have
 * settled, which means that nothing more would happen without a change from outside or the passing of time.
 */
export interface Cluster {
  readonly namespace: string;
  /** The controllers' time, in milliseconds since 1970. */
  now(): number;

  create<TDraft>(
    kind: Kind<KubeObject, TDraft>,
    draft: NoInfer<TDraft> & { metadata: ObjectName & Pick<Metadata, "ownerReferences"> },
  ): Promise<void>;
  /** Applies a merge patch. Its `status` is written last, through the subresource. */
  edit<T extends KubeObject>(kind: Kind<T>, name: Name, patch: NoInfer<MergePatch<T>>): Promise<void>;
  /** Asks for deletion, which finalizers may delay. */
  delete(kind: Kind, name: Name): Promise<void>;
  /** Sends a command as `kubactor send` does. A refusal is an outcome, not an error. */
  send<TCommand extends { type: string }, TType extends TCommand["type"]>(
    kind: Kind & { readonly "~commands"?: TCommand },
    name: Name,
    type: TType,
    ...data: CommandArguments<TCommand, TType>
  ): Promise<Pick<CommandOutcome, "outcome" | "reason">>;

  /** Moves the clock, and settles at each timer on the way. */
  advance(milliseconds: number): Promise<void>;
  /** Advances until the object is in a state, named by its key, path or phase, or until it exists and passes a test. */
  until<T extends KubeObject>(
    kind: Kind<T>,
    name: Name,
    goal: string | ((object: StoredObject<T>) => unknown),
    wait?: Wait,
  ): Promise<StoredObject<T>>;
  untilGone(kind: Kind, name: Name, wait?: Wait): Promise<void>;

  get<T extends KubeObject>(kind: Kind<T>, name: Name): Promise<StoredObject<T> | undefined>;
  list<T extends KubeObject>(kind: Kind<T>, options?: ListOptions): Promise<StoredObject<T>[]>;
  /** The Kubernetes Events about objects of this name. */
  events(kind: Kind, name: Name): Promise<RecordedEvent[]>;
  /** Returns the states that machines of this name have entered, whether or not they were stored. */
  path(kind: Kind, name: Name): Promise<string[]>;
  /** Returns everything that has happened, as text for a person to read. */
  trace(): string;

  /**
   * Runs `run` in place of a task, callback or observable. Give the task by its name in the chart, or as the task
   * itself.
   */
  replace<T extends KubeObject, TTask extends string | AnyActorLogic>(
    kind: Kind<T>,
    task: TTask,
    run: NoInfer<Replacement<T, InputOf<TTask>, OutputOf<TTask> | Again | Promise<OutputOf<TTask> | Again>>>,
  ): void;
  /** Makes the attempts of a task wait for the test, from now on. */
  hold<TTask extends string | AnyActorLogic>(kind: Kind, task: TTask): Hold<OutputOf<TTask>>;

  /** Shuts the controllers down, which aborts their tasks, and starts them again after `meanwhile`. */
  restart(meanwhile?: () => Promise<unknown>): Promise<void>;
  /**
   * Works like `restart`, but as after `kill -9`. No task is aborted, and whatever a task then returns or does through
   * `kube` has no effect.
   */
  crash(meanwhile?: () => Promise<unknown>): Promise<void>;

  /** Runs a scenario and then stops. Whatever it throws gets the trace added. */
  play(scenario: (cluster: this) => Promise<unknown>): Promise<void>;
  /** Ends the controllers, and aborts what they still run. Safe to call twice. */
  stop(): Promise<void>;
}

import type { Logger } from "pino";
import { type AnyEventObject, fromPromise, type Subscribable } from "xstate";
import type { CronSchedule } from "./formats/cron.ts";
import type { PermitOptions } from "./permit.ts";
import type { Kube } from "./kube.ts";
import type { Kind, KubeObject } from "./object.ts";
import type { Redactor } from "./redaction/redactor.ts";

/** The first argument of a task, a callback or an observable. */
export interface TaskArgs<T extends KubeObject> {
  /** The latest version of the resource, even while a change is held. Destructuring fixes it at that moment. */
  readonly resource: T;
  readonly kube: Kube;
  /** Aborted when the machine leaves the state, the timeout passes, or the process stops. */
  readonly signal: AbortSignal;
  readonly log: Logger;
  /** Knows the Secret values that have passed through this resource's `kube` and dependents. `add` names others. */
  readonly secrets: Redactor;
  /** The same across retries and restarts, unless the state is tagged `idempotent`: the idempotency key of one run. */
  readonly runId: string;
  /** Whether the run was found in a checkpoint, so that an earlier process may have begun it. */
  readonly resumed: boolean;
}

/** The options of a task, a callback and an observable. `TValue` is what it returns, sends or emits. */
export interface WorkOptions<TValue = unknown, TInput = never> {
  /**
   * Declares that it reads and changes nothing but the cluster, through `kube`. By default it is as its controller
   * declares. `inspect --simulate` runs only such work.
   */
  clusterOnly?: boolean | undefined;
  /** Values by name, or a function that makes them from the input, for `inspect --simulate` to offer. */
  examples?: Record<string, TValue> | ((input: TInput) => Record<string, TValue>) | undefined;
}

export interface TaskOptions<TOutput = unknown, TInput = never> extends WorkOptions<TOutput, TInput> {
  /** Milliseconds for one attempt. Ten minutes by default; `Infinity` for no limit. */
  timeout?: number;
  /** With `"fail"` the task is never retried, and after a crash its `onError` receives `Interrupted`. */
  resume?: "retry" | "fail";
  /** With `"taken"` the task does not start while a change is held: its `onError` receives `Superseded`. */
  spec?: "latest" | "taken";
}

const AGAIN: unique symbol = Symbol.for("kubactor.again");

export interface Again {
  readonly [AGAIN]: number;
}

/** Returned by a task that wants to be run again in `delay` milliseconds, without leaving its state or failing. */
export function again(delay: number): Again {
  if (!(Number.isFinite(delay) && delay >= 0)) throw new Error(`again() needs a delay in milliseconds, not ${delay}.`);
  return { [AGAIN]: delay };
}

/** The delay that a task's result asks for, if it came from `again`. */
export function findAgainDelay(result: unknown): number | undefined {
  return typeof result === "object" && result !== null ? (result as Partial<Again>)[AGAIN] : undefined;
}

export type CleanUp = (() => void | Promise<void>) | void;

/** What a state invokes, as the runtime runs it. */
export type Work =
  | {
      type: "promise";
      options: TaskOptions;
      /** Set on the work of `Resource.child`. */
      child?: { kind: Kind; onExit: "keep" | "delete" };
      /** Set by `Resource.permit` and `Resource.schedule`. The runtime waits for these itself, and never calls `run`. */
      permit?: PermitOptions;
      schedule?: (resource: KubeObject) => CronSchedule | undefined;
      run(args: TaskArgs<KubeObject>, input: unknown): unknown;
    }
  | {
      type: "callback";
      options?: WorkOptions | undefined;
      run(
        args: TaskArgs<KubeObject>,
        input: unknown,
        send: (event: AnyEventObject) => void,
      ): CleanUp | Promise<CleanUp>;
    }
  | {
      type: "observable";
      options?: WorkOptions | undefined;
      /** Whether its values are events for the machine, or snapshots for `onSnapshot`. */
      emits: "events" | "snapshots";
      run(args: TaskArgs<KubeObject>, input: unknown): Subscribable<unknown>;
    };

const WORK: unique symbol = Symbol.for("kubactor.work");

/** Wraps work as XState actor logic, so that `setup` and `provide` accept it. Only the runtime can run it. */
export function asLogic<TLogic>(work: Work): TLogic {
  const placeholder = fromPromise(() => Promise.reject(new Error("A task runs only inside a kubactor controller.")));
  return Object.assign(placeholder, { [WORK]: work }) as TLogic;
}

export function findOwnWork(logic: object): Work | undefined {
  return (logic as { [WORK]?: Work })[WORK];
}

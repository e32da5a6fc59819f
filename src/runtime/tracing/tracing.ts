import type { Task } from "../../core/chart/chart.ts";
import type { MachinePath } from "../../core/checkpoint/machine-tree.ts";
import type { Progress } from "../../core/checkpoint/progress.ts";
import type { CompiledController } from "../../core/controller.ts";
import type { ResourceView } from "../../core/step/observe.ts";
import type { Step } from "../../core/step/step.ts";
import type { Connection } from "../../kube/transport/connection.ts";
import type { KubeObject } from "../../resource/object.ts";
import type { Redactor } from "../../resource/redaction/redactor.ts";

// The rest of the runtime knows tracing only by these types. What implements them is loaded only if tracing is on.

/** The tracing of one process. */
export interface Tracing {
  /** Returns a connection that makes a span of each request of a reconcile or a task. */
  traceRequests(connection: Connection): Connection;
  traceActor(controller: CompiledController, actor: TracedActor, now: () => number): ActorTracing;
  /** Sends the spans that are left, and waits only briefly for the collector. It never rejects. */
  shutDown(): Promise<void>;
}

export interface TracedActor {
  readonly secrets: Redactor;
  object(): KubeObject;
}

/** The fields by which a log line is found from a span. */
export interface TraceLogFields {
  trace_id: string;
  span_id: string;
}

/** The spans of one actor. Nothing here causes a write: the trace is stored by the writes that are made anyway. */
export interface ActorTracing {
  readonly logFields: TraceLogFields | undefined;
  /** Carries on with the trace of a stored checkpoint, which is given as it was found. */
  adopt(checkpoint: unknown): void;
  /** Runs a reconcile, so that its requests belong to the actor's trace. */
  traceReconcile(reconcile: () => Promise<void>): Promise<void>;
  /** Works out what a step does to the trace. Like the step, that has no effect until it is committed. */
  plan(step: Step, before: Progress | undefined, view: ResourceView): TracePlan;
  startAttempt(run: { path: MachinePath; task: Task; runId: string }, resumed: boolean): AttemptSpan;
  /** Ends every span, except those of `checkpoint`, which another process will end. */
  stop(checkpoint: unknown): void;
}

export interface TracePlan {
  /** What to store as `trace` in the step's checkpoint. */
  readonly stored: object | undefined;
  commit(): void;
}

/** The span of one attempt of a task. */
export interface AttemptSpan {
  /** The W3C name of the span, by which a child or the receiver of a message continues the trace. */
  readonly traceparent: string;
  readonly logFields: TraceLogFields;
  /** The requests that follow from `action` get spans beneath this one. */
  run<T>(action: () => T): T;
  /** Only the first call counts. */
  end(outcome: { type: string; error?: unknown }): void;
}

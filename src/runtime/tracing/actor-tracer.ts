import type { AsyncLocalStorage } from "node:async_hooks";
import type { SpanContext } from "@opentelemetry/api";
import { pathOf } from "../../core/chart/state-nodes.ts";
import { qualify } from "../../core/checkpoint/machine-tree.ts";
import type { Progress } from "../../core/checkpoint/progress.ts";
import type { CompiledController } from "../../core/controller.ts";
import type { ResourceView } from "../../core/step/observe.ts";
import type { Step } from "../../core/step/step.ts";
import { ActorSpans, toSpanContext } from "./actor-spans.ts";
import type { RequestScope } from "./requests.ts";
import { createSpanIds, formatTraceparent, type SpanFactory, type SpanIds } from "./span-factory.ts";
import { findStateSpan, StateSpans } from "./state-spans.ts";
import { describeStep, findSettlement } from "./step-facts.ts";
import { type RootSpan, readTrace, type StateSpan, type StoredTrace } from "./stored-trace.ts";
import type { ActorTracing, AttemptSpan, TracedActor, TraceLogFields, TracePlan } from "./tracing.ts";

/** After this long, further work goes into a new trace. Otherwise a machine that never settles would have an endless one. */
const LONGEST_TRACE = 3_600_000;

interface TracerContext {
  controller: CompiledController;
  spans: SpanFactory;
  scopes: AsyncLocalStorage<RequestScope>;
  now(this: void): number;
}

/** A span that is over, and has yet to be sent. */
interface EndedSpan {
  id: string;
  send(): void;
}

/**
 * Keeps one actor's trace. It begins with a transition, and ends when the machine settles. It is cut short, and linked
 * from the next one, if another actor causes a transition or if it has grown too old.
 */
export class ActorTracer implements ActorTracing {
  readonly #context: TracerContext;
  readonly #actor: TracedActor;
  readonly #spans: ActorSpans;
  #trace: StoredTrace = {};
  /** These wait while a write is deferred, since after a restart the stored checkpoint would end them a second time. */
  #unsent: EndedSpan[] = [];
  /** The ids for the next root span. A step that is repeated after a failed write thus stays in the same trace. */
  #nextIds: SpanIds | undefined;
  /** Set during a reconcile. */
  #scope: RequestScope | undefined;

  constructor(context: TracerContext, actor: TracedActor) {
    this.#context = context;
    this.#actor = actor;
    this.#spans = new ActorSpans(context.spans, context.controller, actor);
  }

  get logFields(): TraceLogFields | undefined {
    const span = this.#scope?.parent ?? this.#findCurrentRoot();
    return span && toLogFields(span);
  }

  adopt(checkpoint: unknown): void {
    this.stop(checkpoint);
    this.#trace = readTrace(checkpoint);
  }

  async traceReconcile(reconcile: () => Promise<void>): Promise<void> {
    const scope = (this.#scope = this.#createScope(this.#findCurrentRoot(), Infinity));
    try {
      await this.#context.scopes.run(scope, reconcile);
    } finally {
      scope.parent = undefined;
      this.#scope = undefined;
    }
  }

  plan(step: Step, before: Progress | undefined, view: ResourceView): TracePlan {
    const { chart } = this.#context.controller;
    const now = this.#context.now();
    const { checkpoint } = step.progress;
    const { transitions, commands, cause, taken } = describeStep(step, before, view, this.#trace.taken);
    const [first] = transitions;
    const ended: EndedSpan[] = [];
    let { root, states } = this.#trace;

    const begins = first && (!root || cause !== undefined || now - root.since >= LONGEST_TRACE);
    if (begins) {
      ended.push(...this.#endAll({ root, states }, "continued", now));
      root = this.#createRoot({ event: first.entry.event, since: now, parent: cause, follows: root?.traceparent });
      states = [];
    }
    const stepRoot = root;
    if (root && checkpoint && (first || step.result !== "unchanged")) {
      const spans = new StateSpans({ chart, checkpoint, now }, toSpanContext(root).spanId, states);
      // The states of a child machine need the spans of those above them.
      if (begins && first.type === "child transition" && before?.checkpoint) spans.match(before.checkpoint);
      for (const transition of transitions) spans.follow(transition);
      spans.match(checkpoint);
      ended.push(...this.#endStates(root, spans.ended, now));
      states = spans.open;
      const settlement = findSettlement(chart, checkpoint);
      if (settlement) {
        ended.push(...this.#endAll({ root, states }, settlement, undefined));
        [root, states] = [undefined, undefined];
      }
    }

    const isCurrent = stepRoot && now - stepRoot.since < LONGEST_TRACE;
    if (this.#scope) this.#scope.parent = isCurrent ? toSpanContext(stepRoot) : undefined;
    const next = { root, states, taken };
    return {
      stored: (root ?? taken) ? next : undefined,
      commit: () => {
        this.#trace = next;
        if (begins) this.#nextIds = undefined;
        for (const command of commands) this.#spans.sendCommand(command, isCurrent ? stepRoot : undefined);
        this.#unsent.push(...ended);
        if (step.result !== "deferred") for (const span of this.#unsent.splice(0)) span.send();
      },
    };
  }

  startAttempt(...[{ path, task, runId }, resumed]: Parameters<ActorTracing["startAttempt"]>): AttemptSpan {
    const { now, scopes } = this.#context;
    const { root, states = [] } = this.#trace;
    const place =
      root && this.#findCurrentRoot()
        ? { parent: toSpanContext(root, findStateSpan(states, path, pathOf(task.node))?.id) }
        : { follows: root && toSpanContext(root) };
    const span = this.#spans.startAttempt({ name: qualify(path, task.name), runId, resumed }, place, now());
    // A callback or an observable may run for ever.
    const scope = this.#createScope(
      span.spanContext(),
      task.work.type === "promise" ? Infinity : now() + LONGEST_TRACE,
    );
    return {
      traceparent: formatTraceparent(span.spanContext()),
      logFields: toLogFields(span.spanContext()),
      run: (action) => scopes.run(scope, action),
      end: ({ type, error }) => {
        if (!scope.parent) return;
        scope.parent = undefined;
        if (type === "failed") this.#spans.setError(span, error);
        span.setAttribute("kubactor.outcome", type).end(new Date(now()));
      },
    };
  }

  stop(checkpoint: unknown): void {
    const { root, states = [] } = readTrace(checkpoint);
    const stored = new Set([root && toSpanContext(root).spanId, ...states.map(({ id }) => id)]);
    const ended = [...this.#unsent.splice(0), ...this.#endAll(this.#trace, "stopped", undefined)];
    for (const span of ended) if (!stored.has(span.id)) span.send();
    this.#trace = {};
  }

  /** The root span, unless it is too old to take further spans. */
  #findCurrentRoot(): SpanContext | undefined {
    const { root } = this.#trace;
    return root && this.#context.now() - root.since < LONGEST_TRACE ? toSpanContext(root) : undefined;
  }

  #createRoot(root: Omit<RootSpan, "traceparent">): RootSpan {
    // This span is never ended. It is started only to have the sampler decide on the trace.
    const span = this.#spans.startRoot(root, (this.#nextIds ??= createSpanIds()));
    return { ...root, traceparent: formatTraceparent(span.spanContext()) };
  }

  #createScope(parent: SpanContext | undefined, until: number): RequestScope {
    return { parent, until, secrets: this.#actor.secrets, now: this.#context.now };
  }

  /** With no `end`, the spans end when they are sent, and so cover the write of their last step. */
  #endAll({ root, states = [] }: StoredTrace, outcome: string, end: number | undefined): EndedSpan[] {
    if (!root) return [];
    const send = (): void => this.#spans.sendRoot(root, outcome, end ?? this.#context.now());
    return [...this.#endStates(root, states, end), { id: toSpanContext(root).spanId, send }];
  }

  #endStates(root: RootSpan, states: readonly StateSpan[], end: number | undefined): EndedSpan[] {
    return states.map((span) => ({
      id: span.id,
      send: () => this.#spans.sendState(root, span, end ?? this.#context.now()),
    }));
  }
}

function toLogFields({ traceId, spanId }: SpanContext): TraceLogFields {
  return { trace_id: traceId, span_id: spanId };
}

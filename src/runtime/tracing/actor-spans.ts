import { type Attributes, type Span, type SpanContext, SpanKind, SpanStatusCode } from "@opentelemetry/api";
import { qualify } from "../../core/checkpoint/machine-tree.ts";
import type { CompiledController } from "../../core/controller.ts";
import { messageOf, shorten } from "../../resource/errors.ts";
import { parseTraceparent, type SpanFactory, type SpanIds } from "./span-factory.ts";
import type { DecidedCommand } from "./step-facts.ts";
import type { RootSpan, StateSpan } from "./stored-trace.ts";
import type { TracedActor } from "./tracing.ts";

/** The context of a root span, or of the span in its trace that has `spanId`. */
export function toSpanContext({ traceparent }: RootSpan, spanId?: string): SpanContext {
  const root = parseTraceparent(traceparent) as SpanContext;
  return spanId ? { ...root, spanId } : root;
}

/** Gives the spans of one actor their names and attributes. All text that does not come from the chart is redacted here. */
export class ActorSpans {
  readonly #factory: SpanFactory;
  readonly #controller: CompiledController;
  readonly #actor: TracedActor;

  constructor(factory: SpanFactory, controller: CompiledController, actor: TracedActor) {
    this.#factory = factory;
    this.#controller = controller;
    this.#actor = actor;
  }

  startRoot({ event, since, parent, follows }: Omit<RootSpan, "traceparent">, ids: SpanIds): Span {
    const previous = parseTraceparent(follows);
    const options = {
      startTime: new Date(since),
      attributes: this.#describeObject(),
      links: previous ? [{ context: previous }] : [],
    };
    const cause = parseTraceparent(parent);
    const name = `${this.#controller.resource.kind} ${event}`;
    return this.#factory.start(name, cause && { ...cause, isRemote: true }, options, ids);
  }

  sendRoot(root: RootSpan, outcome: string, end: number): void {
    const span = this.startRoot(root, toSpanContext(root)).setAttribute("kubactor.outcome", outcome);
    if (outcome === "stalled") span.setStatus({ code: SpanStatusCode.ERROR });
    span.end(new Date(end));
  }

  sendState(root: RootSpan, { machine, state, id, parentId, since }: StateSpan, end: number): void {
    const name = qualify(machine === undefined ? [] : [machine], state);
    const options = { startTime: new Date(since), attributes: { ...this.#describeObject(), "kubactor.state": name } };
    this.#factory.start(name, toSpanContext(root, parentId), options, toSpanContext(root, id)).end(new Date(end));
  }

  /** A message is decided beneath its sender's span, and any other command beneath `root`. */
  sendCommand(command: DecidedCommand, root: RootSpan | undefined): void {
    const { type, at, outcome, reason, traceparent } = command;
    const sender = parseTraceparent(traceparent);
    const parent = sender ? { ...sender, isRemote: true } : root && toSpanContext(root);
    const attributes = { ...this.#describeObject(), "kubactor.outcome": outcome };
    const name = Object.hasOwn(this.#controller.commands, type) ? `command ${type}` : "command";
    const span = this.#factory.start(name, parent, { kind: SpanKind.CONSUMER, startTime: new Date(at), attributes });
    if (outcome === "refused") this.setError(span, reason);
    span.end(new Date(at));
  }

  startAttempt(
    { name, runId, resumed }: { name: string; runId: string; resumed: boolean },
    place: { parent?: SpanContext | undefined; follows?: SpanContext | undefined },
    now: number,
  ): Span {
    return this.#factory.start(`task ${name}`, place.parent, {
      startTime: new Date(now),
      attributes: {
        ...this.#describeObject(),
        "kubactor.task": name,
        "kubactor.run_id": runId,
        "kubactor.resumed": resumed,
      },
      links: place.follows ? [{ context: place.follows }] : [],
    });
  }

  setError(span: Span, error: unknown): void {
    span.setStatus({ code: SpanStatusCode.ERROR, message: shorten(this.#actor.secrets.redact(messageOf(error))) });
  }

  #describeObject(): Attributes {
    const { name, namespace, uid } = this.#actor.object().metadata;
    return {
      "kubactor.controller": this.#controller.name,
      "kubactor.kind": this.#controller.resource.kind,
      "kubactor.name": name,
      "kubactor.uid": uid,
      "k8s.namespace.name": namespace,
    };
  }
}

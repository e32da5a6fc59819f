import { ROOT_CONTEXT, type Span, type SpanContext, type SpanOptions, type Tracer, trace } from "@opentelemetry/api";
import { parseTraceParent } from "@opentelemetry/core";
import { type IdGenerator, RandomIdGenerator } from "@opentelemetry/sdk-trace-base";

export type SpanIds = Pick<SpanContext, "traceId" | "spanId">;

const RANDOM: IdGenerator = new RandomIdGenerator();

export function createSpanIds(): SpanIds {
  return { traceId: RANDOM.generateTraceId(), spanId: createSpanId() };
}

export function createSpanId(): string {
  return RANDOM.generateSpanId();
}

export function formatTraceparent({ traceId, spanId, traceFlags }: SpanContext): string {
  return `00-${traceId}-${spanId}-${traceFlags.toString(16).padStart(2, "0")}`;
}

/** Returns undefined for anything but a valid W3C `traceparent`. */
export function parseTraceparent(text: unknown): SpanContext | undefined {
  return (typeof text === "string" && parseTraceParent(text)) || undefined;
}

/** The SDK takes ids only from its generator. This one lets a span have the id that an earlier process gave it. */
export class PresetIdGenerator implements IdGenerator {
  preset: SpanIds | undefined;

  generateTraceId(): string {
    return this.preset?.traceId ?? RANDOM.generateTraceId();
  }

  generateSpanId(): string {
    return this.preset?.spanId ?? RANDOM.generateSpanId();
  }
}

/** Starts spans under a parent that is given, and never under one that happens to be active. */
export class SpanFactory {
  readonly #tracer: Tracer;
  readonly #generator: PresetIdGenerator;

  constructor(tracer: Tracer, generator: PresetIdGenerator) {
    this.#tracer = tracer;
    this.#generator = generator;
  }

  /** A span that is never ended is never sent, and holds no resources. */
  start(name: string, parent: SpanContext | undefined, options: SpanOptions, ids?: SpanIds): Span {
    this.#generator.preset = ids;
    return this.#tracer.startSpan(name, options, parent ? trace.setSpanContext(ROOT_CONTEXT, parent) : ROOT_CONTEXT);
  }
}

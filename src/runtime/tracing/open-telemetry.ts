import { AsyncLocalStorage } from "node:async_hooks";
import { ExportResultCode } from "@opentelemetry/core";
import { OTLPTraceExporter as JsonExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { OTLPTraceExporter as ProtobufExporter } from "@opentelemetry/exporter-trace-otlp-proto";
import { defaultResource, detectResources, envDetector, resourceFromAttributes } from "@opentelemetry/resources";
import {
  BasicTracerProvider,
  BatchSpanProcessor,
  ConsoleSpanExporter,
  type SpanExporter,
} from "@opentelemetry/sdk-trace-base";
import type { Logger } from "pino";
import { orAbort, realEnvironment } from "../../kube/time.ts";
import { messageOf } from "../../resource/errors.ts";
import { DedupLogger } from "../observability/dedup-logger.ts";
import { ActorTracer } from "./actor-tracer.ts";
import { type RequestScope, traceRequests } from "./requests.ts";
import type { ExporterName } from "./settings.ts";
import { PresetIdGenerator, SpanFactory } from "./span-factory.ts";
import type { Tracing } from "./tracing.ts";

/** How long a process that shuts down waits for the collector. */
const FLUSH_GRACE = 2000;

const EXPORTERS: Record<ExporterName, new () => SpanExporter> = {
  "http/protobuf": ProtobufExporter,
  "http/json": JsonExporter,
  console: ConsoleSpanExporter,
};

/** Sets up OpenTelemetry's SDK. It registers nothing globally, so an operator may have an SDK of its own beside it. */
export function createTracing(exporters: readonly ExporterName[], log: Logger): Tracing {
  const dedupLog = new DedupLogger(log, realEnvironment().clock);
  const idGenerator = new PresetIdGenerator();
  const provider = new BasicTracerProvider({
    idGenerator,
    resource: defaultResource()
      .merge(resourceFromAttributes({ "service.name": "kubactor" }))
      .merge(detectResources({ detectors: [envDetector] })),
    spanProcessors: exporters.map((name) => new BatchSpanProcessor(logFailures(new EXPORTERS[name](), name, dedupLog))),
  });
  const spans = new SpanFactory(provider.getTracer("kubactor"), idGenerator);
  const scopes = new AsyncLocalStorage<RequestScope>();
  return {
    traceRequests: (connection) => traceRequests(connection, spans, scopes),
    traceActor: (controller, actor, now) => new ActorTracer({ controller, spans, scopes, now }, actor),
    shutDown: () => orAbort(provider.shutdown(), AbortSignal.timeout(FLUSH_GRACE)).catch(() => {}),
  };
}

function logFailures(exporter: SpanExporter, name: ExporterName, dedupLog: DedupLogger): SpanExporter {
  return {
    export: (spans, done) =>
      exporter.export(spans, (result) => {
        const cause: unknown = result.error instanceof AggregateError ? result.error.errors[0] : result.error;
        if (result.code === ExportResultCode.SUCCESS) dedupLog.resolved(name, "The collector takes spans again.");
        else dedupLog.error(name, `Cannot send spans to the collector, so they are dropped: ${messageOf(cause)}`);
        done(result);
      }),
    shutdown: () => exporter.shutdown(),
  };
}

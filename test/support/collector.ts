import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { onTestFinished } from "vitest";

export interface ReceivedSpan {
  name: string;
  traceId: string;
  spanId: string;
  parentSpanId?: string;
  start: number;
  end: number;
  attributes: Record<string, unknown>;
  resource: Record<string, unknown>;
  status: { code?: number; message?: string };
  links: { traceId: string; spanId: string }[];
}

const toRecord = (attributes: any[]) =>
  Object.fromEntries(attributes.map(({ key, value }) => [key, Object.values(value)[0]]));
const toMilliseconds = (nanoseconds: string) => Number(BigInt(nanoseconds) / 1_000_000n);

/** An OTLP receiver on loopback. It keeps every request, and reads the spans of those in JSON. */
export async function startCollector({ answers = true } = {}) {
  const requests: { url?: string; headers: IncomingHttpHeaders; body: Buffer }[] = [];
  const spans: ReceivedSpan[] = [];
  const receive = async (request: IncomingMessage, response: ServerResponse) => {
    const body = await buffer(request);
    requests.push({ url: request.url, headers: request.headers, body });
    const isJson = request.headers["content-type"] === "application/json";
    for (const { resource, scopeSpans } of isJson ? JSON.parse(body.toString()).resourceSpans : []) {
      for (const span of scopeSpans.flatMap((scope: any) => scope.spans)) {
        spans.push({
          ...span,
          start: toMilliseconds(span.startTimeUnixNano),
          end: toMilliseconds(span.endTimeUnixNano),
          attributes: toRecord(span.attributes),
          resource: toRecord(resource.attributes),
        });
      }
    }
    if (answers) response.end(isJson ? "{}" : "");
  };
  const server = createServer((request, response) => void receive(request, response));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());

  /** The outline of the spans from `root` down. Siblings are sorted, and those that look alike are shown once. */
  const outline = (root: ReceivedSpan, shows: (span: ReceivedSpan) => boolean): string[] => {
    const below = spans
      .filter((span) => span.traceId === root.traceId && span.parentSpanId === root.spanId && shows(span))
      .map((span) => outline(span, shows));
    // Attempts of one task differ in what they have beneath them, so their subtrees are joined.
    const names = [...new Set(below.map(([name]) => name as string))].sort();
    const join = (name: string) => below.filter(([own]) => own === name).flatMap((lines) => lines.slice(1));
    return [root.name, ...names.flatMap((name) => [name, ...join(name)]).map((line) => `  ${line}`)];
  };
  return {
    requests,
    close: () => void server.close(),
    spans,
    env: {
      OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
      OTEL_EXPORTER_OTLP_PROTOCOL: "http/json",
      OTEL_BSP_SCHEDULE_DELAY: "20",
    },
    named: (name: string) => spans.filter((span) => span.name === name),
    parentOf: ({ parentSpanId }: ReceivedSpan) => spans.find(({ spanId }) => spanId === parentSpanId),
    /** Leaves out the requests. */
    outline: (root: ReceivedSpan) => outline(root, ({ attributes }) => !attributes["http.request.method"]),
  };
}

/** What `test/fixtures/traced.ts` does for a new App. */
export const TRACE_OF_AN_APP = [
  "App start",
  "  Installing",
  "    Installing.Announcing",
  "      news>Sending",
  "        task news>announce",
  "          Registry Add",
  "            Indexing",
  "              task index",
  "            Open",
  "          command Add",
  "      news>Sent",
  "    Installing.Storage",
  "      task volume",
  "        Volume start",
  "          Formatting",
  "            task format",
  "          Ready",
  "          Waiting",
  "  Ready",
];

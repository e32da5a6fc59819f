import type { AsyncLocalStorage } from "node:async_hooks";
import { type SpanContext, SpanKind, SpanStatusCode } from "@opentelemetry/api";
import type { Connection, HttpRequest, HttpResponse } from "../../kube/transport/connection.ts";
import type { Redactor } from "../../resource/redaction/redactor.ts";
import { formatTraceparent, type SpanFactory } from "./span-factory.ts";

/** The reconcile or the attempt that a request is made for. */
export interface RequestScope {
  /** Cleared when the work ends, since what it has started, such as a cache, may go on making requests. */
  parent: SpanContext | undefined;
  /** No request gets a span after this time. */
  until: number;
  secrets: Redactor;
  now(this: void): number;
}

/** Captures the plural and the subresource of a path of the Kubernetes API. */
const RESOURCE_PATH = /^\/(?:api|apis\/[^/]+)\/[^/]+\/(?:namespaces\/[^/]+\/)?([^/]+)(?:\/[^/]+(\/[^/]+)?)?/;

/** A span lasts until the answer's headers arrive. It has no query, header, body or error text, which may hold secrets. */
export function traceRequests(
  connection: Connection,
  spans: SpanFactory,
  scopes: AsyncLocalStorage<RequestScope>,
): Connection {
  const server = URL.parse(connection.server)?.hostname;

  async function sendInSpan(request: HttpRequest, { parent, secrets, now }: RequestScope): Promise<HttpResponse> {
    const { method, headers } = request;
    const [path = ""] = request.path.split("?");
    const [, plural, subresource = ""] = RESOURCE_PATH.exec(path) ?? [];
    const span = spans.start(plural ? `${method} ${plural}${subresource}` : method, parent, {
      kind: SpanKind.CLIENT,
      startTime: new Date(now()),
      attributes: { "http.request.method": method, "server.address": server },
    });
    const fail = (type: string): void =>
      void span.setAttribute("error.type", type).setStatus({ code: SpanStatusCode.ERROR });
    try {
      const traceparent = formatTraceparent(span.spanContext());
      const response = await connection.send({ ...request, headers: { ...headers, traceparent } });
      span.setAttribute("http.response.status_code", response.status);
      // A missing object and a conflict are ordinary answers to a controller.
      if (response.status >= 400 && response.status !== 404 && response.status !== 409) fail(String(response.status));
      return response;
    } catch (error) {
      const code = (error as NodeJS.ErrnoException | undefined)?.code;
      fail(request.signal?.aborted ? "aborted" : typeof code === "string" ? code : "_OTHER");
      throw error;
    } finally {
      span.setAttribute("url.path", secrets.redact(path)).end(new Date(now()));
    }
  }

  return {
    ...connection,
    send(request) {
      const scope = request.longLived ? undefined : scopes.getStore();
      return scope?.parent && scope.now() < scope.until ? sendInSpan(request, scope) : connection.send(request);
    },
  };
}

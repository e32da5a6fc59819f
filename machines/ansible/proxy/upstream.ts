import type { Connection } from "kubactor";

export type RequestHeaders = Record<string, string>;

/** A request on its way to the API server. */
export interface ProxyRequest {
  method: string;
  path: string;
  headers: RequestHeaders;
  body: Buffer;
  signal: AbortSignal;
}

export interface ProxyResponse {
  status: number;
  headers: Record<string, string | string[] | undefined>;
  body: Buffer | AsyncIterable<Buffer>;
}

export type BufferedResponse = ProxyResponse & { body: Buffer };

/** Sends a request with any body, and streams the bytes of the response as they arrive. */
export async function sendStreaming(
  connection: Connection,
  request: ProxyRequest,
  longLived: boolean,
): Promise<ProxyResponse & { body: AsyncIterable<Buffer> }> {
  const body = request.body.length > 0 ? request.body.toString("latin1") : undefined;
  const response = await connection.send({ ...request, body, encoding: "latin1", longLived });
  async function* bytes(): AsyncIterable<Buffer> {
    for await (const chunk of response.body) yield Buffer.from(chunk, "latin1");
  }
  return { status: response.status, headers: response.headers, body: bytes() };
}

/** Sends a request, and reads the whole response. */
export async function sendBuffered(connection: Connection, request: ProxyRequest): Promise<BufferedResponse> {
  const response = await sendStreaming(connection, request, false);
  const chunks: Buffer[] = [];
  for await (const chunk of response.body) chunks.push(chunk);
  return { ...response, body: Buffer.concat(chunks) };
}

export function get(connection: Connection, path: string, signal: AbortSignal): Promise<BufferedResponse> {
  return sendBuffered(connection, {
    method: "GET",
    path,
    headers: { accept: "application/json" },
    body: Buffer.alloc(0),
    signal,
  });
}

/** Builds an error response of the proxy itself, as a Status, which Kubernetes clients know how to show. */
export function buildErrorResponse(code: number, reason: string, message: string): BufferedResponse {
  const status = { apiVersion: "v1", kind: "Status", status: "Failure", code, reason, message };
  return { status: code, headers: { "content-type": "application/json" }, body: Buffer.from(JSON.stringify(status)) };
}

import type { Connection } from "kubactor";

export type Headers = Record<string, string>;

/** A request on its way to the API server. */
export interface Call {
  method: string;
  path: string;
  headers: Headers;
  body: Buffer;
  signal: AbortSignal;
}

export interface Answer {
  status: number;
  headers: Record<string, string | string[] | undefined>;
  body: Buffer | AsyncIterable<Buffer>;
}

export type WholeAnswer = Answer & { body: Buffer };

/** Sends a request with any body, and streams the bytes of the response as they arrive. */
export async function stream(
  connection: Connection,
  call: Call,
  longLived: boolean,
): Promise<Answer & { body: AsyncIterable<Buffer> }> {
  const body = call.body.length > 0 ? call.body.toString("latin1") : undefined;
  const answer = await connection.send({ ...call, body, encoding: "latin1", longLived });
  async function* bytes(): AsyncIterable<Buffer> {
    for await (const chunk of answer.body) yield Buffer.from(chunk, "latin1");
  }
  return { status: answer.status, headers: answer.headers, body: bytes() };
}

/** Sends a request, and reads the whole response. */
export async function exchange(connection: Connection, call: Call): Promise<WholeAnswer> {
  const answer = await stream(connection, call, false);
  const chunks: Buffer[] = [];
  for await (const chunk of answer.body) chunks.push(chunk);
  return { ...answer, body: Buffer.concat(chunks) };
}

export function get(connection: Connection, path: string, signal: AbortSignal): Promise<WholeAnswer> {
  return exchange(connection, {
    method: "GET",
    path,
    headers: { accept: "application/json" },
    body: Buffer.alloc(0),
    signal,
  });
}

/** Builds an error response of the proxy itself, as a Status, which Kubernetes clients know how to show. */
export function refusal(code: number, reason: string, message: string): WholeAnswer {
  const status = { apiVersion: "v1", kind: "Status", status: "Failure", code, reason, message };
  return { status: code, headers: { "content-type": "application/json" }, body: Buffer.from(JSON.stringify(status)) };
}

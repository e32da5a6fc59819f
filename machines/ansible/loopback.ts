import { once } from "node:events";
import type { IncomingMessage, Server } from "node:http";
import type { AddressInfo } from "node:net";
import { messageOf } from "kubactor";

/** Listens on 127.0.0.1 until the signal is aborted. Resolves to the port. */
export async function listenOnLoopback(
  server: Server,
  port: number,
  flag: string,
  signal: AbortSignal,
): Promise<number> {
  try {
    await once(server.listen({ host: "127.0.0.1", port, signal }), "listening");
  } catch (error) {
    throw new Error(`Cannot listen on ${flag} ${port}: ${messageOf(error)}. Choose another port.`);
  }
  signal.addEventListener("abort", () => server.closeAllConnections());
  return (server.address() as AddressInfo).port;
}

/**
 * Reads a request's body, or returns undefined if it is over the limit. The excess is still read and discarded, so that
 * the sender gets to read the response.
 */
export function readBody(request: IncomingMessage, limit: number): Promise<Buffer | undefined> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    request.on("data", (chunk: Buffer) => ((size += chunk.length) > limit ? resolve(undefined) : chunks.push(chunk)));
    request.on("end", () => resolve(Buffer.concat(chunks))).on("error", reject);
  });
}

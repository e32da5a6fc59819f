import { randomBytes } from "node:crypto";
import { setMaxListeners } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse, STATUS_CODES } from "node:http";
import { addAbortSignal, type Duplex } from "node:stream";
import { pipeline } from "node:stream/promises";
import { type Connection, messageOf } from "kubactor";
import { readBody, listenOnLoopback } from "../loopback.ts";
import type { AnsibleOptions } from "../config/options.ts";
import { type ProxyClient, Relay } from "./relay.ts";
import { type ProxyResponse, type RequestHeaders, buildErrorResponse } from "./upstream.ts";

/** The limit is well above the 3 MiB that the API server accepts. */
const BODY_LIMIT = 8 * 1024 * 1024;
/**
 * These headers apply to one hop, and are not forwarded. Without `accept-encoding`, responses arrive uncompressed, so
 * that the relay can read them.
 */
const HOP_HEADERS =
  /^(authorization|host|connection|keep-alive|proxy-.*|te|expect|transfer-encoding|content-length|accept-encoding)$/;

export interface ApiProxy {
  /** Lets a run use the operator's rights until its signal is aborted. Returns the kubeconfig for the run. */
  admit(client: ProxyClient): object;
}

/** Starts the proxy that serves the Kubernetes API on loopback, to clients that have the token of a current run. */
export async function startProxy(
  connection: Connection,
  options: Pick<AnsibleOptions, "proxyPort" | "injectOwnerRef">,
  signal: AbortSignal,
): Promise<ApiProxy> {
  const clients = new Map<string, ProxyClient>();
  const relay = new Relay(connection, options.injectOwnerRef);
  const findClient = (request: IncomingMessage): ProxyClient | undefined => clients.get(readToken(request));
  const server = createServer((request, response) => {
    serve(request, response, findClient(request), relay).catch(() => response.destroy());
  }).on("upgrade", (request, socket, head) => {
    socket.on("error", () => {}).unshift(head);
    tunnel(request, socket, findClient(request), connection).catch(() => socket.destroy());
  });
  const port = await listenOnLoopback(server, options.proxyPort, "--proxy-port", signal);

  return {
    admit(client) {
      client.signal.throwIfAborted();
      const token = randomBytes(24).toString("hex");
      clients.set(token, client);
      client.secrets.add(token);
      setMaxListeners(0, client.signal);
      client.signal.addEventListener("abort", () => clients.delete(token));
      return {
        apiVersion: "v1",
        kind: "Config",
        // Over plain HTTP, Go clients send only the credentials in the URL, and Python clients only the user's token.
        clusters: [{ name: "proxy", cluster: { server: `http://run:${token}@127.0.0.1:${port}` } }],
        users: [{ name: "run", user: { token } }],
        contexts: [
          { name: "run", context: { cluster: "proxy", user: "run", namespace: client.owner.metadata.namespace } },
        ],
        "current-context": "run",
      };
    },
  };
}

function readToken({ headers }: IncomingMessage): string {
  const [scheme = "", value = ""] = headers.authorization?.split(" ") ?? [];
  return scheme.toLowerCase() === "basic" ? Buffer.from(value, "base64").toString().replace(/^run:/, "") : value;
}

function dropHopHeaders(headers: ProxyResponse["headers"]): ProxyResponse["headers"] {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !HOP_HEADERS.test(name)));
}

async function serve(
  request: IncomingMessage,
  response: ServerResponse,
  client: ProxyClient | undefined,
  relay: Relay,
): Promise<void> {
  const respond = async (): Promise<ProxyResponse> => {
    if (!client) {
      return buildErrorResponse(
        401,
        "Unauthorized",
        "The operator's proxy needs the token in a current run's KUBECONFIG.",
      );
    }
    const ended = new AbortController();
    const cut = (): void => void response.destroy();
    client.signal.addEventListener("abort", cut);
    response.once("close", () => {
      client.signal.removeEventListener("abort", cut);
      ended.abort();
    });
    const body = await readBody(request, BODY_LIMIT);
    if (!body) {
      return buildErrorResponse(413, "RequestEntityTooLarge", "The operator's proxy takes requests of up to 8 MiB.");
    }
    const { method = "GET", url: path = "/" } = request;
    return relay
      .forward(
        { method, path, headers: dropHopHeaders(request.headers) as RequestHeaders, body, signal: ended.signal },
        client,
      )
      .catch((error: unknown) =>
        buildErrorResponse(
          502,
          "ServiceUnavailable",
          `The operator's proxy cannot use the API server: ${messageOf(error)}.`,
        ),
      );
  };
  const { status, headers, body } = await respond();
  response.writeHead(status, dropHopHeaders(headers));
  if (Buffer.isBuffer(body)) return void response.end(body);
  response.flushHeaders();
  await pipeline(body, response);
}

/** Forwards the upgraded connection (WebSocket or SPDY) of `exec`, `attach` or `portforward`. */
async function tunnel(
  request: IncomingMessage,
  socket: Duplex,
  client: ProxyClient | undefined,
  connection: Connection,
): Promise<void> {
  if (!client) return void socket.end(formatResponseHead(401, { connection: "close" }));
  const { signal } = client;
  addAbortSignal(signal, socket);
  const { method = "GET", url: path = "/" } = request;
  const headers = { ...(dropHopHeaders(request.headers) as RequestHeaders), connection: "Upgrade" };
  const upstream = await connection.send({ method, path, headers, signal, longLived: true, encoding: "latin1" });
  socket.write(
    formatResponseHead(upstream.status, {
      ...dropHopHeaders(upstream.headers),
      connection: upstream.socket ? "Upgrade" : "close",
    }),
  );
  if (upstream.socket) await Promise.all([pipeline(socket, upstream.socket), pipeline(upstream.socket, socket)]);
  else {
    for await (const chunk of upstream.body) socket.write(chunk, "latin1");
    socket.end();
  }
}

function formatResponseHead(status: number, headers: ProxyResponse["headers"]): string {
  const lines = Object.entries(headers).flatMap(([name, values = []]) =>
    [values].flat().map((value) => `${name}: ${value}`),
  );
  return [`HTTP/1.1 ${status} ${STATUS_CODES[status]}`, ...lines, "", ""].join("\r\n");
}

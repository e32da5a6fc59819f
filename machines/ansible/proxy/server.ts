import { randomBytes } from "node:crypto";
import { setMaxListeners } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse, STATUS_CODES } from "node:http";
import { addAbortSignal, type Duplex } from "node:stream";
import { pipeline } from "node:stream/promises";
import { type Connection, messageOf } from "kubactor";
import { bodyOf, listen } from "../loopback.ts";
import type { Options } from "../options.ts";
import { type Guest, Relay } from "./relay.ts";
import { type Answer, type Headers, refusal } from "./upstream.ts";

/** The limit is well above the 3 MiB that the API server accepts. */
const BODY_LIMIT = 8 * 1024 * 1024;
/**
 * These headers apply to one hop, and are not forwarded. Without `accept-encoding`, responses arrive uncompressed, so
 * that the relay can read them.
 */
const NOT_PASSED =
  /^(authorization|host|connection|keep-alive|proxy-.*|te|expect|transfer-encoding|content-length|accept-encoding)$/;

export interface ApiProxy {
  /** Lets a run use the operator's rights until its signal is aborted. Returns the kubeconfig for the run. */
  admit(guest: Guest): object;
}

/** Starts the proxy that serves the Kubernetes API on loopback, to clients that have the token of a current run. */
export async function startProxy(
  connection: Connection,
  options: Pick<Options, "proxyPort" | "injectOwnerRef">,
  signal: AbortSignal,
): Promise<ApiProxy> {
  const guests = new Map<string, Guest>();
  const relay = new Relay(connection, options.injectOwnerRef);
  const guestOf = (request: IncomingMessage): Guest | undefined => guests.get(tokenOf(request));
  const server = createServer((request, response) => {
    serve(request, response, guestOf(request), relay).catch(() => response.destroy());
  }).on("upgrade", (request, socket, head) => {
    socket.on("error", () => {}).unshift(head);
    tunnel(request, socket, guestOf(request), connection).catch(() => socket.destroy());
  });
  const port = await listen(server, options.proxyPort, "--proxy-port", signal);

  return {
    admit(guest) {
      guest.signal.throwIfAborted();
      const token = randomBytes(24).toString("hex");
      guests.set(token, guest);
      guest.secrets.add(token);
      setMaxListeners(0, guest.signal);
      guest.signal.addEventListener("abort", () => guests.delete(token));
      return {
        apiVersion: "v1",
        kind: "Config",
        // Over plain HTTP, Go clients send only the credentials in the URL, and Python clients only the user's token.
        clusters: [{ name: "proxy", cluster: { server: `http://run:${token}@127.0.0.1:${port}` } }],
        users: [{ name: "run", user: { token } }],
        contexts: [
          { name: "run", context: { cluster: "proxy", user: "run", namespace: guest.owner.metadata.namespace } },
        ],
        "current-context": "run",
      };
    },
  };
}

function tokenOf({ headers }: IncomingMessage): string {
  const [scheme = "", value = ""] = headers.authorization?.split(" ") ?? [];
  return scheme.toLowerCase() === "basic" ? Buffer.from(value, "base64").toString().replace(/^run:/, "") : value;
}

function passed(headers: Answer["headers"]): Answer["headers"] {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !NOT_PASSED.test(name)));
}

async function serve(
  request: IncomingMessage,
  response: ServerResponse,
  guest: Guest | undefined,
  relay: Relay,
): Promise<void> {
  const answerTo = async (): Promise<Answer> => {
    if (!guest) {
      return refusal(401, "Unauthorized", "The operator's proxy needs the token in a current run's KUBECONFIG.");
    }
    const ended = new AbortController();
    const cut = (): void => void response.destroy();
    guest.signal.addEventListener("abort", cut);
    response.once("close", () => {
      guest.signal.removeEventListener("abort", cut);
      ended.abort();
    });
    const body = await bodyOf(request, BODY_LIMIT);
    if (!body) return refusal(413, "RequestEntityTooLarge", "The operator's proxy takes requests of up to 8 MiB.");
    const { method = "GET", url: path = "/" } = request;
    return relay
      .pass({ method, path, headers: passed(request.headers) as Headers, body, signal: ended.signal }, guest)
      .catch((error: unknown) =>
        refusal(502, "ServiceUnavailable", `The operator's proxy cannot use the API server: ${messageOf(error)}.`),
      );
  };
  const { status, headers, body } = await answerTo();
  response.writeHead(status, passed(headers));
  if (Buffer.isBuffer(body)) return void response.end(body);
  response.flushHeaders();
  await pipeline(body, response);
}

/** Forwards the upgraded connection (WebSocket or SPDY) of `exec`, `attach` or `portforward`. */
async function tunnel(
  request: IncomingMessage,
  socket: Duplex,
  guest: Guest | undefined,
  connection: Connection,
): Promise<void> {
  if (!guest) return void socket.end(headOf(401, { connection: "close" }));
  const { signal } = guest;
  addAbortSignal(signal, socket);
  const { method = "GET", url: path = "/" } = request;
  const headers = { ...(passed(request.headers) as Headers), connection: "Upgrade" };
  const answer = await connection.send({ method, path, headers, signal, longLived: true, encoding: "latin1" });
  socket.write(headOf(answer.status, { ...passed(answer.headers), connection: answer.socket ? "Upgrade" : "close" }));
  if (answer.socket) await Promise.all([pipeline(socket, answer.socket), pipeline(answer.socket, socket)]);
  else {
    for await (const chunk of answer.body) socket.write(chunk, "latin1");
    socket.end();
  }
}

function headOf(status: number, headers: Answer["headers"]): string {
  const lines = Object.entries(headers).flatMap(([name, values = []]) =>
    [values].flat().map((value) => `${name}: ${value}`),
  );
  return [`HTTP/1.1 ${status} ${STATUS_CODES[status]}`, ...lines, "", ""].join("\r\n");
}

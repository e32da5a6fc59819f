import http, { type IncomingMessage, type OutgoingHttpHeaders } from "node:http";
import https from "node:https";
import { Readable } from "node:stream";
import { findProxy, loadProxyAgent } from "../../kube/config/proxy.ts";
import { messageOf } from "../../resource/errors.ts";

export interface HttpRequest {
  method?: string;
  url: URL;
  headers?: OutgoingHttpHeaders;
  /** It is called anew for each attempt. */
  body?(this: void): AsyncIterable<Buffer> | Iterable<Buffer>;
}

/** A request got no answer. */
export class ConnectionError extends Error {
  readonly code: string | undefined;

  constructor(url: URL, cause: NodeJS.ErrnoException) {
    super(`Cannot reach ${url.host}: ${cause.message ? messageOf(cause).trim() : cause.code}`, { cause });
    this.code = cause.code;
  }
}

const IDLE_TIMEOUT = 120_000;

export function isLoopback({ hostname }: URL): boolean {
  return /^(localhost|\[::1\]|127(\.\d+){3})$/.test(hostname);
}

/** Sends one request, through the environment's proxy if there is one. It follows no redirect. */
export async function sendRequest(
  { method, url, headers, body }: HttpRequest,
  env: NodeJS.ProcessEnv,
): Promise<IncomingMessage> {
  const proxy = findProxy({ server: url.origin }, env);
  const agent = proxy && (await loadProxyAgent(proxy))({});
  return new Promise((resolve, reject) => {
    const options = { method, headers: { "user-agent": "kubactor", ...headers }, agent, timeout: IDLE_TIMEOUT };
    // The URL's own user and password are left out, so that the caller alone decides who gets a login.
    const request = (url.protocol === "https:" ? https : http).request(url.origin + url.pathname + url.search, options);
    request.on("timeout", () => request.destroy(new Error("it was silent for two minutes")));
    request.on("error", (error) => reject(new ConnectionError(url, error)));
    request.on("response", resolve);
    const content = Readable.from(body?.() ?? []);
    content.on("error", (error) => {
      reject(error);
      request.destroy();
    });
    request.on("close", () => content.destroy());
    content.pipe(request);
  });
}

import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import { createServer, type Server } from "node:https";
import { text } from "node:stream/consumers";
import { ZodError } from "zod";
import { describeIssues, messageOf } from "../../resource/errors.ts";
import { stringifyJson } from "../../resource/formats/json-text.ts";
import { CONVERSION_PATH } from "./address.ts";
import type { WebhookRoute } from "./routes.ts";

export interface WebhookServerOptions {
  findRoute(this: void, path: string): WebhookRoute | undefined;
  /** Is called for each request to a path that has a route. */
  onAnswer?(this: void, answer: { path: string; status: number; seconds: number; body: string }): void;
}

type Answer = [status: number, body: string];

const MIB: number = 1024 * 1024;
/**
 * A validation has an object and its predecessor, and the API server takes no object of more than 3 MiB. A conversion
 * has all the objects of a list.
 */
const LARGEST_BODY = { validation: 8 * MIB, conversion: 256 * MIB };
/** How many bytes of large requests may be in memory at once. */
const MOST_IN_FLIGHT: number = LARGEST_BODY.conversion;
/** A request of up to this size is always taken, so that a few large ones cannot hold up ordinary writes. */
const SMALL_BODY: number = MIB / 4;
const REQUEST_TIMEOUT = 10_000;

/** Creates the HTTPS server of the webhooks. It answers nobody until `setSecureContext` has given it a certificate. */
export function createWebhookServer({ findRoute, onAnswer }: WebhookServerOptions): Server {
  let inFlight = 0;
  const answer = async (request: IncomingMessage, path: string, route: WebhookRoute | undefined): Promise<Answer> => {
    if (!route) return [404, "There is no such webhook."];
    if (request.method !== "POST") return [405, "A webhook takes only POST."];
    // Node reads no more than the stated length, and the API server always states one.
    const length = Number(request.headers["content-length"]);
    if (Number.isNaN(length)) return [411, "The request must state its length."];
    const largest = path.endsWith(CONVERSION_PATH) ? LARGEST_BODY.conversion : LARGEST_BODY.validation;
    if (length > largest) return [413, `The request is larger than ${largest / MIB} MiB.`];
    const counted = length > SMALL_BODY ? length : 0;
    if (inFlight + counted > MOST_IN_FLIGHT) return [429, "Too many large requests are under way."];
    inFlight += counted;
    try {
      return await callRoute(route, request);
    } finally {
      inFlight -= counted;
    }
  };
  const limits = {
    handshakeTimeout: REQUEST_TIMEOUT,
    headersTimeout: REQUEST_TIMEOUT,
    requestTimeout: REQUEST_TIMEOUT,
    connectionsCheckingInterval: 1000,
    // The API server closes an idle connection after 90 s. If we closed it first, a request could be under way on it.
    keepAliveTimeout: 120_000,
  };
  return createServer(limits, (request, response) => {
    const begun = performance.now();
    const [path = ""] = (request.url ?? "").split("?");
    const route = findRoute(path);
    void answer(request, path, route).then(([status, body]) => {
      // With this header, the API server repeats the request.
      if (status === 429) response.setHeader("retry-after", "1");
      const headers =
        status === 200 ? { "content-type": "application/json" } : { "content-type": "text/plain", connection: "close" };
      response.writeHead(status, headers).end(body);
      if (route) onAnswer?.({ path, status, body, seconds: (performance.now() - begun) / 1000 });
    });
  });
}

async function callRoute(route: WebhookRoute, request: IncomingMessage): Promise<Answer> {
  try {
    return [200, stringifyJson(await route(await text(request)))];
  } catch (error) {
    if (!request.complete) return [400, "The request was cut short."];
    if (error instanceof ZodError) return [400, describeIssues("review", error)];
    return error instanceof SyntaxError ? [400, "The request is not JSON."] : [500, messageOf(error)];
  }
}

/** Stops taking requests, and resolves once those that are under way have been answered. */
export async function closeWebhookServer(server: Server): Promise<void> {
  if (!server.listening) return;
  // A connection is kept alive after its answer, and would then keep the server open.
  const timers = [
    setInterval(() => server.closeIdleConnections(), 20),
    setTimeout(() => server.closeAllConnections(), REQUEST_TIMEOUT),
  ];
  await once(server.close(), "close");
  for (const timer of timers) clearTimeout(timer);
}

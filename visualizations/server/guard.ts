import { timingSafeEqual } from "node:crypto";
import type { MiddlewareHandler } from "hono";

const HEADERS = {
  "content-security-policy":
    "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
  // The token is in every URL, so no URL may leak as a referrer.
  "referrer-policy": "no-referrer",
  "x-content-type-options": "nosniff",
  "cross-origin-resource-policy": "same-origin",
  "cross-origin-opener-policy": "same-origin",
  "cache-control": "no-store",
};

/**
 * Refuses every request that does not come from the visualizer's own page or from its user. The token is the first part
 * of the path and not a cookie, since a cookie would be sent to every other server on this host too.
 */
export function guard(token: string): MiddlewareHandler {
  const expected = Buffer.from(token);
  return async (context, next) => {
    for (const [name, value] of Object.entries(HEADERS)) context.header(name, value);
    const { req: request } = context;
    const [host = "", origin] = [request.header("host"), request.header("origin")];
    const given = Buffer.from(request.path.split("/")[1] ?? "");

    // Checking the host name stops DNS rebinding. Any port is allowed, so that tunnels work.
    if (!/^(127\.0\.0\.1|localhost)(:\d+)?$/.test(host)) {
      return context.text("The visualizer answers only as 127.0.0.1 or localhost.", 403);
    }
    if (origin !== undefined && origin !== `http://${host}`) {
      return context.text("The visualizer takes no requests from other pages.", 403);
    }
    if (given.length !== expected.length || !timingSafeEqual(given, expected)) {
      return context.text("Open the URL that kubactor printed. Its token is new at each start.", 403);
    }
    return next();
  };
}

import { type ClientRequest, type IncomingMessage, type RequestOptions, request } from "node:http";
import { connect } from "node:net";
import { connect as connectTls, createSecureContext } from "node:tls";
import { withPort } from "../plan/address.ts";
import { type Attempt, type Probe, type SocketRoute, type Socket, Unhealthy } from "./probe.ts";

type HttpProbe = Extract<Probe, { kind: "http" }>;
type Hop = { url: URL; options: RequestOptions };

const LONGEST_READ = 10 * 1024;
const MOST_REDIRECTS = 10;
const REDIRECTS = [301, 302, 303, 307, 308];
/**
 * As with a kubelet, any certificate is accepted. The TLS context is shared, because creating one costs more than a
 * handshake.
 */
const UNVERIFIED = { rejectUnauthorized: false, secureContext: createSecureContext({ ca: [] }) };
/**
 * Parsing is lenient, because health scripts and appliances often end lines with a bare LF. Each connection carries
 * only one response, so this allows no smuggling.
 */
const LENIENT = { insecureHTTPParser: true, maxHeaderSize: 256 * 1024 };

/**
 * Probes with an HTTP GET. It follows redirects only on the same host, so that a backend cannot send the operator to an
 * address that the policy denies.
 */
export function probeHttp({ host, port }: Socket, probe: HttpProbe, route: SocketRoute): Attempt {
  const hopTo = (url: URL): Hop => {
    const isSecure = url.protocol === "https:";
    const to = { host, port: Number(url.port) || (isSecure ? 443 : 80) };
    const options = {
      ...LENIENT,
      path: url.pathname + url.search,
      headers: buildHeaders(probe, url),
      createConnection: () => (isSecure ? connectTls({ ...route(to), ...UNVERIFIED }) : connect(route(to))),
    };
    return { url, options };
  };
  const first = hopTo(new URL(`${probe.scheme}://${withPort(host, port)}${probe.path}`));

  return (end) => {
    let sent: ClientRequest;

    const get = ({ url, options }: Hop, redirects: number): void => {
      let accepted: IncomingMessage | undefined;
      // An error after a complete response, such as a body beyond its stated length, does not fail the probe.
      const fail = (error: Error): void => (accepted?.complete ? end() : end(error));
      sent = request(options);
      sent.on("error", fail).on("upgrade", (response, socket) => {
        socket.destroy();
        end(badStatus(response));
      });
      sent.end().on("response", (response) => {
        response.on("error", end);
        try {
          const next = findRedirect(response, url);
          if (!next) {
            accepted = response;
            return drain(response, end);
          }
          if (redirects + 1 === MOST_REDIRECTS) throw new Unhealthy(`stopped after ${MOST_REDIRECTS} redirects`);
          response.off("error", end).destroy();
          get(hopTo(next), redirects + 1);
        } catch (error) {
          end(error);
        }
      });
    };
    get(first, 0);
    return () => sent.destroy();
  };
}

/** Returns the headers as a flat list of names and values, which is the cheapest form for Node to send. */
function buildHeaders({ headers }: HttpProbe, url: URL): string[] {
  const all = { "user-agent": ["kube-probe/kubactor"], accept: ["*/*"], connection: ["close"], ...headers };
  const rest = Object.entries(all).filter(([name, [first]]) => name !== "host" && (name !== "accept" || first));
  return [
    "host",
    headers.host?.[0] || url.host,
    ...rest.flatMap(([name, values]) => values.flatMap((value) => [name, value])),
  ];
}

/** Returns the URL to follow, if the response is a redirect to follow. Throws if the response is a failure. */
function findRedirect(response: IncomingMessage, from: URL): URL | undefined {
  const status = response.statusCode ?? 0;
  if (status < 200 || status >= 400) throw badStatus(response);
  const location = REDIRECTS.includes(status) && response.headers.location;
  if (!location) return undefined;
  const next = URL.parse(location, from.href);
  if (next && next.hostname !== from.hostname) return undefined;
  if (!next || !["http:", "https:"].includes(next.protocol)) {
    throw new Unhealthy("redirected to a URL that is not HTTP");
  }
  return next;
}

function badStatus({ statusCode }: IncomingMessage): Unhealthy {
  return new Unhealthy(`HTTP probe failed with statuscode: ${statusCode}`);
}

function drain(response: IncomingMessage, done: () => void): void {
  // By the next tick a short body has been parsed along with its headers, and need not be streamed.
  process.nextTick(() => {
    if (response.complete) return done();
    let length = 0;
    response.on("end", done).on("data", (chunk: Buffer) => {
      length += chunk.length;
      if (length >= LONGEST_READ) done();
    });
  });
}

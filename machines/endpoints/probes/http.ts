import { type ClientRequest, type IncomingMessage, type RequestOptions, request } from "node:http";
import { connect } from "node:net";
import { connect as connectTls, createSecureContext } from "node:tls";
import { withPort } from "../plan/address.ts";
import { type Attempt, type Probe, type Route, type Socket, Unhealthy } from "./probe.ts";

type HttpProbe = Extract<Probe, { kind: "http" }>;
type Hop = { url: URL; options: RequestOptions };

const LONGEST_READ = 10 * 1024;
const MOST_REDIRECTS = 10;
const REDIRECTS = [301, 302, 303, 307, 308];
/** As for a kubelet, any certificate will do. Making a context for each probe would cost more than its handshake. */
const UNVERIFIED = { rejectUnauthorized: false, secureContext: createSecureContext({ ca: [] }) };
/** Health scripts and appliances often end lines with a bare LF. A connection carries one answer, so none can be smuggled. */
const LENIENT = { insecureHTTPParser: true, maxHeaderSize: 256 * 1024 };

/** Follows redirects on the same host only, so no backend can send the operator to an address that was not allowed. */
export function probeHttp({ host, port }: Socket, probe: HttpProbe, route: Route): Attempt {
  const hopTo = (url: URL): Hop => {
    const isSecure = url.protocol === "https:";
    const to = { host, port: Number(url.port) || (isSecure ? 443 : 80) };
    const options = {
      ...LENIENT,
      path: url.pathname + url.search,
      headers: headersOf(probe, url),
      createConnection: () => (isSecure ? connectTls({ ...route(to), ...UNVERIFIED }) : connect(route(to))),
    };
    return { url, options };
  };
  const first = hopTo(new URL(`${probe.scheme}://${withPort(host, port)}${probe.path}`));

  return (end) => {
    let sent: ClientRequest;

    const get = ({ url, options }: Hop, redirects: number): void => {
      let accepted: IncomingMessage | undefined;
      // Whatever follows a whole answer, such as a body beyond its stated length, does not count.
      const fail = (error: Error): void => (accepted?.complete ? end() : end(error));
      sent = request(options);
      sent.on("error", fail).on("upgrade", (response, socket) => {
        socket.destroy();
        end(badStatus(response));
      });
      sent.end().on("response", (response) => {
        response.on("error", end);
        try {
          const next = redirectOf(response, url);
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

/** As names and values in turn, which Node sends with the least work. */
function headersOf({ headers }: HttpProbe, url: URL): string[] {
  const all = { "user-agent": ["kube-probe/kubactor"], accept: ["*/*"], connection: ["close"], ...headers };
  const rest = Object.entries(all).filter(([name, [first]]) => name !== "host" && (name !== "accept" || first));
  return [
    "host",
    headers.host?.[0] || url.host,
    ...rest.flatMap(([name, values]) => values.flatMap((value) => [name, value])),
  ];
}

/** Where to go next, if anywhere. Throws if the answer is a failure. */
function redirectOf(response: IncomingMessage, from: URL): URL | undefined {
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
  // By then a short body has been parsed with its headers, and need not be streamed.
  process.nextTick(() => {
    if (response.complete) return done();
    let length = 0;
    response.on("end", done).on("data", (chunk: Buffer) => {
      length += chunk.length;
      if (length >= LONGEST_READ) done();
    });
  });
}

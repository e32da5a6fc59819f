import http from "node:http";
import https from "node:https";
import { isIP } from "node:net";
import { pipeline, type Readable } from "node:stream";
import { checkServerIdentity, createSecureContext, type SecureContext } from "node:tls";
import { urlToHttpOptions } from "node:url";
import { createGunzip } from "node:zlib";
import type { Connection, HttpRequest, HttpResponse } from "./connection.ts";
import { AuthorityReloader, isUntrusted } from "../config/authority.ts";
import { CredentialStore, type Credentials } from "../config/credentials.ts";
import { type KubeconfigCluster, resolveKubeconfig, type ResolvedKubeconfig } from "../config/kubeconfig.ts";
import { findProxy, loadProxyAgent } from "../config/proxy.ts";

export interface ConnectOptions {
  /** The one kubeconfig file to read, in place of KUBECONFIG and ~/.kube/config. */
  kubeconfig?: string;
  /** The context to use, in place of the current one. */
  context?: string;
  /** The source of KUBECONFIG, HOME, the proxy and in-cluster variables, and the environment of credential plugins. */
  env?: NodeJS.ProcessEnv;
  /** The clock, in milliseconds since the epoch. */
  now?: () => number;
  /** Where a Pod's service account is mounted. */
  serviceAccountDir?: string;
  /** How long a credential plugin may run. */
  pluginTimeoutMs?: number;
}

type NewAgent = (options: http.AgentOptions) => http.Agent;

/** The connections that trust one authority, and present one client certificate or none. */
interface Pool {
  ca?: string;
  cert?: string;
  secureContext: SecureContext;
  shared: http.Agent;
  longLived: http.Agent;
}

/** Further requests wait for a free connection. Long-lived requests have no limit. */
const MAX_SHARED_CONNECTIONS = 64;
const TCP_KEEP_ALIVE_MS = 30_000;
/**
 * An agent groups its connections by a name, which it builds from twenty options for each request. Ours connect to only
 * one server, so a fixed name saves that work.
 */
const ONE_DESTINATION = { getName: (): string => "API server" };
/** Each chunk is a round trip to a worker thread. */
const GUNZIP_CHUNK: number = 64 * 1024;

/**
 * Finds the cluster as kubectl does and reads its credentials, running their plugin if they have one, so that a
 * mistake in either shows at once. It sends nothing to the server.
 */
export async function connect(options: ConnectOptions = {}): Promise<Connection> {
  const {
    kubeconfig,
    context,
    env = process.env,
    now = Date.now,
    serviceAccountDir = "/var/run/secrets/kubernetes.io/serviceaccount",
    pluginTimeoutMs = 60_000,
  } = options;
  const target = await resolveKubeconfig({ kubeconfig, context, env, serviceAccountDir });
  const proxy = findProxy(target.cluster, env);
  const { Agent } = target.cluster.server.startsWith("https:") ? https : http;
  const newAgent: NewAgent = proxy
    ? await loadProxyAgent(proxy)
    : (settings) => Object.assign(new Agent(settings), ONE_DESTINATION);
  const store = new CredentialStore(target, { env, now, pluginTimeoutMs });
  await store.current();
  const { cluster, readAuthority } = target;
  const authority = cluster.ca === undefined ? undefined : new AuthorityReloader(cluster, readAuthority, now);
  return openConnection(target, store, newAgent, { proxy, authority });
}

export function openConnection(
  { cluster, namespace }: Pick<ResolvedKubeconfig, "cluster" | "namespace">,
  store: Pick<CredentialStore, "current" | "renew" | "interrupt">,
  newAgent: NewAgent,
  { proxy, authority }: { proxy?: URL | undefined; authority?: AuthorityReloader | undefined } = {},
): Connection {
  const url = new URL(cluster.server);
  const prefix = url.pathname.replace(/\/$/, "");
  const endpoint = buildEndpointOptions(url, cluster);
  const transport = url.protocol === "https:" ? https : http;
  const inFlight = new Set<(reason: unknown) => void>();
  // The server prefers a client certificate to any token. So a request with someone else's token must not use a
  // connection that presents our certificate.
  const pools = new Map<"own" | "others", Pool>();

  function ensurePool(whose: "own" | "others", { cert, key }: Credentials): Pool {
    const last = pools.get(whose);
    if (last && last.cert === cert && last.ca === cluster.ca) return last;
    // A connection keeps the identity of its handshake, so a new certificate or authority needs new ones.
    if (last) drainPool(last);
    const pool = {
      ca: cluster.ca,
      cert,
      secureContext: createSecureContext({ ca: cluster.ca, cert, key }),
      shared: newAgent({ keepAlive: true, keepAliveMsecs: TCP_KEEP_ALIVE_MS, maxSockets: MAX_SHARED_CONNECTIONS }),
      longLived: newAgent({ keepAlive: true, keepAliveMsecs: TCP_KEEP_ALIVE_MS }),
    };
    pools.set(whose, pool);
    return pool;
  }

  function start(request: HttpRequest, credentials: Credentials): http.ClientRequest {
    const { secureContext, shared, longLived } = ensurePool(
      request.token === undefined ? "own" : "others",
      credentials,
    );
    const options = {
      ...endpoint,
      secureContext,
      agent: request.longLived ? longLived : shared,
      method: request.method,
      path: prefix + request.path,
      headers: { "User-Agent": "kubactor", ...request.headers, ...credentials.headers },
    };
    const outgoing = transport.request(options);
    if (request.compressible && !cluster.disableCompression) outgoing.setHeader("Accept-Encoding", "gzip");
    // Node gives the body of a DELETE no length, and the server then reads it as the next request.
    const body = request.body === undefined ? undefined : Buffer.from(request.body, request.encoding);
    if (body) outgoing.setHeader("Content-Length", body.length);
    // The agent turns keep-alive on only when a connection becomes idle, which never happens during a watch.
    outgoing.setSocketKeepAlive(true, TCP_KEEP_ALIVE_MS);
    return outgoing.end(body);
  }

  function send(request: HttpRequest): Promise<HttpResponse> {
    return new Promise((resolve, reject) => {
      const { signal } = request;
      signal?.throwIfAborted();
      let stream: http.ClientRequest | http.IncomingMessage | undefined;

      function release(): void {
        inFlight.delete(fail);
        signal?.removeEventListener("abort", onAbort);
      }

      // This rejects explicitly, because a request that still waits for credentials or a socket reports nothing when
      // destroyed.
      function fail(reason: unknown): void {
        release();
        reject(reason);
        // Once there is a response, `stream` is the response. Destroying the request instead would end the body with no
        // error.
        stream?.destroy(reason as Error);
      }

      function onAbort(): void {
        fail(signal?.reason);
      }

      async function attempt(credentials: Credentials): Promise<http.IncomingMessage> {
        if (!inFlight.has(fail)) throw new Error("The request has ended.");
        const { ca } = cluster;
        try {
          stream = start(request, credentials);
          return (stream = await awaitResponse(stream));
        } catch (error) {
          if (!isUntrusted(error)) throw error;
          await authority?.reload();
          if (cluster.ca === ca) throw error;
          return attempt(credentials);
        }
      }

      async function exchange(): Promise<void> {
        const { token } = request;
        if (authority?.isDue) await authority.reload();
        const used = token === undefined ? await store.current() : { headers: { Authorization: `Bearer ${token}` } };
        let answer = await attempt(used);
        const renewed = answer.statusCode === 401 && token === undefined ? await store.renew(used) : used;
        if (renewed !== used) {
          answer.destroy();
          answer = await attempt(renewed);
        }
        const socket = answer.statusCode === 101 ? answer.socket : undefined;
        if (answer.destroyed || socket) release();
        else answer.once("close", release);
        const isCompressed = request.compressible && answer.headers["content-encoding"] === "gzip";
        // An error of either stream reaches whoever reads the body.
        const bytes: Readable = isCompressed
          ? pipeline(answer, createGunzip({ chunkSize: GUNZIP_CHUNK }), () => {})
          : answer;
        const body = bytes.setEncoding(request.encoding ?? "utf8");
        resolve({ status: answer.statusCode ?? 0, headers: answer.headers, body, ...(socket && { socket }) });
      }

      inFlight.add(fail);
      signal?.addEventListener("abort", onAbort);
      exchange().catch(fail);
    });
  }

  function close(): void {
    for (const fail of inFlight) fail(new Error(`The connection to ${cluster.server} was closed.`));
    store.interrupt();
    for (const { shared, longLived } of pools.values()) for (const agent of [shared, longLived]) agent.destroy();
    pools.clear();
  }

  const trust = {
    get ca(): string | undefined {
      return cluster.ca;
    },
    insecure: cluster.insecure,
    serverName: cluster.tlsServerName,
  };
  const access = { proxy, credentials: (): Promise<Credentials> => store.current() };
  return { server: cluster.server, trust, namespace, access, send, close };
}

function buildEndpointOptions(url: URL, cluster: KubeconfigCluster): https.RequestOptions {
  const { protocol, hostname, port } = urlToHttpOptions(url);
  const name = cluster.tlsServerName ?? hostname ?? "";
  return {
    protocol,
    hostname,
    port,
    rejectUnauthorized: !cluster.insecure,
    // TLS does not allow an address as a server name.
    servername: isIP(name) ? "" : name,
    // Through a tunnel, Node would check the certificate of a server with no name against the proxy's.
    checkServerIdentity: (_host, certificate) => checkServerIdentity(name, certificate),
  };
}

function awaitResponse(outgoing: http.ClientRequest): Promise<http.IncomingMessage> {
  return new Promise((resolve, reject) => {
    // This listener stays, since a connection cut during the body is also reported here.
    outgoing.on("error", reject);
    outgoing.once("response", resolve);
    outgoing.once("upgrade", (answer, socket, head) => {
      socket.unshift(head);
      resolve(answer);
    });
    // The proxy's refusal would otherwise be mistaken for the API server's own 403 or 404.
    outgoing.once("proxyConnect", ({ statusCode }: { statusCode: number }) => {
      if (statusCode === 200) return;
      reject(new Error(`The proxy refused a tunnel with status ${statusCode}. Check proxy-url or HTTPS_PROXY.`));
    });
  });
}

/** Closes idle connections now, and each of the others when its request ends. */
function drainPool({ shared, longLived }: Pool): void {
  for (const agent of [shared, longLived]) {
    agent.maxFreeSockets = 0;
    for (const socket of Object.values(agent.freeSockets).flat()) socket?.destroy();
  }
}

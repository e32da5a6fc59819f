import { setMaxListeners } from "node:events";
import type { ClientRequest } from "node:http";
import type { RequestOptions } from "node:https";
import type { Socket } from "node:net";
import type { KubeConfig } from "@kubernetes/client-node";
import { TerminalError } from "../../resource/errors.ts";
import type { Redactor } from "../../resource/redaction/redactor.ts";
import type { Credentials } from "../config/credentials.ts";
import { toProxyAddress } from "../config/proxy.ts";
import { orAbort } from "../time.ts";
import type { Connection } from "../transport/connection.ts";

/** The task that uses the official client. */
export interface ClientUser {
  /** The namespace of the configuration's context. */
  namespace: string | undefined;
  /** Ends the requests and streams that are open, and refuses later ones. */
  signal: AbortSignal;
  /** Is told of each credential that is used. */
  secrets: Pick<Redactor, "add">;
  hasLostLease(this: void): boolean;
}

const NAME = "kubactor";

/**
 * Loads `@kubernetes/client-node`, and configures it for the server of a connection. The configuration holds no
 * credentials. Each request takes the connection's current ones, so they do not expire during a long task.
 */
export async function createKubeConfig(
  { server, trust, access }: Connection,
  { namespace, signal, secrets, hasLostLease }: ClientUser,
): Promise<KubeConfig> {
  signal.throwIfAborted();
  if (!access) {
    throw new TerminalError(
      "A simulated API server has no address, so kube.clientConfig() cannot reach it. Replace this task with cluster.replace, or run the test with startControlPlane.",
    );
  }
  const authenticate = async (options: RequestOptions): Promise<void> => {
    signal.throwIfAborted();
    const credentials = await orAbort(access.credentials(), signal);
    if (hasLostLease()) throw new Error("This process has lost its Lease.");
    const { headers, cert, key } = credentials;
    for (const value of [headers.Authorization?.toString().replace(/^\w+ /, ""), key]) if (value) secrets.add(value);
    Object.assign(options, { cert, key, headers: Object.assign({}, options.headers, toSingleHeaders(credentials)) });
  };
  if (access.proxy?.password) secrets.add(access.proxy.password);

  const client = await orAbort(import("@kubernetes/client-node"), signal);
  const config = new client.KubeConfig();
  const cluster = {
    name: NAME,
    server,
    // The client reads this for each request, and so follows a rotation.
    get caData(): string | undefined {
      return trust.ca && Buffer.from(trust.ca).toString("base64");
    },
    // The client refuses plain HTTP without this.
    skipTLSVerify: Boolean(trust.insecure) || server.startsWith("http:"),
    tlsServerName: trust.serverName,
    proxyUrl: access.proxy && toProxyAddress(access.proxy),
  };
  config.loadFromOptions({
    clusters: [cluster],
    users: [{ name: NAME }],
    contexts: [{ name: NAME, cluster: NAME, user: NAME, namespace }],
    currentContext: NAME,
  });
  config.addAuthenticator({
    isAuthProvider: ({ name }) => name === NAME,
    applyAuthentication: (_user, options) => authenticate(options as RequestOptions),
  });
  closeSocketsOnAbort(config, signal);
  return config;
}

/** The client would join several values of a header with commas, and the server would take that for one name. */
function toSingleHeaders({ headers }: Credentials): Record<string, string> {
  const repeated = Object.keys(headers).find((name) => Array.isArray(headers[name]) && headers[name].length > 1);
  if (repeated) {
    throw new TerminalError(
      `The kubeconfig's user has several values for ${repeated}, which @kubernetes/client-node cannot send. Impersonate with one value, or use that user's own credentials.`,
    );
  }
  const filled = Object.entries(headers).filter(([, value]) => value.length > 0);
  return Object.fromEntries(filled.map(([name, value]) => [name, String(value)]));
}

/**
 * The client makes an agent for each request, in one of the two methods that this wraps. An agent's own `signal` option
 * would not do, since Node keeps its listener after the socket has closed.
 */
function closeSocketsOnAbort(config: KubeConfig, signal: AbortSignal): void {
  setMaxListeners(0, signal);
  const closeOnAbort = (socket: Socket): void => {
    const close = (): void => void socket.destroy(new Error("The task was aborted.", { cause: signal.reason }));
    if (signal.aborted) return close();
    signal.addEventListener("abort", close);
    socket.once("close", () => signal.removeEventListener("abort", close));
  };
  const followSockets = (given: unknown): void => {
    const agent = given as { addRequest(request: ClientRequest, options: unknown): void };
    const addRequest = agent.addRequest.bind(agent);
    agent.addRequest = (request, options) => addRequest(request.once("socket", closeOnAbort), options);
  };
  const applyToOptions = config.applyToHTTPSOptions.bind(config);
  const applyToRequest = config.applySecurityAuthentication.bind(config);
  config.applyToHTTPSOptions = async (options) => {
    await applyToOptions(options);
    followSockets(options.agent);
  };
  config.applySecurityAuthentication = async (request) => {
    await applyToRequest(request);
    followSockets(request.getAgent());
  };
}

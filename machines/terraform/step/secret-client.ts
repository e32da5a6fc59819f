import { existsSync, readFileSync } from "node:fs";
import { isIPv6 } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as delay } from "node:timers/promises";
import { type Connection, connectWithTokenFile } from "kubactor";
import { type EncodedSecretData, OUTAGE_TIMEOUT } from "./protocol.ts";

const REQUEST_TIMEOUT = 30_000;
const RETRY_DELAY = 1000;

export interface StoredSecret {
  metadata: { name: string; resourceVersion: string };
  data?: EncodedSecretData;
}

/**
 * The step's access to the Secrets of the state namespace, as the runner's service account. In a Job, the kubelet
 * mounts the account's token and CA certificate. The local runner writes the same files.
 */
export class SecretClient {
  readonly namespace: string;
  readonly #connection: Connection;
  readonly #tokenFile: string;
  readonly #caFile: string | undefined;

  constructor(namespace: string, env: NodeJS.ProcessEnv) {
    const { KUBERNETES_SERVICE_HOST: host = "", KUBERNETES_SERVICE_PORT: port, STEP_ACCOUNT: account = "" } = env;
    this.namespace = namespace;
    this.#tokenFile = join(account, "token");
    this.#caFile = [join(account, "ca.crt")].find((file) => existsSync(file));
    this.#connection = connectWithTokenFile({
      server: env.STEP_SERVER ?? `https://${isIPv6(host) ? `[${host}]` : host}:${port}`,
      trust: {
        ca: this.#caFile && readFileSync(this.#caFile, "utf8"),
        serverName: env.STEP_SERVER_NAME,
        insecure: env.STEP_INSECURE === "true",
      },
      tokenFile: this.#tokenFile,
    });
  }

  /** Returns a kubeconfig with the same access, for Terraform's `kubernetes` backend. */
  kubeconfig(): string {
    const { server, trust } = this.#connection;
    const cluster = {
      server,
      "certificate-authority": this.#caFile,
      "tls-server-name": trust.serverName,
      "insecure-skip-tls-verify": trust.insecure,
    };
    return JSON.stringify({
      apiVersion: "v1",
      kind: "Config",
      "current-context": "state",
      clusters: [{ name: "state", cluster }],
      users: [{ name: "state", user: { tokenFile: this.#tokenFile } }],
      contexts: [{ name: "state", context: { cluster: "state", user: "state" } }],
    });
  }

  get(name: string): Promise<StoredSecret | undefined> {
    return this.#request("GET", name, undefined, 404);
  }

  /** Lists the Secrets that have this label, given as `key=value`. */
  async list(label: string): Promise<StoredSecret[]> {
    const answer = await this.#request("GET", `?labelSelector=${encodeURIComponent(label)}`);
    return (answer as { items?: StoredSecret[] }).items ?? [];
  }

  /** Creates the Secret, or replaces it whole. */
  async put(name: string, data: EncodedSecretData): Promise<void> {
    const body = { metadata: { name }, data };
    if (!(await this.#request("POST", "", body, 409))) await this.#request("PUT", name, body);
  }

  /** Adds keys to the version that was read. Resolves to false if the Secret has changed since. */
  async add(name: string, { metadata: { resourceVersion } }: StoredSecret, data: EncodedSecretData): Promise<boolean> {
    return (await this.#request("PATCH", name, { metadata: { resourceVersion }, data }, 409)) !== undefined;
  }

  /** Sets these keys and removes those that are `null`, if the Secret exists. */
  async patch(name: string, data: Record<string, string | null>): Promise<void> {
    await this.#request("PATCH", name, { data }, 404);
  }

  async delete(name: string): Promise<void> {
    await this.#request("DELETE", name, undefined, 404);
  }

  /**
   * Resolves to undefined if the server answers with the `expected` status. Unlike the operator, a step has nobody to
   * retry it, so it repeats a request for as long as the server is unavailable, up to `OUTAGE_TIMEOUT`.
   */
  async #request(method: string, name: string, body?: object, expected?: number): Promise<StoredSecret | undefined> {
    const description = `a ${method} of the Secret ${this.namespace}/${name}`;
    // The wall clock may be set while the step waits, which must neither end the wait nor extend it.
    const deadline = performance.now() + OUTAGE_TIMEOUT;
    for (; ; await delay(RETRY_DELAY)) {
      const response = await this.#send(method, name, body).catch((error: Error) => error);
      const isOverdue = performance.now() > deadline;
      if (response instanceof Error) {
        if (isOverdue) throw new Error(`The API server did not answer ${description}: ${response.message}`);
        continue;
      }
      const { status, answer } = response;
      if (status < 300) return JSON.parse(answer);
      if (status === expected) return undefined;
      const isTemporary = status >= 500 || status === 429;
      // The server's own message is left out, since it may quote the Secret's data.
      if (!isTemporary || isOverdue) throw new Error(`The API server answered ${status} to ${description}.`);
    }
  }

  async #send(method: string, name: string, body?: object): Promise<{ status: number; answer: string }> {
    const response = await this.#connection.send({
      method,
      path: `/api/v1/namespaces/${this.namespace}/secrets${/^\w/.test(name) ? "/" : ""}${name}`,
      headers: { "content-type": method === "PATCH" ? "application/merge-patch+json" : "application/json" },
      body: body && JSON.stringify(body),
      signal: AbortSignal.timeout(REQUEST_TIMEOUT),
    });
    return { status: response.status, answer: await text(response.body) };
  }
}

import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { isIPv6 } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as delay } from "node:timers/promises";
import type { Data } from "./protocol.ts";

/** How long an outage of the API server is waited out. What is to be stored may be the only record of an apply. */
export const PATIENCE = 600_000;
const REQUEST_TIMEOUT = 30_000;

export interface Stored {
  metadata: { name: string; resourceVersion: string };
  data?: Data;
}

/** The Secrets of one namespace, reached as a Pod's service account. The local runner supplies the same files. */
export class Secrets {
  readonly namespace: string;
  readonly #server: string;
  readonly #tokenFile: string;
  readonly #caFile: string | undefined;
  readonly #serverName: string | undefined;
  readonly #insecure: boolean;

  constructor(namespace: string, env: NodeJS.ProcessEnv) {
    const { KUBERNETES_SERVICE_HOST: host = "", KUBERNETES_SERVICE_PORT: port, STEP_ACCOUNT: account = "" } = env;
    this.namespace = namespace;
    this.#server = env.STEP_SERVER ?? `https://${isIPv6(host) ? `[${host}]` : host}:${port}`;
    this.#tokenFile = join(account, "token");
    this.#caFile = [join(account, "ca.crt")].find((file) => existsSync(file));
    this.#serverName = env.STEP_SERVER_NAME;
    this.#insecure = env.STEP_INSECURE === "true";
  }

  /** The same access, for the `kubernetes` backend. */
  kubeconfig(): string {
    const cluster = {
      server: this.#server,
      "certificate-authority": this.#caFile,
      "tls-server-name": this.#serverName,
      "insecure-skip-tls-verify": this.#insecure,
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

  get(name: string): Promise<Stored | undefined> {
    return this.#request("GET", name, undefined, 404);
  }

  /** The Secrets that have this label, given as `key=value`. */
  async list(label: string): Promise<Stored[]> {
    const answer = await this.#request("GET", `?labelSelector=${encodeURIComponent(label)}`);
    return (answer as { items?: Stored[] }).items ?? [];
  }

  /** Creates the Secret, or replaces it whole. */
  async put(name: string, data: Data): Promise<void> {
    const body = { metadata: { name }, data };
    if (!(await this.#request("POST", "", body, 409))) await this.#request("PUT", name, body);
  }

  /** Adds keys to the version that was read. Resolves to false if the Secret has changed since. */
  async add(name: string, { metadata: { resourceVersion } }: Stored, data: Data): Promise<boolean> {
    return (await this.#request("PATCH", name, { metadata: { resourceVersion }, data }, 409)) !== undefined;
  }

  /** Sets these keys and removes those that are `null`, if the Secret exists. */
  async patch(name: string, data: Record<string, string | null>): Promise<void> {
    await this.#request("PATCH", name, { data }, 404);
  }

  async delete(name: string): Promise<void> {
    await this.#request("DELETE", name, undefined, 404);
  }

  /** Resolves to undefined on the `expected` refusal. */
  async #request(method: string, name: string, body?: object, expected?: number): Promise<Stored | undefined> {
    for (const deadline = Date.now() + PATIENCE; ; await delay(1000)) {
      const { status, answer } = await this.#send(method, name, body).catch((error: Error) => ({
        status: 503,
        answer: error.message,
      }));
      if (status < 300) return JSON.parse(answer);
      if (status === expected) return undefined;
      if ((status < 500 && status !== 429) || Date.now() > deadline) {
        // The answer is left out, since a refusal may quote the data.
        throw new Error(`The API server answered ${status} to a ${method} of the Secret ${this.namespace}/${name}.`);
      }
    }
  }

  async #send(method: string, name: string, body?: object): Promise<{ status: number; answer: string }> {
    const url = `${this.#server}/api/v1/namespaces/${this.namespace}/secrets${/^\w/.test(name) ? "/" : ""}${name}`;
    const request = (url.startsWith("https:") ? https : http).request(url, {
      method,
      ca: this.#caFile && readFileSync(this.#caFile),
      servername: this.#serverName,
      rejectUnauthorized: !this.#insecure,
      signal: AbortSignal.timeout(REQUEST_TIMEOUT),
      headers: {
        // Read each time, since the kubelet replaces it.
        authorization: `Bearer ${readFileSync(this.#tokenFile, "utf8").trim()}`,
        "content-type": method === "PATCH" ? "application/merge-patch+json" : "application/json",
      },
    });
    const [response] = (await once(request.on("error", () => {}).end(body && JSON.stringify(body)), "response")) as [
      http.IncomingMessage,
    ];
    return { status: response.statusCode ?? 500, answer: await text(response) };
  }
}

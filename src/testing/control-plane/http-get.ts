import http from "node:http";
import https from "node:https";
import { findProxy, loadProxyAgent } from "../../kube/config/proxy.ts";
import type { FetchOptions } from "./fetcher.ts";

type GetOptions = Pick<FetchOptions, "env" | "signal">;

const MAX_REDIRECTS = 10;
const LONGEST_SILENCE = 300_000;

/**
 * Resolves to the body at `address`. It follows redirects, and asks `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` anew for
 * each, which Node's own `fetch` does not.
 */
export async function httpGet(address: string, options: GetOptions): Promise<http.IncomingMessage> {
  let url = new URL(address);
  for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
    const response = await request(url, options);
    const { statusCode = 0, headers } = response;
    if (statusCode >= 200 && statusCode < 300) return response;
    response.destroy();
    if (statusCode >= 400 || !headers.location) throw new Error(`the server answered ${statusCode}`);
    const next = new URL(headers.location, url);
    if (url.protocol === "https:" && next.protocol !== "https:") throw new Error("it redirects away from HTTPS");
    url = next;
  }
  throw new Error(`it redirects more than ${MAX_REDIRECTS} times`);
}

async function request(url: URL, { env, signal }: GetOptions): Promise<http.IncomingMessage> {
  const proxy = findProxy({ server: url.href }, env);
  // The agent gets the signal too, since the request has no socket to close until the proxy has opened the tunnel.
  const agent = proxy ? (await loadProxyAgent(proxy))({ signal } as http.AgentOptions) : false;
  return new Promise((resolve, reject) => {
    const settings = { agent, signal, timeout: LONGEST_SILENCE, headers: { "User-Agent": "kubactor" } };
    const outgoing = (url.protocol === "https:" ? https : http).get(url, settings, resolve);
    outgoing.on("error", reject);
    outgoing.once("timeout", () => outgoing.destroy(new Error(`nothing arrived for ${LONGEST_SILENCE / 1000} s`)));
    outgoing.once("proxyConnect", ({ statusCode }: { statusCode: number }) => {
      if (statusCode !== 200) reject(new Error(`the proxy refused a tunnel to ${url.host} with status ${statusCode}`));
    });
  });
}

import type { Agent, AgentOptions } from "node:http";
import { BlockList, isIP } from "node:net";
import type { KubeconfigCluster } from "./kubeconfig.ts";

const LOOPBACK = ["127.0.0.0/8", "::1"];

/**
 * Finds the proxy that kubectl would use: the cluster's `proxy-url`, or else the one in the environment. The latter is
 * never used for a loopback address.
 */
export function findProxy({ server, proxyUrl }: KubeconfigCluster, env: NodeJS.ProcessEnv): URL | undefined {
  if (proxyUrl) return parseProxy(proxyUrl, "The kubeconfig's proxy-url");
  const url = new URL(server);
  const variable = url.protocol === "https:" ? "HTTPS_PROXY" : "HTTP_PROXY";
  const proxy = env[variable] || env[variable.toLowerCase()];
  if (!proxy || url.hostname === "localhost") return undefined;
  const exempt = [...LOOPBACK, ...(env.NO_PROXY || env.no_proxy || "").toLowerCase().split(",")];
  if (exempt.some((entry) => covers(entry.trim(), url))) return undefined;
  return parseProxy(proxy.includes("://") ? proxy : `http://${proxy}`, variable);
}

/** Loads the library for this kind of proxy, and returns a maker of agents that tunnel through it. */
export async function loadProxyAgent(proxy: URL): Promise<(options: AgentOptions) => Agent> {
  if (proxy.protocol.startsWith("socks")) {
    const { SocksProxyAgent } = await import("socks-proxy-agent");
    return (options) => new SocksProxyAgent(toProxyAddress(proxy), options);
  }
  const { HttpsProxyAgent } = await import("https-proxy-agent");
  return (options) => new HttpsProxyAgent(proxy, options);
}

/** The URL to give to an agent. As in kubectl, a SOCKS proxy resolves the server's name. */
export function toProxyAddress(proxy: URL): string {
  return proxy.href.replace(/^socks5:/, "socks5h:");
}

/** Parses a proxy's URL. The error does not quote it, since it may hold a password. */
function parseProxy(text: string, source: string): URL {
  const url = URL.parse(text);
  if (url && /^(https?|socks5h?):$/.test(url.protocol)) return url;
  throw new Error(`${source} is not a valid proxy. Give a URL that starts with http://, https:// or socks5://.`);
}

/**
 * Whether one NO_PROXY entry matches, by Go's rules: `*`, a CIDR range, or an address or domain with an optional port.
 */
function covers(entry: string, url: URL): boolean {
  if (entry === "*") return true;
  const host = url.hostname.replace(/^\[|\]$/g, "");
  const [, name = entry, port] = /^\[(.+)\](?::(\d+))?$/.exec(entry) ?? /^([^:]+):(\d+)$/.exec(entry) ?? [];
  if (port && port !== (url.port || (url.protocol === "https:" ? "443" : "80"))) return false;
  if (isIP(host)) return inRange(host, name);
  const domain = name.replace(/^\*\./, ".");
  return domain.startsWith(".") ? host.endsWith(domain) : domain !== "" && `.${host}`.endsWith(`.${domain}`);
}

function inRange(address: string, range: string): boolean {
  const [family, width] = isIP(address) === 6 ? (["ipv6", 128] as const) : (["ipv4", 32] as const);
  const [, network = range, bits = width] = /^(.+)\/(\d+)$/.exec(range) ?? [];
  if (isIP(network) !== isIP(address) || Number(bits) > width) return false;
  const list = new BlockList();
  list.addSubnet(network, Number(bits), family);
  return list.check(address, family);
}

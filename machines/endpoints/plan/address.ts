import { BlockList, isIP, isIPv4 } from "node:net";

export interface Range {
  bits: number;
  /** Takes a canonical address. */
  has(address: string): boolean;
}

/** The one way to write an IP address. Undefined for anything else, and for the forms that Kubernetes refuses. */
export function canonical(text: string): string | undefined {
  const version = isIP(text);
  if (version === 4) return text;
  if (version === 0 || text.includes("%")) return undefined;
  const address = new URL(`http://[${text}]`).hostname.slice(1, -1);
  // An IPv4 address in IPv6 form would reach IPv4 hosts past the IPv4 ranges of a policy.
  return /^::ffff:\w+:\w+$/.test(address) ? undefined : address;
}

export function familyOf(address: string): "IPv4" | "IPv6" {
  return address.includes(":") ? "IPv6" : "IPv4";
}

export function withPort(address: string, port: number): string {
  return familyOf(address) === "IPv6" ? `[${address}]:${port}` : `${address}:${port}`;
}

/** Reads CIDR notation, or one address. */
export function rangeOf(text: string): Range | undefined {
  const [, start = "", length] = /^([^/]+)(?:\/(\d{1,3}))?$/.exec(text) ?? [];
  const [type, most] = isIPv4(start) ? (["ipv4", 32] as const) : (["ipv6", 128] as const);
  const bits = Number(length ?? most);
  if (!canonical(start) || bits > most) return undefined;
  const list = new BlockList();
  list.addSubnet(start, bits, type);
  return { bits, has: (address) => familyOf(address) === familyOf(start) && list.check(address, type) };
}

export function rangesOf(texts: readonly string[]): Range[] {
  return texts.map((text) => {
    const range = rangeOf(text);
    if (!range) throw new Error(`"${text}" is not an address range such as 10.0.0.0/8.`);
    return range;
  });
}

import { BlockList, isIP, isIPv4 } from "node:net";

export interface Range {
  bits: number;
  /** Takes a canonical address. */
  has(this: void, address: string): boolean;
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

/** A canonical address as zeros and ones, after its family. The addresses of a range all begin with the same text. */
function binaryOf(address: string): string {
  const digits = (parts: string[], radix: number, width: number): string =>
    parts.map((part) => Number.parseInt(part, radix).toString(2).padStart(width, "0")).join("");
  if (familyOf(address) === "IPv4") return `4${digits(address.split("."), 10, 8)}`;
  const [head = "", tail = ""] = address.split("::").map((half) => digits(half ? half.split(":") : [], 16, 16));
  return `6${head}${tail.padStart(128 - head.length, "0")}`;
}

/**
 * Returns the function that gives the prefix length of the narrowest of these ranges that holds a canonical address.
 * Its cost does not grow with their number, since a cluster has one for each node. Text that is no range is passed over.
 */
export function indexRanges(texts: readonly string[]): (address: string) => number | undefined {
  const prefixes = new Set<string>();
  for (const text of texts) {
    const [start = "", length] = text.split("/");
    const address = canonical(start);
    if (address) prefixes.add(binaryOf(address).slice(0, Number(length ?? 128) + 1));
  }
  const lengths = [...new Set([...prefixes].map(({ length }) => length))].sort((a, b) => b - a);
  return (address) => {
    const binary = binaryOf(address);
    const found = lengths.find((length) => length <= binary.length && prefixes.has(binary.slice(0, length)));
    return found && found - 1;
  };
}

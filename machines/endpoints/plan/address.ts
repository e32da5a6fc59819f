import { BlockList, isIP, isIPv4 } from "node:net";

/** A range of IP addresses, with a prefix of `bits` bits. */
export interface AddressRange {
  bits: number;
  /** Whether the range contains the address, which must be in canonical form. */
  has(this: void, address: string): boolean;
}

/**
 * Returns the canonical form of an IP address, or undefined if the text is no address or one that Kubernetes refuses.
 */
export function canonicalize(text: string): string | undefined {
  const version = isIP(text);
  if (version === 4) return text;
  if (version === 0 || text.includes("%")) return undefined;
  const address = new URL(`http://[${text}]`).hostname.slice(1, -1);
  // An IPv4-mapped address would reach an IPv4 host without being checked against the policy's IPv4 ranges.
  return /^::ffff:\w+:\w+$/.test(address) ? undefined : address;
}

export function familyOf(address: string): "IPv4" | "IPv6" {
  return address.includes(":") ? "IPv6" : "IPv4";
}

export function withPort(address: string, port: number): string {
  return familyOf(address) === "IPv6" ? `[${address}]:${port}` : `${address}:${port}`;
}

/** Parses a range in CIDR notation, or a single address. Returns undefined if the text is neither. */
export function parseRange(text: string): AddressRange | undefined {
  const [, start = "", length] = /^([^/]+)(?:\/(\d{1,3}))?$/.exec(text) ?? [];
  const [type, most] = isIPv4(start) ? (["ipv4", 32] as const) : (["ipv6", 128] as const);
  const bits = Number(length ?? most);
  if (!canonicalize(start) || bits > most) return undefined;
  const list = new BlockList();
  list.addSubnet(start, bits, type);
  return { bits, has: (address) => familyOf(address) === familyOf(start) && list.check(address, type) };
}

export function parseRanges(texts: readonly string[]): AddressRange[] {
  return texts.map((text) => {
    const range = parseRange(text);
    if (!range) throw new Error(`"${text}" is not an address range such as 10.0.0.0/8.`);
    return range;
  });
}

/** Writes a canonical address as its family and then its bits, so that all addresses of a range share a prefix. */
function toBinary(address: string): string {
  const digits = (parts: string[], radix: number, width: number): string =>
    parts.map((part) => Number.parseInt(part, radix).toString(2).padStart(width, "0")).join("");
  if (familyOf(address) === "IPv4") return `4${digits(address.split("."), 10, 8)}`;
  const [head = "", tail = ""] = address.split("::").map((half) => digits(half ? half.split(":") : [], 16, 16));
  return `6${head}${tail.padStart(128 - head.length, "0")}`;
}

/**
 * Builds a lookup that takes a canonical address and returns the prefix length of the narrowest range containing it. A
 * cluster has a range for each node, so the cost of a lookup does not grow with the number of ranges. Text that is not
 * a range is ignored.
 */
export function indexRanges(texts: readonly string[]): (address: string) => number | undefined {
  const prefixes = new Set<string>();
  for (const text of texts) {
    const [start = "", length] = text.split("/");
    const address = canonicalize(start);
    if (address) prefixes.add(toBinary(address).slice(0, Number(length ?? 128) + 1));
  }
  const lengths = [...new Set([...prefixes].map(({ length }) => length))].sort((a, b) => b - a);
  return (address) => {
    const binary = toBinary(address);
    const found = lengths.find((length) => length <= binary.length && prefixes.has(binary.slice(0, length)));
    return found && found - 1;
  };
}

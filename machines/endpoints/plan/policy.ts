import { familyOf, indexRanges, type AddressRange, parseRanges } from "./address.ts";

export interface ClusterRanges {
  pods: readonly string[];
  services: readonly string[];
}

/**
 * If the address is in the cluster's own ranges, returns the least prefix length that an `--allow` range needs in order
 * to allow it.
 */
export type ClusterAddresses = (address: string) => number | undefined;

/** Whether the operator may contact, and publish, a canonical address. */
export type AddressPolicy = (address: string, cluster?: ClusterAddresses) => boolean;

const LOCAL = ["127.0.0.0/8", "::1", "169.254.0.0/16", "fe80::/10"];
/** The clouds' metadata services that are not link-local. They describe a machine and hand out its credentials. */
const METADATA = [
  "100.100.100.200", // Alibaba Cloud
  "168.63.129.16", // Azure
  "192.0.0.192", // Oracle Cloud
  "fd00:42::42", // Scaleway
  "fd00:a9fe:a9fe::1", // Akamai
  "fd00:c1::a9fe:a9fe", // Oracle Cloud
  "fd00:ec2::23", // Amazon EKS
  "fd00:ec2::254", // Amazon EC2
  "fd20:ce::254", // Google Cloud
];
/**
 * The usual prefix length of a cluster's whole Pod range. The API server reports only each node's part of that range,
 * but people know and allow the whole.
 */
const USUAL_POD_RANGE = { IPv4: 16, IPv6: 48 };
/** The list includes the unspecified addresses, because a connection to one reaches the operator's own machine. */
const DENIED_BY_DEFAULT = parseRanges([
  ...LOCAL,
  ...METADATA,
  "0.0.0.0/8",
  "::",
  "224.0.0.0/4",
  "ff00::/8",
  "255.255.255.255",
]);
const REFUSED_BY_KUBERNETES = parseRanges([...LOCAL, "0.0.0.0", "::", "224.0.0.0/24", "ff02::/16"]);

/**
 * Creates the address policy from `--allow` and `--deny`.
 *
 * The narrowest range that contains an address decides. Between ranges of one size, `deny` beats `allow`, and `allow`
 * beats the ranges that are denied by default, which include the cluster's own. An address in no range is allowed only
 * if `allow` is empty.
 */
export function createPolicy({ allow = [], deny = [] }: { allow?: string[]; deny?: string[] } = {}): AddressPolicy {
  const rules = (ranges: AddressRange[], allows: boolean): (AddressRange & { allows: boolean })[] =>
    ranges.map((range) => ({ ...range, allows }));
  const ordered = [
    ...rules(parseRanges(deny), false),
    ...rules(parseRanges(allow), true),
    ...rules(DENIED_BY_DEFAULT, false),
  ].sort((a, b) => b.bits - a.bits);
  return (address, cluster) => {
    const rule = ordered.find(({ has }) => has(address));
    const needed = cluster?.(address);
    if (needed !== undefined && (rule?.bits ?? -1) < needed) return false;
    return rule?.allows ?? allow.length === 0;
  };
}

export function indexCluster({ pods, services }: ClusterRanges): ClusterAddresses {
  const [podBits, serviceBits] = [indexRanges(pods), indexRanges(services)];
  return (address) => {
    const bits = podBits(address);
    return serviceBits(address) ?? (bits && Math.min(bits, USUAL_POD_RANGE[familyOf(address)]));
  };
}

/** Whether the API server accepts the address in Endpoints. One refused address would fail the write of all hosts. */
export function isPublishable(address: string): boolean {
  return !REFUSED_BY_KUBERNETES.some((range) => range.has(address));
}

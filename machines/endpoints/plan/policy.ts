import { familyOf, indexRanges, type Range, rangesOf } from "./address.ts";

export interface ClusterRanges {
  pods: readonly string[];
  services: readonly string[];
}

/** For an address of the cluster's own, the prefix length that a range must have to allow it. */
export type ClusterAddresses = (address: string) => number | undefined;

/** Whether the operator may contact, and publish, a canonical address. */
export type Policy = (address: string, cluster?: ClusterAddresses) => boolean;

const LOCAL = ["127.0.0.0/8", "::1", "169.254.0.0/16", "fe80::/10"];
/** The services by which clouds tell a machine about itself and hand it credentials, where those are not link-local. */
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
/** The API server reports only each node's part of the Pod range, but people know and allow the whole, usually of this size. */
const USUAL_POD_RANGE = { IPv4: 16, IPv6: 48 };
/** Connecting to the unspecified address reaches the machine itself. */
const DENIED_BY_DEFAULT = rangesOf([
  ...LOCAL,
  ...METADATA,
  "0.0.0.0/8",
  "::",
  "224.0.0.0/4",
  "ff00::/8",
  "255.255.255.255",
]);
const REFUSED_BY_KUBERNETES = rangesOf([...LOCAL, "0.0.0.0", "::", "224.0.0.0/24", "ff02::/16"]);

/**
 * The narrowest range that holds an address decides. Between equals, `deny` beats `allow`, which beats the defaults.
 * The cluster's own ranges are among the defaults.
 * An address in no range is allowed only if `allow` is empty.
 */
export function createPolicy({ allow = [], deny = [] }: { allow?: string[]; deny?: string[] } = {}): Policy {
  const rules = (ranges: Range[], allows: boolean): (Range & { allows: boolean })[] =>
    ranges.map((range) => ({ ...range, allows }));
  const ordered = [
    ...rules(rangesOf(deny), false),
    ...rules(rangesOf(allow), true),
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

/** Whether the API server takes the address in Endpoints. One that it does not would fail the write for all. */
export function isPublishable(address: string): boolean {
  return !REFUSED_BY_KUBERNETES.some((range) => range.has(address));
}

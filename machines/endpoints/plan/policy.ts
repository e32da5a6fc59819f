import { type Range, rangesOf } from "./address.ts";

/** Whether the operator may contact, and publish, a canonical address. */
export type Policy = (address: string) => boolean;

const LOCAL = ["127.0.0.0/8", "::1", "169.254.0.0/16", "fe80::/10"];
/** Connecting to the unspecified address reaches the machine itself. */
const DENIED_BY_DEFAULT = rangesOf([...LOCAL, "0.0.0.0/8", "::", "224.0.0.0/4", "ff00::/8", "255.255.255.255"]);
const REFUSED_BY_KUBERNETES = rangesOf([...LOCAL, "0.0.0.0", "::", "224.0.0.0/24", "ff02::/16"]);

/**
 * The narrowest range that holds an address decides. Between equals, `deny` beats `allow`, which beats the defaults.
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
  return (address) => ordered.find((rule) => rule.has(address))?.allows ?? allow.length === 0;
}

/** Whether the API server takes the address in Endpoints. One that it does not would fail the write for all. */
export function isPublishable(address: string): boolean {
  return !REFUSED_BY_KUBERNETES.some((range) => range.has(address));
}

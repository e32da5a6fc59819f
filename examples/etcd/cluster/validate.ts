import { isDeepStrictEqual } from "node:util";
import type { EtcdCluster, EtcdMember } from "../resources.ts";

/** A name must leave room for the suffixes of its Jobs, and be valid for a Service. */
const NAME = /^[a-z]([-a-z0-9]{0,48}[a-z0-9])?$/;

/** Returns what is wrong with a change that the schema alone cannot judge. */
export function findFault(
  { metadata, spec }: EtcdCluster,
  members: readonly EtcdMember[],
  previous?: EtcdCluster,
): string | undefined {
  if (!NAME.test(metadata.name) || /-\d$/.test(metadata.name)) {
    return "metadata.name must be up to 50 small letters, digits and hyphens, and cannot end like a member's, as in -1.";
  }
  const minor = toMinor(spec.version);
  if (minor < 4) return "spec.version must be 3.4 or later, since earlier versions have no learners.";
  if (!previous) return undefined;
  // A first member reads it once. So only a restore that has failed can still be corrected.
  if (!isDeepStrictEqual(spec.restoreFrom, previous.spec.restoreFrom) && !members.every(hasFailedToRestore)) {
    return "spec.restoreFrom cannot change once the cluster has begun, unless its restore has failed. Make a new cluster from the snapshot.";
  }
  // The members are asked, and not the last spec, so two edits cannot skip a version, and a halted upgrade can be undone.
  const oldest = Math.min(...(members.length > 0 ? members : [previous]).map((one) => toMinor(one.spec.version)));
  if (minor > oldest + 1) {
    return `spec.version cannot skip a minor version. Go from 3.${oldest} to 3.${oldest + 1} first.`;
  }
  return minor < oldest
    ? `spec.version cannot go back from 3.${oldest}. Make a new cluster from a snapshot.`
    : undefined;
}

function hasFailedToRestore({ status }: EtcdMember): boolean {
  return status?.phase === "Restoring" && status.conditions?.some(({ type }) => type === "Stalled") === true;
}

function toMinor(version: string): number {
  return Number(version.split(".")[1]);
}

import type { AnsibleOptions } from "./options.ts";
import type { WatchEntry } from "../watches/schema.ts";

/** One entry of the watches file, with what the flags and the environment add to it. */
export interface WatchSettings extends WatchEntry {
  concurrency: number;
  verbosity: number;
  legacyStatus: boolean;
}

/** Combines an entry with the flags and the kind's environment variables. Throws if such a variable is invalid. */
export function resolveSettings(watch: WatchEntry, options: AnsibleOptions, env: NodeJS.ProcessEnv): WatchSettings {
  const variable = (prefix: string, least: number, most: number = Infinity): number | undefined => {
    const name = `${prefix}_${watch.kind}_${watch.group}`.toUpperCase().replaceAll(".", "_");
    const text = env[name];
    if (!text) return undefined;
    if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
    throw new Error(
      `${name} must be a whole number from ${least} ${most < Infinity ? `to ${most}` : "up"}, not "${text}".`,
    );
  };
  return {
    ...watch,
    // A group without a dot cannot be a CRD's, and the status of a built-in kind belongs to Kubernetes' controllers.
    manageStatus: watch.manageStatus && watch.group.includes("."),
    reconcilePeriod: watch.reconcilePeriod || options.reconcilePeriod,
    concurrency: variable("MAX_CONCURRENT_RECONCILES", 1) ?? variable("WORKER", 1) ?? options.maxConcurrentReconciles,
    verbosity: variable("ANSIBLE_VERBOSITY", 0, 7) ?? options.ansibleVerbosity,
    legacyStatus: options.legacyStatus,
  };
}

import type { TimeWindow } from "./formats/cron.ts";
import type { KubeObject } from "./object.ts";
import { type OptionNames, refuseUnknownOptions } from "./options.ts";

export interface PermitOptions<T = KubeObject> {
  /** Permits of one name are one pool, also across the kinds of an operator. */
  name: string;
  /** How many may hold it at once. With `Infinity`, only the `window` counts. */
  limit: number;
  /** Makes a pool for each value, such as one for each zone. */
  key?(this: void, resource: T): string | undefined;
  /** None is granted while a lower rank waits or holds. It is 0 by default. */
  rank?(this: void, resource: T): number | undefined;
  /** It is granted only while this window is open. With `undefined`, it may be granted at any time. */
  window?(this: void, resource: T): TimeWindow | undefined;
}

/** What a checkpoint records about one wish for a permit. It has all that is needed to order the queue. */
export interface PermitRequest {
  name: string;
  key?: string;
  rank?: number;
  window?: TimeWindow;
  /** When it began to wait. */
  since: string;
}

/** All holders of a pool are listed in one annotation, which cannot take many more. */
export const MAX_PERMIT_LIMIT = 500;

const OPTIONS: OptionNames<PermitOptions> = { name: true, limit: true, key: true, rank: true, window: true };

export function checkPermitOptions(options: PermitOptions): PermitOptions {
  refuseUnknownOptions(options, OPTIONS, "a permit");
  const { name, limit, rank } = options;
  if (typeof name !== "string" || !/^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/.test(name)) {
    throw new Error(`A permit's name must be up to 63 lower-case letters, digits and hyphens, unlike "${name}".`);
  }
  if (limit !== Infinity && !(Number.isInteger(limit) && limit >= 0 && limit <= MAX_PERMIT_LIMIT)) {
    throw new Error(
      `The limit of the permit ${name} must be a whole number from 0 to ${MAX_PERMIT_LIMIT}, or Infinity, not ${limit}.`,
    );
  }
  if (limit === Infinity && rank) {
    throw new Error(
      `The permit ${name} has a rank, which needs a list of its holders. Give it a limit that is a number.`,
    );
  }
  return options;
}

/** Names a pool in a message, such as `upgrades` or `upgrades for eu-1`. Two pools never have the same name. */
export function formatPool({ name, key }: Pick<PermitRequest, "name" | "key">): string {
  return key === undefined ? name : `${name} for ${key}`;
}

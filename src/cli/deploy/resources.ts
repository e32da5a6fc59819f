import type { ManifestsFlags } from "../flags/manifests.ts";
import { MEBIBYTE, toAmount } from "../flags/quantity.ts";

type Quantities = { cpu?: string; memory?: string };
export type Resources = { requests: Quantities; limits?: Quantities };

const DEFAULT_REQUESTS = { cpu: "100m", memory: "192Mi" };
/**
 * In MiB. Node's code takes about `reserved` outside the heap. Of the rest, the heap may have `percent`, which leaves
 * room for the young generation, buffers and the collector's own tables.
 */
export const HEAP = { smallestMemoryLimit: 192, reserved: 64, percent: 75 } as const;
export const MEMORY_ADVICE: string = `must be at least ${HEAP.smallestMemoryLimit}Mi, since Node.js takes about half of that beside its heap.`;

/** Reads the container's resources from the flags. A default request gives way to a lower limit. */
export function readResources(flags: ManifestsFlags): Resources {
  if (flags.memoryLimit && toAmount(flags.memoryLimit) < HEAP.smallestMemoryLimit * MEBIBYTE) {
    throw new Error(`--memory-limit ${MEMORY_ADVICE}`);
  }
  const resources: Resources = { requests: {} };
  for (const name of ["cpu", "memory"] as const) {
    const [given, limit] = [flags[`${name}Request`], flags[`${name}Limit`]];
    const request = given ?? DEFAULT_REQUESTS[name];
    const isAboveLimit = limit !== undefined && toAmount(request) > toAmount(limit);
    if (given && isAboveLimit) {
      throw new Error(`--${name}-request ${given} must not be above --${name}-limit ${limit}.`);
    }
    resources.requests[name] = isAboveLimit ? limit : request;
    if (limit) resources.limits = { ...resources.limits, [name]: limit };
  }
  return resources;
}

/** Returns the MiB that V8's old generation may have under a container's memory limit. */
export function computeHeapLimit(memoryLimit: string): number {
  return Math.floor(((Math.floor(toAmount(memoryLimit) / MEBIBYTE) - HEAP.reserved) * HEAP.percent) / 100);
}

import { isDeepStrictEqual } from "node:util";
import { isRecord } from "../../resource/object.ts";

/** Whether a merge patch would leave `target` as it is. */
export function isUnchangedByPatch(target: unknown, patch: unknown): boolean {
  if (!isRecord(patch)) return patch === undefined || isDeepStrictEqual(target ?? null, patch);
  return isRecord(target) && Object.entries(patch).every(([key, value]) => isUnchangedByPatch(target[key], value));
}

import { gunzipSync } from "node:zlib";
import type { Data } from "./protocol.ts";

/** The part of a state file that is read here. */
export interface State {
  version?: number;
  lineage?: string;
  serial?: number;
  resources?: { mode?: string; instances?: unknown[] }[];
}

/** A tenant's code can write its state, and the operator must not be made to parse one of any size. */
const SIZE_LIMIT = 32 * 1024 * 1024;

/** A state of any other version than the one known here is taken to hold some. */
export function holdsResources(state: State | undefined): boolean {
  if (state?.version !== 4) return state !== undefined;
  return state.resources?.some(({ mode, instances }) => mode === "managed" && instances?.length) === true;
}

/** The state in a Secret of the `kubernetes` backend. One that cannot be read counts as being of an unknown version. */
export function stateIn(secret: { data?: Data | undefined } | undefined): State | undefined {
  const packed = secret?.data?.tfstate;
  try {
    return packed
      ? JSON.parse(gunzipSync(Buffer.from(packed, "base64"), { maxOutputLength: SIZE_LIMIT }).toString())
      : undefined;
  } catch {
    return {};
  }
}

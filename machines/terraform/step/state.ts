import { gunzipSync } from "node:zlib";
import type { Data } from "./protocol.ts";

/** The part of a state file that is read here. */
export interface State {
  lineage?: string;
  serial?: number;
  resources?: { mode?: string; instances?: unknown[] }[];
}

export function holdsResources(state: State | undefined): boolean {
  return state?.resources?.some(({ mode, instances }) => mode === "managed" && instances?.length) === true;
}

/** The state in a Secret of the `kubernetes` backend. */
export function stateIn(secret: { data?: Data | undefined } | undefined): State | undefined {
  const packed = secret?.data?.tfstate;
  try {
    return packed
      ? JSON.parse(gunzipSync(Buffer.from(packed, "base64"), { maxOutputLength: 256 * 1024 * 1024 }).toString())
      : undefined;
  } catch {
    // The parser's own message would quote the state.
    throw new Error("The claim's tfstate Secret does not hold a state that can be read. Restore it from a backup.");
  }
}

import { gunzipSync } from "node:zlib";
import type { Data } from "./protocol.ts";

/** The part of a state file that is read here. */
export interface State {
  version?: number;
  lineage?: string;
  serial?: number;
  outputs?: Record<string, { value: unknown; sensitive?: boolean }>;
  resources?: { mode?: string; module?: string; type?: string; name?: string; instances?: Instance[] }[];
}

export interface Instance {
  index_key?: unknown;
  attributes?: Record<string, unknown>;
  /** Paths into `attributes`. An index is given with its type, as `{ value, type }`. */
  sensitive_attributes?: { type: "get_attr" | "index"; value: unknown }[][];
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

/** Parses a state. A number with more digits than JavaScript can hold becomes a string, so that it stays exact. */
export function parseState(text: string): State {
  const quoteIfLong = (token: string): string =>
    token.startsWith('"') || token.length <= 15 || String(Number(token)) === token ? token : `"${token}"`;
  try {
    return JSON.parse(text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g, quoteIfLong));
  } catch {
    // The parser's own message would quote the state.
    throw new Error("The state is not JSON.");
  }
}

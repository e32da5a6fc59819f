import { gunzipSync } from "node:zlib";
import type { EncodedSecretData } from "../protocol.ts";

/** The part of a state file that is read here. */
export interface TerraformState {
  version?: number;
  lineage?: string;
  serial?: number;
  outputs?: Record<string, { value: unknown; sensitive?: boolean }>;
  resources?: { mode?: string; module?: string; type?: string; name?: string; instances?: ResourceInstance[] }[];
}

export interface ResourceInstance {
  index_key?: unknown;
  attributes?: Record<string, unknown>;
  /** Paths into `attributes`. An index is given with its type, as `{ value, type }`. */
  sensitive_attributes?: { type: "get_attr" | "index"; value: unknown }[][];
}

/** A tenant's code can write its state, and the operator must not be made to parse one of any size. */
const SIZE_LIMIT = 32 * 1024 * 1024;

/** Whether a state lists managed resources. A state in an unknown format is assumed to, which is the safe answer. */
export function holdsResources(state: TerraformState | undefined): boolean {
  if (state?.version !== 4) return state !== undefined;
  return state.resources?.some(({ mode, instances }) => mode === "managed" && instances?.length) === true;
}

/** Reads the state in a Secret of the `kubernetes` backend. An unreadable one counts as being in an unknown format. */
export function decodeStateSecret(
  secret: { data?: EncodedSecretData | undefined } | undefined,
): TerraformState | undefined {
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
export function parseState(text: string): TerraformState {
  const quoteIfLong = (token: string): string =>
    token.startsWith('"') || token.length <= 15 || String(Number(token)) === token ? token : `"${token}"`;
  try {
    return JSON.parse(text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g, quoteIfLong));
  } catch {
    // The parser's own message would quote the state.
    throw new Error("The state is not JSON.");
  }
}

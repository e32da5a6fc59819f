import { parseJson } from "kubactor";
import { isRecord } from "./objects.ts";

/** Parses a JSON object, keeping large integers exact. Returns undefined for any other text. */
export function parseJsonObject(text: Buffer | string): Record<string, unknown> | undefined {
  try {
    const value = parseJson(text.toString());
    return isRecord(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

/** Replaces the matches of `pattern` in a JSON text, except those inside strings. */
export function replaceOutsideStrings(json: string, pattern: RegExp, replace: (found: string) => string): string {
  const tokens = new RegExp(String.raw`"[^"\\]*(?:\\.[^"\\]*)*"?|(${pattern.source})`, "g");
  return json.replace(tokens, (token, bare?: string) => (bare ? replace(bare) : token));
}

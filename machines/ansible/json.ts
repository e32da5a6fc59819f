import { parseJson } from "kubactor";
import { isRecord } from "./objects.ts";

/** Undefined unless the text is a JSON object. */
export function jsonIn(text: Buffer | string): Record<string, unknown> | undefined {
  try {
    const value = parseJson(text.toString());
    return isRecord(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

/** Replaces what matches outside the strings of a JSON text. */
export function replaceBare(json: string, pattern: RegExp, replace: (found: string) => string): string {
  const tokens = new RegExp(String.raw`"[^"\\]*(?:\\.[^"\\]*)*"?|(${pattern.source})`, "g");
  return json.replace(tokens, (token, bare?: string) => (bare ? replace(bare) : token));
}

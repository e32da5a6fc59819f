import { hash } from "node:crypto";
import { isRecord } from "../object.ts";

/**
 * The first `length` characters of the SHA-256 of a value's JSON, in base64url. A `bigint` is hashed as a string.
 * The order of keys makes no difference, unless `keys` is `"as given"`.
 *
 * These hashes are stored in annotations and checkpoints, so the hash of a value must never change.
 */
export function hashJson(value: unknown, length: number, keys: "sorted" | "as given" = "sorted"): string {
  const normalise = (_key: string, member: unknown): unknown => {
    if (typeof member === "bigint") return String(member);
    if (keys === "as given" || !isRecord(member)) return member;
    return Object.fromEntries(Object.entries(member).sort(([a], [b]) => (a < b ? -1 : 1)));
  };
  return hashText(JSON.stringify(value, normalise), length);
}

/** The first `length` characters of the SHA-256 of a text, in base64url. */
export function hashText(text: string, length: number): string {
  return hash("sha256", text, "base64url").slice(0, length);
}

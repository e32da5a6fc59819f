import { createHash } from "node:crypto";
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
  return createHash("sha256").update(JSON.stringify(value, normalise)).digest("base64url").slice(0, length);
}

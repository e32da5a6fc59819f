// secretgen-controller is written in Go, and people's tools compare the bytes that it writes. So this module treats
// JSON as Go does.

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/**
 * Returns the exact value of a number that Go reads from JSON as an `int64`, and undefined for any other value.
 * Go reads a fraction, or an integer beyond 64 bits, as a `float64`.
 */
export function toInt64(value: unknown): bigint | undefined {
  if (typeof value !== "number" && typeof value !== "bigint") return undefined;
  // Beyond 2^53 a number stands for the digits that it prints as, which may differ from its binary value.
  const digits = String(value);
  if (!/^-?\d+$/.test(digits)) return undefined;
  const integer = BigInt(digits);
  return BigInt.asIntN(64, integer) === integer ? integer : undefined;
}

/**
 * Writes JSON as Go does: an object's keys are sorted, and HTML characters are escaped. A `Map` keeps its order, like a
 * Go struct.
 */
export function stringifyGoJson(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(stringifyGoJson).join(",")}]`;
  if (typeof value === "bigint") return String(toInt64(value) ?? Number(value));
  if (!isObject(value)) {
    const escape = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
    return JSON.stringify(value).replace(/[<>&\u2028\u2029]/g, escape);
  }
  const entries = value instanceof Map ? [...value] : Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1));
  return `{${entries.map(([key, member]) => `${stringifyGoJson(key)}:${stringifyGoJson(member)}`).join(",")}}`;
}

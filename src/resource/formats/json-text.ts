import { randomUUID } from "node:crypto";

/** A quick test that may also match inside a string. Every integer of up to 15 digits fits a number. */
const MAY_HAVE_LONG_INTEGER = /(?:^|[:,[\s])-?\d{16}/;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
/** The API server reads the body of an apply as YAML, which changes or refuses these unless they are escaped. */
const UNSAFE_IN_YAML = /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g;

/** As `JSON.parse`, but an integer that a number would change becomes a `bigint`. Kubernetes' integers have 64 bits. */
export function parseJson(text: string): unknown {
  const value: unknown = JSON.parse(text);
  if (!MAY_HAVE_LONG_INTEGER.test(text)) return value;
  const mark = randomUUID();
  const marked = text.replace(STRING_OR_NUMBER, (token) =>
    /^-?\d{16,20}$/.test(token) && String(Number(token)) !== token ? `"${mark}${token}"` : token,
  );
  if (marked.length === text.length) return value;
  return JSON.parse(marked, (_key, member: unknown) =>
    typeof member === "string" && member.startsWith(mark) ? BigInt(member.slice(mark.length)) : member,
  );
}

/** As `JSON.stringify`, but it also writes a `bigint`, and its result means the same when it is read as YAML. */
export function stringifyJson(value: unknown): string {
  return stringifyIntegers(value).replace(UNSAFE_IN_YAML, escapeCharacter);
}

export function escapeCharacter(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
}

function stringifyIntegers(value: unknown): string {
  try {
    // A replacer is several times slower, and few values need one.
    return JSON.stringify(value) ?? "null";
  } catch {
    const mark = randomUUID();
    const text = JSON.stringify(value, (_key, member: unknown) =>
      typeof member === "bigint" ? mark + member : member,
    );
    return text.replace(new RegExp(`"${mark}(-?\\d+)"`, "g"), "$1");
  }
}

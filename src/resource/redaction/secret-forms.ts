import { isUtf8 } from "node:buffer";
import { escapeCharacter } from "../formats/json-text.ts";

/** A shorter value turns up in any message by chance, so it is left alone. */
export const SHORTEST_SECRET = 4;
/**
 * The least length at which a line or a JSON member of a value is hidden by itself. A shorter one is often an ordinary
 * word, such as `data:`.
 */
const SHORTEST_PART = 6;
const CREDENTIAL_KEY = /pass|pwd|token|secret|auth|credential|[a-z_-]key$/i;
/** A member such as `secretName` only says where a credential is. */
const NAME_KEY = /secret[_-]?name$/i;

/** Lists the forms in which a secret value can appear in a message: whole or in parts, plain or encoded. */
export function listSecretForms(value: Buffer): string[] {
  if (value.length < SHORTEST_SECRET) return [];
  if (!isUtf8(value)) return encodeBytes(value);
  const text = value.toString();
  const parts = [...text.split(/[\r\n]+/), ...listJsonCredentials(text)].map((part) => part.trim());
  const texts = new Set([text, text.trim(), ...parts.filter((part) => part.length >= SHORTEST_PART)]);
  return [...texts]
    .filter((one) => one.trim().length >= SHORTEST_SECRET)
    .flatMap((one) => [one, ...escapeText(one), ...encodeBytes(Buffer.from(one))]);
}

/**
 * Lists the members of a JSON value that look like credentials. A task often parses a value, such as a registry login,
 * and uses one member. Other members, such as a host, are not hidden.
 */
function listJsonCredentials(text: string): string[] {
  const strings: string[] = [];
  try {
    JSON.parse(text, (key, member: unknown) => {
      const isCredential = CREDENTIAL_KEY.test(key) && !NAME_KEY.test(key);
      if (typeof member === "string" && isCredential) strings.push(member.toWellFormed());
      return member;
    });
  } catch {
    // Most values are not JSON.
  }
  return strings;
}

function escapeText(text: string): string[] {
  const quote = (inner: string): string => JSON.stringify(inner).slice(1, -1);
  const json = quote(text);
  return [
    json,
    quote(json),
    // Go and Python escape more characters in JSON than JavaScript does.
    json.replace(/[<>&]/g, escapeCharacter),
    json.replace(/[^ -~]/g, escapeCharacter),
    encodeURIComponent(text),
    new URLSearchParams({ text }).toString().slice("text=".length),
  ];
}

function encodeBytes(bytes: Buffer): string[] {
  // Inside a longer text, as in `user:password`, base64 depends on where in a group of three bytes the value begins.
  const embedded = [0, 1, 2]
    .map((offset) => {
      const encoded = Buffer.concat([Buffer.alloc(offset), bytes]).toString("base64");
      return encoded.slice(Math.ceil((offset * 4) / 3), Math.floor(((offset + bytes.length) * 4) / 3));
    })
    .filter((form) => form.length >= SHORTEST_PART);
  return [bytes.toString("base64"), bytes.toString("base64url"), bytes.toString("hex"), ...embedded];
}

import { stripVTControlCharacters } from "node:util";
import type { Order } from "./protocol.ts";

/** The most bytes of one log in status. */
export const STATUS_LOG_LIMIT: number = 16 * 1024;
const GAP = "\n[…]\n";

/** At most `limit` bytes: the start, and more of the end, where summaries and errors are. */
export function bounded(text: string, limit: number = STATUS_LOG_LIMIT): string {
  const bytes = Buffer.from(stripVTControlCharacters(text).replace(/[^\P{Cc}\n\t]/gu, ""));
  if (bytes.length <= limit) return bytes.toString();
  const head = Math.floor(limit / 4);
  // A cut may split a character, whose replacement takes up to three bytes.
  const tail = limit - head - Buffer.byteLength(GAP) - 12;
  return bytes.subarray(0, head).toString() + GAP + bytes.subarray(-tail).toString();
}

/** Returns the function that hides an order's credentials in a text, in the forms that the tools print them. */
export function hiderFor({ inputs, newToken }: Pick<Order, "inputs" | "newToken">): (text: string) => string {
  const given = [inputs.token, newToken, ...Object.values(inputs.secretVariables)].filter(
    (value) => value !== undefined,
  );
  const values = [...given, ...given.flatMap(leavesOf)];
  const forms = values.flatMap((value) => {
    // A value of several lines is printed line by line, but a line such as `}` gives nothing away.
    const lines = value.split("\n").map((line) => line.trim());
    const parts = [value, ...lines.filter((line) => line.length > 3 || lines.filter(Boolean).length === 1)];
    return parts.flatMap((part) => [part, JSON.stringify(part).slice(1, -1), encodeURIComponent(part.toWellFormed())]);
  });
  const longestFirst = [...new Set(forms)].filter(Boolean).sort((a, b) => b.length - a.length);
  if (longestFirst.length === 0) return (text) => text;
  const pattern = new RegExp(longestFirst.map((form) => form.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|"), "g");
  return (text) => text.replace(pattern, "(sensitive value)");
}

/** A plan shows a value that holds JSON field by field. */
function leavesOf(value: string): string[] {
  const leaves: string[] = [];
  try {
    JSON.parse(value, (_key, leaf: unknown) => {
      if (typeof leaf === "string" || typeof leaf === "number") leaves.push(String(leaf));
      return leaf;
    });
  } catch {
    // Most values are not JSON.
  }
  return leaves.filter((leaf) => leaf.length > 3);
}

/** Collects lines in bounded memory. Credentials are hidden before anything is cut, so no cut can leave half of one. */
export class Log {
  static readonly LIMIT: number = 128 * 1024;
  readonly #hide: (text: string) => string;
  #text: string = "";

  constructor(hide: (text: string) => string) {
    this.#hide = hide;
  }

  add(line: string): void {
    this.#text += `${this.#hide(line)}\n`;
    if (this.#text.length > 2 * Log.LIMIT) this.#text = bounded(this.#text, Log.LIMIT);
  }

  text(limit?: number): string {
    return bounded(this.#text.trim(), limit);
  }
}

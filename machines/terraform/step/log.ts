import { stripVTControlCharacters } from "node:util";

/** The most bytes of one log in status. */
export const STATUS_LOG_LIMIT: number = 16 * 1024;
const NOT_KEPT = "They are not kept.";

/** Removes colours, and the control characters that could drive a terminal. */
export function stripControlCharacters(text: string): string {
  return stripVTControlCharacters(text).replace(/[^\P{Cc}\n\t]/gu, "");
}

/**
 * Cuts the middle out of a text so that it takes at most `limit` bytes. More of the end is kept, since summaries and
 * errors are there. A note in the gap says how much is missing, followed by `rest`, which says where to find it.
 */
export function truncate(text: string, limit: number = STATUS_LOG_LIMIT, rest: string = NOT_KEPT): string {
  return cut(Buffer.from(stripControlCharacters(text)), 0, limit, rest);
}

/** `dropped` counts the bytes that are already missing from the middle. */
function cut(bytes: Buffer, dropped: number, limit: number, rest: string): string {
  if (bytes.length <= limit && dropped === 0) return bytes.toString();
  const formatGap = (missing: number): string => `\n[… ${missing} bytes are left out here. ${rest} …]\n`;
  const room = Math.max(0, limit - Buffer.byteLength(formatGap(bytes.length + dropped)));
  let end = Math.min(Math.floor(limit / 4), room);
  let start = bytes.length - (room - end);
  const continuesCharacter = (index: number): boolean => ((bytes[index] ?? 0) & 0xc0) === 0x80;
  while (continuesCharacter(end)) end--;
  while (continuesCharacter(start)) start++;
  return bytes.toString("utf8", 0, end) + formatGap(start - end + dropped) + bytes.toString("utf8", start);
}

/** Collects lines in bounded memory. Credentials are hidden before anything is cut, so no cut can leave half of one. */
export class BoundedLog {
  /** The most bytes that `text` can give. */
  static readonly LIMIT: number = 900_000;
  readonly #redact: (text: string) => string;
  #text: string = "";
  #dropped: number = 0;

  constructor(redact: (text: string) => string) {
    this.#redact = redact;
  }

  add(line: string): void {
    this.#text += `${stripControlCharacters(this.#redact(line))}\n`;
    if (this.#text.length <= 4 * BoundedLog.LIMIT) return;
    // Both ends that are kept here are longer than anything that `text` can return.
    this.#dropped += Buffer.byteLength(this.#text.slice(BoundedLog.LIMIT, -BoundedLog.LIMIT));
    this.#text = this.#text.slice(0, BoundedLog.LIMIT) + this.#text.slice(-BoundedLog.LIMIT);
  }

  text(limit: number = BoundedLog.LIMIT, rest: string = NOT_KEPT): string {
    return cut(Buffer.from(this.#text.trim()), this.#dropped, limit, rest);
  }
}

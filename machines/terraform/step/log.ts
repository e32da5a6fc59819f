import { stripVTControlCharacters } from "node:util";

/** The most bytes of one log in status. */
export const STATUS_LOG_LIMIT: number = 16 * 1024;
const NOT_KEPT = "They are not kept.";

/** The text without colours, and without the control characters that could drive a terminal. */
export function plain(text: string): string {
  return stripVTControlCharacters(text).replace(/[^\P{Cc}\n\t]/gu, "");
}

/**
 * At most `limit` bytes: the start, and more of the end, where summaries and errors are. The gap says how much is
 * missing, followed by `rest`, a sentence that says where to find it.
 */
export function bounded(text: string, limit: number = STATUS_LOG_LIMIT, rest: string = NOT_KEPT): string {
  return cut(Buffer.from(plain(text)), 0, limit, rest);
}

/** `dropped` counts the bytes that are already missing from the middle. */
function cut(bytes: Buffer, dropped: number, limit: number, rest: string): string {
  if (bytes.length <= limit && dropped === 0) return bytes.toString();
  const gapOf = (missing: number): string => `\n[… ${missing} bytes are left out here. ${rest} …]\n`;
  const room = Math.max(0, limit - Buffer.byteLength(gapOf(bytes.length + dropped)));
  let end = Math.min(Math.floor(limit / 4), room);
  let start = bytes.length - (room - end);
  const continuesCharacter = (index: number): boolean => ((bytes[index] ?? 0) & 0xc0) === 0x80;
  while (continuesCharacter(end)) end--;
  while (continuesCharacter(start)) start++;
  return bytes.toString("utf8", 0, end) + gapOf(start - end + dropped) + bytes.toString("utf8", start);
}

/** Collects lines in bounded memory. Credentials are hidden before anything is cut, so no cut can leave half of one. */
export class Log {
  /** The most bytes that `text` can give. */
  static readonly LIMIT: number = 900_000;
  readonly #redact: (text: string) => string;
  #text: string = "";
  #dropped: number = 0;

  constructor(redact: (text: string) => string) {
    this.#redact = redact;
  }

  add(line: string): void {
    this.#text += `${plain(this.#redact(line))}\n`;
    if (this.#text.length <= 4 * Log.LIMIT) return;
    // Each end that stays is longer than any that `text` will show.
    this.#dropped += Buffer.byteLength(this.#text.slice(Log.LIMIT, -Log.LIMIT));
    this.#text = this.#text.slice(0, Log.LIMIT) + this.#text.slice(-Log.LIMIT);
  }

  text(limit: number = Log.LIMIT, rest: string = NOT_KEPT): string {
    return cut(Buffer.from(this.#text.trim()), this.#dropped, limit, rest);
  }
}

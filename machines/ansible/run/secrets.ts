import { isRecord } from "../objects.ts";

/** Shorter values would blank ordinary words. */
const SHORTEST = 4;
/** A line of a longer value is more often an ordinary word, such as `data:`. */
const SHORTEST_LINE = 8;

/** The secret values that one run is known to have handled, to be kept out of logs and status. */
export class Secrets {
  readonly #values: Set<string> = new Set();
  #longestFirst: string[] | undefined;

  add(value: string): void {
    // Ansible prints results as JSON, drops a last newline, and repeats output line by line in `stdout_lines`.
    const lines = value.split(/[\r\n]/).filter((line) => line.trim().length >= SHORTEST_LINE);
    for (const text of [value, ...lines].map((one) => one.trim())) {
      for (const form of [text, JSON.stringify(text).slice(1, -1)]) {
        if (form.length >= SHORTEST) this.#values.add(form);
      }
    }
    this.#longestFirst = undefined;
  }

  /** Takes a Secret, a patch of one, or a list. */
  addFrom(secret: unknown): void {
    if (!isRecord(secret)) return;
    if (Array.isArray(secret.items)) for (const item of secret.items) this.addFrom(item);
    for (const [field, from, to] of [
      ["data", "base64", "utf8"],
      ["stringData", "utf8", "base64"],
    ] as const) {
      for (const value of Object.values(secret[field] ?? {}).filter((one) => typeof one === "string")) {
        this.add(value);
        this.add(Buffer.from(value, from).toString(to));
      }
    }
  }

  /** A copy with each of them replaced, in strings at any depth. */
  hide<T>(value: T): T {
    if (typeof value === "string") {
      this.#longestFirst ??= [...this.#values].sort((a, b) => b.length - a.length);
      return this.#longestFirst.reduce<string>((text, secret) => text.replaceAll(secret, "***"), value) as T;
    }
    if (Array.isArray(value)) return value.map((item) => this.hide(item)) as T;
    if (!isRecord(value)) return value;
    return Object.fromEntries(Object.entries(value).map(([key, member]) => [key, this.hide(member)])) as T;
  }
}

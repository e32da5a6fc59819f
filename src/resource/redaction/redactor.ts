import { isRecord } from "../object.ts";
import { listSecretForms, SHORTEST_SECRET } from "./secret-forms.ts";

const HIDDEN = "[hidden]";
/**
 * A value that was cut short is hidden too. If an ellipsis follows it, any length counts. If a quote or the end of a
 * line follows it, it must have at least this many characters.
 */
const SHORTEST_CUT = 10;
/** How far into an error or a log line's fields the search goes. An error can refer to a socket, and so to everything. */
const DEEPEST = 32;
/** How many values, and how many characters in all, `forgetOldest` keeps. */
const KEPT = { values: 100, length: 64 * 1024 };

/**
 * Removes secret values from messages. Adding a value only notes it: the work is done when there is a message.
 * A value is found as it is, line by line, in its usual encodings, and also where a message was cut in the middle of it.
 */
export class Redactor {
  /** The secret values, oldest first, each with the encoding that it was given in. */
  #values: Map<string, "utf8" | "base64"> | undefined;
  /** Every form of every value, by its first characters. */
  #forms: Map<string, string[]> | undefined;

  /** Registers a secret value. One of fewer than four characters is ignored. */
  add(value: string | Uint8Array): void {
    if (typeof value === "string") this.#note(value, "utf8");
    else this.#note(Buffer.from(value).toString("base64"), "base64");
  }

  /** Registers each value in the `data` and `stringData` of a Secret, of a patch of one, or of a list of them. */
  addSecret(secret: unknown): void {
    if (!isRecord(secret)) return;
    const { items, metadata, data, stringData } = secret;
    if (Array.isArray(items)) for (const item of items) this.addSecret(item);
    // A value that repeats the Secret's own name, such as a database's host, is public. Messages need it to name objects.
    const name = isRecord(metadata) && typeof metadata.name === "string" ? metadata.name : "";
    const addValues = (values: unknown, encoding: "utf8" | "base64"): void => {
      if (!isRecord(values)) return;
      const ownName = Buffer.from(name).toString(encoding);
      for (const value of Object.values(values)) if (value !== ownName) this.#note(value, encoding);
    };
    addValues(data, "base64");
    addValues(stringData, "utf8");
  }

  /**
   * Replaces each secret with `[hidden]`, in a text or in the texts inside an object. An object is copied if it has
   * to change. An error is changed in place, so that it keeps its class and its private fields.
   */
  redact<T>(value: T): T {
    return this.#values ? (this.#redactAny(value, new Map(), DEEPEST) as T) : value;
  }

  /** @internal Whether there is nothing to remove. */
  get isEmpty(): boolean {
    return this.#values === undefined;
  }

  /** @internal Bounds the memory of a resource that has come to rest, by keeping only its latest values. */
  forgetOldest(): void {
    this.#forms = undefined;
    let [count, length] = [0, 0];
    for (const value of [...(this.#values?.keys() ?? [])].reverse()) {
      if (count < KEPT.values && length + value.length <= KEPT.length) {
        [count, length] = [count + 1, length + value.length];
      } else this.#values?.delete(value);
    }
  }

  #note(value: unknown, encoding: "utf8" | "base64"): void {
    if (typeof value !== "string" || value.length < SHORTEST_SECRET) return;
    this.#values ??= new Map();
    // A text that is given both ways counts as base64, whose forms include the text itself.
    const known = this.#values.get(value);
    this.#values.delete(value);
    this.#values.set(value, known === "base64" ? known : encoding);
    if (this.#forms && known !== encoding) indexForms(this.#forms, value, encoding);
  }

  #redactText(text: string): string {
    if (text.length < SHORTEST_SECRET) return text;
    if (!this.#forms) {
      this.#forms = new Map();
      for (const [value, encoding] of this.#values ?? []) indexForms(this.#forms, value, encoding);
    }
    let redacted = "";
    // The text before this index has been handled. Secrets that overlap or touch become one `[hidden]`.
    let done = -1;
    for (let start = 0; start <= text.length - SHORTEST_SECRET; start++) {
      for (const form of this.#forms.get(text.slice(start, start + SHORTEST_SECRET)) ?? []) {
        const end = start + measureMatch(text, start, form);
        if (end === start) continue;
        if (start > done) redacted += text.slice(Math.max(0, done), start) + HIDDEN;
        done = Math.max(done, end);
      }
    }
    return redacted + text.slice(Math.max(0, done));
  }

  #redactAny(value: unknown, seen: Map<object, unknown>, depthLeft: number): unknown {
    if (typeof value === "string") return this.#redactText(value);
    if (typeof value !== "object" || value === null || depthLeft === 0) return value;
    if (seen.has(value)) return seen.get(value);
    seen.set(value, value);
    if (ArrayBuffer.isView(value)) {
      const text = Buffer.from(value.buffer, value.byteOffset, value.byteLength).toString();
      const redacted = this.#redactText(text);
      seen.set(value, redacted === text ? value : Buffer.from(redacted));
      return seen.get(value);
    }

    const changes: PropertyDescriptorMap = {};
    const descriptors = Object.getOwnPropertyDescriptors(value) as PropertyDescriptorMap;
    // Some errors, such as a DOMException, have these only as getters.
    const inherited = value instanceof Error && { message: { value: value.message }, stack: { value: value.stack } };
    for (const [key, { value: member }] of Object.entries({ ...descriptors, ...inherited })) {
      const redacted = this.#redactAny(member, seen, depthLeft - 1);
      if (Object.is(redacted, member)) continue;
      const enumerable = Object.hasOwn(descriptors, key) && descriptors[key]?.enumerable;
      changes[key] = { value: redacted, enumerable, writable: true, configurable: true };
    }
    if (Object.keys(changes).length > 0) seen.set(value, withChanges(value, descriptors, changes));
    return seen.get(value);
  }
}

function indexForms(index: Map<string, string[]>, value: string, encoding: "utf8" | "base64"): void {
  const bytes = Buffer.from(value, encoding);
  // A value that is not valid base64 is refused by the API server, which quotes it as it was given.
  const isExact = encoding === "utf8" || bytes.toString("base64") === value;
  for (const form of new Set([...listSecretForms(bytes), ...(isExact ? [] : listSecretForms(Buffer.from(value)))])) {
    const key = form.slice(0, SHORTEST_SECRET);
    if (!index.get(key)?.push(form)) index.set(key, [form]);
  }
}

/** Returns how many characters to hide at `start`: the whole form, the part of it before a cut, or none. */
function measureMatch(text: string, start: number, form: string): number {
  let length = SHORTEST_SECRET;
  while (length < form.length && text[start + length] === form[length]) length++;
  if (length === form.length) return length;
  const following = text.slice(start + length, start + length + 4);
  const isCut = /^["']?(…|\.\.\.)/.test(following) || (length >= SHORTEST_CUT && /^(["'`\n]|$)/.test(following));
  return isCut ? length : 0;
}

function withChanges(original: object, descriptors: PropertyDescriptorMap, changes: PropertyDescriptorMap): object {
  if (Array.isArray(original)) return Object.defineProperties([...original], changes);
  const isEditable = Object.keys(changes).every(
    (key) => descriptors[key]?.configurable ?? Object.isExtensible(original),
  );
  if (original instanceof Error && isEditable) return Object.defineProperties(original, changes);
  return Object.create(Object.getPrototypeOf(original), { ...descriptors, ...changes });
}

import { Redactor } from "kubactor";
import type { Plan } from "./plan-json.ts";
import type { Order } from "./protocol.ts";
import type { State } from "./state.ts";

export const HIDDEN = "(sensitive value)";
/** A shorter part of a value, such as `1` or `no`, gives nothing away and turns up in any text. */
export const SHORTEST_PART = 4;

/** Hides secret values in what the tools print, in the words that Terraform uses for those that it hides itself. */
export class Redaction {
  readonly #redactor: Redactor = new Redactor();
  /** `Redactor` leaves these alone, but a short value from a Secret, such as a PIN, is as secret as a long one. */
  readonly #short: Set<string> = new Set();

  add(values: readonly string[]): void {
    for (const value of new Set(values.flatMap(withParts))) {
      // A value of several lines is printed line by line, but a line such as `}` gives nothing away.
      const lines = value.split("\n").map((line) => line.trim());
      for (const part of new Set([value.trim(), ...lines.filter((line) => line.length >= SHORTEST_PART)])) {
        // A plan writes a string as HCL does, which doubles the sign of what would begin a template.
        for (const form of new Set([part, part.replace(/[$%](?=\{)/g, "$&$&")])) this.#addForm(form.toWellFormed());
      }
    }
  }

  readonly redact = (text: string): string => {
    let pieces = this.#redactor.redact(text).split(/\[hidden\]|\(sensitive value\)/);
    for (const form of [...this.#short].sort((a, b) => b.length - a.length)) {
      pieces = pieces.flatMap((piece) => piece.split(form));
    }
    return pieces.join(HIDDEN);
  };

  #addForm(form: string): void {
    if (form.length >= SHORTEST_PART) this.#redactor.add(form);
    else if (form !== "") {
      for (const one of [form, JSON.stringify(form).slice(1, -1), encodeURIComponent(form)]) this.#short.add(one);
    }
  }
}

/** The values that an order has from Secrets. */
export function credentialsOf({ inputs, newSource }: Pick<Order, "inputs" | "newSource">): string[] {
  return [
    ...[inputs, newSource].flatMap((source) => [source?.token, source?.ssh?.privateKey]),
    ...Object.values(inputs.secretVariables),
    ...Object.values(inputs.secretBackendConfig ?? {}),
  ].filter((value) => value !== undefined);
}

/** A value, and the parts of it that a plan shows one by one if it is JSON, or a list or a map in HCL. */
function withParts(value: string): string[] {
  try {
    return [value, ...leavesOf(JSON.parse(value))];
  } catch {
    const tokens = /^\s*[[{]/.test(value) ? (value.match(/"[^"\\]*(?:\\.[^"\\]*)*"|(?<![\w-])\d[\d.]*/g) ?? []) : [];
    return [value, ...leavesOf(tokens.map(unquote))];
  }
}

/**
 * The values that a state marks as sensitive. Terraform hides each only where it is marked, and would show a copy that
 * a provider has made, such as the `output` of `terraform_data`.
 */
export function sensitiveInState(state: State | undefined): string[] {
  return (state?.resources ?? [])
    .flatMap(({ instances = [] }) => instances)
    .flatMap(({ attributes, sensitive_attributes: paths }) =>
      (paths ?? []).flatMap((path) => {
        const keys = path.map(({ type, value }) => String(type === "index" ? memberOf(value, "value") : value));
        return leavesOf(keys.reduce((value, key) => untyped(memberOf(value, key)), attributes as unknown));
      }),
    );
}

/** The same for a plan, which also knows the variables that are marked. */
export function sensitiveInPlan({ variables, configuration, resource_changes: changes = [] }: Plan): string[] {
  const declared = Object.entries(configuration?.root_module?.variables ?? {});
  return [
    ...declared.flatMap(([name, { sensitive }]) => (sensitive ? leavesOf(variables?.[name]?.value) : [])),
    ...changes.flatMap(({ change }) => [
      ...markedIn(change.before, change.before_sensitive),
      ...markedIn(change.after, change.after_sensitive),
    ]),
  ];
}

/** `marks` has the shape of `value`, with `true` in place of what is sensitive. */
function markedIn(value: unknown, marks: unknown): string[] {
  if (marks === true) return leavesOf(value);
  if (typeof marks !== "object" || marks === null) return [];
  return Object.entries(marks).flatMap(([key, inner]) => markedIn(memberOf(value, key), inner));
}

function leavesOf(value: unknown): string[] {
  if (typeof value === "object" && value !== null) return Object.values(value).flatMap(leavesOf);
  const text = typeof value === "string" || typeof value === "number" ? String(value) : "";
  return text.length >= SHORTEST_PART ? [text] : [];
}

function memberOf(value: unknown, key: string): unknown {
  return typeof value === "object" && value !== null ? Reflect.get(value, key) : undefined;
}

/** A state keeps an attribute that may have any type as `{ value, type }`. */
function untyped(value: unknown): unknown {
  const isTyped = typeof value === "object" && value !== null && Object.keys(value).join() === "value,type";
  return isTyped ? memberOf(value, "value") : value;
}

function unquote(token: string): unknown {
  try {
    return JSON.parse(token.replace(/([$%])\1\{/g, "$1{"));
  } catch {
    return token.replace(/^"|"$/g, "");
  }
}

import { Redactor } from "kubactor";
import type { PlanJson } from "./plan/plan-json.ts";
import type { StepRequest } from "./protocol.ts";
import type { TerraformState } from "./state/state.ts";

export const HIDDEN = "(sensitive value)";
/** A part of a value that is shorter than this, such as `1` or `no`, reveals nothing and occurs in any text. */
export const SHORTEST_PART = 4;

/** Replaces secret values in the output of Git and Terraform with `(sensitive value)`, as Terraform itself does. */
export class Redaction {
  readonly #redactor: Redactor = new Redactor();
  /** `Redactor` ignores short values, but a short value from a Secret, such as a PIN, is as secret as a long one. */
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

/** Lists the values in a request that came from Secrets. */
export function listCredentials({ inputs, newSource }: Pick<StepRequest, "inputs" | "newSource">): string[] {
  return [
    ...[inputs, newSource].flatMap((source) => [source?.token, source?.ssh?.privateKey]),
    ...Object.values(inputs.secretVariables),
    ...Object.values(inputs.secretBackendConfig ?? {}),
  ].filter((value) => value !== undefined);
}

/** Returns a value and, if it is JSON or an HCL list or map, the parts of it that a plan prints one by one. */
function withParts(value: string): string[] {
  try {
    return [value, ...listLeafValues(JSON.parse(value))];
  } catch {
    const tokens = /^\s*[[{]/.test(value) ? (value.match(/"[^"\\]*(?:\\.[^"\\]*)*"|(?<![\w-])\d[\d.]*/g) ?? []) : [];
    return [value, ...listLeafValues(tokens.map(unquote))];
  }
}

/**
 * Lists the values that a state marks as sensitive. Terraform hides each only where it is marked, and would show a copy
 * that a provider has made, such as the `output` of `terraform_data`.
 */
export function findSensitiveInState(state: TerraformState | undefined): string[] {
  return (state?.resources ?? [])
    .flatMap(({ instances = [] }) => instances)
    .flatMap(({ attributes, sensitive_attributes: paths }) =>
      (paths ?? []).flatMap((path) => {
        const keys = path.map(({ type, value }) => String(type === "index" ? getMember(value, "value") : value));
        return listLeafValues(keys.reduce((value, key) => unwrapTyped(getMember(value, key)), attributes as unknown));
      }),
    );
}

/** Lists the values that a plan marks as sensitive, including those of sensitive variables. */
export function findSensitiveInPlan({ variables, configuration, resource_changes: changes = [] }: PlanJson): string[] {
  const declared = Object.entries(configuration?.root_module?.variables ?? {});
  return [
    ...declared.flatMap(([name, { sensitive }]) => (sensitive ? listLeafValues(variables?.[name]?.value) : [])),
    ...changes.flatMap(({ change }) => [
      ...listMarkedValues(change.before, change.before_sensitive),
      ...listMarkedValues(change.after, change.after_sensitive),
    ]),
  ];
}

/** `marks` has the shape of `value`, with `true` in place of what is sensitive. */
function listMarkedValues(value: unknown, marks: unknown): string[] {
  if (marks === true) return listLeafValues(value);
  if (typeof marks !== "object" || marks === null) return [];
  return Object.entries(marks).flatMap(([key, inner]) => listMarkedValues(getMember(value, key), inner));
}

function listLeafValues(value: unknown): string[] {
  if (typeof value === "object" && value !== null) return Object.values(value).flatMap(listLeafValues);
  const text = typeof value === "string" || typeof value === "number" ? String(value) : "";
  return text.length >= SHORTEST_PART ? [text] : [];
}

function getMember(value: unknown, key: string): unknown {
  return typeof value === "object" && value !== null ? Reflect.get(value, key) : undefined;
}

/** Unwraps an attribute that may have any type, which a state stores as `{ value, type }`. */
function unwrapTyped(value: unknown): unknown {
  const isTyped = typeof value === "object" && value !== null && Object.keys(value).join() === "value,type";
  return isTyped ? getMember(value, "value") : value;
}

function unquote(token: string): unknown {
  try {
    return JSON.parse(token.replace(/([$%])\1\{/g, "$1{"));
  } catch {
    return token.replace(/^"|"$/g, "");
  }
}

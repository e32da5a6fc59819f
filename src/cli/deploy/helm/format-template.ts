import { stringify } from "yaml";
import { Conditional, hasExpression, Loop, toOperand } from "../expression.ts";

/** Formats a string that has an expression within it. */
type FormatExpression = (text: string) => string;

/** What Go's templates would run or Helm would delete, and the characters that YAML refuses or takes for a line break. */
const SPECIAL = /\{(?=\{)|<(?=no value>)|[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g;

/** Formats manifests as a template, in which only the expressions are code. `printValue` names the helper for those. */
export function formatTemplate(manifests: readonly object[], printValue: string): string {
  const format: FormatExpression = (text) => `{{ include "${printValue}" ${toOperand(text)} }}`;
  const lines = formatRun(manifests, (manifest) => ["---", ...formatFields(manifest as object, format)]);
  return lines.map((line) => `${line}\n`).join("");
}

/** Formats a field that has no expression as lines of YAML. */
export function formatKnownField(key: string, value: unknown): string[] {
  return formatField(key, value, formatText);
}

function formatRun(items: readonly unknown[], formatItem: (item: unknown) => string[]): string[] {
  const formatInner = (run: unknown): string[] => formatRun(run as unknown[], formatItem);
  return items.flatMap((item) => {
    if (item instanceof Conditional) return formatConditional(item, formatInner);
    if (!(item instanceof Loop)) return formatItem(item);
    return [`{{- range ${item.variable} := ${item.list} }}`, ...formatInner(item.items), "{{- end }}"];
  });
}

function formatConditional(conditional: Conditional, formatBranch: (branch: unknown) => string[]): string[] {
  const otherwise = formatBranch(conditional.ifFalse);
  return [
    `{{- if ${conditional.condition} }}`,
    ...formatBranch(conditional.ifTrue),
    ...(otherwise.length > 0 ? ["{{- else }}", ...otherwise] : []),
    "{{- end }}",
  ];
}

function formatFields(object: object, format: FormatExpression): string[] {
  return Object.entries(object).flatMap(([key, value]) => formatField(key, value, format));
}

function formatField(key: string, value: unknown, format: FormatExpression): string[] {
  if (value === undefined) return [];
  if (value instanceof Conditional) return formatConditional(value, (branch) => formatField(key, branch, format));
  const block = formatBlock(value, format);
  const label = `${formatText(key)}:`;
  return block.length > 0 ? [label, ...indent(block)] : [`${label} ${formatInline(value, format)}`];
}

/** Returns no lines for a scalar, or for an empty list or object. */
function formatBlock(value: unknown, format: FormatExpression): string[] {
  if (typeof value !== "object" || value === null) return [];
  if (!Array.isArray(value)) return formatFields(value, format);
  return formatRun(value, (item) => {
    const [first, ...rest] = formatBlock(item, format);
    if (first === undefined) return [`- ${formatInline(item, format)}`];
    return first.startsWith("{{") ? ["-", ...indent([first, ...rest])] : [`- ${first}`, ...indent(rest)];
  });
}

function formatInline(value: unknown, format: FormatExpression): string {
  if (typeof value === "string") return hasExpression(value) ? format(value) : formatText(value);
  return stringify(value ?? null, { version: "1.1" }).trimEnd();
}

function formatText(text: string): string {
  // Plain words are easier to read without quotes. Kubernetes reads YAML 1.1, where some, such as `no`, still need them.
  if (/^(--)?[a-z/][-\w ./=,:]*$/i.test(text)) {
    return stringify(text, { version: "1.1", lineWidth: 0 }).trimEnd();
  }
  const escape = (found: string): string => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(text).replace(SPECIAL, escape);
}

function indent(lines: readonly string[]): string[] {
  return lines.map((line) => `  ${line}`);
}

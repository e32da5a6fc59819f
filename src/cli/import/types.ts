import { PRESERVE } from "../../resource/crd/openapi/schema.ts";
import { stringifyJson } from "../../resource/formats/json-text.ts";
import type { ImportedSchema } from "./crd.ts";

// The generated code uses no global type, since an imported kind may be called Record or Array.

const EMBEDDED: Record<string, ImportedSchema> = {
  apiVersion: { type: "string" },
  kind: { type: "string" },
  metadata: { type: "object", [PRESERVE]: true },
};

/** Renders a schema as a TypeScript type, whose inner lines begin with `indent`. */
export function renderType(schema: ImportedSchema, indent: string = ""): string {
  return renderAlternatives(schema, indent).join(" | ");
}

function renderAlternatives(schema: ImportedSchema, indent: string): string[] {
  const { enum: values = [], nullable } = schema;
  const isLiteral = values.length > 0 && values.every((value) => value === null || typeof value !== "object");
  const types = isLiteral ? values.map(formatLiteral) : renderPlainTypes(schema, indent);
  return nullable ? [...types.filter((type) => type !== "null"), "null"] : types;
}

function formatLiteral(value: unknown): string {
  return typeof value === "bigint" ? `${value}n` : JSON.stringify(value);
}

function renderPlainTypes(schema: ImportedSchema, indent: string): string[] {
  if (schema["x-kubernetes-int-or-string"]) return ["number", "string"];
  switch (schema.type ?? (schema.properties && "object")) {
    case "object":
      return [renderObject(schema, indent)];
    case "array": {
      const items = renderAlternatives(schema.items ?? {}, indent);
      return [items.length > 1 ? `(${items.join(" | ")})[]` : `${items.join()}[]`];
    }
    case "integer":
      return ["number"];
    default:
      return [schema.type ?? "unknown"];
  }
}

/** Renders an object's type. `named` maps the fields whose types are declared elsewhere to the names of those types. */
export function renderObject(
  schema: ImportedSchema,
  indent: string,
  named: ReadonlyMap<string, string> = new Map(),
): string {
  const { properties, required, additionalProperties: rest } = schema;
  const fields = Object.entries(
    schema["x-kubernetes-embedded-resource"] ? { ...properties, ...EMBEDDED } : (properties ?? {}),
  );
  if (fields.length === 0) {
    return `{ [key: string]: ${typeof rest === "object" ? renderType(rest, indent) : "unknown"} }`;
  }
  const inner = `${indent}  `;
  const needed = new Set(required);
  const lines = fields.map(([key, field]) => {
    const name = /^[A-Za-z_$][\w$]*$/.test(key) ? key : JSON.stringify(key);
    // A field that the server defaults need not be sent, even if it is required.
    const mark = needed.has(key) && field.default === undefined ? "" : "?";
    return `${renderComment(field, inner)}${inner}${name}${mark}: ${named.get(key) ?? renderType(field, inner)};\n`;
  });
  if (rest || schema[PRESERVE]) lines.push(`${inner}[key: string]: unknown;\n`);
  return `{\n${lines.join("")}${indent}}`;
}

/** Renders a field's description and default as a doc comment. */
export function renderComment({ description = "", default: preset }: ImportedSchema, indent: string): string {
  const text = [description.trim(), preset !== undefined && `@default ${stringifyJson(preset)}`].filter(Boolean);
  if (text.length === 0) return "";
  const lines = text
    .join("\n")
    .replaceAll("*/", "*\\/")
    .split(/\r?\n/)
    .map((line) => line.replace(/\p{Cc}/gu, " "));
  if (lines.length === 1) return `${indent}/** ${lines.join()} */\n`;
  return `${indent}/**\n${lines.map((line) => `${`${indent} * ${line}`.trimEnd()}\n`).join("")}${indent} */\n`;
}

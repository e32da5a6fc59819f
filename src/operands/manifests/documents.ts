import { z } from "zod";
import { TerminalError } from "../../resource/errors.ts";
import { isRecord } from "../../resource/object.ts";
import { type Parsed, parseYaml } from "./yaml.ts";

/** An object as a file describes it. */
export interface ManifestObject {
  apiVersion: string;
  kind: string;
  metadata: { name: string; namespace?: string; labels?: Record<string, string>; annotations?: Record<string, string> };
  [field: string]: unknown;
}

export interface Manifest {
  object: ManifestObject;
  /** `file:line`, or the package that kustomize built it from. */
  origin: string;
}

export const text: z.ZodString = z.string({
  error: ({ input }) => (input === undefined || input === null ? "is missing" : "must be text, so put it in quotes"),
});
const MAPPING = "must be a mapping";
const texts = z.record(z.string(), text, MAPPING).nullish();

const objectSchema = z.object(
  {
    apiVersion: text.regex(/^([a-z0-9][-a-z0-9.]*\/)?[a-z0-9]+$/, "must be like v1 or apps/v1"),
    kind: text.regex(/^[A-Za-z][-A-Za-z0-9]*$/, "must be one word"),
    metadata: z.object(
      { name: text.min(1, "is missing"), namespace: text.nullish(), labels: texts, annotations: texts },
      `${MAPPING} with a name`,
    ),
  },
  `${MAPPING} with an apiVersion, a kind and metadata`,
);

/** The objects in a file, with those of a `List` in its place. */
export function manifestsIn(content: Uint8Array, file: string): Manifest[] {
  return parseYaml(content, file).flatMap(manifestsOf);
}

function manifestsOf(parsed: Parsed): Manifest[] {
  const { value } = parsed;
  if (isRecord(value) && String(value.kind).endsWith("List") && Array.isArray(value.items)) {
    return value.items.flatMap((item: unknown, index) =>
      manifestsOf({ value: item, placeOf: (path) => parsed.placeOf(["items", index, ...path]) }),
    );
  }
  const { metadata } = fitted(objectSchema, parsed);
  const object = value as ManifestObject;
  // Generators write an empty namespace for none.
  if (!metadata.namespace) delete object.metadata.namespace;
  return [{ object, origin: parsed.placeOf([]) }];
}

/** Throws, naming the line and the field, unless the document fits. */
export function fitted<T>(schema: z.ZodType<T>, parsed: Parsed): T {
  const result = schema.safeParse(parsed.value);
  if (result.success) return result.data;
  const { path, message } = result.error.issues[0] as z.core.$ZodIssue;
  throw new TerminalError(`${parsed.placeOf(path)}: ${path.join(".") || "a document"} ${message}.`);
}

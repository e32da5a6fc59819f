import { z } from "zod";
import { TerminalError } from "../../resource/errors.ts";
import { expandLists, type FileDocument, parseFile } from "./parse-file.ts";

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
  return parseFile(content, file).flatMap(expandLists).map(toManifest);
}

function toManifest(document: FileDocument): Manifest {
  const { metadata } = fitted(objectSchema, document);
  const object = document.value as ManifestObject;
  // Generators write an empty namespace for none.
  if (!metadata.namespace) delete object.metadata.namespace;
  return { object, origin: document.locate([]) };
}

/** Throws, naming the line and the field, unless the document fits. */
export function fitted<T>(schema: z.ZodType<T>, document: FileDocument): T {
  const result = schema.safeParse(document.value);
  if (result.success) return result.data;
  const { path, message } = result.error.issues[0] as z.core.$ZodIssue;
  throw new TerminalError(`${document.locate(path)}: ${path.join(".") || "a document"} ${message}.`);
}

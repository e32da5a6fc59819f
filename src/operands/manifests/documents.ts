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

/** An object with the place that it was read from. */
export interface LoadedManifest {
  object: ManifestObject;
  /** `file:line`, or the package that kustomize built it from. */
  origin: string;
}

/** The schema of a text field, with messages for the author of a manifest. */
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

/** Parses the objects in a file. A `List` is replaced by its items. */
export function parseManifests(content: Uint8Array, file: string): LoadedManifest[] {
  return parseFile(content, file).flatMap(expandLists).map(toManifest);
}

function toManifest(document: FileDocument): LoadedManifest {
  const { metadata } = checkDocument(objectSchema, document);
  const object = document.value as ManifestObject;
  // Some generators write `namespace: ""` to mean no namespace.
  if (!metadata.namespace) delete object.metadata.namespace;
  return { object, origin: document.locate([]) };
}

/** Checks a document against a schema. An error names the line and the field. */
export function checkDocument<T>(schema: z.ZodType<T>, document: FileDocument): T {
  const result = schema.safeParse(document.value);
  if (result.success) return result.data;
  const { path, message } = result.error.issues[0] as z.core.$ZodIssue;
  throw new TerminalError(`${document.locate(path)}: ${path.join(".") || "a document"} ${message}.`);
}

// The parts of the OCI image format that `kubactor image` reads and writes.

import { createHash } from "node:crypto";
import { z } from "zod";
import { describeIssues } from "../../resource/errors.ts";

export const INDEX_TYPE = "application/vnd.oci.image.index.v1+json";
export const MANIFEST_TYPE = "application/vnd.oci.image.manifest.v1+json";
export const CONFIG_TYPE = "application/vnd.oci.image.config.v1+json";
export const LAYER_TYPE = "application/vnd.oci.image.layer.v1.tar+gzip";
/** The most that a manifest, an index or a configuration may hold. Registries have the same limit for a manifest. */
export const MAX_DOCUMENT_BYTES: number = 4 * 1024 * 1024;

const platformFields = { os: z.string(), architecture: z.string(), variant: z.string().optional() };
const descriptorSchema = z.object({
  mediaType: z.string(),
  // A digest becomes a part of paths and URLs.
  digest: z.string().regex(/^sha256:[0-9a-f]{64}$/, "must be a SHA-256 digest"),
  size: z.int().min(0),
  platform: z.object(platformFields).optional(),
});
export const indexSchema = z.object({ manifests: z.array(descriptorSchema) });
export const manifestSchema = z.object({ config: descriptorSchema, layers: z.array(descriptorSchema) });
export const configSchema = z.looseObject({
  ...platformFields,
  config: z
    .looseObject({
      User: z.string().nullish(),
      Entrypoint: z.array(z.string()).nullish(),
      Env: z.array(z.string()).nullish(),
    })
    .nullish(),
  rootfs: z.looseObject({ diff_ids: z.array(z.string()).nullish() }),
  history: z.array(z.unknown()).nullish(),
});

export type Descriptor = z.infer<typeof descriptorSchema>;
export type Platform = NonNullable<Descriptor["platform"]>;
export type ImageConfig = z.infer<typeof configSchema>;

/** Content that is held in memory. */
export interface Document {
  descriptor: Descriptor;
  content: Buffer;
}

/** A layer or a configuration, which is read only if its destination lacks it. */
export interface Blob {
  descriptor: Descriptor;
  open(): AsyncIterable<Buffer> | Iterable<Buffer>;
  /** Where it is already, if that is in a registry. */
  origin?: { registry: string; repository: string };
}

export function computeDigest(content: Buffer): string {
  return `sha256:${createHash("sha256").update(content).digest("hex")}`;
}

export function createDocument(mediaType: string, content: Buffer): Document {
  return { descriptor: { mediaType, digest: computeDigest(content), size: content.length }, content };
}

/** Passes a blob's chunks on, and throws before the last one if they are not what the descriptor promises. */
export async function* verifyBlob(chunks: AsyncIterable<Buffer>, { digest, size }: Descriptor): AsyncIterable<Buffer> {
  const hash = createHash("sha256");
  let length = 0;
  let held: Buffer | undefined;
  for await (const chunk of chunks) {
    length += chunk.length;
    if (length > size) break;
    hash.update(chunk);
    if (held) yield held;
    held = chunk;
  }
  if (length !== size || `sha256:${hash.digest("hex")}` !== digest) {
    throw new Error(`The base is damaged: the content of ${digest} does not match that digest.`);
  }
  if (held) yield held;
}

export async function readDocument(chunks: AsyncIterable<Buffer>): Promise<Buffer> {
  const read: Buffer[] = [];
  let length = 0;
  for await (const chunk of chunks) {
    length += chunk.length;
    if (length > MAX_DOCUMENT_BYTES) throw new Error("A manifest, configuration or answer is over 4 MiB.");
    read.push(chunk);
  }
  return Buffer.concat(read);
}

/** Returns undefined for what is not JSON. The parser's own error would quote the text, which may hold a secret. */
export function parseJson(content: Buffer | string): unknown {
  try {
    return JSON.parse(content.toString());
  } catch {
    return undefined;
  }
}

export function parseDocument<T>(schema: z.ZodType<T>, content: Buffer, what: string): T {
  const parsed = schema.safeParse(parseJson(content));
  if (parsed.success) return parsed.data;
  throw new Error(`The base is not a valid image. ${describeIssues(what, parsed.error)}`);
}

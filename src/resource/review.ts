import { createHash } from "node:crypto";
import { promisify } from "node:util";
import { gunzip, gzip } from "node:zlib";
import { z } from "zod";
import { ConfigMap } from "./built-in.ts";
import { TerminalError } from "./errors.ts";
import type { KubeObject } from "./object.ts";
import type { TaskArgs } from "./task.ts";

const TEXT_LIMIT = 32 * 1024 * 1024;
/** A ConfigMap holds 1 MiB. */
const PART_SIZE = 1_000_000;
const MOST_PARTS = Math.ceil(TEXT_LIMIT / PART_SIZE) + 1;
const KEY = "review.gz";

/** Where `storeReview` has put a text. */
export interface StoredReview {
  namespace: string;
  /** The first ConfigMap. The names of the others add `-1`, `-2` and so on. */
  configMap: string;
  parts: number;
  /** The size and the digest of the whole text. */
  bytes: number;
  sha256: string;
}

/** The schema of the status field that holds what `storeReview` returns. */
export const StoredReview: z.ZodType<StoredReview, StoredReview> = z.object({
  namespace: z.string(),
  configMap: z.string(),
  parts: z.int().min(1).max(MOST_PARTS),
  bytes: z.int().min(0).max(TEXT_LIMIT),
  sha256: z.string(),
});

/**
 * Stores a text of up to 32 MiB in child ConfigMaps, for a person to read before sending a command. It replaces the
 * resource's earlier text of the same `name`. Put the result into status, where the `review` of a pinned field points.
 */
export async function storeReview(
  { resource: { metadata }, kube }: Pick<TaskArgs<KubeObject>, "resource" | "kube">,
  text: string,
  { name = "review", namespace = metadata.namespace }: { name?: string; namespace?: string } = {},
): Promise<StoredReview> {
  if (!namespace) throw new TerminalError("The resource has no namespace, so storeReview needs the option namespace.");
  const whole = Buffer.from(text);
  if (whole.length > TEXT_LIMIT) {
    throw new TerminalError(`The text to review takes ${whole.length} bytes, over the limit of ${TEXT_LIMIT}.`);
  }
  // The digest keeps the name apart from the user's own ConfigMaps, and from those of an earlier object of this name.
  const stem = metadata.name.slice(0, 100).replace(/[.-]+$/, "");
  const configMap = `${stem}-${name}-${sha256Hex(metadata.uid).slice(0, 8)}`;
  const packed = await promisify(gzip)(whole);
  const parts = Math.ceil(packed.length / PART_SIZE);
  for (let index = 0; index < parts; index++) {
    const binaryData = { [KEY]: packed.toString("base64", index * PART_SIZE, (index + 1) * PART_SIZE) };
    await kube.apply(ConfigMap, { metadata: { name: partName(configMap, index), namespace }, binaryData });
  }
  let end = parts;
  while (end < MOST_PARTS && (await kube.get(ConfigMap, partName(configMap, end), namespace))) end++;
  // Leftover parts are deleted from the last to the first. An interruption then leaves no gap, at which the search
  // above would stop.
  while (end-- > parts) await kube.delete(ConfigMap, partName(configMap, end), namespace);
  return { namespace, configMap, parts, bytes: whole.length, sha256: sha256Hex(whole) };
}

/** Reads a stored text. Throws unless it is exactly the one that was stored, since others may write ConfigMaps too. */
export async function loadReview(
  { namespace, configMap, parts, bytes, sha256 }: StoredReview,
  get: (name: string) => Promise<ConfigMap | undefined>,
): Promise<string> {
  const packed: Buffer[] = [];
  for (let index = 0; index < parts; index++) {
    const name = partName(configMap, index);
    const part = await get(name);
    if (!part) throw new Error(`The ConfigMap ${namespace}/${name} with the text is gone. Have the text made again.`);
    packed.push(Buffer.from(part.binaryData?.[KEY] ?? "", "base64"));
  }
  const whole = await promisify(gunzip)(Buffer.concat(packed), { maxOutputLength: bytes + 1 }).catch(() => undefined);
  if (whole && sha256Hex(whole) === sha256) return whole.toString();
  throw new Error(
    `The ConfigMap ${namespace}/${configMap} holds another text than the one that status names. If a newer text has replaced it, look again. Otherwise have the text made again.`,
  );
}

function partName(configMap: string, index: number): string {
  return index === 0 ? configMap : `${configMap}-${index}`;
}

function sha256Hex(content: string | Buffer): string {
  return createHash("sha256").update(content).digest("hex");
}

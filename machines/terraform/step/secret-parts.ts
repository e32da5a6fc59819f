import { createHash } from "node:crypto";
import { type EncodedSecretData, PART_SIZE, type SecretParts } from "./protocol.ts";

// Data that may be too large for one Secret is split over several. The parts are written from the first and removed
// from the last, so that an interruption leaves no gap in their numbers, after which parts would never be found.

/** Access to the Secrets of a state namespace, which both the operator and the step program can provide. */
interface SecretStore {
  get(name: string): Promise<{ data?: EncodedSecretData | undefined } | undefined>;
  put(name: string, data: EncodedSecretData): Promise<void>;
  delete(name: string): Promise<void>;
}

export async function putParts(store: SecretStore, name: string, content: Buffer): Promise<SecretParts> {
  const count = Math.ceil(content.length / PART_SIZE);
  for (let index = 0; index < count; index++) {
    await store.put(`${name}-${index}`, {
      part: content.toString("base64", index * PART_SIZE, (index + 1) * PART_SIZE),
    });
  }
  await removeParts(store, name, count);
  return { count, sha256: hashContent(content) };
}

/** Reads the parts and joins them. Resolves to undefined if a part is missing or has been changed. */
export async function getParts(
  store: Pick<SecretStore, "get">,
  name: string,
  { count, sha256 }: SecretParts,
): Promise<Buffer | undefined> {
  const parts: Buffer[] = [];
  for (let index = 0; index < count; index++) {
    const part = (await store.get(`${name}-${index}`))?.data?.part;
    if (part === undefined) return undefined;
    parts.push(Buffer.from(part, "base64"));
  }
  const content = Buffer.concat(parts);
  return hashContent(content) === sha256 ? content : undefined;
}

/** Removes all parts but the first `kept`. */
export async function removeParts(store: Omit<SecretStore, "put">, name: string, kept: number = 0): Promise<void> {
  let end = kept;
  while (await store.get(`${name}-${end}`)) end++;
  while (end-- > kept) await store.delete(`${name}-${end}`);
}

function hashContent(content: Buffer): string {
  return createHash("sha256").update(content).digest("hex");
}

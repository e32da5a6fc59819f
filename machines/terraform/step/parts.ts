import { createHash } from "node:crypto";
import { type Data, PART_SIZE, type Parts } from "./protocol.ts";

// Data that may be larger than a Secret is kept in several. They are written from the first and removed from the last,
// so that an interruption leaves no gap behind which a part could hide.

/** The Secrets of a state namespace, as the operator and the step program both reach them. */
interface SecretStore {
  get(name: string): Promise<{ data?: Data | undefined } | undefined>;
  put(name: string, data: Data): Promise<void>;
  delete(name: string): Promise<void>;
}

export async function putParts(store: SecretStore, name: string, content: Buffer): Promise<Parts> {
  const count = Math.ceil(content.length / PART_SIZE);
  for (let index = 0; index < count; index++) {
    await store.put(`${name}-${index}`, {
      part: content.toString("base64", index * PART_SIZE, (index + 1) * PART_SIZE),
    });
  }
  await removeParts(store, name, count);
  return { count, sha256: sha256Of(content) };
}

/** Resolves to undefined if a part is missing or has been changed. */
export async function getParts(
  store: Pick<SecretStore, "get">,
  name: string,
  { count, sha256 }: Parts,
): Promise<Buffer | undefined> {
  const parts: Buffer[] = [];
  for (let index = 0; index < count; index++) {
    const part = (await store.get(`${name}-${index}`))?.data?.part;
    if (part === undefined) return undefined;
    parts.push(Buffer.from(part, "base64"));
  }
  const content = Buffer.concat(parts);
  return sha256Of(content) === sha256 ? content : undefined;
}

/** Removes all parts but the first `kept`. */
export async function removeParts(store: Omit<SecretStore, "put">, name: string, kept: number = 0): Promise<void> {
  let end = kept;
  while (await store.get(`${name}-${end}`)) end++;
  while (end-- > kept) await store.delete(`${name}-${end}`);
}

function sha256Of(content: Buffer): string {
  return createHash("sha256").update(content).digest("hex");
}

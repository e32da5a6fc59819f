import { gunzipSync, gzipSync } from "node:zlib";
import { decode, encode, PART_SIZE, StageError, secretNames } from "../protocol.ts";
import type { SecretClient } from "../secret-client.ts";
import type { Terraform } from "../terraform/terraform.ts";

/** Where Terraform leaves the state when the backend will not take it. */
export const UNSAVED_FILE = "errored.tfstate";

/**
 * Saves state that the backend refused, so that the next run can push it after this folder is gone. It is stored in
 * parts, since its size may be why it was refused. The Secret that holds the number of parts is written last. Returns
 * the state's text, if there is any.
 */
export async function keepUnsaved(terraform: Terraform, secrets: SecretClient): Promise<string | undefined> {
  const unsaved = terraform.module.read(UNSAVED_FILE);
  if (!unsaved) return undefined;
  const packed = gzipSync(unsaved);
  const parts = Math.ceil(packed.length / PART_SIZE);
  try {
    for (let index = parts - 1; index >= 0; index--) {
      const state = packed.toString("base64", index * PART_SIZE, (index + 1) * PART_SIZE);
      await secrets.put(partName(terraform, index), { state, parts: encode(parts) });
    }
  } catch (error) {
    throw new StageError(
      "state",
      `The state could not be stored anywhere, so this run's changes are not recorded. ${(error as Error).message}`,
    );
  }
  return unsaved.toString();
}

/** Pushes the state that an earlier run could not store to the backend, and then removes its Secrets. */
export async function pushUnsaved(terraform: Terraform, secrets: SecretClient): Promise<void> {
  const parts = decode<number>((await secrets.get(partName(terraform, 0)))?.data?.parts);
  if (!parts) return;
  const names = Array.from({ length: parts }, (_, index) => partName(terraform, index));
  const stored = await Promise.all(names.map((name) => secrets.get(name)));
  const packed = Buffer.concat(stored.map((part) => Buffer.from(part?.data?.state ?? "", "base64")));
  await terraform.runOrThrow("state", "state push", [terraform.context.write("unsaved.tfstate", gunzipSync(packed))]);
  for (const name of names) await secrets.delete(name);
}

function partName({ context }: Terraform, index: number): string {
  const { unsaved } = secretNames(context.request.key);
  return index === 0 ? unsaved : `${unsaved}-${index}`;
}

import { promisify } from "node:util";
import { gunzip } from "node:zlib";
import { Secret, type StoredReview, storeReview, type TaskArgs, TerminalError } from "kubactor";
import { InputError, REASONS } from "./input-error.ts";
import type { Claim } from "./resource.ts";
import { type Parts, PLAN_LIMIT } from "./step/protocol.ts";
import type { Vault } from "./vault.ts";

// A step can write only to the state namespace, where people have no rights. What they need is copied to the claim's.

/** Copies the redacted text of a plan into ConfigMaps, which hold nothing else. */
export async function publishReview(args: TaskArgs<Claim>, vault: Vault, parts: Parts): Promise<StoredReview> {
  const packed = await vault.readParts("review", parts);
  const text = packed && (await promisify(gunzip)(packed, { maxOutputLength: PLAN_LIMIT }).catch(() => undefined));
  if (!text) throw new InputError(REASONS.plan, "The text of the plan was lost before it could be stored. Plan again.");
  return storeReview(args, text.toString());
}

/** Copies all outputs of the last apply into the Secret `name`, and has the claim woken if that is changed or deleted. */
export async function publishOutputs({ kube }: TaskArgs<Claim>, vault: Vault, name: string): Promise<void> {
  const stored = await kube.get(Secret, vault.names.outputs, vault.namespace);
  if (!stored) {
    throw new TerminalError(
      `The last apply stored no outputs for the Secret ${name}. A Secret holds 1 MB, under names of ASCII letters, digits, hyphens and underscores. Make the outputs fit, and plan and apply again.`,
    );
  }
  await kube.watch(Secret, { name, metadataOnly: true });
  await kube.apply(Secret, { metadata: { name }, data: stored.data });
}

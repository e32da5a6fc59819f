import { promisify } from "node:util";
import { gunzip } from "node:zlib";
import { Secret, type StoredReview, storeReview, type TaskArgs, TerminalError } from "kubactor";
import { InputError, REASONS } from "./input-error.ts";
import type { Claim } from "../resource.ts";
import { type SecretParts, PLAN_LIMIT } from "../step/protocol.ts";
import type { StateStore } from "./state-store.ts";

// A step can write only to the state namespace, in which people have no rights. These functions copy what people need
// to read into the claim's own namespace.

/** Copies the redacted text of a plan into ConfigMaps, which hold nothing else. */
export async function publishReview(
  args: TaskArgs<Claim>,
  store: StateStore,
  parts: SecretParts,
): Promise<StoredReview> {
  const packed = await store.readParts("review", parts);
  const text = packed && (await promisify(gunzip)(packed, { maxOutputLength: PLAN_LIMIT }).catch(() => undefined));
  if (!text) throw new InputError(REASONS.plan, "The text of the plan was lost before it could be stored. Plan again.");
  return storeReview(args, text.toString());
}

/** Copies all outputs of the last apply into the Secret `name`, and watches it so that a change to it is undone. */
export async function publishOutputs({ kube }: TaskArgs<Claim>, store: StateStore, name: string): Promise<void> {
  const stored = await kube.get(Secret, store.names.outputs, store.namespace);
  if (!stored) {
    throw new TerminalError(
      `The last apply stored no outputs for the Secret ${name}. A Secret holds 1 MB, under names of ASCII letters, digits, hyphens and underscores. Make the outputs fit, and plan and apply again.`,
    );
  }
  await kube.watch(Secret, { name, metadataOnly: true });
  await kube.apply(Secret, { metadata: { name }, data: stored.data });
}

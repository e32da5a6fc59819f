import { type KubeObject, Secret, type TaskArgs, TerminalError } from "kubactor";
import { z } from "zod";
import { encodeBase64, findController, mapValues } from "../secrets.ts";
import type { CopiedMetadataKeys } from "./metadata.ts";
import { parsePeriod, period } from "./period.ts";
import { type SecretDefaults, chooseStringData, buildSecret, secretTemplate } from "./secret-template.ts";

// This module manages the Secret of a Password, a key or a Certificate. Its values are generated once, and replaced
// only on request.

export const ROTATED_AT = "secretgen.kubactor.dev/rotated-at";
/**
 * Holds the `runId` of the last rotation. It is written together with the values, so a retried task does not rotate a
 * second time.
 */
const ROTATED_BY = "secretgen.kubactor.dev/rotated-by";

export const generatorFields = {
  secretTemplate: secretTemplate.optional(),
  rotateEvery: period.optional().describe("Replaces the values this long after they were made, such as 30d or 12h."),
};

export const generatorCommands = {
  Rotate: z.undefined().describe("Replaces the Secret's values with new ones. The old ones cannot be brought back."),
};

export type GeneratorResource = KubeObject & { spec: z.output<z.ZodObject<typeof generatorFields>> };

/** What a machine's context records about its Secret. It is stored in status, so it has names of keys but no values. */
export interface GeneratedSecretContext {
  /** The keys that the resource's templates have produced. A rotation may remove only these. */
  keys?: string[];
  /** Those of `keys` that have lost their value. */
  lost?: string[];
  /** Is set if the Secret belongs to someone else, or is immutable. */
  untouchable?: true;
  /** When the Secret's values are next due to be replaced. */
  dueAt?: string;
  copied?: CopiedMetadataKeys;
}

/** The input of the tasks that inspect or write the Secret. */
export interface SecretTaskInput extends Pick<GeneratedSecretContext, "keys" | "copied"> {
  now: number;
}

export function secretTaskInput({ context: { keys, copied, now } }: { context: SecretTaskInput }): SecretTaskInput {
  return { keys, copied, now };
}

/** The values of a template's variables, and any annotations to go with them. */
export interface GeneratedValues {
  values: Record<string, string>;
  annotations?: Record<string, string>;
}

/**
 * Gets the Secret of the resource's name, whoever created it. One that secretgen-controller created for the resource is
 * adopted.
 */
export async function findSecret({ resource, kube }: TaskArgs<GeneratorResource>): Promise<Secret | undefined> {
  const { name, uid } = resource.metadata;
  const secret = await kube.get(Secret, name);
  const owner = secret && findController(secret);
  const needsAdoption =
    owner?.kind === resource.kind && (owner.uid !== uid || !secret?.metadata.labels?.["kubactor.dev/controller"]);
  // `create` adopts a Secret that exists. If the Secret has just been deleted, it is recreated with the same values.
  return secret && needsAdoption
    ? kube.create(Secret, { metadata: { name }, type: secret.type, data: secret.data })
    : secret;
}

/** Creates the Secret. It never overwrites, so a Secret that has appeared meanwhile keeps its values. */
export async function createSecret(
  { kube, resource }: TaskArgs<GeneratorResource>,
  { defaults, keys }: GeneratedSecretContext & { defaults: SecretDefaults },
  made: GeneratedValues,
): Promise<Secret> {
  const draft = buildSecret(resource, defaults, made.values);
  Object.assign(draft.metadata.annotations, made.annotations);
  const secret = await kube.create(Secret, draft);
  if (keys) {
    kube.event({
      type: "Warning",
      reason: "Regenerated",
      message: `The Secret ${draft.metadata.name} was deleted, and has new values.`,
    });
  }
  return secret;
}

/**
 * Replaces the values of exactly this version of the Secret. It does nothing if this run has already replaced them, or
 * if the Secret may not be changed.
 */
export async function replaceValues(
  { resource, kube, runId }: TaskArgs<GeneratorResource>,
  secret: Secret | undefined,
  { defaults, now, keys = [] }: SecretTaskInput & { defaults: SecretDefaults },
  make: () => Promise<GeneratedValues>,
): Promise<void> {
  if (!secret || explainUnreplaceable(resource, secret) || secret.metadata.annotations?.[ROTATED_BY] === runId) return;
  const made = await make();
  const { metadata, stringData } = buildSecret(resource, defaults, made.values);
  const data = mapValues(stringData, encodeBase64);
  const record = { [ROTATED_AT]: new Date(now).toISOString(), [ROTATED_BY]: runId };
  await kube.patch(Secret, metadata.name, {
    metadata: {
      resourceVersion: secret.metadata.resourceVersion,
      labels: metadata.labels,
      annotations: { ...metadata.annotations, ...made.annotations, ...record },
    },
    data: { ...Object.fromEntries(keys.map((key) => [key, null])), ...data },
  });
  kube.event({ reason: "Rotated", message: `The Secret ${metadata.name} has new values.` });
}

/** Compares the Secret with the resource and with what was recorded `before`, and returns what to record now. */
export function inspectSecret(
  resource: GeneratorResource,
  secret: Secret,
  defaults: SecretDefaults,
  before: GeneratedSecretContext,
): GeneratedSecretContext {
  const { rotateEvery } = resource.spec;
  if (rotateEvery) requireReplaceable(resource, secret, "rotateEvery");
  const values = new Map(Object.entries(secret.data ?? {}));
  const wanted = new Map(Object.entries(chooseStringData(resource, defaults)));
  const seen = new Set(before.keys);
  // A key that an edit has added to the template does not count as lost, because edits never change the Secret's data.
  const lost = [...wanted].flatMap(([key, text]) =>
    (values.has(key) ? text && !values.get(key) : seen.has(key)) ? key : [],
  );
  const keys = [...new Set([...[...wanted.keys(), ...seen].filter((key) => values.has(key)), ...lost])];
  const { annotations, creationTimestamp } = secret.metadata;
  const madeAt = Date.parse(annotations?.[ROTATED_AT] ?? "") || Date.parse(creationTimestamp ?? "");
  return {
    keys: keys.sort(),
    lost: lost.length > 0 ? lost : undefined,
    untouchable: explainUnreplaceable(resource, secret) ? true : undefined,
    dueAt: rotateEvery && new Date(madeAt + parsePeriod(rotateEvery)).toISOString(),
  };
}

/**
 * Throws if the Secret's values cannot be replaced, so that a `field` that asks for new ones is not silently ignored.
 */
export function requireReplaceable(resource: GeneratorResource, secret: Secret, field: string): void {
  const obstacle = explainUnreplaceable(resource, secret);
  if (obstacle) {
    throw new TerminalError(
      `spec.${field}: the Secret ${obstacle}, so its values cannot be replaced. Delete it, or remove the field`,
    );
  }
}

export function describeLostKeys({
  lost = [],
  resource,
}: GeneratedSecretContext & { resource: GeneratorResource }): string {
  return `The Secret ${resource.metadata.name} has no value for ${lost.join(", ")}. Put one there, or get new values by sending Rotate or deleting the Secret`;
}

export function timeUntilDue({ dueAt, now }: GeneratedSecretContext & { now: number }): number {
  return dueAt === undefined ? Infinity : Date.parse(dueAt) - now;
}

/** Returns why the Secret's values cannot be replaced, if so, as words that follow "the Secret". */
export function explainUnreplaceable(resource: GeneratorResource, secret: Secret): string | undefined {
  if (findController(secret)?.uid !== resource.metadata.uid) return `was not made for this ${resource.kind}`;
  return secret.immutable ? "is immutable" : undefined;
}

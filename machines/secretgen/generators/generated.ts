import { type KubeObject, Secret, type TaskArgs, TerminalError } from "kubactor";
import { z } from "zod";
import { encoded, mapValues } from "../secrets.ts";
import type { Copied } from "./metadata.ts";
import { millisecondsIn, period } from "./period.ts";
import { type Defaults, keysOf, secretFor, secretTemplate } from "./secret-template.ts";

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

export type Generator = KubeObject & { spec: z.output<z.ZodObject<typeof generatorFields>> };

/** What a machine's context records about its Secret. It is stored in status, so it has names of keys but no values. */
export interface Facts {
  /** The keys that the resource's templates have produced. A rotation may remove only these. */
  keys?: string[];
  /** Those of `keys` that have lost their value. */
  lost?: string[];
  /** Is set if the Secret belongs to someone else, or is immutable. */
  untouchable?: true;
  /** When the Secret's values are next due to be replaced. */
  dueAt?: string;
  copied?: Copied;
}

/** The input of the tasks that inspect or write the Secret. */
export interface Moment extends Pick<Facts, "keys" | "copied"> {
  now: number;
}

export function momentOf({ context: { keys, copied, now } }: { context: Moment }): Moment {
  return { keys, copied, now };
}

/** The values of a template's variables, and any annotations to go with them. */
export interface Made {
  values: Record<string, string>;
  annotations?: Record<string, string>;
}

/**
 * Gets the Secret of the resource's name, whoever created it. One that secretgen-controller created for the resource is
 * adopted.
 */
export async function findSecret({ resource, kube }: TaskArgs<Generator>): Promise<Secret | undefined> {
  const { name, uid } = resource.metadata;
  const secret = await kube.get(Secret, name);
  const owner = secret && controllerOf(secret);
  const unmarked =
    owner?.kind === resource.kind && (owner.uid !== uid || !secret?.metadata.labels?.["kubactor.dev/controller"]);
  // `create` adopts a Secret that exists. If the Secret has just been deleted, it is recreated with the same values.
  return secret && unmarked
    ? kube.create(Secret, { metadata: { name }, type: secret.type, data: secret.data })
    : secret;
}

/** Creates the Secret. It never overwrites, so a Secret that has appeared meanwhile keeps its values. */
export async function createSecret(
  { kube, resource }: TaskArgs<Generator>,
  { defaults, keys }: Facts & { defaults: Defaults },
  made: Made,
): Promise<Secret> {
  const draft = secretFor(resource, defaults, made.values);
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
  { resource, kube, runId }: TaskArgs<Generator>,
  secret: Secret | undefined,
  { defaults, now, keys = [] }: Moment & { defaults: Defaults },
  make: () => Promise<Made>,
): Promise<void> {
  if (!secret || obstacleIn(resource, secret) || secret.metadata.annotations?.[ROTATED_BY] === runId) return;
  const made = await make();
  const { metadata, stringData } = secretFor(resource, defaults, made.values);
  const data = mapValues(stringData, encoded);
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
export function factsOf(resource: Generator, secret: Secret, defaults: Defaults, before: Facts): Facts {
  const { rotateEvery } = resource.spec;
  if (rotateEvery) requireTouchable(resource, secret, "rotateEvery");
  const values = new Map(Object.entries(secret.data ?? {}));
  const wanted = new Map(Object.entries(keysOf(resource, defaults)));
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
    untouchable: obstacleIn(resource, secret) ? true : undefined,
    dueAt: rotateEvery && new Date(madeAt + millisecondsIn(rotateEvery)).toISOString(),
  };
}

/**
 * Throws if the Secret's values cannot be replaced, so that a `field` that asks for new ones is not silently ignored.
 */
export function requireTouchable(resource: Generator, secret: Secret, field: string): void {
  const obstacle = obstacleIn(resource, secret);
  if (obstacle) {
    throw new TerminalError(
      `spec.${field}: the Secret ${obstacle}, so its values cannot be replaced. Delete it, or remove the field`,
    );
  }
}

export function damageIn({ lost = [], resource }: Facts & { resource: Generator }): string {
  return `The Secret ${resource.metadata.name} has no value for ${lost.join(", ")}. Put one there, or get new values by sending Rotate or deleting the Secret`;
}

export function timeLeft({ dueAt, now }: Facts & { now: number }): number {
  return dueAt === undefined ? Infinity : Date.parse(dueAt) - now;
}

/** Returns why the Secret's values cannot be replaced, if so, as words that follow "the Secret". */
export function obstacleIn(resource: Generator, secret: Secret): string | undefined {
  if (controllerOf(secret)?.uid !== resource.metadata.uid) return `was not made for this ${resource.kind}`;
  return secret.immutable ? "is immutable" : undefined;
}

function controllerOf({ metadata }: Secret): { kind: string; uid: string } | undefined {
  return metadata.ownerReferences?.find(({ controller }) => controller);
}

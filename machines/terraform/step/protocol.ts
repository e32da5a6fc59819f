import { createHash } from "node:crypto";

// The data that the operator and the step program exchange through Secrets. It is stored, so its keys must not change.
// The step program is bundled to run alone in the runner's image, so `step/` may import no package but kubactor.

/** Raise this version whenever a step program that is older than the operator would misread a request. */
const PROTOCOL = "2";

/** How many milliseconds a program has to save its state after it has been interrupted. */
export const GRACE_PERIOD = 90_000;
/**
 * How many milliseconds a step retries a request while the API server is unavailable. It is long, because what the step
 * is trying to store may be the only record of an apply.
 */
export const OUTAGE_TIMEOUT = 600_000;

/** A Git repository, and the credentials for it. */
export interface GitSource {
  url: string;
  token?: string | undefined;
  ssh?: { privateKey: string; knownHosts: string } | undefined;
}

/**
 * A claim's spec with the values of its Secrets. It holds credentials, so it is stored only in Secrets. It stays there
 * across upgrades, so an absent member must keep meaning what it did before that member existed.
 */
export interface ClaimInputs extends GitSource {
  /** A branch, a tag or a commit. */
  branch?: string | undefined;
  submodules?: boolean | undefined;
  /** The folder of the code, from the repository's root. */
  path?: string | undefined;
  workspace?: string | undefined;
  version: string;
  /** These files, like `backendConfigFiles`, are relative to `path`. */
  varFiles?: string[] | undefined;
  variables: Record<string, string>;
  secretVariables: Record<string, string>;
  backendConfigFiles?: string[] | undefined;
  backendConfig?: Record<string, string> | undefined;
  secretBackendConfig?: Record<string, string> | undefined;
  outputsSecretName?: string | undefined;
}

export const STEPS = ["init", "plan", "drift", "apply", "destroy", "recover"] as const;
export type StepName = (typeof STEPS)[number];

/** The host and times of a run that may have left the state locked. A lock taken there and then belongs to that run. */
export interface LockWindow {
  host: string;
  from: number;
  to: number;
}

/**
 * What `init` downloaded for a plan. Later runs of that commit must download the same, since only that was reviewed.
 */
export interface DependencyPins {
  /** The dependency lock file, in base64. */
  lock?: string | undefined;
  /** A digest of the modules, in base64. */
  modules?: string | undefined;
}

/** The last apply that was begun. A destroy and a drift check run its commit with its inputs. */
export interface ApplyRecord {
  commit: string;
  pins?: DependencyPins;
  inputs: ClaimInputs;
}

/** What one run of the step program is to do. It is stored in the run's Secret, under the key `order`. */
export interface StepRequest {
  step: StepName;
  runId: string;
  /** The name of the Job, or of the local runner's folder. */
  name: string;
  /** The part of the names of the claim's Secrets that identifies the claim. */
  key: string;
  /** The arguments that name the claim to `kubactor`, such as `tfc/network -n team`, for use in messages. */
  claim: string;
  startedAt: number;
  deadline: number;
  inputs: ClaimInputs;
  /** The commit to run, in place of the head of the branch. */
  commit?: string | undefined;
  pins?: DependencyPins | undefined;
  /** The claim's current credentials. They are tried before those in `inputs`, which may have been revoked since. */
  newSource?: GitSource | undefined;
  /** The claim's status says that an apply has begun, and that no destroy has succeeded since. */
  mayOwn?: boolean | undefined;
  planHash?: string | undefined;
  windows: LockWindow[];
  gitCa?: string | undefined;
  binary?: string | undefined;
}

/** The part of a step in which a failure happened. It chooses the claim's `status.reason`. */
export type StepStage = "clone" | "checkout" | "tool" | "init" | "state" | "plan" | "apply" | "destroy";

export interface ChangeCounts {
  added: number;
  updated: number;
  deleted: number;
}

/** The result of a run. Its texts are limited in size, and the request's credentials are redacted from them. */
export interface StepResult {
  failure?: { stage: StepStage; message: string };
  log: string;
  commit?: string;
  /** The program that ran, such as `OpenTofu v1.11.5`. */
  version?: string;
  counts?: ChangeCounts;
  planHash?: string;
  /** Refers to the plan's whole text, which is in the Secrets `review-<key>-<number>`. */
  review?: SecretParts;
  /** The outputs that status may show. All of them are in the Secret `outputs`, if the inputs ask for that. */
  outputs?: Record<string, unknown>;
}

/** Describes data that is split over the Secrets `<name>-0`, `<name>-1` and so on. */
export interface SecretParts {
  count: number;
  sha256: string;
}

/** The most bytes of a compressed plan with the files made for it, and also of its text. */
export const PLAN_LIMIT: number = 32 * 1024 * 1024;
/** The most bytes that are put into one Secret, which holds 1 MiB. */
export const PART_SIZE = 1_000_000;

export class StageError extends Error {
  readonly stage: StepStage;

  constructor(stage: StepStage, message: string) {
    super(message);
    this.stage = stage;
  }
}

/** The data of a Secret, in base64. */
export type EncodedSecretData = Record<string, string>;

export type ClaimSecretName = "run" | "plan" | "applied" | "unsaved" | "state" | "review" | "outputs" | "log";

/** Returns the names of one claim's Secrets. `review` and `log` are only prefixes of names. */
export function secretNames(key: string): Record<ClaimSecretName, string> {
  return {
    run: `run-${key}`,
    plan: `plan-${key}`,
    applied: `applied-${key}`,
    unsaved: `unsaved-${key}`,
    state: stateSecretName(key),
    review: `review-${key}`,
    outputs: `outputs-${key}`,
    log: `log-${key}`,
  };
}

/** Returns the name of the Secret in which the `kubernetes` backend stores a workspace's state. */
export function stateSecretName(key: string, workspace: string = "default"): string {
  return `tfstate-${workspace}-${key}`;
}

export function encode(value: unknown): string {
  return Buffer.from(JSON.stringify(value)).toString("base64");
}

export function decode<T>(text: string | undefined): T | undefined {
  return text ? JSON.parse(Buffer.from(text, "base64").toString()) : undefined;
}

export function hashStrings(...parts: (string | undefined)[]): string {
  return createHash("sha256").update(parts.join("\n")).digest("hex");
}

/** The step program refuses a request unless it computes the same digest as the operator did. */
export function hashRequest(encoded: string | undefined): string {
  return hashStrings(PROTOCOL, encoded);
}

/**
 * Hashes all that an apply takes from a saved plan's Secret, which holds either the plan file or an `archive` of it.
 */
export function hashPlan({ plan, lock, modules, inputs, archive }: EncodedSecretData): string {
  return hashStrings(plan, lock, modules, inputs, ...(archive ? [archive] : []));
}

/**
 * Lists the values that the last apply and earlier ones took from Secrets, given the data of the Secret `applied`.
 * They may still be deployed, and a plan would then show them as the old value, so they must stay redacted.
 */
export function listAppliedSecretValues(data: EncodedSecretData = {}): string[] {
  const last = decode<ApplyRecord>(data.applied);
  return [...Object.values(last?.inputs.secretVariables ?? {}), ...(decode<string[]>(data.earlierValues) ?? [])];
}

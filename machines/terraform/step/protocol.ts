import { createHash } from "node:crypto";

// What the operator and the step program agree on. The step program is bundled to run alone in the runner's image,
// so this folder imports no package that the bundle would leave out.

/** Raised whenever a step program that is older than the operator would misread an order. */
const PROTOCOL = "2";

export interface Source {
  url: string;
  token?: string | undefined;
  ssh?: { privateKey: string; knownHosts: string } | undefined;
}

/**
 * A claim's spec with its Secrets read. It holds credentials, so it is kept only in Secrets. It outlives upgrades
 * there, so a member that is absent must go on meaning what it did before that member existed.
 */
export interface Inputs extends Source {
  /** A branch, a tag or a commit. */
  branch?: string | undefined;
  submodules?: boolean | undefined;
  /** The folder of the code, from the repository's root. */
  path?: string | undefined;
  workspace?: string | undefined;
  version: string;
  /** From `path`. */
  varFiles?: string[] | undefined;
  variables: Record<string, string>;
  secretVariables: Record<string, string>;
  backendConfigFiles?: string[] | undefined;
  backendConfig?: Record<string, string> | undefined;
  secretBackendConfig?: Record<string, string> | undefined;
  outputsSecret?: string | undefined;
}

export const STEPS = ["init", "plan", "drift", "apply", "destroy", "recover"] as const;
export type StepName = (typeof STEPS)[number];

/** A run that may have left a state lock: any that was taken on this host within these times is that run's. */
export interface Window {
  host: string;
  from: number;
  to: number;
}

/** What `init` downloaded for a plan. Later runs of that commit must get the same, since nobody has reviewed anything else. */
export interface Pins {
  /** The dependency lock file, in base64. */
  lock?: string | undefined;
  /** A digest of the modules, in base64. */
  modules?: string | undefined;
}

/** What a destroy or a drift check runs: the last apply that was begun. */
export interface Applied {
  commit: string;
  pins?: Pins;
  inputs: Inputs;
}

/** What one run is to do. */
export interface Order {
  step: StepName;
  runId: string;
  /** Of the Job or the local folder. */
  name: string;
  /** Names the claim's Secrets. */
  key: string;
  /** The claim as `kubactor` takes it, such as `tfc/network -n team`. */
  claim: string;
  startedAt: number;
  deadline: number;
  inputs: Inputs;
  /** The commit to run, in place of the head of the branch. */
  commit?: string | undefined;
  pins?: Pins | undefined;
  /** Its credentials are tried before those in `inputs`, which may have been revoked since. */
  newSource?: Source | undefined;
  /** The claim's status says that an apply has begun, and that no destroy has succeeded since. */
  mayOwn?: boolean | undefined;
  planHash?: string | undefined;
  windows: Window[];
  gitCa?: string | undefined;
  binary?: string | undefined;
}

export type Stage = "clone" | "checkout" | "tool" | "init" | "state" | "plan" | "apply" | "destroy";

export interface Counts {
  added: number;
  updated: number;
  deleted: number;
}

/** What came of a run. Its texts are bounded, and free of the order's credentials. */
export interface Result {
  failure?: { stage: Stage; message: string };
  log: string;
  commit?: string;
  /** The program that ran, such as `OpenTofu v1.11.5`. */
  version?: string;
  counts?: Counts;
  planHash?: string;
  /** The plan's whole text, which is in the Secrets `review`. */
  review?: Parts;
  /** The outputs that status may show. All of them are in the Secret `outputs`, if the inputs ask for that. */
  outputs?: Record<string, unknown>;
}

/** Data that is spread over the Secrets `<name>-0`, `<name>-1` and so on. */
export interface Parts {
  count: number;
  sha256: string;
}

/** The most bytes of a compressed plan with the files made for it, and also of its text. */
export const PLAN_LIMIT: number = 32 * 1024 * 1024;
/** A Secret holds 1 MiB. */
export const PART_SIZE = 1_000_000;

export class StageError extends Error {
  readonly stage: Stage;

  constructor(stage: Stage, message: string) {
    super(message);
    this.stage = stage;
  }
}

/** The data of a Secret, in base64. */
export type Data = Record<string, string>;

type SecretName = "run" | "plan" | "applied" | "unsaved" | "state" | "review" | "outputs" | "log";

/** The Secrets of one claim. `review` and `log` are only the beginnings of names. */
export function secretsOf(key: string): Record<SecretName, string> {
  return {
    run: `run-${key}`,
    plan: `plan-${key}`,
    applied: `applied-${key}`,
    unsaved: `unsaved-${key}`,
    state: stateSecretOf(key),
    review: `review-${key}`,
    outputs: `outputs-${key}`,
    log: `log-${key}`,
  };
}

/** The name that the `kubernetes` backend chooses. */
export function stateSecretOf(key: string, workspace: string = "default"): string {
  return `tfstate-${workspace}-${key}`;
}

export function encode(value: unknown): string {
  return Buffer.from(JSON.stringify(value)).toString("base64");
}

export function decode<T>(text: string | undefined): T | undefined {
  return text ? JSON.parse(Buffer.from(text, "base64").toString()) : undefined;
}

export function digestOf(...parts: (string | undefined)[]): string {
  return createHash("sha256").update(parts.join("\n")).digest("hex");
}

/** The step program refuses an order unless it comes to the same digest. */
export function orderDigestOf(encoded: string | undefined): string {
  return digestOf(PROTOCOL, encoded);
}

/** Covers all that an apply takes from a saved plan. It holds either the plan file, or the `archive` that has it. */
export function planHashOf({ plan, lock, modules, inputs, archive }: Data): string {
  return digestOf(plan, lock, modules, inputs, ...(archive ? [archive] : []));
}

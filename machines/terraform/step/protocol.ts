import { createHash } from "node:crypto";

// What the operator and the step program agree on. This folder runs alone in the runner's image,
// so it imports nothing but Node's own modules.

export interface Source {
  url: string;
  token?: string | undefined;
}

/** A claim's spec with its Secrets read. It holds credentials, so it is kept only in Secrets. */
export interface Inputs extends Source {
  branch?: string | undefined;
  version: string;
  variables: Record<string, string>;
  secretVariables: Record<string, string>;
}

export type StepName = "init" | "plan" | "drift" | "apply" | "destroy" | "recover";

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

/** What one run is to do. */
export interface Order {
  step: StepName;
  runId: string;
  /** Of the Job or the local folder. */
  name: string;
  /** Names the claim's Secrets. */
  key: string;
  startedAt: number;
  deadline: number;
  inputs: Inputs;
  /** The commit to run, in place of the head of the branch. */
  commit?: string | undefined;
  pins?: Pins | undefined;
  /** To be tried before the one in `inputs`, which may have been revoked since. */
  newToken?: string | undefined;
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
}

export class StageError extends Error {
  readonly stage: Stage;

  constructor(stage: Stage, message: string) {
    super(message);
    this.stage = stage;
  }
}

/** The data of a Secret, in base64. */
export type Data = Record<string, string>;

/** The Secrets of one claim. `state` is the name that the `kubernetes` backend chooses. */
export function secretsOf(key: string): Record<"run" | "plan" | "applied" | "unsaved" | "state", string> {
  return {
    run: `run-${key}`,
    plan: `plan-${key}`,
    applied: `applied-${key}`,
    unsaved: `unsaved-${key}`,
    state: `tfstate-default-${key}`,
  };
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

/** Covers all that an apply takes from a saved plan. */
export function planHashOf({ plan, lock, modules, inputs }: Data): string {
  return digestOf(plan, lock, modules, inputs);
}

import type { Kind, ObjectName } from "../../resource/object.ts";
import { type OptionNames, refuseUnknownOptions } from "../../resource/options.ts";
import type { CoverageOptions, Unreached } from "../coverage.ts";
import type { Ending } from "../explore/trial.ts";
import { checkKinds } from "../explore/schedule.ts";
import { FAULT_KINDS, type FaultKind } from "../harness/faults.ts";
import { SIMULATION_OPTIONS, type Simulation, type SimulationOptions } from "../simulate.ts";

/** The kinds of move that a life can do without. `copy` adds an object like an example, under another name. */
export const MOVE_KINDS = ["edit", "command", "time", "delete", "pause", "tamper", "restart", "copy"] as const;

export type MoveKind = (typeof MOVE_KINDS)[number];

/** An object as a manifest has it. With one controller, it needs neither `apiVersion` nor `kind`. */
export interface Example {
  apiVersion?: string;
  kind?: string;
  metadata: ObjectName & { labels?: Record<string, string>; annotations?: Record<string, string> };
  [field: string]: unknown;
}

/** What a check objects to. `fields` is empty if an object is stuck, and not different. */
export interface Objection<TOutside> extends Ending<TOutside> {
  check: "quiet" | "children" | "deletion";
}

export interface FuzzOptions<TOutside = undefined> extends SimulationOptions, CoverageOptions {
  /** The objects whose lives are made up, and those that they need. A path or a URL names a manifest, or a folder of them. */
  examples: readonly (Example | string | URL)[];
  /** Runs before each life. It replaces the tasks that reach outside the cluster, and adds invariants. */
  setUp?(this: void, cluster: Simulation, outside: NoInfer<TOutside>): unknown;
  /** Makes what the controllers act on beside the cluster, anew for each life. It is compared like a child. */
  outside?(this: void): TOutside;
  /** With `true`, tasks and `validate` run even if they are not declared `clusterOnly`, as when the test has stubbed what they call. */
  realTasks?: boolean;
  /** Fields that may differ, such as `Secret.data.password`, or a kind whose objects may. `*` stands for any text. */
  volatile?: readonly string[];
  /** Whether what a check objects to is good after all. */
  allow?(this: void, objection: Objection<NoInfer<TOutside>>): boolean;
  /** The kinds of move and of fault to leave out. */
  skip?: readonly (MoveKind | FaultKind)[];
  /** The kinds of fault to add, which are left out by default. */
  include?: readonly ("clock-step" | "restored-store")[];
  /** The kinds of child that are tampered with. By default these are all in `owns`. */
  tamper?: readonly Kind[];
  /** How many lives are made up. 60 by default. */
  runs?: number;
  /** The seed that chooses them. 1 by default. */
  seed?: number;
  /** Runs only this life, as a failure prints it, and then the checks. */
  replay?(this: void, cluster: Simulation, outside: NoInfer<TOutside>): Promise<unknown>;
}

export interface FuzzResult {
  runs: number;
  /** In how many of those the children could be compared with those of new objects. */
  compared: number;
  unreached: Unreached;
}

const OPTIONS: OptionNames<FuzzOptions> = {
  ...SIMULATION_OPTIONS,
  examples: true,
  setUp: true,
  outside: true,
  realTasks: true,
  volatile: true,
  allow: true,
  skip: true,
  include: true,
  tamper: true,
  runs: true,
  seed: true,
  replay: true,
  coverageFile: true,
};

export function checkOptions<TOutside>(options: FuzzOptions<TOutside> | undefined): void {
  if (!Array.isArray(options?.examples) || options.examples.length === 0) {
    throw new Error("fuzz needs the option examples: a list of objects, or of paths of manifests.");
  }
  refuseUnknownOptions(options, OPTIONS, "fuzz");
  const { runs = 1, seed = 0, skip = [], include = [], replay, realTasks = false } = options;
  if (!Number.isInteger(runs) || runs < 1 || !Number.isInteger(seed)) {
    throw new Error(`The options runs and seed must be whole numbers, and runs from 1 up, not ${runs} and ${seed}.`);
  }
  const known: readonly string[] = [...MOVE_KINDS, ...FAULT_KINDS];
  const unknown = skip.find((kind) => !known.includes(kind));
  if (unknown !== undefined) {
    throw new Error(`The option skip names no move or fault "${unknown}". It takes: ${known.join(", ")}.`);
  }
  checkKinds(include, "include");
  if (typeof realTasks !== "boolean") throw new Error("The option realTasks must be true or false.");
  if (replay !== undefined && typeof replay !== "function") {
    throw new Error("The option replay needs a scenario, as a failure prints it: async (cluster) => { … }.");
  }
}

import { setImmediate } from "node:timers/promises";
import { type OptionNames, refuseUnknownOptions } from "../../resource/options.ts";
import type { Subject } from "../cluster.ts";
import { CoverageCollector, type CoverageOptions, type Unreached } from "../coverage.ts";
import { joinFailures, toSignature } from "../failures.ts";
import { OutOfPatience } from "../harness/tasks/attempts.ts";
import { rewriteMessage } from "../harness/trace/recorder.ts";
import { type Fault, type FaultKind, DELAYS, kindOf, LOSSY_FAULTS } from "../harness/faults.ts";
import { LogRouter } from "../harness/trace/log-router.ts";
import { SIMULATION_OPTIONS, type Simulation } from "../simulate.ts";
import { findDifferences, formatDifferences } from "./end-state.ts";
import {
  checkKinds,
  createFixedSchedule,
  randomSchedules,
  samplePoints,
  type Schedule,
  dropOneFault,
} from "./schedule.ts";
import { type Experiment, runTrial, type Trial, type TrialOptions } from "./trial.ts";

export interface ExploreOptions<TOutside = undefined> extends TrialOptions<TOutside>, CoverageOptions {
  /** The kinds of fault to leave out. */
  skip?: readonly FaultKind[];
  /** The kinds of fault to add, which are left out by default. */
  include?: readonly ("clock-step" | "restored-store" | "slow-start" | "slow-task" | "slow-write")[];
  /** Tries each kind of fault at this many points only, for a scenario that is too long to try them all. */
  sample?: number;
  /** How many runs combine several faults, after those with one. 50 by default. */
  combined?: number;
  /** The seed that chooses the sample, and the faults of those runs. 1 by default. */
  seed?: number;
  /** Runs only this schedule, as a failure prints it. */
  replay?: readonly Fault[];
}

type Attempt = (schedule: Schedule) => Promise<Trial>;

const OPTIONS: OptionNames<ExploreOptions> = {
  ...SIMULATION_OPTIONS,
  outside: true,
  volatile: true,
  allow: true,
  skip: true,
  include: true,
  sample: true,
  combined: true,
  seed: true,
  replay: true,
  coverageFile: true,
};
const LOST_STATUS =
  "A machine that loses its status starts afresh, and forgets the commands that it took. If that is all that went wrong, have the scenario send them again, or accept the end with the option allow.";

/**
 * Runs a scenario undisturbed, then with one fault at each point where one could strike, and then with several at once.
 * Rejects with every distinct failure, each with the shortest schedule that it finds. Otherwise resolves to how many
 * schedules it has run, and to the states and transitions that none of them reached.
 */
export async function explore<TOutside = undefined>(
  subject: Subject<NoInfer<TOutside>>,
  scenario: (cluster: Simulation, outside: NoInfer<TOutside>) => Promise<unknown>,
  options: ExploreOptions<TOutside> = {},
): Promise<{ schedules: number; unreached: Unreached }> {
  const { skip = [], include = [], replay } = options;
  refuseUnknownOptions(options, OPTIONS, "explore");
  checkOptions(options);
  const omitted = replay ? [] : [...skip, ...[...LOSSY_FAULTS, ...DELAYS].filter((kind) => !include.includes(kind))];
  const coverage = new CoverageCollector();
  const experiment: Experiment<TOutside> = { subject, scenario, options, logs: new LogRouter(), coverage, omitted };
  try {
    const { points, end } = await runWithoutFaults(experiment);
    const attempt: Attempt = async (schedule) => {
      // A run consists only of microtasks, so without this pause the test runner's own timers and output would starve.
      await setImmediate();
      return runTrial(experiment, schedule, end);
    };
    if (replay) {
      await runReplay(replay, attempt);
      return { schedules: 1, unreached: await coverage.finish(options) };
    }
    const { schedules, failures } = await runSchedules(points, attempt, options);
    const unreached = await coverage.finish(options);
    if (failures.length > 0) throw joinFailures(failures, unreached);
    return { schedules, unreached };
  } finally {
    coverage.stop();
  }
}

async function runReplay(faults: readonly Fault[], attempt: Attempt): Promise<void> {
  const { error, injected } = await attempt(createFixedSchedule(faults));
  if (error) throw addReplayAdvice(error, injected);
  const missed = faults.find((fault) => !injected.includes(fault));
  if (missed) {
    throw new Error(`The run never reaches ${missed}, so the schedule does not fit it. Explore without replay.`);
  }
}

/** Tries the single faults and then the combined ones. Of the runs that fail alike, it keeps the first. */
async function runSchedules(
  points: readonly Fault[],
  attempt: Attempt,
  { sample, combined = 50, seed = 1 }: Pick<ExploreOptions, "sample" | "combined" | "seed">,
): Promise<{ schedules: number; failures: Error[] }> {
  if (points.length === 0) {
    throw new Error("The scenario has no point where a fault could strike. Have it create an object.");
  }
  const singles = sample === undefined ? points : samplePoints(points, sample, seed);
  const random = randomSchedules(seed, points.length);
  const schedules = singles.length + combined;
  const failures = new Map<string, Error>();
  const seen = new Set<string>();
  for (let index = 0; index < schedules; index++) {
    const fault = singles[index];
    const trial = await attempt(fault ? createFixedSchedule([fault]) : random.next().value);
    if (fault && !trial.error && trial.injected.length === 0) throw nondeterminismError(`one never reaches ${fault}`);
    if (!trial.error || seen.has(identifyFailure(trial))) continue;
    seen.add(identifyFailure(trial));
    const isHopeless = trial.error instanceof OutOfPatience || trial.injected.length === 0;
    const shrunk = isHopeless ? trial : await shrink(trial, attempt);
    const signature = identifyFailure(shrunk);
    if (!failures.has(signature)) failures.set(signature, addReplayAdvice(shrunk.error as Error, shrunk.injected));
    if (isHopeless) break;
  }
  return { schedules, failures: [...failures.values()] };
}

/** Two runs fail alike if the same fields end otherwise, or if their errors begin alike. */
function identifyFailure({ error, differences }: Trial): string {
  return differences
    ? [...new Set(differences.map(({ field }) => field))].sort().join()
    : toSignature((error as Error).message);
}

function checkOptions({
  skip = [],
  include = [],
  sample = 1,
  combined = 0,
  seed = 0,
  replay = [],
}: Omit<ExploreOptions, "outside" | "allow">): void {
  checkKinds(skip, "skip");
  checkKinds(include, "include");
  const malformed = replay.find((fault) => !/@[1-9]\d*$/.test(fault));
  if (malformed) {
    throw new Error(
      `The option replay needs faults as a failure prints them, such as "conflict@2", not "${malformed}".`,
    );
  }
  checkKinds(replay.map(kindOf), "replay");
  if (!Number.isInteger(sample) || sample < 1) {
    throw new Error(`The option sample must be a whole number from 1 up, not ${sample}.`);
  }
  if (!Number.isInteger(combined) || combined < 0 || !Number.isInteger(seed)) {
    throw new Error(
      `The options combined and seed must be whole numbers, and combined from 0 up, not ${combined} and ${seed}.`,
    );
  }
}

/**
 * Runs the scenario with no fault. It runs twice, so that randomness in the tasks is reported as such, and not blamed
 * on the first fault.
 */
async function runWithoutFaults<TOutside>(experiment: Experiment<TOutside>): Promise<Trial> {
  const run = async (): Promise<Trial> => {
    const trial = await runTrial(experiment, createFixedSchedule([]));
    if (trial.error) throw rewriteMessage(trial.error, (message) => `The scenario fails with no fault.\n\n${message}`);
    return trial;
  };
  const [first, second] = [await run(), await run()];
  if (first.points.join() !== second.points.join()) {
    throw nondeterminismError("their writes, tasks or watch events differ");
  }
  const found = findDifferences(second.end ?? {}, first.end ?? {});
  if (found.length === 0) return first;
  const fields = JSON.stringify([...new Set(found.map(({ field }) => field))]);
  throw new Error(
    `Two runs with no fault end differently:\n${formatDifferences(found)}\nIf these values are random, give the option volatile: ${fields}. If something outlasts a run, make it with the option outside.`,
  );
}

/** Removes faults from a failing run for as long as it still fails. */
async function shrink(failed: Trial, attempt: Attempt): Promise<Trial> {
  if (failed.injected.length < 2) return failed;
  for (const faults of dropOneFault(failed.injected)) {
    const trial = await attempt(createFixedSchedule(faults));
    if (trial.error) return shrink(trial, attempt);
  }
  return failed;
}

function addReplayAdvice(error: Error, faults: readonly Fault[]): Error {
  if (faults.length === 0) {
    return rewriteMessage(
      error,
      (message) => `${nondeterminismError("one fails with no fault").message}\n\n${message}`,
    );
  }
  const heading = `The scenario fails with ${faults.length === 1 ? "one fault" : `${faults.length} faults`}. To run just that, give the option\n  replay: ${JSON.stringify(faults).replaceAll(",", ", ")}`;
  const hint = faults.some((fault) => kindOf(fault) === "lost-status") ? [LOST_STATUS] : [];
  return rewriteMessage(error, (message) => [heading, message, ...hint].join("\n\n"));
}

function nondeterminismError(symptom: string): Error {
  return new Error(
    `Runs of the scenario do not take the same course: ${symptom}. Keep chance and real time out of what its tasks decide, and make whatever outlasts a run with the option outside.`,
  );
}

import { setImmediate } from "node:timers/promises";
import { type OptionNames, refuseUnknownOptions } from "../../resource/options.ts";
import { CLUSTER_OPTIONS, type Subject } from "../cluster.ts";
import { rewrite } from "../harness/journal.ts";
import { type Fault, type FaultKind, OPTIONAL_FAULTS } from "../harness/faults.ts";
import { Logs } from "../harness/logs.ts";
import type { Simulation } from "../simulate.ts";
import { differences } from "./end-state.ts";
import { checkKinds, fixed, kindOf, randomSchedules, type Schedule, shorter } from "./schedule.ts";
import { type Experiment, listOf, runTrial, type Trial, type TrialOptions } from "./trial.ts";

export interface ExploreOptions<TOutside = undefined> extends TrialOptions<TOutside> {
  /** The kinds of fault to leave out. */
  skip?: readonly FaultKind[];
  /** The kinds of fault to add, which are left out by default. */
  include?: readonly ("clock-step" | "restored-store")[];
  /** How many runs combine several faults, after those with one. 50 by default. */
  combined?: number;
  /** Chooses those runs. 1 by default. */
  seed?: number;
  /** Runs only this schedule, as a failure prints it. */
  replay?: readonly Fault[];
}

const OPTIONS: OptionNames<ExploreOptions> = {
  ...CLUSTER_OPTIONS,
  outside: true,
  volatile: true,
  allow: true,
  skip: true,
  include: true,
  combined: true,
  seed: true,
  replay: true,
};
const LOST_STATUS =
  "A machine that loses its status starts afresh, and forgets the commands that it took. If that is all that went wrong, have the scenario send them again, or accept the end with the option allow.";

/**
 * Runs a scenario undisturbed, then with one fault at each point where one could strike, and then with several at once.
 * Rejects with the shortest failing schedule that it finds. Otherwise resolves to how many it has run.
 */
export async function explore<TOutside = undefined>(
  subject: Subject<NoInfer<TOutside>>,
  scenario: (cluster: Simulation, outside: NoInfer<TOutside>) => Promise<unknown>,
  options: ExploreOptions<TOutside> = {},
): Promise<{ schedules: number }> {
  const { skip = [], include = [], combined = 50, seed = 1, replay } = options;
  refuseUnknownOptions(options, OPTIONS, "explore");
  checkOptions(options);
  const experiment: Experiment<TOutside> = { subject, scenario, options, logs: new Logs() };
  const { points, end } = await undisturbed(experiment);
  const attempt = async (schedule: Schedule): Promise<Trial> => {
    // A run is all microtasks, and would keep the test runner's own timers and output waiting.
    await setImmediate();
    return runTrial(experiment, schedule, end);
  };

  if (replay) {
    const trial = await attempt(fixed(replay));
    if (trial.error) throw failure(trial.error, trial.struck);
    const missed = replay.find((fault) => !trial.struck.includes(fault));
    if (missed) {
      throw new Error(`The run never reaches ${missed}, so the schedule does not fit it. Explore without replay.`);
    }
    return { schedules: 1 };
  }

  const omitted = [...skip, ...OPTIONAL_FAULTS.filter((kind) => !include.some((wanted) => wanted === kind))];
  const allowed = (point: Fault): boolean => !omitted.includes(kindOf(point));
  const singles = points.filter(allowed);
  if (singles.length === 0) {
    throw new Error("The scenario has no point where a fault could strike. Have it create an object.");
  }
  for (const fault of singles) {
    const { error, struck } = await attempt(fixed([fault]));
    if (error) throw failure(error, struck);
    if (struck.length === 0) throw unsteady(`one never reaches ${fault}`);
  }
  const schedules = randomSchedules(seed, singles.length, allowed);
  for (let count = 0; count < combined; count++) {
    const trial = await attempt(schedules.next().value);
    if (!trial.error) continue;
    const { error = trial.error, struck } = await shrink(trial, attempt);
    throw failure(error, struck);
  }
  return { schedules: singles.length + combined };
}

function checkOptions({
  skip = [],
  include = [],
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
  if (!Number.isInteger(combined) || combined < 0 || !Number.isInteger(seed)) {
    throw new Error(
      `The options combined and seed must be whole numbers, and combined from 0 up, not ${combined} and ${seed}.`,
    );
  }
}

/** Made twice, so that chance in the tasks is reported as that, and not blamed on the first fault. */
async function undisturbed<TOutside>(experiment: Experiment<TOutside>): Promise<Trial> {
  const run = async (): Promise<Trial> => {
    const trial = await runTrial(experiment, fixed([]));
    if (trial.error) throw rewrite(trial.error, (message) => `The scenario fails with no fault.\n\n${message}`);
    return trial;
  };
  const [first, second] = [await run(), await run()];
  if (first.points.join() !== second.points.join()) throw unsteady("their writes, tasks or watch events differ");
  const found = differences(second.end ?? {}, first.end ?? {});
  if (found.length === 0) return first;
  const fields = JSON.stringify([...new Set(found.map(({ field }) => field))]);
  throw new Error(
    `Two runs with no fault end differently:\n${listOf(found)}\nIf these values are random, give the option volatile: ${fields}. If something outlasts a run, make it with the option outside.`,
  );
}

async function shrink(failed: Trial, attempt: (schedule: Schedule) => Promise<Trial>): Promise<Trial> {
  if (failed.struck.length < 2) return failed;
  for (const faults of shorter(failed.struck)) {
    const trial = await attempt(fixed(faults));
    if (trial.error) return shrink(trial, attempt);
  }
  return failed;
}

function failure(error: Error, faults: readonly Fault[]): Error {
  if (faults.length === 0) {
    return rewrite(error, (message) => `${unsteady("one fails with no fault").message}\n\n${message}`);
  }
  const heading = `The scenario fails with ${faults.length === 1 ? "one fault" : `${faults.length} faults`}. To run just that, give the option\n  replay: ${JSON.stringify(faults).replaceAll(",", ", ")}`;
  const hint = faults.some((fault) => kindOf(fault) === "lost-status") ? [LOST_STATUS] : [];
  return rewrite(error, (message) => [heading, message, ...hint].join("\n\n"));
}

function unsteady(symptom: string): Error {
  return new Error(
    `Runs of the scenario do not take the same course: ${symptom}. Keep chance and real time out of what its tasks decide, and make whatever outlasts a run with the option outside.`,
  );
}

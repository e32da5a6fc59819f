import type { Subject } from "../cluster.ts";
import type { CoverageCollector } from "../coverage.ts";
import type { Fault, FaultKind } from "../harness/faults.ts";
import type { LogRouter } from "../harness/trace/log-router.ts";
import { toControllerFactory } from "../harness/controller-factory.ts";
import { type Objects, type Simulation, type SimulationOptions, Simulator } from "../simulate.ts";
import { type Difference, findDifferences, type EndState, captureEndState, formatDifferences } from "./end-state.ts";
import type { Schedule } from "./schedule.ts";

/** A run whose end state differs from that of the run with no fault. */
export interface Ending<TOutside> extends Objects {
  outside: TOutside;
  faults: readonly Fault[];
  /** The fields that differ, such as `Website.status.url`, or a kind alone for an object that is missing or left over. */
  fields: readonly string[];
}

export interface TrialOptions<TOutside> extends SimulationOptions {
  /** Makes what the controllers act on beside the cluster, anew for each run. It is part of the end state. */
  outside?(this: void): TOutside;
  /** Fields whose value may differ between runs, such as `Secret.data.password`. `*` stands for any text. */
  volatile?: readonly string[];
  /** Whether an end state other than the undisturbed run's is good too. */
  allow?(this: void, ending: Ending<TOutside>): boolean;
}

/** What all the runs of one call of `explore` share. */
export interface Experiment<TOutside> {
  subject: Subject<TOutside>;
  scenario(this: void, cluster: Simulation, outside: TOutside): Promise<unknown>;
  options: TrialOptions<TOutside>;
  logs: LogRouter;
  coverage: CoverageCollector;
  /** The kinds of fault at whose points nothing is injected or counted. */
  omitted: readonly FaultKind[];
}

/** One run of a scenario. */
export interface Trial {
  /** The points where a fault could have been injected, in order. */
  points: Fault[];
  /** The faults that were injected. */
  injected: Fault[];
  end?: EndState;
  /** Why the run failed. The message includes the trace. */
  error?: Error;
  differences?: Difference[];
}

/** The extra time that a run gets to reach the expected end state, since a fault may have put it one poll behind. */
const GRACE = 600_000;

/** Runs the scenario once with the faults of `schedule`, and compares its end state with `expected`. */
export async function runTrial<TOutside>(
  { subject, scenario, options, logs, coverage, omitted }: Experiment<TOutside>,
  schedule: Schedule,
  expected?: EndState,
): Promise<Trial> {
  const trial: Trial = { points: [], injected: [] };
  const counts = new Map<FaultKind, number>();
  let injectsFaults = false;
  const faultAt = (kind: FaultKind): Fault | undefined => {
    if (!injectsFaults || omitted.includes(kind)) return undefined;
    const ordinal = (counts.get(kind) ?? 0) + 1;
    counts.set(kind, ordinal);
    const point: Fault = `${kind}@${ordinal}`;
    trial.points.push(point);
    if (!schedule(point)) return undefined;
    trial.injected.push(point);
    return point;
  };

  const outside = options.outside?.() as TOutside;
  const simulation = new Simulator(
    {
      createControllers: toControllerFactory(subject, outside, options),
      logs,
      faultAt,
      onControllers: coverage.observe,
    },
    options,
  );
  const { harness, server, objects } = simulation;
  const isGood = (): true | undefined => {
    trial.end = captureEndState(server.objects(), outside, options.volatile ?? []);
    const found = expected ? findDifferences(trial.end, expected) : [];
    if (found.length === 0) return true;
    trial.differences ??= found;
    const fields = [...new Set(found.map(({ field }) => field))];
    return options.allow?.({ ...objects, outside, faults: trial.injected, fields }) || undefined;
  };

  await simulation.start();
  injectsFaults = true;
  try {
    await scenario(simulation, outside);
    await harness.settle();
    injectsFaults = false;
    if (isGood()) return trial;
    // The error is built now, because the trace of the grace period would only hide where the run ended.
    const error = harness.recorder.addTrace(
      new Error(`It ends otherwise than the undisturbed run:\n${formatDifferences(trial.differences)}`),
    );
    if (!(await harness.advance(simulation.now() + GRACE, isGood))) trial.error = error;
  } catch (error) {
    trial.differences = undefined;
    trial.error = harness.recorder.addTrace(error);
  } finally {
    await simulation.stop();
  }
  return trial;
}

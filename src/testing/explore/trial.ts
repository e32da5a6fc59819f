import type { ClusterOptions, Subject } from "../cluster.ts";
import type { Fault, FaultKind } from "../harness/faults.ts";
import type { Logs } from "../harness/logs.ts";
import { castOf } from "../harness/subject.ts";
import { type Objects, type Simulation, Simulator } from "../simulate.ts";
import { type Difference, differences, type EndState, endStateOf } from "./end-state.ts";
import type { Schedule } from "./schedule.ts";

/** A run that has ended otherwise than the undisturbed one. */
export interface Ending<TOutside> extends Objects {
  outside: TOutside;
  faults: readonly Fault[];
  /** The fields that differ, such as `Website.status.url`, or a kind alone for an object that is missing or left over. */
  fields: readonly string[];
}

export interface TrialOptions<TOutside> extends ClusterOptions {
  /** Makes what the controllers act on beside the cluster, anew for each run. It is part of the end state. */
  outside?(this: void): TOutside;
  /** Fields whose value may differ between runs, such as `Secret.data.password`. `*` stands for any text. */
  volatile?: readonly string[];
  /** Whether an end state other than the undisturbed run's is good too. */
  allow?(this: void, ending: Ending<TOutside>): boolean;
}

export interface Experiment<TOutside> {
  subject: Subject<TOutside>;
  scenario(this: void, cluster: Simulation, outside: TOutside): Promise<unknown>;
  options: TrialOptions<TOutside>;
  logs: Logs;
}

/** One run of a scenario. */
export interface Trial {
  /** Where a fault could have struck, in order, and where one did. */
  points: Fault[];
  struck: Fault[];
  end?: EndState;
  /** With the path that led to it. */
  error?: Error;
  differences?: Difference[];
}

/** How long a run that has not reached the expected end gets to do so: it may have been a poll behind. */
const GRACE = 600_000;
const SHOWN_DIFFERENCES = 12;

export async function runTrial<TOutside>(
  { subject, scenario, options, logs }: Experiment<TOutside>,
  schedule: Schedule,
  expected?: EndState,
): Promise<Trial> {
  const trial: Trial = { points: [], struck: [] };
  const counts = new Map<FaultKind, number>();
  let isOpen = false;
  const faultAt = (kind: FaultKind): Fault | undefined => {
    if (!isOpen) return undefined;
    const ordinal = (counts.get(kind) ?? 0) + 1;
    counts.set(kind, ordinal);
    const point: Fault = `${kind}@${ordinal}`;
    trial.points.push(point);
    if (!schedule(point)) return undefined;
    trial.struck.push(point);
    return point;
  };

  const outside = options.outside?.() as TOutside;
  const simulation = new Simulator({ cast: castOf(subject, outside, options), logs, faultAt }, options);
  const { rig, server, objects } = simulation;
  const isGood = (): true | undefined => {
    trial.end = endStateOf(server.objects(), outside, options.volatile ?? []);
    const found = expected ? differences(trial.end, expected) : [];
    if (found.length === 0) return true;
    trial.differences ??= found;
    const fields = [...new Set(found.map(({ field }) => field))];
    return options.allow?.({ ...objects, outside, faults: trial.struck, fields }) || undefined;
  };

  await simulation.begin();
  isOpen = true;
  try {
    await scenario(simulation, outside);
    await rig.settle();
    isOpen = false;
    if (isGood()) return trial;
    // What happens during the grace would only hide where the run ended.
    const error = rig.journal.explain(
      new Error(`It ends otherwise than the undisturbed run:\n${listOf(trial.differences)}`),
    );
    if (!(await rig.advance(simulation.now() + GRACE, isGood))) trial.error = error;
  } catch (error) {
    trial.differences = undefined;
    trial.error = rig.journal.explain(error);
  } finally {
    await simulation.stop();
  }
  return trial;
}

export function listOf(found: readonly Difference[] = []): string {
  const more = found.length - SHOWN_DIFFERENCES;
  const lines = [
    ...found.slice(0, SHOWN_DIFFERENCES).map(({ text }) => text),
    ...(more > 0 ? [`and ${more} more`] : []),
  ];
  return lines.map((line) => `  ${line}`).join("\n");
}

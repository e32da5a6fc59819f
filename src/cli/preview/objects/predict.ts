import { failsOnResume } from "../../../core/chart/chart.ts";
import type { Checkpoint } from "../../../core/checkpoint/checkpoint.ts";
import { findMachine, flattenRecords, listRuns, type RecordedRun } from "../../../core/checkpoint/machine-tree.ts";
import type { Progress } from "../../../core/checkpoint/progress.ts";
import type { CompiledController } from "../../../core/controller.ts";
import { resolveTaskInput } from "../../../core/step/advance.ts";
import type { Effect } from "../../../core/step/checkpoint-draft.ts";
import type { Observation } from "../../../core/step/observation.ts";
import type { ResourceView } from "../../../core/step/observe.ts";
import { findPermitGate, findPermitOptions } from "../../../core/step/permits.ts";
import { isChangeHeld } from "../../../core/step/region-takers.ts";
import type { Stall } from "../../../core/step/stall.ts";
import { listNewEffects, step } from "../../../core/step/step.ts";
import type { TaskOutcome, TaskReport } from "../../../core/step/task-reports.ts";
import { isSecret } from "../../../kube/apply/secrets.ts";
import { Interrupted, messageOf, Superseded, TerminalError } from "../../../resource/errors.ts";
import type { Dependents } from "../../../resource/kube.ts";
import { type Kind, sameKind } from "../../../resource/object.ts";
import { Redactor } from "../../../resource/redaction/redactor.ts";
import type { ObjectContext } from "./context.ts";

/** What an actor is woken by: the start of its process, or an edit while that is running. */
export type Occasion = "restart" | "edit";

/** Where an actor would be when it first has to wait for a task, and how it would get there. */
export interface Prediction {
  view: ResourceView;
  observation: Observation;
  secrets: Redactor;
  before: Progress;
  after: Progress;
  effects: Effect[];
  stall: Stall | undefined;
  /** The runs that would begin or be continued, with those that wait for a permit first. */
  runs: (RecordedRun & { awaitsPermit: boolean })[];
  /** Whether a run would fail before its work begins. */
  hasFailedRun: boolean;
  /** The kinds that have been read although their objects are not known. With any, the prediction is worth nothing. */
  unreadKinds: ReadonlySet<string>;
}

/** A chart whose tasks keep failing before they begin would otherwise be followed for ever. */
const MAX_STEPS = 20;

/** Takes the steps that an actor would take before any task has run. Of their effects, none is carried out. */
export function predict(context: ObjectContext, view: ResourceView, before: Progress, occasion: Occasion): Prediction {
  const { controller, environment } = context;
  const secrets = new Redactor();
  if (isSecret(view.resource)) secrets.addSecret(view.resource);
  const unreadKinds = new Set<string>();
  const declared = [...context.dependents.owned, ...context.dependents.watched];
  const dependents = noteKinds(
    context.dependents.createView(view.resource.metadata, () => [], secrets),
    (kind) => {
      // A running controller may have a kind from a task's `kube.watch`. One that has just started does not.
      const mayBeWatchedByTask = occasion === "edit" && !declared.some(({ spec }) => sameKind(spec.kind, kind));
      if (mayBeWatchedByTask || !context.snapshot.require(kind)) unreadKinds.add(kind.kind);
    },
  );
  const now = environment.wallTime();
  const first: Observation = {
    ...view,
    observed: { resource: view.resource, dependents, now },
    now,
    newId: environment.newId,
    secrets,
    dependentsChanged:
      occasion === "restart" && before.checkpoint !== undefined && controller.options.recheck !== false,
    suspended: view.paused ? "paused" : undefined,
  };
  const starter = new RunStarter(controller, before.checkpoint, first, occasion);
  const effects: Effect[] = [];
  let [observation, after, reports]: [Observation, Progress, TaskReport[]] = [first, before, []];
  let [runs, stall]: [Prediction["runs"], Stall | undefined] = [[], undefined];
  for (let count = 0; count < MAX_STEPS; count++) {
    const next = step(controller, after, observation, reports);
    effects.push(...listNewEffects(next, after));
    ({ progress: after, stall } = next);
    observation = {
      ...observation,
      dependentsChanged: false,
      command: next.clearsCommand ? undefined : observation.command,
      messages: observation.messages?.filter(({ id }) => !next.decisions?.has(id)),
    };
    ({ runs, reports } = starter.start(stall || view.paused ? undefined : after.checkpoint));
    if (reports.length === 0 && !next.more) break;
  }
  const { hasFailedRun } = starter;
  return { view, observation, secrets, before, after, effects, stall, runs, hasFailedRun, unreadKinds };
}

function noteKinds(dependents: Dependents, note: (kind: Kind) => void): Dependents {
  return {
    get: (kind, ...rest) => (note(kind), dependents.get(kind, ...rest)),
    list: (kind, ...rest) => (note(kind), dependents.list(kind, ...rest)),
  };
}

/** Decides, as the runtime's `TaskRun` does, which runs of a checkpoint begin their work, and which fail before it. */
class RunStarter {
  readonly #controller: CompiledController;
  readonly #observation: Observation;
  readonly #occasion: Occasion;
  /** The runs that a process may have begun. */
  readonly #begun: ReadonlySet<string>;
  readonly #hasChanged: boolean;
  readonly #failed: Set<string> = new Set();

  constructor(
    controller: CompiledController,
    before: Checkpoint | undefined,
    observation: Observation,
    occasion: Occasion,
  ) {
    this.#controller = controller;
    this.#observation = observation;
    this.#occasion = occasion;
    const records = Object.values(flattenRecords(before, "tasks"));
    this.#begun = new Set(records.flatMap(({ runId, unstarted }) => (unstarted ? [] : runId)));
    this.#hasChanged = observation.dependentsChanged === true || observation.fingerprint !== before?.observed;
  }

  get hasFailedRun(): boolean {
    return this.#failed.size > 0;
  }

  start(checkpoint: Checkpoint | undefined): { runs: Prediction["runs"]; reports: TaskReport[] } {
    const { chart } = this.#controller;
    const started: ReturnType<RunStarter["start"]> = { runs: [], reports: [] };
    if (!checkpoint) return started;
    const isBehindPermit = findPermitGate(chart, checkpoint);
    for (const run of listRuns(chart, checkpoint).filter((found) => this.#isDue(found))) {
      const { path, task, record } = run;
      const awaitsPermit = findPermitOptions(task) !== undefined || isBehindPermit?.(run) === true;
      const failure = awaitsPermit ? undefined : this.#findFailure(run, checkpoint);
      if (failure) {
        this.#failed.add(record.runId);
        started.reports.push({ ...failure, path, task, runId: record.runId });
      } else started.runs.push({ ...run, awaitsPermit });
    }
    return started;
  }

  #isDue({ task, record }: RecordedRun): boolean {
    if (record.done || this.#failed.has(record.runId)) return false;
    if (!this.#begun.has(record.runId)) return true;
    const isRetried = this.#hasChanged && !failsOnResume(task);
    if (this.#occasion === "restart") return !record.terminal || isRetried;
    // A running process repeats only a task that has failed, or that waits for a child.
    return isRetried && (record.error !== undefined || (task.work.type === "promise" && task.work.child !== undefined));
  }

  #findFailure({ path, task, record }: RecordedRun, checkpoint: Checkpoint): TaskOutcome | undefined {
    const { fingerprint, observed, secrets } = this.#observation;
    const { name, work, node } = task;
    if (failsOnResume(task) && this.#begun.has(record.runId)) {
      return {
        type: "failed",
        error: new Interrupted(`The task ${name} was interrupted, and may have done part of its work.`),
      };
    }
    const needsTakenSpec = work.type === "promise" && work.options.spec === "taken";
    if (
      needsTakenSpec &&
      isChangeHeld(this.#controller.chart, checkpoint, fingerprint, path.length === 0 ? node : undefined)
    ) {
      return { type: "failed", error: new Superseded(`The resource changed before the task ${name} could start.`) };
    }
    try {
      resolveTaskInput(task, findMachine(checkpoint, path) ?? checkpoint, observed);
      return undefined;
    } catch (cause) {
      const error = new TerminalError(`The input of ${name} failed: ${messageOf(cause)}`);
      return { type: "failed", inChart: true, error: secrets?.redact(error) ?? error };
    }
  }
}

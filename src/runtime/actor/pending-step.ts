import type { Progress } from "../../core/checkpoint/progress.ts";
import type { Observation } from "../../core/step/observation.ts";
import type { ResourceView } from "../../core/step/observe.ts";
import { type Step, step } from "../../core/step/step.ts";
import type { TaskReport } from "../../core/step/task-reports.ts";
import type { Redactor } from "../../resource/redaction/redactor.ts";
import type { ControllerContext } from "../controller-context.ts";
import type { TaskRunner, UntakenRead } from "../tasks/task-runner.ts";
import type { ActorTracing, TracePlan } from "../tracing/tracing.ts";

/** A step that is not yet committed, with the inputs that it was made from. Committing it uses up exactly those. */
export interface PendingStep {
  step: Step;
  view: ResourceView;
  reports: readonly TaskReport[];
  dependentChanges: number;
  untakenRead: UntakenRead | undefined;
  trace: TracePlan | undefined;
}

/** The parts of an actor that a step reads. */
interface StepSource {
  readonly checkpoint: { readonly progress: Progress | undefined };
  readonly tasks: TaskRunner;
  readonly secrets: Redactor;
  readonly tracing: ActorTracing | undefined;
}

/** Takes a step on all that has happened to an actor since its last commit. */
export function takeStep(
  { controller, environment, stopping }: Pick<ControllerContext, "controller" | "environment" | "stopping">,
  { checkpoint: { progress }, tasks, secrets, tracing }: StepSource,
  view: ResourceView,
  dependentChanges: number,
): PendingStep {
  const reports = [...tasks.reports, ...(tasks.permits?.listReports() ?? [])];
  const { untakenRead } = tasks;
  const observed = tasks.observe(view.resource);
  const observation: Observation = {
    ...view,
    observed,
    now: observed.now,
    newId: environment.newId,
    secrets,
    dependentsChanged: dependentChanges > 0,
    fingerprintBeforeUntakenRead: untakenRead?.taken,
    suspended: view.paused ? "paused" : stopping.aborted ? "stopping" : undefined,
  };
  const next = step(controller, progress ?? {}, observation, reports);
  return { step: next, view, reports, dependentChanges, untakenRead, trace: tracing?.plan(next, progress, view) };
}

import { messageOf } from "../../resource/errors.ts";
import { stringifyJson } from "../../resource/formats/json-text.ts";
import type { KubeObject } from "../../resource/object.ts";
import type { Redactor } from "../../resource/redaction/redactor.ts";
import type { Observed } from "../../resource/resource.ts";
import { buildContext } from "../step/advance.ts";
import type { Checkpoint } from "../checkpoint/checkpoint.ts";
import type { CompiledController } from "../controller.ts";
import { statusOf, type ResourceView } from "../step/observe.ts";
import {
  combinePatches,
  type Problem,
  type StatusPatch,
  type Summary,
  standardProjection,
  summarize,
} from "./status.ts";

export interface ProjectionInput {
  view: ResourceView;
  observed: Observed<KubeObject>;
  checkpoint: Checkpoint | undefined;
  stall: Problem | undefined;
  /** A problem that does not stall the machine. It is shown only if there is no stall and no failing task. */
  warning?: Problem | undefined;
  /** Removes secrets from the messages. */
  secrets?: Redactor;
}

export interface Projected {
  patch: StatusPatch;
  summary: Summary;
}

/** The context for the author's `status` and `gauges`. There is none while the spec must not reach the author's code. */
export function buildUsableContext({
  view,
  observed,
  checkpoint,
}: Pick<ProjectionInput, "view" | "observed" | "checkpoint">): object | undefined {
  const isUsable = !view.invalid || (view.deleting && view.invalid.reason !== "TooLarge");
  return checkpoint && isUsable ? buildContext(checkpoint, observed) : undefined;
}

/**
 * Computes what an object's status should say. It never throws: if the author's `status` or `projection` does, the
 * status reports that error.
 */
export function projectStatus(controller: CompiledController, input: ProjectionInput): Projected {
  const context = buildUsableContext(input);
  try {
    const { patch, summary } = projectSummary(controller, input, context);
    const own = (context && controller.options.status?.(context)) ?? {};
    const whole = combinePatches(patch, redactConditions(own, input.secrets));
    return { patch: requireSerializable(whole), summary };
  } catch (error) {
    return projectProblem(controller, input, {
      reason: "StatusFailed",
      message: `The controller failed to compute status: ${messageOf(error)}`,
    });
  }
}

/**
 * Computes a status that reports a problem and leaves out the controller's own fields. The machine itself keeps
 * running.
 */
export function projectProblem(controller: CompiledController, input: ProjectionInput, problem: Problem): Projected {
  const stalled = { ...input, stall: input.stall ?? problem };
  try {
    return projectSummary(controller, stalled, undefined);
  } catch {
    return projectSummary(
      { ...controller, options: { ...controller.options, projection: undefined } },
      stalled,
      undefined,
    );
  }
}

function projectSummary(
  controller: CompiledController,
  { view, checkpoint, stall, warning, secrets }: ProjectionInput,
  context: object | undefined,
): Projected {
  const summary = summarize(controller.chart, {
    checkpoint,
    context,
    stall,
    warning,
    secrets,
    paused: view.paused,
    generation: view.generation,
    observedGeneration: findObservedGeneration(controller, view, checkpoint),
  });
  // The status of a built-in kind belongs to Kubernetes' own controllers.
  const projection = controller.options.projection ?? (controller.resource.builtIn ? undefined : standardProjection);
  const patch = projection?.(summary) ?? {};
  return { patch: projection === standardProjection ? patch : requireSerializable(patch), summary };
}

function redactConditions(patch: StatusPatch, secrets: Redactor | undefined): StatusPatch {
  if (!patch.conditions || !secrets || secrets.isEmpty) return patch;
  const conditions = Object.entries(patch.conditions).map(([type, condition]) => [
    type,
    condition?.message ? { ...condition, message: secrets.redact(condition.message) } : condition,
  ]);
  return { ...patch, conditions: Object.fromEntries(conditions) };
}

/** Throws on a patch that JSON cannot hold. Otherwise each attempt to write it would fail. */
function requireSerializable(patch: StatusPatch): StatusPatch {
  stringifyJson(patch);
  return patch;
}

function findObservedGeneration(
  { options }: CompiledController,
  { resource, fingerprint }: ResourceView,
  checkpoint: Checkpoint | undefined,
): number {
  if (checkpoint?.observed === fingerprint && !checkpoint.partlyObserved) return resource.metadata.generation ?? -1;
  if (checkpoint && checkpoint.observed === undefined) return -1;
  // A custom fingerprint is a hash, which does not tell its generation, so the stored `observedGeneration` is kept.
  const candidates = [
    options.fingerprint ? undefined : Number(checkpoint?.observed),
    statusOf(resource).observedGeneration,
  ];
  return (candidates.find(Number.isInteger) as number | undefined) ?? -1;
}

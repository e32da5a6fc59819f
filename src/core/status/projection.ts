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

/**
 * Computes what an object's status should say. It never throws: if the author's `status` or `projection` does, the
 * status reports that error.
 */
export function projectStatus(controller: CompiledController, situation: ProjectionInput): Projected {
  const { view, observed, checkpoint } = situation;
  const context =
    checkpoint && (!view.invalid || (view.deleting && view.invalid.reason !== "TooLarge"))
      ? buildContext(checkpoint, observed)
      : undefined;
  try {
    const { patch, summary } = standing(controller, situation, context);
    const own = (context && controller.options.status?.(context)) ?? {};
    const whole = combinePatches(patch, redactConditions(own, situation.secrets));
    return { patch: writable(whole), summary };
  } catch (error) {
    return projectProblem(controller, situation, {
      reason: "StatusFailed",
      message: `Status cannot be worked out: ${messageOf(error)}`,
    });
  }
}

/**
 * Computes a status that reports a problem and leaves out the controller's own fields. The machine itself keeps
 * running.
 */
export function projectProblem(
  controller: CompiledController,
  situation: ProjectionInput,
  problem: Problem,
): Projected {
  const troubled = { ...situation, stall: situation.stall ?? problem };
  try {
    return standing(controller, troubled, undefined);
  } catch {
    return standing({ ...controller, options: { ...controller.options, projection: undefined } }, troubled, undefined);
  }
}

function standing(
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
    observedGeneration: generationTaken(controller, view, checkpoint),
  });
  // The status of a built-in kind belongs to Kubernetes' own controllers.
  const projection = controller.options.projection ?? (controller.resource.builtIn ? undefined : standardProjection);
  return { patch: writable(projection?.(summary) ?? {}), summary };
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
function writable(patch: StatusPatch): StatusPatch {
  stringifyJson(patch);
  return patch;
}

function generationTaken(
  { options }: CompiledController,
  { resource, fingerprint }: ResourceView,
  checkpoint: Checkpoint | undefined,
): number {
  if (checkpoint?.observed === fingerprint) return resource.metadata.generation ?? -1;
  if (checkpoint && checkpoint.observed === undefined) return -1;
  // A custom fingerprint is a hash, which does not tell its generation, so the stored `observedGeneration` is kept.
  const candidates = [
    options.fingerprint ? undefined : Number(checkpoint?.observed),
    statusOf(resource).observedGeneration,
  ];
  return (candidates.find(Number.isInteger) as number | undefined) ?? -1;
}

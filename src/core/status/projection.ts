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
  /** Trouble that does not stall the machine. A stall or a failing task goes before it. */
  warning?: Problem | undefined;
  /** Removes secrets from the messages. */
  secrets?: Redactor;
}

export interface Projected {
  patch: StatusPatch;
  summary: Summary;
}

/** What status should say. Never throws: if the author's `status` or `projection` does, that is what status says. */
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

/** Status with a problem in place of the controller's own fields. The machine itself carries on. */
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

/** Throws here, rather than at each attempt to write, on what JSON cannot hold. */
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
  // A hash does not say which generation it was taken at, so status is left as it is.
  const candidates = [
    options.fingerprint ? undefined : Number(checkpoint?.observed),
    statusOf(resource).observedGeneration,
  ];
  return (candidates.find(Number.isInteger) as number | undefined) ?? -1;
}

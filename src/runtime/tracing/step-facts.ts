import { activeNodes, type Chart } from "../../core/chart/chart.ts";
import type { Checkpoint, CommandOutcome } from "../../core/checkpoint/checkpoint.ts";
import { listRuns } from "../../core/checkpoint/machine-tree.ts";
import type { Progress } from "../../core/checkpoint/progress.ts";
import { isFinished } from "../../core/step/advance.ts";
import type { ResourceView } from "../../core/step/observe.ts";
import { listNewEffects, type Step } from "../../core/step/step.ts";
import { TRACEPARENT_ANNOTATION } from "../../kube/apply/traceparent.ts";
import { formatTraceparent, parseTraceparent } from "./span-factory.ts";
import type { Transition } from "./state-spans.ts";

/** A command that a step has decided. A message may come with the span of its sender. */
export interface DecidedCommand extends CommandOutcome {
  traceparent: string | undefined;
}

/** What a step means for its actor's trace. */
export interface StepFacts {
  transitions: Transition[];
  commands: DecidedCommand[];
  /** The span of another actor that caused the transitions, by a message or by a change of this object. */
  cause: string | undefined;
  /** The next value of `taken` in the stored trace. */
  taken: string | undefined;
}

export function describeStep(
  step: Step,
  before: Progress | undefined,
  view: ResourceView,
  lastTaken: string | undefined,
): StepFacts {
  const effects = listNewEffects(step, before);
  const transitions = effects.filter((effect) => effect.type === "transition" || effect.type === "child transition");
  const commands = effects
    .filter((effect) => effect.type === "command")
    .map(({ outcome }) => ({
      ...outcome,
      traceparent: normalise(view.messages?.find(({ id }) => id === outcome.id)?.traceparent),
    }));
  const sender = commands.find(
    ({ type, outcome, traceparent }) =>
      traceparent && outcome === "accepted" && transitions.some(({ entry }) => entry.event === type),
  );

  const annotation = normalise(view.resource.metadata.annotations?.[TRACEPARENT_ANNOTATION]);
  const hasTaken = (checkpoint: Checkpoint | undefined): boolean =>
    (checkpoint?.partlyObserved?.fingerprint ?? checkpoint?.observed) === view.fingerprint;
  const isTaken = hasTaken(step.progress.checkpoint);
  const owner = isTaken && !hasTaken(before?.checkpoint) && annotation !== lastTaken ? annotation : undefined;
  return { transitions, commands, cause: sender?.traceparent ?? owner, taken: isTaken ? annotation : lastTaken };
}

/** Says how a machine has settled, if it has. One that is neither ready, stalled nor finished still waits for something. */
export function findSettlement(chart: Chart, checkpoint: Checkpoint): "ready" | "stalled" | "finished" | undefined {
  if (isFinished(chart, checkpoint)) return "finished";
  const unfinished = listRuns(chart, checkpoint).filter(({ record }) => !record.done);
  if (unfinished.some(({ task, record }) => task.work.type === "promise" && !record.terminal)) return undefined;
  const tags = activeNodes(chart, checkpoint.state).flatMap((node) => node.tags);
  if (tags.includes("stalled") || unfinished.some(({ record }) => record.terminal)) return "stalled";
  return tags.includes("ready") ? "ready" : undefined;
}

/** Anyone who may edit the object can write the text, so only its valid part is kept. */
function normalise(traceparent: unknown): string | undefined {
  const parsed = parseTraceparent(traceparent);
  return parsed && formatTraceparent(parsed);
}

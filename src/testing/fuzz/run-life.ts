import { setImmediate } from "node:timers/promises";
import { PAUSED_ANNOTATION } from "../../core/controller.ts";
import { checkChildren } from "./checks/children.ts";
import { captureBaseline, checkDeletion } from "./checks/deletion.ts";
import type { NewObjects } from "./checks/new-objects.ts";
import { checkQuiet, checkQuietRestart } from "./checks/quiet.ts";
import { type Campaign, Life } from "./life.ts";
import { ImpossibleMove } from "./moves.ts";

/** How one life went. */
export interface Outcome {
  /** What the checks have found. Each message has the trace. */
  failures: Error[];
  /** The last failure ended the life, so that not all checks were made. */
  wasCutShort: boolean;
  wasCompared: boolean;
}

/** Runs a scenario in a new simulation, and then all the checks. */
export async function runLife(
  campaign: Campaign,
  newObjects: NewObjects,
  scenario: (life: Life) => Promise<unknown>,
): Promise<Outcome> {
  // A life consists only of microtasks, so without this pause the test runner's own timers and output would starve.
  await setImmediate();
  const life = await Life.begin(campaign);
  const outcome: Outcome = { failures: [], wasCutShort: false, wasCompared: false };
  try {
    const baseline = captureBaseline(life);
    await scenario(life);
    await life.harness.settle();
    life.harness.armedFaults.clear();
    life.harness.recorder.note(">", "the checks begin");
    await endPauses(life);
    outcome.failures.push(...(await checkQuiet(life)));
    const compared = await checkChildren(life, newObjects);
    outcome.wasCompared = compared !== undefined;
    outcome.failures.push(...(compared ?? []));
    outcome.failures.push(...(await checkQuietRestart(life)));
    outcome.failures.push(...(await checkDeletion(life, baseline)));
  } catch (error) {
    outcome.wasCutShort = !(error instanceof ImpossibleMove);
    if (outcome.wasCutShort) outcome.failures.push(life.harness.recorder.addTrace(error));
  } finally {
    await life.stop();
  }
  return outcome;
}

async function endPauses(life: Life): Promise<void> {
  for (const { kind, object } of life.listCreated()) {
    if (object.metadata.annotations?.[PAUSED_ANNOTATION] !== "true" || !life.objects.get(kind, object.metadata)) {
      continue;
    }
    await life.edit(kind, object.metadata, { metadata: { annotations: { [PAUSED_ANNOTATION]: null } } });
  }
}

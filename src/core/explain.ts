import { messageOf } from "../resource/errors.ts";
import { isRecord, type KubeObject } from "../resource/object.ts";
import { CHANGED, DELETING, DEPENDENTS } from "./chart.ts";
import { parseCheckpoint, type StoredCheckpoint } from "./checkpoint.ts";
import { identify } from "./command.ts";
import { PAUSED_ANNOTATION } from "./controller.ts";
import { statusOf } from "./observe.ts";
import { acceptance, isInCleanUp, type Outline } from "./outline.ts";

/** What an object alone, without its controller's code, says about its machine. */
export interface Explanation {
  checkpoint: StoredCheckpoint | undefined;
  /** What it waits for, most pressing first. Each completes "It waits for …". */
  waitsFor: string[];
  /** Unknown without an outline. */
  commands: string[] | undefined;
}

export function explainObject(object: KubeObject, outline: Outline | undefined, now: number): Explanation {
  const { machine, conditions } = statusOf(object);
  const paused = object.metadata.annotations?.[PAUSED_ANNOTATION] === "true";
  const stalled = (Array.isArray(conditions) ? conditions : [])
    .filter(isRecord)
    .find(({ type, status }) => type === "Stalled" && status === "True");
  const waitsFor = [
    ...(paused ? [`the annotation ${PAUSED_ANNOTATION} to be removed`] : []),
    ...(stalled
      ? [`a person: it is stalled with ${[stalled.reason, stalled.message].filter(Boolean).join(": ")}`]
      : []),
  ];

  let checkpoint: StoredCheckpoint | undefined;
  try {
    checkpoint = machine === undefined ? undefined : parseCheckpoint(machine);
  } catch (error) {
    waitsFor.push(`a controller that can read its checkpoint (${messageOf(error)})`);
  }
  if (!checkpoint) {
    if (waitsFor.length === 0) {
      waitsFor.push("its first checkpoint. Is its controller running, and not in memory alone?");
    }
    return { checkpoint, waitsFor, commands: undefined };
  }

  const { state } = checkpoint;
  const commands = outline?.commands.flatMap((name) => {
    const accepted = acceptance(outline, state, name);
    return accepted ? `${name}${accepted === true ? "" : ` (if ${accepted.join(" or ")})`}` : [];
  });
  waitsFor.push(...held(object, checkpoint, outline), ...underWay(checkpoint, now));
  if (outline) waitsFor.push(...resting(checkpoint, outline, commands ?? []));
  const finished = Object.entries(checkpoint.tasks).filter(([, { done }]) => done);
  waitsFor.push(
    ...finished.map(
      ([id]) => `nothing more from the task ${id}: it has ended, and no onDone or onError left its state`,
    ),
  );
  return { checkpoint, waitsFor, commands };
}

function held(object: KubeObject, { state }: StoredCheckpoint, outline: Outline | undefined): string[] {
  const { generation = 0, deletionTimestamp, finalizers = [] } = object.metadata;
  const { observedGeneration, command } = statusOf(object);
  const taker = (event: string): string =>
    outline && acceptance(outline, state, event) === true ? "its controller (is it running?)" : "a state";
  const lines: string[] = [];
  if (deletionTimestamp) {
    const untaken = outline && !isInCleanUp(outline, state) && acceptance(outline, state, DELETING) === true;
    lines.push(
      untaken
        ? `${taker(DELETING)} to begin clean-up`
        : `these finalizers to let its deletion finish: ${finalizers.join(", ")}`,
    );
  } else if (typeof observedGeneration === "number" && observedGeneration < generation) {
    lines.push(`${taker(CHANGED)} to take generation ${generation}`);
  }
  if (command) lines.push(`its controller to decide the command ${identify(command).type}`);
  return lines;
}

function underWay({ tasks, timers }: StoredCheckpoint, now: number): string[] {
  const running = Object.entries(tasks).flatMap(([id, { runId, done, error, terminal }]) => {
    if (done) return [];
    if (terminal) return `a change of the resource or a dependent, since the task ${id} failed for good: ${error}`;
    return `the task ${id} (run ${runId})${error === undefined ? "" : `, which is being retried after: ${error}`}`;
  });
  const armed = Object.entries(timers).flatMap(([id, { at, fired }]) => {
    const left = Date.parse(at) - now;
    if (fired) return [];
    if (left > 0) return `the timer ${id}, due in ${spanOf(left)}`;
    return `the timer ${id}, due ${spanOf(-left)} ago (one that repeats and changes nothing is not stored again)`;
  });
  return [...running, ...armed];
}

function resting({ state }: StoredCheckpoint, outline: Outline, commands: readonly string[]): string[] {
  const conditions = acceptance(outline, state, "always");
  const events = [
    ...(acceptance(outline, state, CHANGED) ? ["a change of the resource"] : []),
    ...(acceptance(outline, state, DEPENDENTS) ? ["a change of a dependent"] : []),
    ...(commands.length > 0 ? ["a command"] : []),
  ];
  return [
    ...(Array.isArray(conditions) ? [`${conditions.join(" or ")} to hold`] : []),
    ...(events.length > 0 ? [new Intl.ListFormat("en-GB", { type: "disjunction" }).format(events)] : []),
  ];
}

/** A length of time in its largest unit, as kubectl shows ages. */
export function spanOf(milliseconds: number): string {
  const seconds = Math.max(0, Math.round(milliseconds / 1000));
  if (seconds < 120) return `${seconds}s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)}m`;
  return seconds < 172_800 ? `${Math.round(seconds / 3600)}h` : `${Math.round(seconds / 86_400)}d`;
}

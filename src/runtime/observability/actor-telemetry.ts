import type { Logger } from "pino";
import { formatStateValue, listLeafPaths } from "../../core/chart/state-nodes.ts";
import type { Checkpoint, HistoryEntry } from "../../core/checkpoint/checkpoint.ts";
import type { Progress } from "../../core/checkpoint/progress.ts";
import type { OutlineTree } from "../../core/outline/tree.ts";
import { type HealthFacts, judgeState } from "../../core/status/health.ts";
import { isTaskProblem, type Problem, type Summary, UPDATE_FAILED } from "../../core/status/status.ts";
import type { Step } from "../../core/step/step.ts";
import { findThrowSite } from "../../resource/errors.ts";
import { type KubeObject, keyOf } from "../../resource/object.ts";
import type { ControllerContext } from "../controller-context.ts";
import type { ActiveState } from "./metrics.ts";

type TelemetryContext = Pick<ControllerContext, "controller" | "environment" | "log" | "recorder" | "metrics">;

/** What one actor tells the people on call: the fields of its log lines, its Warning Events, and its part of the metrics. */
export class ActorTelemetry {
  readonly #context: TelemetryContext;
  /** The reason and message of the last problem, so that the same one is reported once. */
  #lastProblem: string | undefined;
  /** What is wrong with the object as a whole, as opposed to one of its tasks. */
  #objectHealth: HealthFacts["whole"];
  /** When each innermost stored state was entered. The checkpoint's history is too short to tell. */
  #enteredAt: Record<string, number> | undefined;

  constructor(context: TelemetryContext) {
    this.#context = context;
  }

  /** The `state` field comes from the first checkpoint, and `runId` from the first that has a task. */
  createLogger(object: KubeObject, checkpoints: (Checkpoint | undefined)[], bindings?: object): Logger {
    const state = formatStateValue(checkpoints[0]?.state) || undefined;
    const runId = checkpoints.flatMap((checkpoint) => Object.values(checkpoint?.tasks ?? {}))[0]?.runId;
    return this.#context.log.child({ object: keyOf(object.metadata), state, runId, ...bindings });
  }

  /** If status shows a new problem, this logs a stall, and records an Event unless the stored status had the problem already. */
  reportStatus(
    object: KubeObject,
    { paused, stalled, problem, reason, message }: Summary,
    details: { stall: (Problem & { cause?: unknown }) | undefined; isNews: boolean; logger(): Logger },
  ): void {
    const { controller, recorder } = this.#context;
    const isObjectProblem = problem !== undefined && !isTaskProblem(problem);
    this.#objectHealth = paused ? "paused" : isObjectProblem ? (stalled ? "stalled" : "failing") : undefined;
    const text = stalled || problem ? `${reason}: ${message}` : undefined;
    if (text === this.#lastProblem) return;
    this.#lastProblem = text;
    if (!text) return;
    if (details.stall) details.logger().error({ at: findThrowSite(details.stall.cause) }, `Stalled with ${text}`);
    if (details.isNews) {
      recorder.record(controller.name, object, { type: "Warning", reason, message: message || "It is stalled." });
    }
  }

  /** Status cannot show that it cannot be written, so an Event does. Each retry renews it, which tells `describe` that it still holds. */
  reportRefusedUpdate(object: KubeObject, cause: string): void {
    const { controller, recorder } = this.#context;
    this.#objectHealth ??= "failing";
    const message = `The API server refuses the controller's update: ${cause}`;
    recorder.record(controller.name, object, { type: "Warning", reason: UPDATE_FAILED, message });
  }

  /** Measures how long the states lasted that a stored step has left. A step that is not stored ends no state. */
  measureStates({ result, effects }: Step, before: Progress | undefined): void {
    const { metrics, controller } = this.#context;
    if (!metrics || result !== "changed") return;
    const enteredAt = (this.#enteredAt ??= {});
    for (const effect of effects) {
      if (effect.type !== "transition") continue;
      const { entry, entered } = effect;
      const at = Date.parse(entry.at);
      for (const state of splitStates(entry.from)) {
        const since = this.#recallEntryTime(before?.stored?.history, state);
        if (splitStates(entry.to).includes(state) && !entered.includes(state)) continue;
        metrics.stateSeconds.observe({ controller: controller.name, state }, Math.max(0, at - since) / 1000);
        delete enteredAt[state];
      }
      for (const state of entered) enteredAt[state] = at;
    }
  }

  /** Someone else has replaced the checkpoint, so the times of entry no longer hold. */
  forgetStates(): void {
    this.#enteredAt = undefined;
  }

  /** The innermost states of the stored checkpoint. States that the machine passes through without a write are left out. */
  listActiveStates(object: KubeObject, progress: Progress | undefined, outline: OutlineTree): ActiveState[] {
    const { state, history, children, tasks = {} } = progress?.stored ?? progress?.checkpoint ?? {};
    const leaves = state === undefined ? [""] : listLeafPaths(state);
    const isDeleting = object.metadata.deletionTimestamp !== undefined;
    const facts = { leaves, tasks, children, whole: this.#objectHealth, isDeleting };
    return leaves.map((leaf) => ({
      state: leaf,
      health: judgeState(facts, outline, leaf),
      since: this.#recallEntryTime(history, leaf),
    }));
  }

  /** After a restart the time is estimated from the history, once. */
  #recallEntryTime(history: readonly HistoryEntry[] = [], state: string): number {
    const estimate = (): number => {
      const entry = history.findLast(({ from }) => !splitStates(from).includes(state)) ?? history[0];
      return Date.parse(entry?.at ?? "") || this.#context.environment.wallTime();
    };
    return ((this.#enteredAt ??= {})[state] ??= estimate());
  }
}

/** The history names the states of parallel regions in one line, with commas between them. */
function splitStates(line: string | undefined): string[] {
  return line?.split(", ") ?? [];
}

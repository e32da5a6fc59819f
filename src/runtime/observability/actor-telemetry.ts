import type { Logger } from "pino";
import type { Checkpoint, HistoryEntry } from "../../core/checkpoint/checkpoint.ts";
import { type HealthFacts, judgeState } from "../../core/status/health.ts";
import { formatStateValue, listLeafPaths } from "../../core/chart/state-nodes.ts";
import type { OutlineTree } from "../../core/outline/tree.ts";
import type { Progress } from "../../core/checkpoint/progress.ts";
import { isTaskProblem, type Problem, type Summary, UPDATE_FAILED } from "../../core/status/status.ts";
import type { Step } from "../../core/step/step.ts";
import { findThrowSite } from "../../resource/errors.ts";
import { type KubeObject, keyOf } from "../../resource/object.ts";
import type { ActiveState } from "./metrics.ts";
import type { ControllerContext } from "../context.ts";

/** What one actor tells those on call: the fields of its log lines, its Events about trouble, and its place in the metrics. */
export class ActorTelemetry {
  readonly #stage: ControllerContext;
  #trouble: string | undefined;
  #whole: HealthFacts["whole"];
  /** When each innermost stored state was entered. It is kept only for the metrics, since history forgets that. */
  #enteredAt: Record<string, number> | undefined;

  constructor(stage: ControllerContext) {
    this.#stage = stage;
  }

  /** `runId` is that of the first checkpoint here that has a task. */
  logger(object: KubeObject, checkpoints: (Checkpoint | undefined)[], bindings?: object): Logger {
    const state = formatStateValue(checkpoints[0]?.state) || undefined;
    const runId = checkpoints.flatMap((checkpoint) => Object.values(checkpoint?.tasks ?? {}))[0]?.runId;
    return this.#stage.log.child({ object: keyOf(object.metadata), state, runId, ...bindings });
  }

  /** Tells of new trouble. What status showed already is no news, which keeps a restart free of writes. */
  announce(
    object: KubeObject,
    summary: Summary,
    how: { stall: (Problem & { cause?: unknown }) | undefined; written: boolean; logger(): Logger },
  ): void {
    const { controller, recorder } = this.#stage;
    const { paused, stalled, problem, reason, message } = summary;
    const isWhole = problem !== undefined && !isTaskProblem(problem);
    this.#whole = paused ? "paused" : isWhole ? (stalled ? "stalled" : "failing") : undefined;
    const text = stalled || problem ? `${reason}: ${message}` : undefined;
    if (text === this.#trouble) return;
    this.#trouble = text;
    if (!text) return;
    if (how.stall) how.logger().error({ at: findThrowSite(how.stall.cause) }, `Stalled with ${text}`);
    if (how.written || !controller.durable) {
      recorder.record(controller.name, object, { type: "Warning", reason, message: message || "It is stalled." });
    }
  }

  /** Status cannot tell of this, so an Event does. Each retry renews it, by which `describe` knows that it still holds. */
  announceRefusedUpdate(object: KubeObject, cause: string): void {
    const { controller, recorder } = this.#stage;
    this.#whole ??= "failing";
    const message = `The API server refuses the controller's update: ${cause}`;
    recorder.record(controller.name, object, { type: "Warning", reason: UPDATE_FAILED, message });
  }

  /** Notes how long the states lasted that a stored step has left. A lap that changes nothing does not end a stay. */
  moved({ result, effects }: Step, before: Progress | undefined): void {
    const { metrics, controller } = this.#stage;
    if (!metrics || result !== "changed") return;
    const enteredAt = (this.#enteredAt ??= {});
    for (const effect of effects) {
      if (effect.type !== "transition") continue;
      const { entry, entered } = effect;
      const at = Date.parse(entry.at);
      for (const state of statesIn(entry.from)) {
        const since = this.#since(before?.stored?.history, state);
        if (statesIn(entry.to).includes(state) && !entered.includes(state)) continue;
        metrics.stateSeconds.observe({ controller: controller.name, state }, Math.max(0, at - since) / 1000);
        delete enteredAt[state];
      }
      for (const state of entered) enteredAt[state] = at;
    }
  }

  /** The checkpoint has been replaced by someone else's. */
  forgetStates(): void {
    this.#enteredAt = undefined;
  }

  /** As status has it, since laps come and go. */
  whereabouts(object: KubeObject, progress: Progress | undefined, tree: OutlineTree): ActiveState[] {
    const { state, history, tasks = {} } = progress?.stored ?? progress?.checkpoint ?? {};
    const leaves = state === undefined ? [""] : listLeafPaths(state);
    const facts = { leaves, tasks, whole: this.#whole, isDeleting: object.metadata.deletionTimestamp !== undefined };
    return leaves.map((leaf) => ({
      state: leaf,
      health: judgeState(facts, tree, leaf),
      since: this.#since(history, leaf),
    }));
  }

  #since(history: readonly HistoryEntry[] = [], state: string): number {
    const recall = (): number => {
      const entry = history.findLast(({ from }) => !statesIn(from).includes(state)) ?? history[0];
      return Date.parse(entry?.at ?? "") || this.#stage.environment.wallTime();
    };
    return ((this.#enteredAt ??= {})[state] ??= recall());
  }
}

function statesIn(label: string | undefined): string[] {
  return label?.split(", ") ?? [];
}

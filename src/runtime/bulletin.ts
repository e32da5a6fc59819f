import type { Logger } from "pino";
import type { Checkpoint, HistoryEntry } from "../core/checkpoint.ts";
import { labelOf, leavesOf } from "../core/nodes.ts";
import type { Progress } from "../core/progress.ts";
import type { Stall } from "../core/stall.ts";
import type { Health } from "../core/standing.ts";
import type { Summary } from "../core/status.ts";
import type { Step } from "../core/step.ts";
import { placeOf } from "../resource/errors.ts";
import { type KubeObject, keyOf } from "../resource/object.ts";
import type { Whereabouts } from "./metrics.ts";
import type { Stage } from "./services.ts";

/** What one actor tells those on call: the fields of its log lines, its Events about trouble, and its place in the metrics. */
export class Bulletin {
  readonly #stage: Stage;
  #trouble: string | undefined;
  #health: Health = "waiting";
  /** For a machine that keeps no history. */
  #movedAt: number;

  constructor(stage: Stage) {
    this.#stage = stage;
    this.#movedAt = stage.environment.clock.now();
  }

  /** `runId` is that of the first checkpoint here that has a task. */
  logger(object: KubeObject, checkpoints: (Checkpoint | undefined)[], bindings?: object): Logger {
    const state = labelOf(checkpoints[0]?.state) || undefined;
    const runId = checkpoints.flatMap((checkpoint) => Object.values(checkpoint?.tasks ?? {}))[0]?.runId;
    return this.#stage.log.child({ object: keyOf(object.metadata), state, runId, ...bindings });
  }

  /** Tells of new trouble. What status showed already is no news, which keeps a restart free of writes. */
  announce(
    object: KubeObject,
    summary: Summary,
    how: { stall: Stall | undefined; written: boolean; logger(): Logger },
  ): void {
    const { controller, recorder } = this.#stage;
    const { paused, stalled, problem, ready, reason, message } = summary;
    this.#health = paused ? "paused" : stalled ? "stalled" : problem ? "failing" : ready ? "ready" : "waiting";
    const text = stalled || problem ? `${reason}: ${message}` : undefined;
    if (text === this.#trouble) return;
    this.#trouble = text;
    if (!text) return;
    if (how.stall) how.logger().error({ at: placeOf(how.stall.cause) }, `Stalled with ${text}`);
    if (how.written || !controller.durable) {
      recorder.record(controller.name, object, { type: "Warning", reason, message: message || "It is stalled." });
    }
  }

  /** Notes how long the states lasted that a stored step has left. A lap that changes nothing does not end a stay. */
  moved({ result, effects }: Step, before: Progress | undefined): void {
    const { metrics, controller } = this.#stage;
    if (!metrics || result !== "changed") return;
    const history = [...(before?.settled?.history ?? [])];
    for (const entry of effects.flatMap((effect) => (effect.type === "transition" ? effect.entry : []))) {
      const at = Date.parse(entry.at);
      for (const state of statesIn(entry.from).filter((left) => !statesIn(entry.to).includes(left))) {
        metrics.stateSeconds.observe({ controller: controller.name, state }, (at - this.#since(history, state)) / 1000);
      }
      history.push(entry);
      this.#movedAt = at;
    }
  }

  /** As status has it, since laps come and go. */
  whereabouts(progress: Progress | undefined): Whereabouts[] {
    const { state, history = [] } = progress?.settled ?? progress?.checkpoint ?? {};
    const states = state === undefined ? [""] : leavesOf(state);
    return states.map((leaf) => ({ state: leaf, health: this.#health, since: this.#since(history, leaf) }));
  }

  #since(history: readonly HistoryEntry[], state: string): number {
    const entry = history.findLast(({ from }) => !statesIn(from).includes(state)) ?? history[0];
    return Date.parse(entry?.at ?? "") || this.#movedAt;
  }
}

function statesIn(label: string | undefined): string[] {
  return label?.split(", ") ?? [];
}

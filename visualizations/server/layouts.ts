import { Worker } from "node:worker_threads";
import type { Outline } from "../../src/core/outline/format.ts";
import { messageOf } from "../../src/resource/errors.ts";
import type { ChartAnswer } from "../protocol.ts";

const THREAD = new URL("../../visualizations/server/layout-thread.js", import.meta.url);
const PATIENCE = 30_000;
const MEMORY_MEGABYTES = 1024;

/** The most states and transitions of a chart that is laid out in a second or two. */
const ORDINARY = 200;

/** Lays charts out on other threads, so that none can hold up the server, and a huge one holds up no ordinary one. */
export class Layouts {
  readonly #lanes: Record<"ordinary" | "huge", Lane> = { ordinary: new Lane(), huge: new Lane() };

  /** Never rejects. */
  draw(outline: Outline): Promise<ChartAnswer> {
    const size = outline.states.reduce((sum, { transitions = [] }) => sum + 1 + transitions.length, 0);
    return this.#lanes[size <= ORDINARY ? "ordinary" : "huge"].draw(outline);
  }
}

/** One thread, which lives while there is work. */
class Lane {
  #worker: Worker | undefined;
  #queue: Promise<unknown> = Promise.resolve();
  #waiting: number = 0;

  draw(outline: Outline): Promise<ChartAnswer> {
    this.#waiting++;
    const answer = this.#queue.then(() => this.#ask(outline));
    this.#queue = answer;
    return answer;
  }

  async #ask(outline: Outline): Promise<ChartAnswer> {
    const worker = (this.#worker ??= new Worker(THREAD, {
      // Flags that preload code are meant for the main thread.
      execArgv: [],
      resourceLimits: { maxOldGenerationSizeMb: MEMORY_MEGABYTES, stackSizeMb: 32 },
    }));
    let timer: NodeJS.Timeout | undefined;
    const answer = await new Promise<ChartAnswer>((resolve) => {
      const fail = (why: string): void => resolve({ outline, problem: `The chart cannot be laid out: ${why}.` });
      timer = setTimeout(() => fail(`that takes over ${PATIENCE / 1000} s`), PATIENCE).unref();
      worker.on("message", (scene: ChartAnswer["scene"]) => resolve({ outline, scene }));
      worker.on("error", (error) => fail(messageOf(error)));
      worker.postMessage(outline);
    });
    clearTimeout(timer);
    worker.removeAllListeners("message").removeAllListeners("error");
    if (--this.#waiting === 0 || !answer.scene) {
      this.#worker = undefined;
      void worker.on("error", () => {}).terminate();
    }
    return answer;
  }
}

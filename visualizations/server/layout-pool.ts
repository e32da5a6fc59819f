import { Worker } from "node:worker_threads";
import type { Outline } from "../../src/core/outline/format.ts";
import { messageOf } from "../../src/resource/errors.ts";
import type { ChartAnswer } from "../protocol/chart.ts";

const THREAD = new URL("../../visualizations/server/layout-thread.js", import.meta.url);
const LAYOUT_TIMEOUT = 30_000;
const MEMORY_MEGABYTES = 1024;

/** The most states and transitions of a chart that is laid out in a second or two. */
const ORDINARY = 200;

/**
 * Lays charts out on worker threads, so that no chart blocks the server. Huge charts have a thread of their own, so
 * that they do not delay ordinary ones.
 */
export class LayoutPool {
  readonly #workers: Record<"ordinary" | "huge", LayoutWorker> = {
    ordinary: new LayoutWorker(),
    huge: new LayoutWorker(),
  };

  /** It never rejects: a failure is returned as the answer's `problem`. */
  layOut(outline: Outline): Promise<ChartAnswer> {
    const states = [outline, ...(outline.machines ?? [])].flatMap((machine) => machine.states);
    const size = states.reduce((sum, { transitions = [] }) => sum + 1 + transitions.length, 0);
    return this.#workers[size <= ORDINARY ? "ordinary" : "huge"].layOut(outline);
  }
}

/** Lays out one chart at a time on a thread that exists only while there is work. */
class LayoutWorker {
  #worker: Worker | undefined;
  #queue: Promise<unknown> = Promise.resolve();
  #waiting: number = 0;

  layOut(outline: Outline): Promise<ChartAnswer> {
    this.#waiting++;
    const answer = this.#queue.then(() => this.#runOnThread(outline));
    this.#queue = answer;
    return answer;
  }

  async #runOnThread(outline: Outline): Promise<ChartAnswer> {
    const worker = (this.#worker ??= new Worker(THREAD, {
      // Flags that preload code are meant for the main thread.
      execArgv: [],
      resourceLimits: { maxOldGenerationSizeMb: MEMORY_MEGABYTES, stackSizeMb: 32 },
    }));
    let timer: NodeJS.Timeout | undefined;
    const answer = await new Promise<ChartAnswer>((resolve) => {
      const fail = (why: string): void => resolve({ outline, problem: `The chart cannot be laid out: ${why}.` });
      timer = setTimeout(() => fail(`that takes over ${LAYOUT_TIMEOUT / 1000} s`), LAYOUT_TIMEOUT).unref();
      worker.on("message", (layout: ChartAnswer["layout"]) => resolve({ outline, layout }));
      worker.on("error", (error) => fail(messageOf(error)));
      worker.postMessage(outline);
    });
    clearTimeout(timer);
    worker.removeAllListeners("message").removeAllListeners("error");
    if (--this.#waiting === 0 || !answer.layout) {
      this.#worker = undefined;
      void worker.on("error", () => {}).terminate();
    }
    return answer;
  }
}

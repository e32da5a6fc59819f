import { setImmediate as tick } from "node:timers/promises";
import { pino } from "pino";
import { VirtualTimeScheduler } from "rxjs";
import { realEnvironment } from "../../../src/kube/time.ts";
import { DedupLogger } from "../../../src/runtime/observability/dedup-logger.ts";

/** An environment on RxJS's virtual time, with no jitter: each backoff is its longest. */
export function createVirtualTime() {
  const clock = new VirtualTimeScheduler(undefined, 0);
  const wall = { offset: Date.parse("2030-01-01T00:00:00Z") };
  let ids = 0;
  const environment = {
    ...realEnvironment(),
    clock,
    wallTime: () => wall.offset + clock.now(),
    random: () => 1,
    newId: () => `id${++ids}`,
  };
  const lines: string[] = [];
  const log = pino({}, { write: (line) => lines.push(JSON.parse(line).msg) });

  /** Lets time pass, and lets promises settle after each timer. */
  async function advance(milliseconds = 0) {
    const end = clock.frame + milliseconds;
    await tick();
    for (let next = clock.actions[0]; next && next.delay <= end; next = clock.actions[0]) {
      clock.maxFrames = next.delay;
      clock.flush();
      await tick();
    }
    clock.frame = end;
  }
  return { environment, wall, advance, log, lines, dedupLog: new DedupLogger(log, clock) };
}

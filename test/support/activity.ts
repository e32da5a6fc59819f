import { setImmediate as tick } from "node:timers/promises";
import type { SchedulerAction, SchedulerLike } from "rxjs";
import { type Cache, isLater } from "../../src/kube/cache/cache.ts";
import type { Client } from "../../src/kube/client/client.ts";
import type { Connection, HttpRequest } from "../../src/kube/transport/connection.ts";
import type { RuntimeOptions } from "../../src/runtime/runtime.ts";

/** A timer that is due within this many milliseconds is waited for. The tests' longest backoff is shorter. */
const NEAR_FUTURE = 250;

/** What the runtimes of one test are doing: their requests, their timers and their tasks. */
export class Activity {
  /** How many requests have been sent so far. */
  sent = 0;
  /** How many have yet to be answered. A watch counts until it is accepted. */
  unanswered = 0;
  runningTasks = 0;
  readonly #timers = new Set<{ due: number }>();

  trackRequests(connection: Connection): Connection {
    const send = async (request: HttpRequest) => {
      let isOpen = true;
      const close = () => {
        if (isOpen) this.unanswered--;
        isOpen = false;
        request.signal?.removeEventListener("abort", close);
      };
      this.sent++;
      this.unanswered++;
      request.signal?.addEventListener("abort", close);
      const response = await connection.send(request).catch((error) => (close(), Promise.reject(error)));
      if (request.longLived || response.socket) return (close(), response);
      async function* body() {
        try {
          yield* response.body;
        } finally {
          close();
        }
      }
      return { ...response, body: body() };
    };
    return { ...connection, send };
  }

  trackTimers(clock: SchedulerLike): SchedulerLike {
    const timers = this.#timers;
    return {
      now: () => clock.now(),
      schedule(work: (this: SchedulerAction<any>, state: any) => void, delay = 0, state?: unknown) {
        const timer = { due: performance.now() + delay };
        timers.add(timer);
        const scheduled = clock.schedule(
          function (this: SchedulerAction<any>, given) {
            timers.delete(timer);
            work.call(this, given);
          },
          delay,
          state,
        );
        scheduled.add(() => void timers.delete(timer));
        return scheduled;
      },
    };
  }

  readonly trackTasks: RuntimeOptions["replaceWork"] = (_controller, { work }) => {
    if (work.type !== "promise") return work;
    const run: typeof work.run = async (args, input) => {
      this.runningTasks++;
      try {
        return await work.run(args, input);
      } finally {
        this.runningTasks--;
      }
    };
    return { ...work, run };
  };

  /** Returns a test of whether each timer that is due soon has fired or been cancelled. Later timers do not count. */
  watchNearTimers(): () => boolean {
    const near = [...this.#timers].filter(({ due }) => due <= performance.now() + NEAR_FUTURE);
    return () => !near.some((timer) => this.#timers.has(timer));
  }
}

/** Whether the cache has seen all that the server has now. */
export async function hasCaughtUp(cache: Cache, admin: Client): Promise<boolean> {
  const stored = (await admin.list(cache.spec)).flatMap((object) => cache.keep(object) ?? []);
  await tick();
  return (
    stored.length === cache.objects.list().length &&
    stored.every(({ metadata }) => {
      const cached = cache.objects.get(metadata);
      return cached !== undefined && !isLater(metadata.resourceVersion, cached.metadata.resourceVersion);
    })
  );
}

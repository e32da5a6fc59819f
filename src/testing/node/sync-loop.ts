import type { Subscription } from "rxjs";
import type { Client } from "../../kube/client/client.ts";
import { hasStatus } from "../../kube/errors.ts";
import { after, type Environment } from "../../kube/time.ts";
import { type ListObjects, Sync } from "./sync.ts";

export interface SyncLoopOptions {
  client: Client;
  environment: Pick<Environment, "clock" | "wallTime">;
  list: ListObjects;
  plan(this: void, sync: Sync): void;
  onError(this: void, error: unknown): void;
  /** How many milliseconds later a failed write is tried again. Without it, that waits for the next change. */
  retryAfter?: number;
}

/** Plans and makes the node's writes whenever it is woken, one sync at a time. It needs only microtasks to do so. */
export class SyncLoop {
  readonly #options: SyncLoopOptions;
  #running: Promise<void> | undefined;
  #timer: Subscription | undefined;
  #isDue: boolean = false;
  #isStopped: boolean = false;

  constructor(options: SyncLoopOptions) {
    this.#options = options;
  }

  readonly wake = (): void => {
    this.#isDue = true;
    this.#running ??= this.#run();
  };

  async stop(): Promise<void> {
    this.#isStopped = true;
    await this.#running;
    this.#timer?.unsubscribe();
  }

  async #run(): Promise<void> {
    // The in-memory server reports a change in the middle of a request, when its objects may not be consistent.
    await Promise.resolve();
    while (this.#isDue && !this.#isStopped) {
      this.#isDue = false;
      await this.#sync().catch(this.#options.onError);
    }
    this.#running = undefined;
  }

  async #sync(): Promise<void> {
    const { client, environment, list, plan, onError, retryAfter = Infinity } = this.#options;
    const sync = new Sync(list, environment.wallTime());
    plan(sync);
    let delay = sync.nextAt - sync.now;
    for (const write of sync.writes) {
      if (this.#isStopped) return;
      await write(client).catch((error: unknown) => {
        // These mean that the object has changed since, and that change wakes the loop.
        if (hasStatus(error, 404, 409)) return;
        delay = Math.min(delay, retryAfter);
        onError(error);
      });
    }
    this.#timer?.unsubscribe();
    if (delay < Infinity) this.#timer = after(environment.clock, delay, this.wake);
  }
}

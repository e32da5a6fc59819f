import type { Client } from "../../kube/client/client.ts";
import { explainError, ifMissing } from "../../kube/errors.ts";
import { shorten } from "../../resource/errors.ts";
import type { EventDraft } from "../../resource/kube.ts";
import type { Kind, KubeObject } from "../../resource/object.ts";
import type { DedupLogger } from "./dedup-logger.ts";

export const EVENT: Kind = { apiVersion: "v1", kind: "Event", location: { plural: "events", namespaced: true } };

/** An object may have this many Events at once, and earns one more at each interval. */
const BURST = 25;
const REFILL_INTERVAL = 10_000;
/** The most Events that wait to be sent, and the most objects whose Events are remembered. */
const CAPACITY = 1000;

interface ObjectEvents {
  /** When the object may have a full burst of Events again. */
  refilledAt: number;
  sent: Map<string, { name: string; count: number }>;
}

/** Records Kubernetes Events, one request at a time and without making an actor wait. Events are best effort. */
export class EventRecorder {
  readonly #client: Client;
  readonly #dedupLog: DedupLogger;
  readonly #signal: AbortSignal;
  readonly #objects: Map<string, ObjectEvents> = new Map();
  #queue: Promise<void> = Promise.resolve();
  #waiting: number = 0;

  constructor(client: Client, dedupLog: DedupLogger, signal: AbortSignal) {
    this.#client = client;
    this.#dedupLog = dedupLog;
    this.#signal = signal;
  }

  /** A repeat raises the count of the first. An Event beyond the object's rate limit is dropped. */
  record(controller: string, about: KubeObject, event: EventDraft): void {
    const { clock, wallTime } = this.#client.rest.environment;
    const [now, at] = [clock.now(), new Date(wallTime()).toISOString()];
    const events = this.#objects.get(about.metadata.uid) ?? { refilledAt: now, sent: new Map() };
    if (this.#waiting >= CAPACITY || events.refilledAt - now > (BURST - 1) * REFILL_INTERVAL) return;
    events.refilledAt = Math.max(events.refilledAt, now) + REFILL_INTERVAL;
    remember(this.#objects, about.metadata.uid, events, CAPACITY);

    this.#waiting++;
    this.#queue = this.#queue
      .then(() => this.#send(controller, about, event, events, at))
      .catch((error: unknown) => {
        if (!this.#signal.aborted) this.#dedupLog.error("events", `Cannot record Events: ${explainError(error)}`);
      })
      .finally(() => this.#waiting--);
  }

  /** Resolves once all that was recorded so far has been sent, or given up on. */
  flushed(): Promise<void> {
    return this.#queue;
  }

  async #send(
    controller: string,
    about: KubeObject,
    draft: EventDraft,
    { sent }: ObjectEvents,
    at: string,
  ): Promise<void> {
    const { apiVersion, kind, metadata } = about;
    const event = { type: draft.type ?? "Normal", reason: shorten(draft.reason, 128), message: shorten(draft.message) };
    const key = JSON.stringify([controller, event]);
    const namespace = metadata.namespace ?? "default";
    const signal = this.#signal;

    const earlier = sent.get(key);
    if (earlier) {
      const body = { count: ++earlier.count, lastTimestamp: at };
      const counted = this.#client.request(
        EVENT,
        { name: earlier.name, namespace },
        { method: "PATCH", patch: "merge", body, signal },
      );
      // The server drops an Event after an hour.
      if (await counted.catch(ifMissing)) return;
    }
    const name = `${metadata.name.slice(0, 200)}.${this.#client.rest.environment.newId()}`;
    const body = {
      ...event,
      metadata: { name, namespace },
      involvedObject: { apiVersion, kind, name: metadata.name, namespace: metadata.namespace, uid: metadata.uid },
      source: { component: controller },
      count: 1,
      firstTimestamp: at,
      lastTimestamp: at,
    };
    await this.#client.request(EVENT, body.metadata, { method: "POST", body, signal });
    remember(sent, key, { name, count: 1 }, BURST);
  }
}

/** Sets a key as the most recent, and forgets the oldest beyond the limit. */
function remember<T>(map: Map<string, T>, key: string, value: T, limit: number): void {
  map.delete(key);
  map.set(key, value);
  if (map.size > limit) map.delete(map.keys().next().value as string);
}

import type { TaskArgs } from "kubactor";
import { auditTime, buffer, connect, map, Observable, type SchedulerLike } from "rxjs";
import type { HealthCheck } from "../plan/check.ts";
import { type EndpointsPlan, shortHash, type ProbeTarget } from "../plan/plan.ts";
import { sendProbe, type Transport } from "../probes/send.ts";
import type { ClusterEndpoint } from "../resource.ts";
import { createProbeQueues, type ProbeQueues } from "./probe-queue.ts";
import { type TargetMonitorOptions, TargetMonitor } from "./monitor.ts";
import { type ProbeCounts, createProbeCounts, type TargetHealth } from "./thresholds.ts";
import { BatchedTimers } from "./batched-timers.ts";

type Logger = TaskArgs<ClusterEndpoint>["log"];

export interface ProberSettings {
  transport: Transport;
  clock: SchedulerLike;
  /** How many probes may be in flight at once. */
  limit: number;
  /** Is called with the duration of each probe. */
  onProbe?: ((kind: string, seconds: number) => void) | undefined;
}

/** A resource that is being probed. */
export interface ProbedResource {
  metadata: ClusterEndpoint["metadata"];
  entries: { target: ProbeTarget; check: HealthCheck; counts: ProbeCounts }[];
}

/** Changes of health within this many milliseconds are emitted together. */
const BATCH_WINDOW = 20;
/** How long the counts of a resource are kept after its probing stops, since it starts again after an edit. */
const KEEP_COUNTS = 60_000;
const WARNING_INTERVAL = 60_000;

/** Probes the targets of all resources, under one limit on concurrent probes. */
export class Prober {
  readonly resources: Set<ProbedResource> = new Set();
  readonly #settings: ProberSettings;
  readonly #queues: ProbeQueues;
  readonly #timers: BatchedTimers;
  /** The resources whose probing has stopped recently, by UID and oldest first. */
  readonly #ended: Map<string, { resource: ProbedResource; at: number }> = new Map();
  #warnedAt: number = -Infinity;

  constructor(settings: ProberSettings) {
    this.#settings = settings;
    this.#queues = createProbeQueues(settings.limit, settings.clock);
    this.#timers = new BatchedTimers(settings.clock);
  }

  /**
   * Probes the plan's targets while it is subscribed to. Emits their changes of health, by id, starting from `known`.
   */
  watchHealth(
    metadata: ProbedResource["metadata"],
    plan: EndpointsPlan,
    known: Record<string, TargetHealth>,
    log: Logger,
  ): Observable<Record<string, TargetHealth>> {
    const changes = new Observable<[string, TargetHealth]>((subscriber) => {
      const resource = this.#register(metadata, plan);
      const monitors = resource.entries.map(
        ({ target, check, counts }) =>
          new TargetMonitor({
            check,
            counts,
            period: plan.period,
            seed: Number.parseInt(shortHash(`${metadata.namespace}/${metadata.name} ${target.id}`), 16),
            known: known[target.id],
            queues: this.#queues,
            timers: this.#timers,
            send: this.#createSender(target, check, log),
            report: (health) => subscriber.next([target.id, health]),
          }),
      );
      return () => {
        for (const monitor of monitors) monitor.stop();
        this.#unregister(resource);
      };
    });
    return changes.pipe(
      connect((shared) => shared.pipe(buffer(shared.pipe(auditTime(BATCH_WINDOW, this.#settings.clock))))),
      map((batch) => Object.fromEntries(batch)),
    );
  }

  #register(metadata: ProbedResource["metadata"], { targets }: EndpointsPlan): ProbedResource {
    const earlier = new Map(
      this.#ended.get(metadata.uid)?.resource.entries.map((entry) => [entry.target.id, entry.counts]),
    );
    this.#ended.delete(metadata.uid);
    const entries = targets.flatMap((target) =>
      target.check ? { target, check: target.check, counts: earlier.get(target.id) ?? createProbeCounts() } : [],
    );
    const resource = { metadata, entries };
    this.resources.add(resource);
    return resource;
  }

  #unregister(resource: ProbedResource): void {
    const now = this.#settings.clock.now();
    this.resources.delete(resource);
    for (const [uid, { at }] of this.#ended) {
      if (now - at < KEEP_COUNTS) break;
      this.#ended.delete(uid);
    }
    this.#ended.set(resource.metadata.uid, { resource, at: now });
  }

  #createSender(
    { host, port }: ProbeTarget,
    { probe, timeout }: HealthCheck,
    log: Logger,
  ): TargetMonitorOptions["send"] {
    if (!probe) return (onResult) => this.#timers.after(1, () => onResult({ is: "success" }));
    const { transport, onProbe } = this.#settings;
    const attempt = transport({ host, port: port.targetPort }, probe);
    return (onResult) => {
      const start = performance.now();
      return sendProbe(attempt, timeout, this.#timers, (result) => {
        onProbe?.(probe.kind, (performance.now() - start) / 1000);
        if (result.is === "unsent") this.#warn(result.failure, log);
        onResult(result);
      });
    };
  }

  #warn(failure: string, log: Logger): void {
    const now = this.#settings.clock.now();
    if (now - this.#warnedAt < WARNING_INTERVAL) return;
    this.#warnedAt = now;
    log.warn(`Probes cannot be sent (${failure}), so hosts keep their health. Lower --max-concurrent-probes.`);
  }
}

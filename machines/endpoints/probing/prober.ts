import type { TaskArgs } from "kubactor";
import { auditTime, buffer, connect, map, Observable, type SchedulerLike } from "rxjs";
import type { Check } from "../plan/check.ts";
import { type Plan, shortHash, type Target } from "../plan/plan.ts";
import { sendProbe, type Transport } from "../probes/send.ts";
import type { ClusterEndpoint } from "../resource.ts";
import { createLanes, type Lanes } from "./lane.ts";
import { type Assignment, Monitor } from "./monitor.ts";
import { type History, newHistory, type Verdict } from "./tally.ts";
import { Wheel } from "./wheel.ts";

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
export interface Roster {
  metadata: ClusterEndpoint["metadata"];
  entries: { target: Target; check: Check; history: History }[];
}

/** Changes of health within this many milliseconds are emitted together. */
const BATCH = 20;
/** How long the counts of a resource are kept after its probing stops, since it starts again after an edit. */
const LINGER = 60_000;
const WARNING_INTERVAL = 60_000;

/** Probes the targets of all resources, under one limit on concurrent probes. */
export class Prober {
  readonly rosters: Set<Roster> = new Set();
  readonly #settings: ProberSettings;
  readonly #lanes: Lanes;
  readonly #wheel: Wheel;
  /** The resources whose probing has stopped recently, by UID and oldest first. */
  readonly #ended: Map<string, { roster: Roster; at: number }> = new Map();
  #warnedAt: number = -Infinity;

  constructor(settings: ProberSettings) {
    this.#settings = settings;
    this.#lanes = createLanes(settings.limit, settings.clock);
    this.#wheel = new Wheel(settings.clock);
  }

  /**
   * Probes the plan's targets while it is subscribed to. Emits their changes of health, by id, starting from `known`.
   */
  verdicts(
    metadata: Roster["metadata"],
    plan: Plan,
    known: Record<string, Verdict>,
    log: Logger,
  ): Observable<Record<string, Verdict>> {
    const news = new Observable<[string, Verdict]>((subscriber) => {
      const roster = this.#enrol(metadata, plan);
      const monitors = roster.entries.map(
        ({ target, check, history }) =>
          new Monitor({
            check,
            history,
            period: plan.period,
            seed: Number.parseInt(shortHash(`${metadata.namespace}/${metadata.name} ${target.id}`), 16),
            known: known[target.id],
            lanes: this.#lanes,
            wheel: this.#wheel,
            send: this.#senderOf(target, check, log),
            report: (verdict) => subscriber.next([target.id, verdict]),
          }),
      );
      return () => {
        for (const monitor of monitors) monitor.stop();
        this.#dismiss(roster);
      };
    });
    return news.pipe(
      connect((shared) => shared.pipe(buffer(shared.pipe(auditTime(BATCH, this.#settings.clock))))),
      map((batch) => Object.fromEntries(batch)),
    );
  }

  #enrol(metadata: Roster["metadata"], { targets }: Plan): Roster {
    const earlier = new Map(
      this.#ended.get(metadata.uid)?.roster.entries.map((entry) => [entry.target.id, entry.history]),
    );
    this.#ended.delete(metadata.uid);
    const entries = targets.flatMap((target) =>
      target.check ? { target, check: target.check, history: earlier.get(target.id) ?? newHistory() } : [],
    );
    const roster = { metadata, entries };
    this.rosters.add(roster);
    return roster;
  }

  #dismiss(roster: Roster): void {
    const now = this.#settings.clock.now();
    this.rosters.delete(roster);
    for (const [uid, { at }] of this.#ended) {
      if (now - at < LINGER) break;
      this.#ended.delete(uid);
    }
    this.#ended.set(roster.metadata.uid, { roster, at: now });
  }

  #senderOf({ host, port }: Target, { probe, timeout }: Check, log: Logger): Assignment["send"] {
    if (!probe) return (hear) => this.#wheel.after(1, () => hear({ is: "success" }));
    const { transport, onProbe } = this.#settings;
    const attempt = transport({ host, port: port.targetPort }, probe);
    return (hear) => {
      const start = performance.now();
      return sendProbe(attempt, timeout, this.#wheel, (outcome) => {
        onProbe?.(probe.kind, (performance.now() - start) / 1000);
        if (outcome.is === "void") this.#warn(outcome.failure, log);
        hear(outcome);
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

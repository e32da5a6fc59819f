import type { Subscription } from "rxjs";
import type { ExplainOptions } from "../../../src/analysis/describe/explain.ts";
import type { Liveness } from "../../../src/analysis/describe/liveness.ts";
import type { Client } from "../../../src/kube/client/client.ts";
import { LEASES } from "../../../src/remote/leases.ts";
import { discountOldLease, judgeLeases } from "../../../src/remote/liveness.ts";
import type { KubeObject } from "../../../src/resource/object.ts";
import type { ChartFinding, DevProblem, KindDiagnostics } from "../../protocol/diagnostics.ts";
import { type WatchedObjects, watchQuery } from "../watch-query.ts";
import type { Fleet } from "./fleet.ts";

/** What a command knows about the controllers that it runs itself, as `kubactor dev` does. */
export interface LocalControllers {
  readonly problems: readonly DevProblem[];
  /** Returns undefined for a controller that it does not run. */
  find(controller: string): { liveness: Liveness; findings: readonly ChartFinding[] } | undefined;
}

/** Knows whether the controller of each kind is running, until it is closed. */
export class ControllerMonitor {
  readonly #local: LocalControllers | undefined;
  readonly #watch: Subscription;
  /** The latest answer to any object of a fleet. It is remembered, because that object may be deleted. */
  readonly #lastAnswers: WeakMap<Fleet, number> = new WeakMap();
  #leases: WatchedObjects<KubeObject> | undefined;

  constructor(client: Client, local: LocalControllers | undefined) {
    this.#local = local;
    this.#watch = watchQuery(client, LEASES, (lease) => lease).subscribe((leases) => (this.#leases = leases));
  }

  /** The Leases of kubactor's processes, as they were last seen. */
  listLeases(): Iterable<KubeObject> {
    return this.#leases?.items.values() ?? [];
  }

  explainOptions(fleet: Fleet): ExplainOptions {
    const now = Date.now();
    return { now, liveness: this.#judge(fleet, now) };
  }

  diagnose(fleet: Fleet): KindDiagnostics {
    const liveness = this.#judge(fleet, Date.now());
    const isLoading = (this.#leases?.access.is ?? "loading") === "loading";
    return {
      findings: this.#local?.find(fleet.charted.outline?.controller ?? "")?.findings,
      unknownLiveness: liveness.is === "unknown" && !isLoading ? liveness.evidence : undefined,
    };
  }

  close(): void {
    this.#watch.unsubscribe();
  }

  #judge(fleet: Fleet, now: number): Liveness {
    const controller = fleet.charted.outline?.controller;
    const local = this.#local?.find(controller ?? "");
    if (local) return local.liveness;
    // Leases count only while their watch is live. Otherwise every Lease would seem to expire, for lack of renewals.
    const leases = this.#leases?.access.is === "live" ? this.listLeases() : undefined;
    const liveness = judgeLeases(leases, controller, now);
    return liveness.is === "expired" ? discountOldLease(liveness, this.#findLastAnswer(fleet)) : liveness;
  }

  #findLastAnswer(fleet: Fleet): number {
    let last = this.#lastAnswers.get(fleet) ?? 0;
    for (const { summary } of fleet.members.value.items.values()) last = Math.max(last, summary.answeredAt);
    this.#lastAnswers.set(fleet, last);
    return last;
  }
}

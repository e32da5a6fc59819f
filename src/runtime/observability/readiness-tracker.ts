import type { SchedulerLike } from "rxjs";
import type { CompletedRequest } from "../../kube/transport/rest-client.ts";
import type { Query } from "../../kube/client/client.ts";
import { explainError, findMissingRight, hasStatus, NoAnswer } from "../../kube/errors.ts";
import type { WatchEvent } from "../../kube/cache/list-watch.ts";
import type { AnyResource } from "../../resource/resource.ts";
import type { Metrics } from "./metrics.ts";
import { type DedupLogger, UNREACHABLE } from "./dedup-logger.ts";

/** A missing right is forgotten if no request has needed it for this long, which is twice the longest backoff. */
const MISSING_RIGHT_LIFETIME = 600_000;

const RESTORED =
  "The API server has gone back to an earlier version, as after a restore from a backup. Listing all objects again.";

interface ReadinessOptions {
  dedupLog: DedupLogger;
  metrics: Metrics | undefined;
  clock: SchedulerLike;
  /** The host of the API server, for the labels of metrics. */
  host: string;
  installHint: string | undefined;
}

/** Is told how each watch and request ends, and so knows what keeps `/readyz` from passing. */
export class ReadinessTracker {
  readonly #options: ReadinessOptions;
  /** Each open watch that has listed or failed, with its fault if it has one now. */
  readonly #watches: Map<Query, { fault?: string; hasListed: boolean }> = new Map();
  /** The missing rights, by the method and the collection of the request that was refused. */
  readonly #rights: Map<string, { fault: string; at: number }> = new Map();

  constructor(options: ReadinessOptions) {
    this.#options = options;
  }

  /** Returns one sentence for each fault, and forgets the missing rights that are too old. */
  listFaults(): string[] {
    const now = this.#options.clock.now();
    for (const [key, { at }] of this.#rights) if (now - at > MISSING_RIGHT_LIFETIME) this.#rights.delete(key);
    const broken = [...this.#watches.values()].flatMap(({ fault }) => fault ?? []);
    const lacking = [...this.#rights.values()].filter(({ fault }) => !broken.some((other) => other.includes(fault)));
    return [...new Set([...broken, ...lacking.map(({ fault }) => `It ${fault}.`)])];
  }

  requestCompleted({ method, path, status, seconds, refusal }: CompletedRequest): void {
    const { metrics, clock, host } = this.#options;
    metrics?.requests.inc({ code: status ?? "<error>", method, host });
    metrics?.requestSeconds.observe({ verb: method, host }, seconds);
    const fault = findMissingRight(refusal);
    if (fault) this.#rights.set(`${method} ${toCollectionPath(path)}`, { fault, at: clock.now() });
    else if (this.#rights.size > 0 && status && status < 500) {
      this.#rights.delete(`${method} ${toCollectionPath(path)}`);
    }
  }

  watchChanged(query: Query, event: WatchEvent | undefined): void {
    if (!event) return void this.#watches.delete(query);
    const { dedupLog, metrics } = this.#options;
    const { kind, namespace } = query;
    const what = `${kind.kind} (${kind.apiVersion})${namespace ? ` in ${namespace}` : ""}`;
    const watch = this.#watches.get(query) ?? { hasListed: false };
    this.#watches.set(query, watch);
    if (event.type === "listing" && watch.hasListed) metrics?.watchRestarts.inc({ kind: kind.kind, reason: "relist" });
    if (event.type === "restored") dedupLog.error("restored", RESTORED);
    if (event.type === "synced") watch.hasListed = true;
    if (event.type === "watching") {
      watch.fault = undefined;
      dedupLog.resolved(UNREACHABLE, "The API server answers again.");
      dedupLog.resolved(what, `The watch on ${what} works now.`);
    }
    if (event.type === "failed") {
      metrics?.watchRestarts.inc({ kind: kind.kind, reason: "failure" });
      watch.fault = this.#describeWatchFailure(event.error, kind, what);
      dedupLog.error(event.error instanceof NoAnswer ? UNREACHABLE : what, watch.fault);
    }
  }

  #describeWatchFailure(error: unknown, { definition }: AnyResource, what: string): string {
    if (error instanceof NoAnswer) return `${explainError(error)} Trying again until it answers.`;
    if (!hasStatus(error, 404)) return `Cannot watch ${what}: ${explainError(error)} Trying again until it works.`;
    const { installHint } = this.#options;
    const fix = definition && installHint ? `Install it with: ${installHint}` : "Install it, or check the kind's name.";
    return `The cluster has no CRD for ${what}, so the controller is waiting. ${fix}`;
  }
}

/** The path without the object's name, so that one request that succeeds clears the fault for the whole collection. */
function toCollectionPath(path: string): string {
  const parts = path.split("/");
  const root = parts[1] === "api" ? 3 : 4;
  const name = root + (parts[root] === "namespaces" && parts.length > root + 2 ? 3 : 1);
  return parts.map((part, index) => (index === name ? "*" : part)).join("/");
}

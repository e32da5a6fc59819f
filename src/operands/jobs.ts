import { Job } from "../resource/built-in.ts";
import type { Change } from "../resource/kube.ts";
import { type Draft, isRecord, type Kind, type KubeObject, sameKind, type UnknownObject } from "../resource/object.ts";
import { lackOf } from "./readiness.ts";

// A Job that has completed stays done until its manifest changes, even once it is removed. The checkpoint remembers
// that. A Job gets its `ttlSecondsAfterFinished` only when the checkpoint is stored, or Kubernetes could remove it
// while no controller is running, and nobody would know whether it had completed.

/** What the checkpoint holds of one Job. */
export interface JobRecord {
  /** A hash of the manifest that it was made from. */
  hash: string;
  uid: string;
  completed?: true;
  /** The `ttlSecondsAfterFinished` that it has yet to be given. */
  ttl?: number;
}

/** A removed Job matters only until the next pass, so this is far more than can be waiting. */
const MOST_REMOVED = 10_000;

export function isJob(kind: Kind): boolean {
  return sameKind(kind, Job);
}

export function hasCompleted(job: KubeObject | undefined): boolean {
  return job !== undefined && lackOf(job) === undefined;
}

/** Takes the time to live out of a Job's manifest. */
export function splitTtl(draft: Draft<UnknownObject>): { draft: Draft<UnknownObject>; ttl: number | undefined } {
  const { ttlSecondsAfterFinished: ttl, ...spec } = isRecord(draft.spec) ? draft.spec : ({} as Record<string, unknown>);
  // Any other value stays in the manifest, for the API server to refuse now.
  const isValid = typeof ttl === "number" && Number.isInteger(ttl) && ttl >= 0 && ttl < 2 ** 31;
  return isValid ? { draft: { ...draft, spec }, ttl } : { draft, ttl: undefined };
}

export function isDueForTtl({ completed, ttl }: JobRecord): boolean {
  return completed === true && ttl !== undefined;
}

export function withTtlSet(jobs: Record<string, JobRecord> | undefined): Record<string, JobRecord> | undefined {
  const updated = Object.entries(jobs ?? {}).map(([key, job]) => [
    key,
    job.completed ? { ...job, ttl: undefined } : job,
  ]);
  return jobs && Object.fromEntries(updated);
}

/** Remembers the Jobs that someone removed so soon after they completed that no step of the machine saw them complete. */
export class RemovedJobs {
  readonly #uids: Set<string> = new Set();

  observe({ current, object }: Change<KubeObject>): void {
    if (!isJob(object)) return;
    if (current || !hasCompleted(object)) this.#uids.delete(object.metadata.uid);
    else this.#uids.add(object.metadata.uid);
    if (this.#uids.size > MOST_REMOVED) this.#uids.delete(this.#uids.values().next().value as string);
  }

  hadCompleted(uid: string): boolean {
    return this.#uids.has(uid);
  }
}

import { Job } from "../../resource/built-in.ts";
import type { Change } from "../../resource/kube.ts";
import {
  type Draft,
  isRecord,
  type Kind,
  type KubeObject,
  sameKind,
  type UnknownObject,
} from "../../resource/object.ts";
import { findNotReadyReason } from "../../resource/readiness.ts";

// A completed Job counts as done until its manifest changes, even after the Job is removed. The checkpoint records
// that. A Job gets its `ttlSecondsAfterFinished` only once its completion is stored. Otherwise Kubernetes could remove
// it while no controller is running, and nobody would know whether it had completed.

/** What the checkpoint holds of one Job. */
export interface JobRecord {
  /** A hash of the manifest that the Job was made from. */
  hash: string;
  uid: string;
  completed?: true;
  /** The `ttlSecondsAfterFinished` that has not been set on the Job yet. */
  ttl?: number;
}

/** A removed Job matters only until the next reconcile, so this limit is far above the number that can be waiting. */
const MAX_REMOVED_JOBS = 10_000;

export function isJob(kind: Kind): boolean {
  return sameKind(kind, Job);
}

export function hasCompleted(job: KubeObject | undefined): boolean {
  return job !== undefined && findNotReadyReason(job) === undefined;
}

/** Separates `ttlSecondsAfterFinished` from the rest of a Job's manifest. */
export function splitTtl(draft: Draft<UnknownObject>): { draft: Draft<UnknownObject>; ttl: number | undefined } {
  const { ttlSecondsAfterFinished: ttl, ...spec } = isRecord(draft.spec) ? draft.spec : ({} as Record<string, unknown>);
  // An invalid value stays in the manifest, so that the API server refuses it at once.
  const isValid = typeof ttl === "number" && Number.isInteger(ttl) && ttl >= 0 && ttl < 2 ** 31;
  return isValid ? { draft: { ...draft, spec }, ttl } : { draft, ttl: undefined };
}

export function isDueForTtl({ completed, ttl }: JobRecord): boolean {
  return completed === true && ttl !== undefined;
}

/** The records as they are once every completed Job has been given its time to live. */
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
    if (this.#uids.size > MAX_REMOVED_JOBS) this.#uids.delete(this.#uids.values().next().value as string);
  }

  hadCompleted(uid: string): boolean {
    return this.#uids.has(uid);
  }
}

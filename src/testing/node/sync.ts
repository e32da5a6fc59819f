import type { Client, ObjectRequest } from "../../kube/client/client.ts";
import type { Kind, KubeObject, ObjectName } from "../../resource/object.ts";
import { equal, timestamp } from "../memory-server/json.ts";

export type ListObjects = <T extends KubeObject>(kind: Kind<T>) => readonly T[];
export type Write = (client: Client) => Promise<unknown>;

export interface StatusCondition {
  type: string;
  status: string;
  reason?: string | undefined;
  message?: string | undefined;
  lastTransitionTime?: string | undefined;
  lastUpdateTime?: string | undefined;
}

/**
 * One look at the cluster, and the writes that it calls for. The objects may be stale, so each write names the UID or
 * version that it was decided on, and each new object has a name that is the same when it is decided on again.
 */
export class Sync {
  readonly list: ListObjects;
  readonly now: number;
  readonly timestamp: string;
  readonly writes: Write[] = [];
  /** When to look again, even if nothing has changed. */
  nextAt: number = Infinity;

  constructor(list: ListObjects, now: number) {
    this.list = list;
    this.now = now;
    this.timestamp = timestamp(now);
  }

  create(kind: Kind, content: { metadata: ObjectName }): void {
    const body = { ...content, apiVersion: kind.apiVersion, kind: kind.kind };
    this.#request(kind, content.metadata, { method: "POST", body });
  }

  delete(kind: Kind, { metadata }: KubeObject, gracePeriodSeconds?: number): void {
    const body = { preconditions: { uid: metadata.uid }, gracePeriodSeconds };
    this.#request(kind, metadata, { method: "DELETE", body });
  }

  setMetadata(kind: Kind, { metadata }: KubeObject, fields: object): void {
    const body = { metadata: { ...fields, resourceVersion: metadata.resourceVersion } };
    this.#request(kind, metadata, { method: "PATCH", patch: "merge", body });
  }

  /** Writes the fields if any differs. An absent field counts as 0, since the API server leaves out most zeros. */
  setStatus(kind: Kind, { metadata, status }: KubeObject & { status?: object }, fields: object): void {
    const stored: Record<string, unknown> = { ...status };
    if (Object.entries(fields).every(([key, value]) => equal(stored[key] ?? 0, value ?? 0))) return;
    const body = { metadata: { resourceVersion: metadata.resourceVersion }, status: fields };
    this.#request(kind, metadata, { method: "PATCH", patch: "merge", subresource: "status", body });
  }

  /** Builds a condition, which keeps the time of the stored one if its status is the same. */
  condition(
    stored: readonly StatusCondition[] | undefined,
    type: string,
    holds: boolean,
    reason?: string,
  ): StatusCondition {
    const status = holds ? "True" : "False";
    const same = stored?.find((old) => old.type === type && old.status === status);
    return { type, status, reason, lastTransitionTime: same?.lastTransitionTime ?? this.timestamp };
  }

  /** Whether so many seconds have passed since a time. If not, it asks for another look when they have. */
  hasElapsed(seconds: number, since: string): boolean {
    const deadline = Date.parse(since) + seconds * 1000;
    if (deadline > this.now) this.nextAt = Math.min(this.nextAt, deadline);
    return deadline <= this.now;
  }

  #request(kind: Kind, name: ObjectName, request: ObjectRequest): void {
    this.writes.push((client) => client.request(kind, name, { ...request, query: { fieldManager: "local-node" } }));
  }
}

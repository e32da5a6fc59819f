import { compareRequests, formatRequestId, type StoredRequest } from "../../core/checkpoint/permit-requests.ts";
import type { PermitHolder } from "../../kube/client/permit-lease.ts";

/** The stored requests of one pool, in the order in which they are served. Those of its holders are among them. */
export class PermitQueue {
  readonly #ordered: StoredRequest[] = [];
  readonly #byId: Map<string, StoredRequest> = new Map();

  get ordered(): readonly StoredRequest[] {
    return this.#ordered;
  }

  get(id: string): StoredRequest | undefined {
    return this.#byId.get(id);
  }

  add(request: StoredRequest): void {
    this.remove(request);
    this.#byId.set(idOf(request), request);
    this.#ordered.splice(this.countAhead(request), 0, request);
  }

  remove(request: StoredRequest): void {
    const known = this.#byId.get(idOf(request));
    if (known && this.#byId.delete(idOf(known))) this.#ordered.splice(this.countAhead(known), 1);
  }

  /** How many requests come before this one. */
  countAhead(request: StoredRequest): number {
    let [low, high] = [0, this.#ordered.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (compareRequests(this.#ordered[middle] as StoredRequest, request) < 0) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}

export function idOf({ object, runId }: Pick<StoredRequest, "object" | "runId">): string {
  return formatRequestId(object.uid, runId);
}

export function holderIdOf({ uid, runId }: PermitHolder): string {
  return formatRequestId(uid, runId);
}

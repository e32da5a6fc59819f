import type { WatchEvent } from "../../src/kube/cache/list-watch.ts";
import type { Client } from "../../src/kube/client/client.ts";
import { PERMIT_LEASES, readHolders, readPoolName } from "../../src/kube/client/permit-lease.ts";
import { statusOf } from "../../src/core/step/observe.ts";
import type { Checkpoint } from "../../src/core/checkpoint/checkpoint.ts";
import type { KubeObject } from "../../src/resource/object.ts";

/** Counts the objects whose stored checkpoints hold a permit. One watch sees all their writes in the server's order. */
export class StoredHolders {
  most: number = 0;
  readonly #permit: string;
  readonly #uids: Set<string> = new Set();

  constructor(permit: string) {
    this.#permit = permit;
  }

  take(event: WatchEvent): void {
    if (event.type === "listing") this.#uids.clear();
    else if (event.type === "listed") for (const object of event.objects) this.#update(object);
    else if (event.type === "changed") this.#update(event.object);
    else if (event.type === "deleted") this.#uids.delete(event.object.metadata.uid);
    this.most = Math.max(this.most, this.#uids.size);
  }

  #update(object: KubeObject): void {
    const { tasks = {} } = (statusOf(object).machine ?? {}) as Partial<Checkpoint>;
    const holds = Object.values(tasks).some(({ done, permit }) => done && permit?.name === this.#permit);
    if (holds) this.#uids.add(object.metadata.uid);
    else this.#uids.delete(object.metadata.uid);
  }
}

/** The Leases of permits that list a holder, or that have a key and so should be gone with their last holder. */
export async function listUsedLeases(client: Client): Promise<string[]> {
  return (await client.list(PERMIT_LEASES))
    .filter((lease) => readHolders(lease).length > 0 || readPoolName(lease).key !== undefined)
    .map(({ metadata }) => metadata.name);
}

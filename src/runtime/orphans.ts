import { explain } from "../kube/errors.ts";
import { isUnreferenced } from "../kube/ownership.ts";
import { backoff, sleep } from "../kube/time.ts";
import { keyOf, type ObjectName } from "../resource/object.ts";
import type { Stage } from "./services.ts";

// The garbage collector knows nothing of a child whose owner is in another namespace, so the runtime removes it.

/** Removes the children of owners that went while no controller was running. */
export async function sweepOrphans(stage: Stage): Promise<void> {
  const children = stage.dependents.owned.flatMap(({ objects }) => objects.list()).filter(isUnreferenced);
  for (const child of children) {
    const owner = stage.dependents.ownerOf(child);
    if (owner) await removeOrphansOf(stage, owner);
  }
}

/** Removes such children of one owner, if it is really gone. Keeps trying until shutdown, and never rejects. */
export async function removeOrphansOf(stage: Stage, owner: ObjectName): Promise<void> {
  const { controller, dependents, primaries, store, notices, environment, stopped: signal } = stage;
  for (let failures = 1; !signal.aborted; failures++) {
    const orphans = dependents.owned.flatMap(({ objects }) => objects.indexed(keyOf(owner))).filter(isUnreferenced);
    if (orphans.length === 0 || primaries.objects.get(owner)) return;
    try {
      // An owner can be missing from the cache because it does not match, or because the watch is behind.
      if (await store.client.get(controller.resource, owner, signal)) return;
      for (const orphan of orphans) await store.delete(orphan, orphan.metadata, { signal });
      return;
    } catch (error) {
      if (signal.aborted) return;
      notices.trouble(
        `orphans ${controller.name}`,
        `Cannot remove the children of ${controller.resource.kind} ${keyOf(owner)}: ${explain(error)}`,
      );
      await sleep(environment.clock, backoff(failures, environment.timing.retry, environment.random), signal).catch(
        () => {},
      );
    }
  }
}

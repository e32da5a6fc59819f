import { controllerOf, isUnreferenced, UNMARKED } from "../kube/ownership.ts";
import { type KubeObject, keyOf, type ObjectName } from "../resource/object.ts";
import { persevere } from "./persevere.ts";
import type { Stage } from "./services.ts";

// The garbage collector knows nothing of a child whose owner is in another namespace, so the runtime stands in for it.

/** Removes the children of owners that went while no controller was running. */
export async function sweepOrphans(stage: Stage): Promise<void> {
  const children = stage.dependents.owned.flatMap(({ objects }) => objects.list()).filter(isUnreferenced);
  for (const child of children) {
    const owner = stage.dependents.ownerOf(child);
    if (owner && (stage.scope.namespaces?.includes(owner.namespace ?? "") ?? true)) await removeOrphansOf(stage, owner);
  }
}

/** Removes such children of one owner, if it is really gone. */
export function removeOrphansOf(stage: Stage, owner: ObjectName): Promise<void> {
  const { controller, primaries, store, stopped: signal } = stage;
  return forChildrenOf(stage, owner, async (children) => {
    // An owner can be missing from the cache because it does not match, or because the watch is behind.
    if (primaries.objects.get(owner) ?? (await store.client.get(controller.resource, owner, signal))) return;
    for (const child of children) await store.delete(child, child.metadata, { signal });
  });
}

/** Lets such children outlive their owner, as `kubectl delete --cascade=orphan` asks. */
export function disown(stage: Stage, owner: ObjectName): Promise<void> {
  const request = { method: "PATCH", patch: "merge", body: { metadata: UNMARKED } } as const;
  return forChildrenOf(stage, owner, async (children) => {
    for (const child of children) await stage.store.write(child, child.metadata, request, { signal: stage.stopped });
  });
}

function forChildrenOf(
  stage: Stage,
  owner: ObjectName,
  action: (children: KubeObject[]) => Promise<void>,
): Promise<void> {
  const { controller, dependents } = stage;
  const failure = `Cannot see to the children of ${controller.resource.kind} ${keyOf(owner)}`;
  return persevere(stage, stage.stopped, `orphans ${controller.name}`, failure, async () => {
    const children = dependents.owned
      .flatMap(({ objects }) => objects.indexed(keyOf(owner)))
      .filter((child) => isUnreferenced(child) && !controllerOf(child));
    if (children.length > 0) await action(children);
  });
}

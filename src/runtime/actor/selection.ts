import { isDeepStrictEqual } from "node:util";
import type { CompiledController } from "../../core/controller.ts";
import { observe, statusOf } from "../../core/step/observe.ts";
import type { Problem } from "../../core/status/status.ts";
import type { CacheSpec } from "../../kube/cache/cache.ts";
import {
  findCheckpointWriter,
  findManagers,
  isKubactorManager,
  type ManagedFields,
  toFieldManager,
} from "../../kube/apply/managed-fields.ts";
import type { KubeObject } from "../../resource/object.ts";
import { combineSelectors } from "../../resource/selector.ts";
import { toCacheSpec } from "../dependents/cache-spec.ts";
import { type Scope, createShardFilters } from "../scope.ts";
import type { RuntimeContext } from "../context.ts";

// This file decides which objects of its kind a controller has an actor for, and who serves one that stops matching.

export function isNarrowed({ options }: CompiledController): boolean {
  return options.selector !== undefined || options.filter !== undefined;
}

/** The cache of the controller's own kind holds the objects that match, and those that the controller served before. */
export function buildPrimaryCacheSpec(
  controller: CompiledController,
  { dedupLog, scope }: Pick<RuntimeContext, "dedupLog" | "scope">,
): CacheSpec & Pick<Scope, "namespaces"> {
  const { resource, options, chart, finalizer } = controller;
  const { trim, ...spec } = toCacheSpec(resource, { metadataOnly: options.metadataOnly, trim: options.trim }, dedupLog);
  // An object may stop matching while no controller runs. If it has our finalizer or our status it must still be found,
  // so such a controller watches all objects, and applies its selector itself.
  const keepsStatus = (options.checkpoint ?? "status") === "status" && !options.cleanUpUnmatched;
  const findsUnmatched = chart.handlesDeletion || keepsStatus;
  const isKept = (object: KubeObject, managedFields?: ManagedFields): boolean =>
    object.metadata.finalizers?.includes(finalizer) === true ||
    (keepsStatus && findCheckpointWriter(managedFields) === toFieldManager(controller.name)) ||
    // A fingerprint plays no part in matching, so an empty one is given to save computing it.
    observe(controller, object, "").matches;
  return {
    ...spec,
    namespaces: scope.namespaces,
    selector: combineSelectors(scope.selector, findsUnmatched ? undefined : options.selector),
    share: createShardFilters(scope.shard).resource,
    filter: options.filter || (options.selector && findsUnmatched) ? isKept : undefined,
    trim: trim && ((object) => Object.assign({}, trim(object), { status: statusOf(object) })),
  };
}

/**
 * Returns a result if another controller has served the object since we did. The object must have all its managed fields.
 * `ownCheckpoint` was stored when we stopped serving it. A change of that reveals a successor with the same name as ours.
 * If the successor uses the same finalizer as we do and no other, we must leave that finalizer in place.
 */
export function findSuccessor(
  controller: CompiledController,
  fresh: KubeObject,
  ownCheckpoint: unknown,
): { sharesFinalizer: boolean } | undefined {
  const { managedFields, finalizers = [] } = fresh.metadata;
  const writer = findCheckpointWriter(managedFields);
  const isReplaced = ownCheckpoint !== undefined && !isDeepStrictEqual(statusOf(fresh).machine, ownCheckpoint);
  // The server keeps no managed fields for an object that was created with none.
  const isController = writer === undefined ? statusOf(fresh).machine !== undefined : isKubactorManager(writer);
  if (
    !isController ||
    ((writer ?? toFieldManager(controller.name)) === toFieldManager(controller.name) && !isReplaced)
  ) {
    return undefined;
  }
  const theirs = finalizers.filter(
    (name) =>
      writer === undefined ||
      findManagers(managedFields, "f:metadata", "f:finalizers", `v:${JSON.stringify(name)}`).includes(writer),
  );
  return { sharesFinalizer: theirs.join() === controller.finalizer };
}

export function describeNotServed({ name, chart }: CompiledController): Problem {
  const deletion = chart.handlesDeletion ? " Nothing has been cleaned up: that happens when it is deleted." : "";
  return {
    reason: "NotServed",
    message: `It no longer matches the selector or filter of the controller ${name}. Make it match again, or give it to another controller.${deletion}`,
  };
}

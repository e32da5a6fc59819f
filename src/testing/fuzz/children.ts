import { DEPENDENTS_CHANGED, listAllTasks } from "../../core/chart/chart.ts";
import { handles } from "../../core/chart/state-nodes.ts";
import type { CompiledController } from "../../core/controller.ts";
import { findManagers, isOurApply } from "../../kube/apply/managed-fields.ts";
import { CONTROLLER_LABEL, isKept } from "../../kube/apply/ownership.ts";
import { isRecord, type KubeObject, keyOf, sameKind } from "../../resource/object.ts";
import { COUNTED_ID } from "../harness/determinism.ts";

/** These kinds run once, so a controller need not put one back. */
const RUN_ONCE = ["Job", "Pod"];

/** Names an object as an end state does. */
export function toStateKey({ kind, metadata }: KubeObject): string {
  return `${kind} ${keyOf(metadata)}`;
}

/** Reduces a key of an end state to what it shares with that of the same object in another run. */
export function withoutIds(key: string): string {
  return key
    .replace(COUNTED_ID, "<id>")
    .replace(/<uid of [^>]*>/g, "<id>")
    .replace(/ #\d+$/, "");
}

/** Whether a controller has made the object for a resource, and means it to go with that resource. */
export function isChild(object: KubeObject, controllers: readonly CompiledController[]): boolean {
  const { labels, ownerReferences = [] } = object.metadata;
  const isOwned = ownerReferences.some((owner) => controllers.some(({ resource }) => sameKind(resource, owner)));
  return (isOwned || labels?.[CONTROLLER_LABEL] !== undefined) && !isKept(object.metadata);
}

/** Finds the controller that has made a child, if that has the child's kind in `owns`, and that entry. */
export function findOwning(
  child: KubeObject,
  controllers: readonly CompiledController[],
): { controller: CompiledController; entry: object } | undefined {
  const controller = controllers.find(({ name }) => name === child.metadata.labels?.[CONTROLLER_LABEL]);
  const entry = controller?.options.owns?.find((owned) =>
    sameKind("resource" in owned ? owned.resource : owned, child),
  );
  return controller && entry && { controller, entry };
}

/**
 * Whether a child that someone changes or deletes must be put right. That is not asked of a controller that limits which
 * changes it sees, or that watches the kind only because a `Resource.child` waits for it.
 */
export function mustBeRepaired(child: KubeObject, controllers: readonly CompiledController[]): boolean {
  const owning = findOwning(child, controllers);
  if (!owning || RUN_ONCE.includes(child.kind)) return false;
  const { entry, controller } = owning;
  if ("resource" in entry && Object.keys(entry).length > 1) return false;
  const isAwaited = listAllTasks(controller.chart).some(
    ({ work }) => work.type === "promise" && work.child && sameKind(work.child.kind, child),
  );
  return !isAwaited || [...controller.chart.nodes.values()].some((node) => handles(node, DEPENDENTS_CHANGED));
}

/** Lists patches that each spoil one field which a controller has applied. None needs a text that is not there already. */
export function listTamperings(child: KubeObject): Record<string, unknown>[] {
  const applies = child.metadata.managedFields?.filter(isOurApply);
  const isApplied = (...path: string[]): boolean => findManagers(applies, ...path.map((key) => `f:${key}`)).length > 0;
  const { data, spec } = child as { data?: unknown; spec?: { replicas?: unknown } };
  const keys = Object.keys(isRecord(data) ? data : {}).filter((key) => isApplied("data", key));
  const labels = Object.keys(child.metadata.labels ?? {}).filter(
    (key) => key !== CONTROLLER_LABEL && isApplied("metadata", "labels", key),
  );
  return [
    ...keys.map((key) => ({ data: { [key]: null } })),
    ...labels.map((key) => ({ metadata: { labels: { [key]: null } } })),
    ...(typeof spec?.replicas === "number" && isApplied("spec", "replicas")
      ? [{ spec: { replicas: spec.replicas + 1 } }]
      : []),
  ];
}

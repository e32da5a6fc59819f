import type { StateValue } from "xstate";
import type { CompiledController } from "../../../core/controller.ts";
import { formatStateValue, listLeafPaths, type ChartNode, pathOf } from "../../../core/chart/state-nodes.ts";
import { statusOf } from "../../../core/step/observe.ts";
import { type Condition, isRecord, type Kind, type KubeObject, sameKind } from "../../../resource/object.ts";
import type { Harness } from "../harness.ts";

export type RunningControllers = Pick<Harness, "controllers" | "process">;

/**
 * Returns a function that tells whether an object is in the state with this key, path or phase. Throws if there is no
 * such state.
 */
export function createStateMatcher(
  harness: RunningControllers,
  kind: Kind,
  wanted: string,
): (object: KubeObject) => boolean {
  const nodes = listStateNodes(harness.controllers, kind);
  const paths = nodes.filter((node) => [node.key, pathOf(node), node.meta?.phase].includes(wanted)).map(pathOf);
  if (paths.length === 0) {
    const states =
      nodes.length > 0
        ? `Its states are: ${nodes.map(pathOf).join(", ")}.`
        : "It has no controller, so give a function.";
    throw new Error(`${kind.kind} has no state "${wanted}". ${states}`);
  }
  return (object) =>
    listLeafPaths(findState(harness, object)).some((leaf) => paths.some((path) => `${leaf}.`.startsWith(`${path}.`)));
}

/** Describes, for an error message, the state that an object is in and what its status says is wrong. */
export function describeObjectState(harness: RunningControllers, object: KubeObject | undefined): string {
  if (!object) return "It does not exist.";
  const { deletionTimestamp, finalizers = [] } = object.metadata;
  const state = formatStateValue(findState(harness, object));
  const conditions = (statusOf(object).conditions ?? []) as Condition[];
  const messages = new Set(conditions.flatMap(({ message }) => (message ? `Its status says: ${message}` : [])));
  const deletion = deletionTimestamp && `Its deletion waits for ${finalizers.join(", ") || "its grace period"}.`;
  return [state ? `It is in ${state}.` : "It exists.", deletion, ...messages].filter(Boolean).join(" ");
}

function listStateNodes(controllers: readonly CompiledController[], kind: Kind): ChartNode[] {
  return controllers
    .filter(({ resource }) => sameKind(resource, kind))
    .flatMap(({ chart }) => [...chart.nodes.values()].filter(({ parent }) => parent));
}

function findState({ process }: RunningControllers, object: KubeObject): StateValue | undefined {
  const { machine } = statusOf(object);
  return process?.states.get(object.metadata.uid) ?? (isRecord(machine) ? (machine.state as StateValue) : undefined);
}

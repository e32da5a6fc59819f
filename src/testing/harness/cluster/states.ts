import type { StateValue } from "xstate";
import { formatChildIds, groupByState } from "../../../analysis/describe/child-groups.ts";
import { listCharts } from "../../../core/chart/chart.ts";
import { PATH_SEPARATOR } from "../../../core/chart/child-actions.ts";
import type { MachineState } from "../../../core/checkpoint/checkpoint.ts";
import { qualify } from "../../../core/checkpoint/machine-tree.ts";
import type { CompiledController } from "../../../core/controller.ts";
import { listOutlinedChildren, type OutlinedChild } from "../../../core/outline/child-machines.ts";
import { formatStateValue, listLeafPaths, type ChartNode, pathOf } from "../../../core/chart/state-nodes.ts";
import { statusOf } from "../../../core/step/observe.ts";
import { type Condition, isRecord, type Kind, type KubeObject, sameKind } from "../../../resource/object.ts";
import type { Harness } from "../harness.ts";

export type RunningControllers = Pick<Harness, "controllers" | "process" | "recorder">;

/** A state of the controller's own machine or, if `names` is not empty, of a child machine. */
interface NamedState {
  names: readonly string[];
  node: ChartNode;
}

/**
 * Returns a function that tells whether an object is in the state with this key, path or phase. Throws if there is no
 * such state. A name that the controller's own machine lacks is looked for in all child machines. `backup>Copying` looks
 * only in those with the id or the name `backup`.
 */
export function createStateMatcher(
  harness: RunningControllers,
  kind: Kind,
  wanted: string,
): (object: KubeObject) => boolean {
  const states = listStates(harness.controllers, kind);
  const isNamed = (node: ChartNode, name: string): boolean => [node.key, pathOf(node), node.meta?.phase].includes(name);
  const own = states.filter(({ names, node }) => names.length === 0 && isNamed(node, wanted));
  if (own.length > 0) {
    return (object) => own.some(({ node }) => isActive(node, listLeafPaths(findState(harness, object))));
  }

  const parts = wanted.split(PATH_SEPARATOR);
  const name = parts.pop() as string;
  const inChildren = states.filter(({ names, node }) => names.length > 0 && isNamed(node, name));
  if (inChildren.length === 0) {
    const known =
      states.length > 0
        ? `Its states are: ${states.map(({ names, node }) => qualify(names, pathOf(node))).join(", ")}.`
        : "It has no controller, so give a function.";
    throw new Error(`${kind.kind} has no state "${wanted}". ${known}`);
  }
  const isChosen = ({ path, names }: OutlinedChild): boolean =>
    parts.length === 0 ||
    (parts.length === path.length && parts.every((part, index) => part === path[index] || part === names[index]));
  // A child that has failed or been stopped is no longer in the state that it had.
  const isIn = ({ names, leaves, machine }: OutlinedChild, state: NamedState): boolean =>
    qualify(names, "") === qualify(state.names, "") &&
    isActive(state.node, leaves) &&
    (!machine.done || state.node.type === "final");
  return (object) =>
    listChildren(harness, object).some((child) => isChosen(child) && inChildren.some((state) => isIn(child, state)));
}

/** Describes, for an error message, the state that an object is in and what its status says is wrong. */
export function describeObjectState(harness: RunningControllers, object: KubeObject | undefined): string {
  if (!object) return "It does not exist.";
  const { deletionTimestamp, finalizers = [] } = object.metadata;
  const state = formatStateValue(findState(harness, object));
  const conditions = (statusOf(object).conditions ?? []) as Condition[];
  const messages = new Set(conditions.flatMap(({ message }) => (message ? `Its status says: ${message}` : [])));
  const deletion = deletionTimestamp && `Its deletion waits for ${finalizers.join(", ") || "its grace period"}.`;
  const children = groupByState(listChildren(harness, object)).map(
    (group) => `${formatChildIds(group)} ${group[0].machine.done ? "ended " : ""}in ${group[0].leaves.join(", ")}`,
  );
  const machines = children.length > 0 && `Its child machines: ${children.join("; ")}.`;
  return [state ? `It is in ${state}.` : "It exists.", machines, deletion, ...messages].filter(Boolean).join(" ");
}

function listStates(controllers: readonly CompiledController[], kind: Kind): NamedState[] {
  return controllers
    .flatMap(({ resource, chart }) => (sameKind(resource, kind) ? listCharts(chart) : []))
    .flatMap(({ chart, names }) => [...chart.nodes.values()].flatMap((node) => (node.parent ? { names, node } : [])));
}

function isActive(node: ChartNode, leaves: readonly string[]): boolean {
  return leaves.some((leaf) => `${leaf}.`.startsWith(`${pathOf(node)}.`));
}

function listChildren({ process, recorder }: RunningControllers, object: KubeObject): OutlinedChild[] {
  const { uid } = object.metadata;
  const stored = (statusOf(object).machine as Partial<MachineState> | undefined)?.children;
  return listOutlinedChildren(undefined, process?.states.has(uid) ? recorder.children.get(uid) : stored);
}

function findState({ process }: RunningControllers, object: KubeObject): StateValue | undefined {
  const { machine } = statusOf(object);
  return process?.states.get(object.metadata.uid) ?? (isRecord(machine) ? (machine.state as StateValue) : undefined);
}

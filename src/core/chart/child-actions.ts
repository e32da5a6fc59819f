import { shorten } from "../../resource/errors.ts";
import type { Chart } from "./chart.ts";

// This file has the rules for `spawnChild`, `stopChild` and `sendTo`. They are checked when the controller is defined,
// and again when they run, because `enqueueActions` and functions hide them until then. A fault completes "State X …".

/** XState's name for the target of `sendParent`. */
export const PARENT = "#_parent";

/** Stands between the ids of nested child machines when they are written as text, so no id may contain it. */
export const PATH_SEPARATOR = ">";

export const NO_PARENT = "uses sendParent, but the controller's own machine has no parent";

const LONGEST_ID = 253;

/** The members that XState puts on the function of one of these actions. */
interface ChildAction {
  type?: string;
  src?: unknown;
  id?: unknown;
  systemId?: unknown;
  to?: unknown;
  actorRef?: unknown;
}

export function findChildActionFault(chart: Chart, action: unknown, isChild: boolean): string | undefined {
  const { type, to, actorRef, id } = (action ?? {}) as ChildAction;
  if (type === "xstate.spawnChild") {
    return findSpawnFault(chart, action as ChildAction) ?? (typeof id === "string" ? findChildIdFault(id) : undefined);
  }
  const target = type === "xstate.sendTo" ? to : type === "xstate.stopChild" ? actorRef : undefined;
  if (target === PARENT) return isChild ? undefined : NO_PARENT;
  if (typeof target !== "string" || target === "#_internal") return undefined;
  const name = type === "xstate.sendTo" ? "sendTo or forwardTo" : "stopChild";
  if ([...chart.tasks.values()].some(({ actorId }) => actorId === target)) {
    return `uses ${name} on the task "${target}". Only a child machine takes events or can be stopped; a task ends with its state`;
  }
  return chart.childMachines.size > 0 ? undefined : `uses ${name} on "${target}", but no machine is among its actors`;
}

export function findSpawnFault(chart: Chart, { src, id, systemId }: ChildAction): string | undefined {
  if (typeof src !== "string" || !chart.childMachines.has(src)) {
    const what = typeof src === "string" ? `"${src}"` : "an actor with no name";
    return `uses spawnChild on ${what}. Only a machine that is named in setup({ actors }) survives a restart; invoke a task from a state instead`;
  }
  if (id === undefined) return `spawns "${src}" with no id, by which a checkpoint could refer to it. Give it one`;
  return systemId === undefined
    ? undefined
    : "gives an actor a systemId, which would not survive a restart. Use its id";
}

export function findChildIdFault(id: unknown): string | undefined {
  const isText = typeof id === "string" && id !== "" && id.length <= LONGEST_ID && id.isWellFormed();
  // XState keeps children in a plain object, and reads an id that begins with # as a special target.
  if (isText && !id.includes(PATH_SEPARATOR) && !id.startsWith("#") && !(id in Object.prototype)) return undefined;
  return `gives a child machine the id "${shorten(String(id), 80)}". An id is a text of up to ${LONGEST_ID} characters, with no "${PATH_SEPARATOR}" and no leading "#", and not a name that every object has, such as "constructor"`;
}

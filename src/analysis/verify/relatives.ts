import type { Chart } from "../../core/chart/chart.ts";
import { PARENT } from "../../core/chart/child-actions.ts";
import type { ChartNode } from "../../core/chart/state-nodes.ts";
import { listActions, type PlacedAction } from "./actions.ts";

// This file reads from a chart's actions which machines it starts, and what it sends to them and to its parent.

/** An action that may send an event to another machine. A member is undefined if only running the action would tell. */
export interface Sending {
  node: ChartNode;
  to: string | undefined;
  type: string | undefined;
  /** The event whose handler has the action. */
  cause: string | undefined;
}

/** How a child machine can end. */
export interface ChildOutlook {
  canFinish: boolean;
  /** It finishes with no pause and no guard, waiting only for its tasks. */
  finishesAtOnce: boolean;
  /** It finishes even if nobody sends anything and every task fails. */
  mustFinish: boolean;
  /** It finishes with no command and no change, if its own tasks and waits end. */
  finishesUnattended: boolean;
}

/** What the analysis of one chart knows about the machines above and below it. */
export interface Relatives {
  /** What the parent may send to it. Undefined for the controller's own machine. */
  fromParent: readonly Sending[] | undefined;
  fromChildren: readonly Sending[];
  /** By their names among `actors`. */
  children: ReadonlyMap<string, ChildOutlook>;
}

export const NO_RELATIVES: Relatives = { fromParent: undefined, fromChildren: [], children: new Map() };

/** `forwardTo` is a `sendTo` with this function as its event. If it were not recognised, any event would be assumed. */
const FORWARDING = /^\(\{\s*event\s*\}\)\s*=>\s*event$/;

export function listSendings(chart: Chart): Sending[] {
  return listActions(chart).flatMap(({ node, eventType: cause, body: { type, to, event } }): Sending[] => {
    if (type === "xstate.enqueueActions") return [{ node, to: undefined, type: undefined, cause }];
    if (type !== "xstate.sendTo") return [];
    const forwarded = cause && !cause.endsWith("*") && FORWARDING.test(String(typeof event === "function" && event));
    const sent = typeof event === "object" ? event.type : forwarded ? cause : undefined;
    return [{ node, to: typeof to === "string" ? to : undefined, type: sent, cause }];
  });
}

export function listSendingsToParent(chart: Chart): Sending[] {
  return listSendings(chart).filter(({ to }) => to === undefined || to === PARENT);
}

/** Lists what a chart may send to the children that run the machine named `src`. */
export function listSendingsToChild(chart: Chart, src: string): Sending[] {
  const ids = listChildIds(chart, src);
  // A child that is spawned with a computed id is not the one that a state invokes with a fixed id.
  const mayBeComputed = (to: string): boolean =>
    ids.includes(undefined) && to !== PARENT && !chart.invokedMachines.some(({ id }) => id === to);
  return listSendings(chart).filter(({ to }) => to === undefined || ids.includes(to) || mayBeComputed(to));
}

/** Lists the ids that a chart may give to its child machines, or to those of one `src`. A computed one is undefined. */
export function listChildIds(chart: Chart, src?: string): (string | undefined)[] {
  if (chart.childMachines.size === 0) return [];
  const isWanted = (other: unknown): boolean => src === undefined || other === src;
  const listSpawned = ({ body }: PlacedAction): (string | undefined)[] => {
    if (body.type === "xstate.enqueueActions") return [undefined];
    if (body.type !== "xstate.spawnChild" || !isWanted(body.src)) return [];
    return [typeof body.id === "string" ? body.id : undefined];
  };
  return [
    ...chart.invokedMachines.flatMap((invoked) => (isWanted(invoked.src) ? invoked.id : [])),
    ...listActions(chart).flatMap(listSpawned),
  ];
}

export function maySend(sendings: readonly Sending[], event: string): boolean {
  return sendings.some(({ type }) => type === undefined || type === event);
}

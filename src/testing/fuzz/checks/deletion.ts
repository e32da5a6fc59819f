import { ApiError } from "../../../kube/errors.ts";
import { isKubactorManager } from "../../../kube/apply/managed-fields.ts";
import { isKept } from "../../../kube/apply/ownership.ts";
import { PERMIT_LABEL } from "../../../kube/client/permit-lease.ts";
import type { KubeObject } from "../../../resource/object.ts";
import { captureEndState, type Difference, type EndState, findDifferences } from "../../explore/end-state.ts";
import { toStateKey } from "../children.ts";
import type { CheckFailure } from "../failure.ts";
import type { Life } from "../life.ts";
import { isAllowed, reportDifferences, reportStuck, withoutVolatile } from "./objections.ts";

/** What there is before a scenario begins. */
export interface Baseline {
  keys: Set<string>;
  outside: EndState;
}

/** A deletion gets over a year, unless it keeps setting timers. Then it gets `FAST_POLLING` more. */
const PATIENCE = { within: 400 * 86_400_000, timers: 40 } as const;
const FAST_POLLING = { within: 600_000, timers: 700 } as const;
const ADVICE =
  'If it may wait there, say why in the state\'s meta: { waive: { "deletion-can-wait": "…" } }, or accept it with allow.';

export function captureBaseline(life: Life): Baseline {
  return { keys: new Set(life.server.objects().map(toStateKey)), outside: captureOutside(life) };
}

/** Deletes the objects, and checks that they go and leave nothing behind, unless their charts say why they may wait. */
export async function checkDeletion(life: Life, baseline: Baseline): Promise<CheckFailure[]> {
  for (const object of life.listResources().reverse()) if (!(await deleteUnlessRefused(life, object))) return [];
  const listWaiting = (): KubeObject[] => life.server.objects().filter(({ metadata }) => metadata.deletionTimestamp);
  const isClean = (): boolean => {
    if (listWaiting().length > 0) return false;
    const left = findLeftovers(life, baseline);
    return left.length === 0 || isAllowed(life, "deletion", left);
  };
  if (await life.wait(PATIENCE, isClean)) return [];
  if (listWaiting().some((object) => mayWait(life, object))) return [];
  const deadlines = (): string[] =>
    listWaiting().flatMap((object) => life.findActor(object)?.timers.flatMap(({ at, cron }) => (cron ? [] : at)) ?? []);
  const before = deadlines();
  if (await life.wait(FAST_POLLING, isClean)) return [];
  const waiting = listWaiting();
  if (waiting.length === 0) {
    return reportDifferences(life, "deletion", "A deletion leaves something behind", findLeftovers(life, baseline));
  }
  // Other timers have used up the wait before a long one, such as a period of retention, was due.
  const hasLongTimer = before.some((at) => deadlines().includes(at) && Date.parse(at) - life.now() > 0);
  const isFailing = waiting.some((object) => life.findActor(object)?.failure !== undefined);
  if ((hasLongTimer && !isFailing) || waiting.some((object) => mayWait(life, object))) return [];
  return waiting.flatMap((object) =>
    life.findActor(object) ? reportStuck(life, "deletion", object, "is never deleted", ADVICE) : [],
  );
}

/** Resolves to false if a deletion rule protects the object. */
async function deleteUnlessRefused(life: Life, object: KubeObject): Promise<boolean> {
  if (object.metadata.deletionTimestamp || !life.objects.get(object, object.metadata)) return true;
  try {
    await life.delete(object, object.metadata);
    return true;
  } catch (error) {
    if (error instanceof ApiError && !life.harness.hasFailed) return false;
    throw error;
  }
}

/** Whether the chart says why the deletion waits, or it waits for someone else's finalizer. */
function mayWait(life: Life, object: KubeObject): boolean {
  const actor = life.findActor(object);
  if (!actor) return false;
  const isTerminal = actor.tasks.some(({ terminal, error }) => terminal && !error?.startsWith("The input of "));
  const isReleased = !object.metadata.finalizers?.includes(actor.controller.finalizer);
  return (
    isReleased || isTerminal || actor.explainsStalledCleanUp || actor.waives("deletion-can-wait", "deletion-never-ends")
  );
}

/** Finds what the controllers have made, in the cluster and outside it, and is still there. */
function findLeftovers(life: Life, baseline: Baseline): Difference[] {
  const given = new Set(life.listCreated().map(({ object }) => toStateKey(object)));
  const objects = life.server.objects().flatMap((object): Difference[] => {
    const key = toStateKey(object);
    const isLeft = !baseline.keys.has(key) && !given.has(key) && isLeftByController(object);
    return isLeft ? [{ key, field: object.kind, text: `${key} still exists` }] : [];
  });
  return withoutVolatile(life, [...objects, ...findDifferences(captureOutside(life), baseline.outside)]);
}

/** An object that still has an owner belongs to one that `setUp` has made. */
function isLeftByController({ kind, metadata }: KubeObject): boolean {
  if (kind === "Event" || metadata.labels?.[PERMIT_LABEL] || metadata.ownerReferences?.length || isKept(metadata)) {
    return false;
  }
  return metadata.managedFields?.some(({ manager }) => isKubactorManager(manager)) ?? false;
}

function captureOutside({ outside, options }: Life): EndState {
  return captureEndState([], outside, options.volatile ?? []);
}

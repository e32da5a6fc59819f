import { observe } from "../../../core/step/observe.ts";
import type { KubeObject } from "../../../resource/object.ts";
import { type Difference, findDifferences } from "../../explore/end-state.ts";
import { toStateKey } from "../children.ts";
import type { CheckFailure } from "../failure.ts";
import type { Life } from "../life.ts";
import { captureChildren, type NewObjects, type Reference } from "./new-objects.ts";
import { isAllowed, reportDifferences, reportStuck, withoutVolatile } from "./objections.ts";
import { SETTLING } from "./quiet.ts";

/** What `kube.apply` says if two objects want a child of one name. Which of them gets it depends on who came first. */
const NAME_IS_TAKEN = /so it is left alone\. Choose another name/;

/**
 * Checks that the objects have the children of new objects with the same specs, and are ready if those are. Resolves to
 * undefined if they cannot be compared, as when one is suspended.
 */
export async function checkChildren(life: Life, newObjects: NewObjects): Promise<CheckFailure[] | undefined> {
  if (!isComparable(life)) return undefined;
  const drafts = life.listLastDrafts();
  const reference = await newObjects.find(drafts);
  if (!reference) return undefined;
  const listUnready = (): KubeObject[] => life.listResources().filter((object) => !life.findActor(object)?.isReady);
  let unstable: string[] = [];
  const compare = (): Difference[] => {
    const found = withoutVolatile(life, findDifferences(captureChildren(life), reference.children));
    return life.ownWork.withoutItsEffects(found).filter(({ field }) => !unstable.includes(field));
  };
  if (listUnready().length === 0 && compare().length > 0) unstable = await newObjects.findUnstableFields(drafts);
  const isGood = (): boolean => {
    if (listUnready().length > 0) return false;
    const found = compare();
    return found.length === 0 || isAllowed(life, "children", found);
  };

  // A controller may put things right only at its next poll.
  if (await life.wait(SETTLING, isGood)) return isInStatesOf(reference, life) ? [] : undefined;
  if (!isComparable(life)) return undefined;
  const unready = listUnready();
  if (unready.length > 0) return checkUnready(life, unready);
  if (!isInStatesOf(reference, life)) return undefined;
  unstable = await newObjects.findUnstableFields(drafts);
  return reportDifferences(
    life,
    "children",
    "The children differ from those of new objects with the same specs",
    compare(),
  );
}

function isComparable(life: Life): boolean {
  const resources = life.listResources();
  const isOrdinary = (object: KubeObject): boolean => {
    const actor = life.findActor(object);
    if (!actor || actor.waives("dead-end", "never-takes-change")) return false;
    const { matches, deleting, invalid } = observe(actor.controller, object);
    return matches && !deleting && !invalid && !actor.tasks.some(({ error = "" }) => NAME_IS_TAKEN.test(error));
  };
  return resources.length > 0 && resources.every(isOrdinary) && !life.ownWork.hasChangedContext;
}

/** A command or a timer may have led to another state that is ready too, with other children. */
function isInStatesOf({ states }: Reference, life: Life): boolean {
  return life.listResources().every((object) => life.findActor(object)?.state === states.get(toStateKey(object)));
}

/** One object that waits for a reason may keep the others waiting too. */
function checkUnready(life: Life, unready: readonly KubeObject[]): CheckFailure[] | undefined {
  if (life.ownWork.isUnderWay || life.isDamaged || unready.some((object) => hasReasonToWait(life, object))) {
    return undefined;
  }
  const advice =
    'If that is intended, tag the state "stalled" and have it take "resource.changed", or accept it with allow.';
  return unready.flatMap((object) =>
    reportStuck(life, "children", object, "never becomes ready, though a new object with its spec does", advice),
  );
}

function hasReasonToWait(life: Life, object: KubeObject): boolean {
  const actor = life.findActor(object);
  if (!actor) return true;
  if (actor.failure !== undefined) return false;
  const hasTakenSpec = actor.checkpoint.observed === observe(actor.controller, object).fingerprint;
  return (
    actor.awaitsPermit || actor.commands.length > 0 || actor.timers.length > 0 || (actor.isStalled && hasTakenSpec)
  );
}

import type { KubeObject } from "../../../resource/object.ts";
import { type Difference, formatDifferences, toFieldPattern } from "../../explore/end-state.ts";
import { describeObjectState } from "../../harness/cluster/states.ts";
import { CheckFailure } from "../failure.ts";
import type { Life } from "../life.ts";
import type { Objection } from "../options.ts";

type Check = Objection<unknown>["check"];

/** Leaves out the differences that the option `volatile` names: by their field, or by one that contains it. */
export function withoutVolatile({ options }: Life, differences: readonly Difference[]): Difference[] {
  const patterns = (options.volatile ?? []).flatMap((field) => [field, `${field}.*`]).map(toFieldPattern);
  return differences.filter(({ field }) => !patterns.some((pattern) => pattern.test(field)));
}

export function isAllowed(
  { options, objects, outside, faults }: Life,
  check: Check,
  differences: readonly Difference[],
): boolean {
  return options.allow?.({ ...objects, outside, faults, check, fields: listFields(differences) }) === true;
}

/** Makes one failure for each kind of object that is missing, left over or different, unless the author allows that. */
export function reportDifferences(
  life: Life,
  check: Check,
  heading: string,
  differences: readonly Difference[],
): CheckFailure[] {
  if (differences.length === 0 || isAllowed(life, check, differences)) return [];
  const classify = ({ key, field, text }: Difference): string => {
    const kind = key.split(" ")[0] as string;
    return field === kind ? text.replace(key, kind) : kind;
  };
  return [...new Set(differences.map(classify))].map((sort) => {
    const own = differences.filter((difference) => classify(difference) === sort);
    const fields = JSON.stringify(listFields(own)).replaceAll('","', '", "');
    const advice = `If that is intended, give the option volatile: ${fields}, or accept it with allow.`;
    const failure = new CheckFailure(`${heading}:\n${formatDifferences(own)}\n${advice}`, `${heading} ${sort}`);
    return life.harness.recorder.addTrace(failure) as CheckFailure;
  });
}

/** Makes the failure for an object that does not get on, unless the author allows that. */
export function reportStuck(
  life: Life,
  check: Check,
  object: KubeObject,
  problem: string,
  advice: string,
): CheckFailure[] {
  if (isAllowed(life, check, [])) return [];
  const message = `${life.describe(object)} ${problem}. ${describeObjectState(life.harness, object)}\n${advice}`;
  const failure = new CheckFailure(message, `${object.kind} ${problem} in ${life.findActor(object)?.state}`);
  return [life.harness.recorder.addTrace(failure) as CheckFailure];
}

function listFields(differences: readonly Difference[]): string[] {
  return [...new Set(differences.map(({ field }) => field))];
}

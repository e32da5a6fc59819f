import type { KubeObject, TaskArgs } from "kubactor";
import { notADuration, goDuration } from "./duration.ts";

/** If a resource has an annotation under both prefixes, the first one wins. */
const PREFIXES = ["ansible.sdk.operatorframework.io/", "ansible.operator-sdk/"];

function annotationOf({ metadata }: KubeObject, name: string): string | undefined {
  return PREFIXES.map((prefix) => metadata.annotations?.[prefix + name]).find((value) => value !== undefined);
}

/**
 * Returns the milliseconds between runs, where 0 means no periodic runs. If the annotation cannot be parsed, it returns
 * the error message instead.
 */
export function periodOf(resource: KubeObject, otherwise: number): number | string {
  const text = annotationOf(resource, "reconcile-period");
  if (text === undefined) return Math.max(0, otherwise);
  const period = goDuration(text);
  return period === undefined
    ? `Unable to parse reconcile period annotation: ${notADuration(text)}`
    : Math.max(0, period);
}

/** Reads an annotation that holds a whole number. Any other value is logged and ignored. */
export function countOf(
  { resource, log }: Pick<TaskArgs<KubeObject>, "resource" | "log">,
  name: "verbosity" | "max-runner-artifacts",
): number | undefined {
  const text = annotationOf(resource, name);
  if (text === undefined) return undefined;
  if (/^\+?\d{1,9}$/.test(text)) return Number(text);
  log.warn(`The annotation ${name} is ignored: ${JSON.stringify(text.slice(0, 40))} is not a whole number.`);
  return undefined;
}

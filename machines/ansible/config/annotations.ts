import type { KubeObject, TaskArgs } from "kubactor";
import { describeBadDuration, parseGoDuration } from "./duration.ts";

/** If a resource has an annotation under both prefixes, the first one wins. */
const PREFIXES = ["ansible.sdk.operatorframework.io/", "ansible.operator-sdk/"];

function readAnnotation({ metadata }: KubeObject, name: string): string | undefined {
  return PREFIXES.map((prefix) => metadata.annotations?.[prefix + name]).find((value) => value !== undefined);
}

/**
 * Returns the milliseconds between runs, where 0 means no periodic runs. If the annotation cannot be parsed, it returns
 * the error message instead.
 */
export function readReconcilePeriod(resource: KubeObject, otherwise: number): number | string {
  const text = readAnnotation(resource, "reconcile-period");
  if (text === undefined) return Math.max(0, otherwise);
  const period = parseGoDuration(text);
  return period === undefined
    ? `Unable to parse reconcile period annotation: ${describeBadDuration(text)}`
    : Math.max(0, period);
}

/** Reads an annotation that holds a whole number. Any other value is logged and ignored. */
export function readCountAnnotation(
  { resource, log }: Pick<TaskArgs<KubeObject>, "resource" | "log">,
  name: "verbosity" | "max-runner-artifacts",
): number | undefined {
  const text = readAnnotation(resource, name);
  if (text === undefined) return undefined;
  if (/^\+?\d{1,9}$/.test(text)) return Number(text);
  log.warn(`The annotation ${name} is ignored: ${JSON.stringify(text.slice(0, 40))} is not a whole number.`);
  return undefined;
}

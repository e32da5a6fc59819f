import { parseJson, stringifyJson } from "../../../resource/formats/json-text.ts";

/**
 * A set of paths into an object, in the form of `fieldsV1`. Each key is one step of a path, such as `f:spec`. A node is
 * itself in the set if it has no children, or has the child ".". The empty set is undefined.
 */
export interface FieldSet {
  [step: string]: FieldSet;
}

export type OptionalFieldSet = FieldSet | undefined;

export const LEAF: FieldSet = Object.freeze({});

export function isMember(fields: OptionalFieldSet): boolean {
  if (!fields) return false;
  for (const _ in fields) return "." in fields;
  return true;
}

/** Creates a node. It reuses and changes `children`, which is undefined if there are none. */
export function node(member: boolean, children: OptionalFieldSet): OptionalFieldSet {
  if (!children) return member ? LEAF : undefined;
  if (member) children["."] = LEAF;
  return children;
}

export function union(a: OptionalFieldSet, b: OptionalFieldSet): OptionalFieldSet {
  if (!a || !b || a === b) return a ?? b;
  let children: OptionalFieldSet;
  for (const step in a) if (step !== ".") (children ??= {})[step] = union(a[step], b[step]) as FieldSet;
  for (const step in b) if (step !== "." && !a[step]) (children ??= {})[step] = b[step] as FieldSet;
  return node(isMember(a) || isMember(b), children);
}

/** Returns `a` itself if the sets have nothing in common. */
export function difference(a: OptionalFieldSet, b: OptionalFieldSet): OptionalFieldSet {
  if (!a || !b) return a;
  let children: OptionalFieldSet;
  let same = !(isMember(a) && isMember(b));
  for (const step in a) {
    if (step === ".") continue;
    const left = difference(a[step], b[step]);
    if (left) (children ??= {})[step] = left;
    same &&= left === a[step];
  }
  return same ? a : node(isMember(a) && !isMember(b), children);
}

export function intersection(a: OptionalFieldSet, b: OptionalFieldSet): OptionalFieldSet {
  return difference(a, difference(a, b));
}

/** Removes the given steps, and everything under them. */
export function without(fields: OptionalFieldSet, steps: readonly string[]): OptionalFieldSet {
  if (!fields || !steps.some((step) => step in fields)) return fields;
  let children: OptionalFieldSet;
  for (const step in fields) {
    if (step !== "." && !steps.includes(step)) (children ??= {})[step] = fields[step] as FieldSet;
  }
  return node(isMember(fields), children);
}

/** Lists the paths, in the form that the real server's messages use. */
export function listPaths(fields: OptionalFieldSet, prefix: string = ""): string[] {
  const steps = Object.keys(fields ?? {}).filter((step) => step !== ".");
  const below = steps.sort().flatMap((step) => listPaths(fields?.[step], prefix + formatStep(step)));
  return isMember(fields) ? [prefix, ...below] : below;
}

export function formatStep(step: string): string {
  const text = step.slice(2);
  if (step.startsWith("f:")) return `.${text}`;
  if (step.startsWith("v:")) return `[=${text}]`;
  const keys = Object.entries(parseJson(text) as object).map(([key, value]) => `${key}=${stringifyJson(value)}`);
  return `[${keys.join(",")}]`;
}

/**
 * A set of paths into an object, in the form of `fieldsV1`. A node is itself in the set if it has no children, or has
 * the child ".". The empty set is undefined.
 */
export interface FieldSet {
  [step: string]: FieldSet;
}

export type Fields = FieldSet | undefined;

export const LEAF: FieldSet = Object.freeze({});

export function isMember(fields: Fields): boolean {
  if (!fields) return false;
  for (const _ in fields) return "." in fields;
  return true;
}

/** Takes over `children`, which is undefined if there are none. */
export function node(member: boolean, children: Fields): Fields {
  if (!children) return member ? LEAF : undefined;
  if (member) children["."] = LEAF;
  return children;
}

export function union(a: Fields, b: Fields): Fields {
  if (!a || !b || a === b) return a ?? b;
  let children: Fields;
  for (const step in a) if (step !== ".") (children ??= {})[step] = union(a[step], b[step]) as FieldSet;
  for (const step in b) if (step !== "." && !a[step]) (children ??= {})[step] = b[step] as FieldSet;
  return node(isMember(a) || isMember(b), children);
}

/** Returns `a` itself if the sets have nothing in common. */
export function difference(a: Fields, b: Fields): Fields {
  if (!a || !b) return a;
  let children: Fields;
  let same = !(isMember(a) && isMember(b));
  for (const step in a) {
    if (step === ".") continue;
    const left = difference(a[step], b[step]);
    if (left) (children ??= {})[step] = left;
    same &&= left === a[step];
  }
  return same ? a : node(isMember(a) && !isMember(b), children);
}

export function intersection(a: Fields, b: Fields): Fields {
  return difference(a, difference(a, b));
}

/** Without all that lies under the steps given. */
export function without(fields: Fields, steps: readonly string[]): Fields {
  if (!fields || !steps.some((step) => step in fields)) return fields;
  let children: Fields;
  for (const step in fields) {
    if (step !== "." && !steps.includes(step)) (children ??= {})[step] = fields[step] as FieldSet;
  }
  return node(isMember(fields), children);
}

/** The paths as the server's messages spell them. */
export function pathsOf(fields: Fields, prefix: string = ""): string[] {
  const steps = Object.keys(fields ?? {}).filter((step) => step !== ".");
  const below = steps.sort().flatMap((step) => pathsOf(fields?.[step], prefix + spell(step)));
  return isMember(fields) ? [prefix, ...below] : below;
}

export function spell(step: string): string {
  const text = step.slice(2);
  if (step.startsWith("f:")) return `.${text}`;
  if (step.startsWith("v:")) return `[=${text}]`;
  const keys = Object.entries(JSON.parse(text) as object).map(([key, value]) => `${key}=${JSON.stringify(value)}`);
  return `[${keys.join(",")}]`;
}

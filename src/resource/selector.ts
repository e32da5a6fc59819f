import type { LabelSelector } from "./object.ts";

type Requirement = NonNullable<LabelSelector["matchExpressions"]>[number];

const KEY = /^([a-z0-9][-a-z0-9.]*\/)?[A-Za-z0-9][-\w.]*$/;
const VALUE = /^[-\w.]*$/;

function requirementsOf({ matchLabels = {}, matchExpressions = [], ...unknown }: LabelSelector = {}): Requirement[] {
  // Ignoring a misplaced label would select everything.
  const [stray] = Object.keys(unknown);
  if (stray) throw new Error(`A selector has only matchLabels and matchExpressions, not "${stray}".`);
  const equalities = Object.entries(matchLabels).map(
    ([key, value]): Requirement => ({ key, operator: "In", values: [value] }),
  );
  return [...equalities, ...matchExpressions];
}

export function matchesSelector(selector: LabelSelector | undefined, labels: Record<string, string> = {}): boolean {
  return requirementsOf(selector).every(({ key, operator, values = [] }) => {
    const value = Object.hasOwn(labels, key) ? labels[key] : undefined;
    const holds =
      value !== undefined && (operator === "Exists" || operator === "DoesNotExist" || values.includes(value));
    return holds === (operator === "In" || operator === "Exists");
  });
}

/** The selector as a query parameter. Throws on a key or value that the server would read as more than itself. */
export function selectorText(selector: LabelSelector | undefined): string {
  const terms = requirementsOf(selector).map(({ key, operator, values = [] }) => {
    const bad = KEY.test(key) ? values.find((value) => !VALUE.test(value)) : key;
    if (bad !== undefined) {
      throw new Error(`${JSON.stringify(bad)} cannot be part of a label, so no selector can ask for it.`);
    }
    if (operator === "Exists") return key;
    if (operator === "DoesNotExist") return `!${key}`;
    if ((operator !== "In" && operator !== "NotIn") || values.length === 0) {
      throw new Error(
        `The selector on "${key}" needs the operator In or NotIn with values, or Exists or DoesNotExist.`,
      );
    }
    return `${key} ${operator.toLowerCase()} (${values.join(",")})`;
  });
  return terms.sort().join(",");
}

import type { LabelSelector } from "./object.ts";

type LabelRequirement = NonNullable<LabelSelector["matchExpressions"]>[number];

const KEY = /^([a-z0-9][-a-z0-9.]*\/)?[A-Za-z0-9][-\w.]*$/;
const VALUE = /^[-\w.]*$/;

function listRequirements({
  matchLabels = {},
  matchExpressions = [],
  ...unknown
}: LabelSelector = {}): LabelRequirement[] {
  // Ignoring a misplaced label would select everything.
  const [stray] = Object.keys(unknown);
  if (stray) throw new Error(`A selector has only matchLabels and matchExpressions, not "${stray}".`);
  const equalities = Object.entries(matchLabels).map(
    ([key, value]): LabelRequirement => ({ key, operator: "In", values: [value] }),
  );
  return [...equalities, ...matchExpressions];
}

/** The selector of what passes both, or `undefined` if there is neither. */
export function combineSelectors(
  a: LabelSelector | undefined,
  b: LabelSelector | undefined,
): LabelSelector | undefined {
  return a && b ? { matchExpressions: [...listRequirements(a), ...listRequirements(b)] } : (a ?? b);
}

export function matchesSelector(selector: LabelSelector | undefined, labels: Record<string, string> = {}): boolean {
  return listRequirements(selector).every(({ key, operator, values = [] }) => {
    const value = Object.hasOwn(labels, key) ? labels[key] : undefined;
    const holds =
      value !== undefined && (operator === "Exists" || operator === "DoesNotExist" || values.includes(value));
    return holds === (operator === "In" || operator === "Exists");
  });
}

/**
 * Formats a selector as a query parameter. It throws on a key or value that the server would parse as selector syntax.
 */
export function formatSelector(selector: LabelSelector | undefined): string {
  const terms = listRequirements(selector).map(({ key, operator, values = [] }) => {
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

/** Reads a selector as kubectl's `-l` takes it, such as `app=web,tier in (a,b),!legacy`. */
export function parseSelector(text: string): LabelSelector {
  // A comma inside brackets belongs to its list.
  const terms = (text.match(/(?:\([^()]*\)|[^,])+/g) ?? []).map((term) => term.trim()).filter(Boolean);
  const matchExpressions = terms.map((term): LabelRequirement => {
    const [, not, key = "", rest = ""] = /^(!?)\s*([^\s=!()]*)\s*(.*)$/s.exec(term) ?? [];
    const [, comparison, value] = /^(==?|!=)(.*)$/s.exec(rest) ?? /^(in|notin)\s*\((.*)\)$/s.exec(rest) ?? [];
    if (key && !rest) return { key, operator: not ? "DoesNotExist" : "Exists" };
    if (!key || not || value === undefined) {
      throw new Error(
        `"${term}" is not a label selector. Write one like app=web, app!=web, app in (a,b), app or !app.`,
      );
    }
    const operator = comparison === "!=" || comparison === "notin" ? "NotIn" : "In";
    return { key, operator, values: value.split(",").map((one) => one.trim()) };
  });
  formatSelector({ matchExpressions });
  return { matchExpressions };
}

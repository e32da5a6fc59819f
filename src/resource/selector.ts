import type { LabelSelector } from "./object.ts";

type LabelRequirement = NonNullable<LabelSelector["matchExpressions"]>[number];

const KEY = /^([a-z0-9][-a-z0-9.]*\/)?[A-Za-z0-9][-\w.]*$/;
const VALUE = /^[-\w.]*$/;
const COMPARISON = /^([^\s=!()<>]+)\s*([<>])\s*(.*)$/s;

export function listRequirements({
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
  if (!selector) return true;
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

/** Reads a selector in the syntax of kubectl's `-l`, such as `app=web,tier in (a,b),!legacy`. */
export function parseSelector(text: string): LabelSelector {
  const matchExpressions = splitTerms(text).map((term): LabelRequirement => {
    if (COMPARISON.test(term)) {
      throw new Error(
        `"${term}" is not a label selector that a controller can have, since it compares numbers. List the values, as in n in (8,9).`,
      );
    }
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

export type LabelFilter = (labels: Record<string, string> | undefined) => boolean;

/** Returns the test for anything that kubectl's `-l` takes. Unlike a LabelSelector, that may compare numbers, as `n>7` does. */
export function compileLabelFilter(text: string): LabelFilter {
  const filters = splitTerms(text).map((term): LabelFilter => {
    const [, key, operator, bound = ""] = COMPARISON.exec(term) ?? [];
    const selector = parseSelector(key ?? term);
    if (key === undefined) return (labels) => matchesSelector(selector, labels);
    if (!/^\d+$/.test(bound)) throw new Error(`"${term}" needs a whole number after ${operator}, as in n${operator}7.`);
    const limit = BigInt(bound);
    return (labels = {}) => {
      const value = Object.hasOwn(labels, key) ? (labels[key] ?? "") : "";
      return /^\d+$/.test(value) && (operator === ">" ? BigInt(value) > limit : BigInt(value) < limit);
    };
  });
  return (labels) => filters.every((passes) => passes(labels));
}

function splitTerms(text: string): string[] {
  // A comma inside brackets belongs to its list.
  return (text.match(/(?:\([^()]*\)|[^,])+/g) ?? []).map((term) => term.trim()).filter(Boolean);
}

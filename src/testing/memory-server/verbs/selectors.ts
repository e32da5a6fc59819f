import type { LabelSelector } from "../../../resource/object.ts";
import { matchesSelector } from "../../../resource/selector.ts";
import type { ApiCall } from "../call.ts";
import { at, type Document } from "../json.ts";
import { badRequest } from "../status-error.ts";
import type { ServedKind } from "../kinds/served.ts";

export type ObjectFilter = (object: Document) => boolean;
type ParsedRequirement = NonNullable<LabelSelector["matchExpressions"]>[number];

const LABEL_TERM = /^(!?)\s*([-\w./]+)\s*(?:(==?|!=)\s*([-\w.]*)|\s(in|notin)\s*\(([-\w.,\s]*)\))?$/;
const FIELD_TERM = /^([^=!]+)(==?|!=)(.*)$/;

/** Returns a function that tells whether an object matches the namespace and selectors of a list or a watch. */
export function parseSelectors({ kind, namespace, query }: ApiCall): ObjectFilter {
  const labels = query.get("labelSelector");
  const fields = query.get("fieldSelector")?.match(/(\\.|[^,])+/g) ?? [];
  // A comma inside brackets separates values, not terms.
  const selector = labels ? { matchExpressions: labels.split(/,(?![^(]*\))/).map(parseLabelTerm) } : undefined;
  const tests = fields.map((term) => parseFieldTerm(kind, term));
  return (object) =>
    (!namespace || object.metadata.namespace === namespace) &&
    (!selector || matchesSelector(selector, object.metadata.labels)) &&
    tests.every((test) => test(object));
}

function parseLabelTerm(term: string): ParsedRequirement {
  const [, not, key, comparison, value = "", membership, list] = LABEL_TERM.exec(term.trim()) ?? [];
  const operator = comparison ?? membership;
  if (!key || (not && operator)) throw badRequest(`unable to parse requirement: ${JSON.stringify(term)}`);
  if (!operator) return { key, operator: not ? "DoesNotExist" : "Exists" };
  const values = list?.split(",").map((item) => item.trim()) ?? [value];
  return { key, operator: operator === "!=" || operator === "notin" ? "NotIn" : "In", values };
}

function parseFieldTerm({ selectable = [] }: ServedKind, term: string): ObjectFilter {
  const [, field, operator, escaped = ""] = FIELD_TERM.exec(term) ?? [];
  if (!field) throw badRequest(`invalid selector: '${term}'; can't understand '${term}'`);
  if (!["metadata.name", "metadata.namespace", ...selectable].includes(field)) {
    throw badRequest(`field label not supported: ${field}`);
  }
  const wanted = escaped.replace(/\\(.)/g, "$1");
  return (object) => (String((at(object, field) as string | undefined) ?? "") === wanted) === (operator !== "!=");
}

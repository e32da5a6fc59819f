import { type Dependents, type KubeObject, Namespace, Secret, TerminalError } from "kubactor";
import { Budget, render } from "../jsonpath/evaluate.ts";
import { parseTemplate } from "../jsonpath/parse.ts";
import { SecretExport } from "./resources.ts";

// This module decides which namespaces an export reaches. That is computed from the specs each time, with no status or
// index in between, so nothing has to be rebuilt at start-up and no revoked access can linger.

const EXCLUDED = "secretgen.carvel.dev/excluded-from-wildcard-matching";
const MOST_SELECTORS = 64;
const MOST_LISTED = 10_000;
const MOST_VALUES = 10_000;
/** How many characters and values an export's selectors may process for one namespace. They run for every namespace. */
const SELECTOR_BUDGET = 10_000;

type Selector = NonNullable<SecretExport["spec"]["dangerousToNamespacesSelector"]>[number];

/** A Secret that an export makes available to a namespace. */
export interface Offer {
  secretExport: SecretExport;
  /** The exported Secret's metadata, from the cache. */
  source: KubeObject;
}

/** An export's validated spec, with its lists as sets, so that a namespace can be checked without scanning them. */
interface ParsedExport {
  faults: readonly string[];
  /** `listed` and `selectors` are empty if there is a fault. */
  listed: ReadonlySet<string>;
  selectors: readonly { key: string; operator: Selector["operator"]; values: ReadonlySet<string> }[];
}

/** Each version of a spec is validated once, however many namespaces and placeholders ask about it. */
const PARSED_EXPORTS: WeakMap<SecretExport["spec"], ParsedExport> = new WeakMap();

function getParsedExport({ spec }: SecretExport): ParsedExport {
  const parsed = PARSED_EXPORTS.get(spec) ?? parseExport(spec);
  PARSED_EXPORTS.set(spec, parsed);
  return parsed;
}

function parseExport(spec: SecretExport["spec"]): ParsedExport {
  const { toNamespace, toNamespaces = [], dangerousToNamespacesSelector: selectors = [] } = spec;
  const excesses = [
    toNamespaces.length + (toNamespace ? 1 : 0) > MOST_LISTED &&
      `spec.toNamespaces: must have at most ${MOST_LISTED} entries`,
    selectors.length > MOST_SELECTORS &&
      `spec.dangerousToNamespacesSelector: must have at most ${MOST_SELECTORS} entries`,
    selectors.reduce((sum, { values = [] }) => sum + values.length, 0) > MOST_VALUES &&
      `spec.dangerousToNamespacesSelector: must have at most ${MOST_VALUES} values in all`,
  ].filter((fault) => fault !== false);
  if (excesses.length > 0) return { faults: excesses, listed: new Set(), selectors: [] };

  const listed = new Set(toNamespace ? [toNamespace, ...toNamespaces] : toNamespaces);
  const faults = [
    listed.size + selectors.length === 0 &&
      "Expected to have at least one non-empty to namespace or to namespace annotation",
    listed.has("") && "Expected to namespace to be non-empty",
    ...selectors.map(checkSelector),
  ].filter((fault) => fault !== false);
  if (faults.length > 0) return { faults, listed: new Set(), selectors: [] };
  return {
    faults,
    listed,
    selectors: selectors.map(({ key, operator, values }) => ({ key, operator, values: new Set(values) })),
  };
}

function checkSelector({ operator, values = [] }: Selector): string | false {
  if (operator === "In" || operator === "NotIn") {
    return values.length === 0 && "Values must be specified when `operator` is 'In' or 'NotIn'";
  }
  return values.length > 0 && "Values may not be specified when `operator` is 'Exists' or 'DoesNotExist'";
}

/** Returns the namespaces that the export lists. An invalid export lists none. */
export function getListedNamespaces(secretExport: SecretExport): ReadonlySet<string> {
  return getParsedExport(secretExport).listed;
}

/** Whether the export may reach namespaces that it does not list, through `*` or a selector. */
export function isOpenEnded(secretExport: SecretExport): boolean {
  const { listed, selectors } = getParsedExport(secretExport);
  return listed.has("*") || selectors.length > 0;
}

export function getExportFaults(secretExport: SecretExport): readonly string[] {
  return getParsedExport(secretExport).faults;
}

export function throwIfInvalid(faults: readonly string[]): void {
  if (faults.length > 0) throw new TerminalError(["Validation errors:", ...faults].join("\n- "));
}

/**
 * Whether the export offers its Secret to the namespace `name`. `namespace` is undefined if the controller cannot see
 * that object, and then only an export that lists the name reaches it.
 */
export function reaches(secretExport: SecretExport, name: string, namespace: Namespace | undefined): boolean {
  if (secretExport.metadata.deletionTimestamp) return false;
  const { listed, selectors } = getParsedExport(secretExport);
  if (listed.has(name)) return true;
  if (!namespace) return false;
  if (listed.has("*") && namespace.metadata.annotations?.[EXCLUDED] === undefined) return true;
  const budget = new Budget(SELECTOR_BUDGET);
  return selectors.length > 0 && selectors.every((selector) => matchesSelector(selector, namespace, budget));
}

/** Returns what an export offers to a namespace, if anything. */
export function findOffer(
  namespace: string,
  secretExport: SecretExport | undefined,
  dependents: Dependents,
): Offer | undefined {
  const source = secretExport && dependents.get(Secret, secretExport.metadata.name, secretExport.metadata.namespace);
  return secretExport && source && reaches(secretExport, namespace, dependents.get(Namespace, namespace))
    ? { secretExport, source }
    : undefined;
}

export function listOffers(namespace: string, dependents: Dependents): Offer[] {
  return dependents
    .list(SecretExport, { namespace: "*" })
    .flatMap((secretExport) => findOffer(namespace, secretExport, dependents) ?? []);
}

function matchesSelector(
  { key, operator, values }: ParsedExport["selectors"][number],
  namespace: Namespace,
  budget: Budget,
): boolean {
  let text: string;
  try {
    budget.visit(key.length);
    text = render(parseTemplate([{ expression: `.${key}` }]), namespace, { budget, lenient: true });
  } catch {
    return false;
  }
  if (operator === "In" || operator === "NotIn") return values.has(text) === (operator === "In");
  return (text !== "") === (operator === "Exists");
}

import { type Dependents, type KubeObject, Namespace, Secret, TerminalError } from "kubactor";
import { Budget, render } from "../jsonpath/evaluate.ts";
import { parseTemplate } from "../jsonpath/parse.ts";
import { SecretExport } from "./resources.ts";

// Who may have a Secret is worked out afresh from the specs each time. No status or index stands between, so nothing
// has to be rebuilt at a start, and nothing can linger.

const EXCLUDED = "secretgen.carvel.dev/excluded-from-wildcard-matching";
const MOST_SELECTORS = 64;
const MOST_LISTED = 10_000;
/** The characters and values that an export's selectors may take for one namespace. They run for every namespace. */
const SELECTOR_BUDGET = 10_000;

type Selector = NonNullable<SecretExport["spec"]["dangerousToNamespacesSelector"]>[number];

export interface Offer {
  by: SecretExport;
  /** The exported Secret's metadata, from the cache. */
  source: KubeObject;
}

export function listedIn({ spec: { toNamespace, toNamespaces = [] } }: SecretExport): string[] {
  return toNamespace ? [toNamespace, ...toNamespaces] : toNamespaces;
}

/** Whether it may reach namespaces that it does not name. */
export function isOpenEnded(offer: SecretExport): boolean {
  return listedIn(offer).includes("*") || Boolean(offer.spec.dangerousToNamespacesSelector?.length);
}

export function faultsIn(offer: SecretExport): string[] {
  const listed = listedIn(offer);
  const { dangerousToNamespacesSelector: selectors = [] } = offer.spec;
  const faults = selectors.map(({ operator, values = [] }) => {
    if (operator === "In" || operator === "NotIn") {
      return values.length === 0 && "Values must be specified when `operator` is 'In' or 'NotIn'";
    }
    return values.length > 0 && "Values may not be specified when `operator` is 'Exists' or 'DoesNotExist'";
  });
  return [
    listed.length + selectors.length === 0 &&
      "Expected to have at least one non-empty to namespace or to namespace annotation",
    ...listed.filter((namespace) => namespace === "").map(() => "Expected to namespace to be non-empty"),
    ...faults,
    listed.length > MOST_LISTED && `spec.toNamespaces: must have at most ${MOST_LISTED} entries`,
    selectors.length > MOST_SELECTORS &&
      `spec.dangerousToNamespacesSelector: must have at most ${MOST_SELECTORS} entries`,
  ].filter((fault) => fault !== false);
}

export function refuse(faults: readonly string[]): void {
  if (faults.length > 0) throw new TerminalError(["Validation errors:", ...faults].join("\n- "));
}

/** `namespace` is absent if it cannot be seen, and then only an export that names it reaches it. */
export function reaches(offer: SecretExport, name: string, namespace: Namespace | undefined): boolean {
  if (offer.metadata.deletionTimestamp || faultsIn(offer).length > 0) return false;
  const listed = listedIn(offer);
  if (listed.includes(name)) return true;
  if (!namespace) return false;
  if (listed.includes("*") && namespace.metadata.annotations?.[EXCLUDED] === undefined) return true;
  const { dangerousToNamespacesSelector: selectors = [] } = offer.spec;
  const budget = new Budget(SELECTOR_BUDGET);
  return selectors.length > 0 && selectors.every((selector) => holds(selector, namespace, budget));
}

/** What an export offers to a namespace, if anything. */
export function offerTo(namespace: string, by: SecretExport | undefined, dependents: Dependents): Offer | undefined {
  const source = by && dependents.get(Secret, by.metadata.name, by.metadata.namespace);
  return by && source && reaches(by, namespace, dependents.get(Namespace, namespace)) ? { by, source } : undefined;
}

export function offersTo(namespace: string, dependents: Dependents): Offer[] {
  return dependents.list(SecretExport, { namespace: "*" }).flatMap((by) => offerTo(namespace, by, dependents) ?? []);
}

function holds({ key, operator, values = [] }: Selector, namespace: Namespace, budget: Budget): boolean {
  let text: string;
  try {
    budget.visit(key.length);
    text = render(parseTemplate([{ expression: `.${key}` }]), namespace, { budget, lenient: true });
  } catch {
    return false;
  }
  if (operator === "In" || operator === "NotIn") return values.includes(text) === (operator === "In");
  return (text !== "") === (operator === "Exists");
}

import { pluralize } from "../../resource/define-resource.ts";
import { groupOf, type Kind } from "../../resource/object.ts";
import type { Manifest } from "../../resource/crd/admission-policy.ts";
import type { AnyRight } from "../../resource/right.ts";
import { forEach, includes, union, type Value, when } from "./expression.ts";

const API = "rbac.authorization.k8s.io";
const EVERYWHERE = "*";

export interface PolicyRule {
  apiGroups?: string[];
  resources?: string[];
  resourceNames?: readonly string[] | undefined;
  nonResourceURLs?: string[];
  verbs: string[];
}

/** The ServiceAccount that the controller runs as. */
export interface Account {
  name: string;
  namespace: string;
}

/** The namespaces that the controller serves. If this is undefined, it serves all. */
export type ServedNamespaces = Value<readonly string[]> | undefined;

/**
 * Returns a kind's plural. For a kind that is defined elsewhere only the server knows it, so it is guessed unless the
 * author gave it.
 */
export function guessPlural({ kind, location }: Kind): string {
  return location?.plural ?? pluralize(kind.toLowerCase());
}

/** Builds a role and a binding for the cluster if the account needs rights there, and for each namespace in which it does. */
export function buildRbac(account: Account, rights: readonly AnyRight[], served: ServedNamespaces): Manifest[] {
  const name = formatRoleName(account);
  // The key undefined has the rights for each of the served namespaces.
  const byPlace = new Map<string | undefined, AnyRight[]>();
  for (const right of rights.filter(({ verbs }) => verbs.length > 0)) {
    const isClusterScoped = right.resource.location?.namespaced === false;
    const place = isClusterScoped ? EVERYWHERE : right.namespace || (served ? undefined : EVERYWHERE);
    byPlace.set(place, [...(byPlace.get(place) ?? []), right]);
  }
  const inCluster = byPlace.get(EVERYWHERE);
  byPlace.delete(EVERYWHERE);
  const groups = [...byPlace].map(([place, there]) => ({
    namespaces: place ? [place] : (served ?? []),
    rules: buildRules(there),
  }));
  return [
    ...(inCluster ? bindRole(account, buildRole(name, inCluster)) : []),
    ...forEach(union(groups.map(({ namespaces }) => namespaces)), "namespace", (namespace: string) => {
      const rules = groups.flatMap((group) => when(includes(group.namespaces, namespace), group.rules));
      return bindRole(account, toRole(name, rules, namespace));
    }),
  ];
}

/**
 * Whether the controller creates roles or bindings but has neither `escalate` nor `bind`, which it needs to grant more
 * than it holds.
 */
export function lacksRightToGrant(rights: readonly AnyRight[]): boolean {
  const verbs = rights.flatMap((right) => (groupOf(right.resource) === API ? right.verbs : []));
  return verbs.includes("create") && !verbs.includes("escalate") && !verbs.includes("bind");
}

/** Binds the account to one of the user's own ClusterRoles, in the namespaces that it serves. */
export function bindExtraRole(account: Account, role: string, served: ServedNamespaces): Manifest[] {
  const extraRole = { kind: "ClusterRole", metadata: { name: role } };
  const bind = (namespace?: string): Manifest[] => [
    buildBinding(account, formatExtraBindingName(account, role), extraRole, namespace),
  ];
  return served ? forEach<string, Manifest>(served, "namespace", bind) : bind();
}

/** The name of the bindings that `bindExtraRole` makes. */
export function formatExtraBindingName(account: Account, role: string): string {
  return `${formatRoleName(account)}:${role}`;
}

/**
 * The name of the account's roles. It includes the namespace, since Deployments of one name in different namespaces
 * must not share a role.
 */
export function formatRoleName({ name, namespace }: Account): string {
  return `${namespace}:${name}`;
}

/** Builds the account's right to have the callers of secure metrics reviewed, and an unbound role for those callers. */
export function buildMetricsRbac(account: Account): Manifest[] {
  const prefix = formatRoleName(account);
  const reviews = [
    { apiGroups: ["authentication.k8s.io"], resources: ["tokenreviews"], verbs: ["create"] },
    { apiGroups: ["authorization.k8s.io"], resources: ["subjectaccessreviews"], verbs: ["create"] },
  ];
  return [
    ...bindRole(account, toRole(`${prefix}:review-metrics-readers`, reviews)),
    toRole(`${prefix}:read-metrics`, [{ nonResourceURLs: ["/metrics"], verbs: ["get"] }]),
  ];
}

/** Builds a ClusterRole with these rights. */
export function buildRole(name: string, rights: readonly AnyRight[]): Manifest {
  return toRole(name, buildRules(rights));
}

function buildRules(rights: readonly AnyRight[]): PolicyRule[] {
  const rules = new Map<string, PolicyRule>();
  for (const { resource, subresource, verbs, names } of rights) {
    const target = {
      apiGroups: [groupOf(resource)],
      resources: [[guessPlural(resource), subresource].filter(Boolean).join("/")],
      resourceNames: names,
    };
    const key = JSON.stringify(target);
    rules.set(key, { ...target, verbs: [...new Set([...(rules.get(key)?.verbs ?? []), ...verbs])].sort() });
  }
  return [...rules].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, rule]) => rule);
}

function toRole(name: string, rules: PolicyRule[], namespace?: string): Manifest {
  return { apiVersion: `${API}/v1`, kind: namespace ? "Role" : "ClusterRole", metadata: { name, namespace }, rules };
}

/** Returns a role together with a binding of the same name. */
function bindRole(account: Account, role: Manifest): Manifest[] {
  return [role, buildBinding(account, role.metadata.name, role, role.metadata.namespace)];
}

function buildBinding(
  account: Account,
  name: string,
  role: Pick<Manifest, "kind" | "metadata">,
  namespace: string | undefined,
): Manifest {
  return {
    apiVersion: `${API}/v1`,
    kind: namespace ? "RoleBinding" : "ClusterRoleBinding",
    metadata: { name, namespace },
    roleRef: { apiGroup: API, kind: role.kind, name: role.metadata.name },
    subjects: [{ kind: "ServiceAccount", name: account.name, namespace: account.namespace }],
  };
}

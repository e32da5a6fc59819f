import { pluralize } from "../../resource/define-resource.ts";
import { groupOf, type Kind } from "../../resource/object.ts";
import type { Manifest } from "../../resource/crd/admission-policy.ts";
import type { AnyRight } from "../../resource/right.ts";

const API = "rbac.authorization.k8s.io";
const EVERYWHERE = "*";

interface PolicyRule {
  apiGroups: string[];
  resources: string[];
  resourceNames: readonly string[] | undefined;
  verbs: string[];
}

/** The ServiceAccount that the controller runs as. */
export interface Account {
  name: string;
  namespace: string;
}

/**
 * Returns a kind's plural. For a kind that is defined elsewhere only the server knows it, so it is guessed unless the
 * author gave it.
 */
export function guessPlural({ kind, location }: Kind): string {
  return location?.plural ?? pluralize(kind.toLowerCase());
}

/**
 * Builds a role and a binding for each namespace in which the account needs rights, and for the cluster if it needs
 * them there. If `served` is undefined, the controller serves all namespaces.
 */
export function buildRbac(
  account: Account,
  rights: readonly AnyRight[],
  served: readonly string[] | undefined,
): Manifest[] {
  const listNamespaces = ({ resource, namespace }: AnyRight): readonly string[] =>
    resource.location?.namespaced === false ? [EVERYWHERE] : namespace ? [namespace] : (served ?? [EVERYWHERE]);
  const needed = rights.filter(({ verbs }) => verbs.length > 0);
  return [...new Set(needed.flatMap(listNamespaces))].sort().flatMap((namespace) => {
    const there = needed.filter((right) => listNamespaces(right).includes(namespace));
    const role = buildRole(formatRoleName(account), there, namespace === EVERYWHERE ? undefined : namespace);
    return [role, buildBinding(account, role.metadata.name, role, role.metadata.namespace)];
  });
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
export function bindExtraRole(account: Account, role: string, served: readonly string[] | undefined): Manifest[] {
  const extraRole = { kind: "ClusterRole", metadata: { name: role } };
  return (served ?? [undefined]).map((namespace) =>
    buildBinding(account, formatExtraBindingName(account, role), extraRole, namespace),
  );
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

/** Builds a Role with these rights, or a ClusterRole if there is no namespace. */
export function buildRole(name: string, rights: readonly AnyRight[], namespace?: string): Manifest {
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
  const sorted = [...rules].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, rule]) => rule);
  return {
    apiVersion: `${API}/v1`,
    kind: namespace ? "Role" : "ClusterRole",
    metadata: { name, namespace },
    rules: sorted,
  };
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
    subjects: [{ kind: "ServiceAccount", ...account }],
  };
}

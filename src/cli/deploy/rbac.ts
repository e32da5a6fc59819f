import { pluralize } from "../../resource/define-resource.ts";
import { groupOf, type Kind } from "../../resource/object.ts";
import type { Manifest } from "../../resource/crd/admission-policy.ts";
import type { Right } from "../../resource/right.ts";

const API = "rbac.authorization.k8s.io";
const EVERYWHERE = "*";

interface Rule {
  apiGroups: string[];
  resources: string[];
  resourceNames: readonly string[] | undefined;
  verbs: string[];
}

export interface Account {
  name: string;
  namespace: string;
}

/** Only the server knows that of a kind which is defined elsewhere, so it is guessed unless it was given. */
export function pluralFor({ kind, location }: Kind): string {
  return location?.plural ?? pluralize(kind.toLowerCase());
}

/** A role and a binding for each place where the account needs something. With no `served`, it serves all namespaces. */
export function grant(account: Account, rights: readonly Right[], served: readonly string[] | undefined): Manifest[] {
  const placesOf = ({ resource, namespace }: Right): readonly string[] =>
    resource.location?.namespaced === false ? [EVERYWHERE] : namespace ? [namespace] : (served ?? [EVERYWHERE]);
  const needed = rights.filter(({ verbs }) => verbs.length > 0);
  return [...new Set(needed.flatMap(placesOf))].sort().flatMap((place) => {
    const there = needed.filter((right) => placesOf(right).includes(place));
    const role = roleOf(nameOf(account), there, place === EVERYWHERE ? undefined : place);
    return [role, bindingOf(account, role.metadata.name, role, role.metadata.namespace)];
  });
}

/** Whether it makes roles or bindings, with neither of the verbs that let it grant more than it holds. */
export function lacksRightToGrant(rights: readonly Right[]): boolean {
  const verbs = rights.flatMap((right) => (groupOf(right.resource) === API ? right.verbs : []));
  return verbs.includes("create") && !verbs.includes("escalate") && !verbs.includes("bind");
}

/** Gives the account a ClusterRole of the user's own, in the namespaces that it serves. */
export function lend(account: Account, role: string, served: readonly string[] | undefined): Manifest[] {
  const lent = { kind: "ClusterRole", metadata: { name: role } };
  return (served ?? [undefined]).map((namespace) =>
    bindingOf(account, nameOfExtraBinding(account, role), lent, namespace),
  );
}

/** The name of the bindings that `lend` makes. */
export function nameOfExtraBinding(account: Account, role: string): string {
  return `${nameOf(account)}:${role}`;
}

/** Deployments of one name in different namespaces must not share a role. */
export function nameOf({ name, namespace }: Account): string {
  return `${namespace}:${name}`;
}

export function roleOf(name: string, rights: readonly Right[], namespace?: string): Manifest {
  const rules = new Map<string, Rule>();
  for (const { resource, subresource, verbs, names } of rights) {
    const target = {
      apiGroups: [groupOf(resource)],
      resources: [[pluralFor(resource), subresource].filter(Boolean).join("/")],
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

function bindingOf(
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

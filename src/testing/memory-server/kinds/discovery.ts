import type { JsonRecord } from "../json.ts";
import { noSuchPath } from "../status-error.ts";
import type { ServedKind } from "./served.ts";

/** The Kubernetes release whose behaviour and messages this server follows. */
export const VERSION: JsonRecord = { major: "1", minor: "34", gitVersion: "v1.34.0+memory" };

const VERBS = ["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"];

/** Answers `/apis`. */
export function describeGroups(kinds: ServedKind[]): JsonRecord {
  const names = new Set(kinds.map(({ group }) => group).filter(Boolean));
  return { kind: "APIGroupList", apiVersion: "v1", groups: [...names].map((name) => groupNamed(kinds, name)) };
}

/** Answers `/apis/GROUP`. */
export function describeGroup(kinds: ServedKind[], name: string): JsonRecord {
  return { kind: "APIGroup", apiVersion: "v1", ...groupNamed(kinds, name) };
}

function groupNamed(kinds: ServedKind[], name: string): JsonRecord {
  const served = new Set(kinds.filter(({ group }) => group === name).map(({ apiVersion }) => apiVersion));
  if (served.size === 0) throw noSuchPath();
  const versions = [...served]
    .map((groupVersion) => ({ groupVersion, version: groupVersion.slice(name.length + 1) }))
    .sort(
      (a, b) =>
        maturity(b.version) - maturity(a.version) || b.version.localeCompare(a.version, "en", { numeric: true }),
    );
  return { name, versions, preferredVersion: versions[0] };
}

function maturity(version: string): number {
  return [/^v\d+alpha\d+$/, /^v\d+beta\d+$/, /^v\d+$/].findIndex((form) => form.test(version));
}

/** Answers `/api/VERSION` and `/apis/GROUP/VERSION`. */
export function describeVersion(kinds: ServedKind[], groupVersion: string): JsonRecord {
  const resources = kinds
    .filter(({ apiVersion }) => apiVersion === groupVersion)
    .flatMap(({ plural, singular, namespaced, kind, shortNames, hasStatus }) => [
      { name: plural, singularName: singular, namespaced, kind, verbs: VERBS, shortNames },
      ...(hasStatus
        ? [{ name: `${plural}/status`, singularName: "", namespaced, kind, verbs: ["get", "patch", "update"] }]
        : []),
    ]);
  if (resources.length === 0) throw noSuchPath();
  return { kind: "APIResourceList", apiVersion: "v1", groupVersion, resources };
}

import { z } from "zod";
import * as builtIn from "../../resource/built-in.ts";
import { pluralize } from "../../resource/define-resource.ts";
import { groupOf, type Kind, sameKind } from "../../resource/object.ts";
import type { LoadedManifest } from "./documents.ts";

/**
 * Cluster-scoped kinds that manifests often have and that `built-in.ts` lacks, by group. They are listed because
 * `kubactor manifests` prints roles with no server to ask.
 */
const CLUSTER_SCOPED: Record<string, readonly string[]> = {
  "admissionregistration.k8s.io": [
    "MutatingWebhookConfiguration",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
    "ValidatingWebhookConfiguration",
  ],
  "apiextensions.k8s.io": ["CustomResourceDefinition"],
  "apiregistration.k8s.io": ["APIService"],
  "networking.k8s.io": ["IngressClass"],
  "node.k8s.io": ["RuntimeClass"],
  "scheduling.k8s.io": ["PriorityClass"],
  "storage.k8s.io": ["CSIDriver", "StorageClass"],
};

/**
 * Lists the kinds of the manifests, each once. For a kind that is not known here, the server is later asked for its
 * plural and scope.
 */
export function listKinds(manifests: readonly LoadedManifest[]): Kind[] {
  const named = new Map(
    manifests.map(({ object: { apiVersion, kind } }) => [`${apiVersion} ${kind}`, { apiVersion, kind }]),
  );
  return [...named.values()].map(locateBuiltInKind);
}

/** Adds the plural and scope to a kind, if it is one of Kubernetes' own that is known here. */
export function locateBuiltInKind(kind: Kind): Kind {
  return Object.values<Kind>(builtIn).find((known) => sameKind(known, kind)) ?? locateClusterScopedKind(kind);
}

const definition = z.object({
  kind: z.literal("CustomResourceDefinition"),
  spec: z.object({
    group: z.string(),
    names: z.object({ kind: z.string(), plural: z.string() }),
    scope: z.string().optional(),
    versions: z.array(z.object({ name: z.string() })),
  }),
});

/** Lists one kind for each version of a CRD, with its plural and scope. For any other object the list is empty. */
export function listKindsDefinedBy(object: unknown): Kind[] {
  const { spec } = definition.safeParse(object).data ?? {};
  if (!spec) return [];
  const location = { plural: spec.names.plural, namespaced: spec.scope !== "Cluster" };
  return spec.versions.map(({ name }) => ({ apiVersion: `${spec.group}/${name}`, kind: spec.names.kind, location }));
}

/** Adds the plural and scope to a kind that lacks them, taking them from the known kind of the same group and name. */
export function locateKind<TKind extends Kind>(kind: TKind, known: readonly Kind[]): TKind {
  const { location } = known.find((other) => other.kind === kind.kind && groupOf(other) === groupOf(kind)) ?? {};
  return location && !kind.location ? { ...kind, location } : kind;
}

function locateClusterScopedKind(kind: Kind): Kind {
  if (!CLUSTER_SCOPED[groupOf(kind)]?.includes(kind.kind)) return kind;
  return { ...kind, location: { plural: pluralize(kind.kind.toLowerCase()), namespaced: false } };
}

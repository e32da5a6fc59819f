import { z } from "zod";
import * as builtIn from "../../resource/built-in.ts";
import { pluralize } from "../../resource/define-resource.ts";
import { groupOf, type Kind, sameKind } from "../../resource/object.ts";
import type { Manifest } from "./documents.ts";

/** By group, Kubernetes' further cluster-scoped kinds that manifests often have. Roles are printed with no server to ask. */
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

/** Each kind once. The server is asked where it keeps those that are not known here. */
export function kindsOf(manifests: readonly Manifest[]): Kind[] {
  const named = new Map(
    manifests.map(({ object: { apiVersion, kind } }) => [`${apiVersion} ${kind}`, { apiVersion, kind }]),
  );
  return [...named.values()].map(asKnownKind);
}

/** The kind with its plural and scope, if it is one of Kubernetes' own that is known here. */
export function asKnownKind(kind: Kind): Kind {
  return Object.values<Kind>(builtIn).find((known) => sameKind(known, kind)) ?? located(kind);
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

/** One kind for each version of a CRD, with its plural and scope. Any other object defines none. */
export function kindsDefinedBy(object: unknown): Kind[] {
  const { spec } = definition.safeParse(object).data ?? {};
  if (!spec) return [];
  const location = { plural: spec.names.plural, namespaced: spec.scope !== "Cluster" };
  return spec.versions.map(({ name }) => ({ apiVersion: `${spec.group}/${name}`, kind: spec.names.kind, location }));
}

/** The kind with the plural and scope that its CRD gives, if that is among the known ones. */
export function locate<TKind extends Kind>(kind: TKind, known: readonly Kind[]): TKind {
  const { location } = known.find((other) => other.kind === kind.kind && groupOf(other) === groupOf(kind)) ?? {};
  return location && !kind.location ? { ...kind, location } : kind;
}

function located(kind: Kind): Kind {
  if (!CLUSTER_SCOPED[groupOf(kind)]?.includes(kind.kind)) return kind;
  return { ...kind, location: { plural: pluralize(kind.kind.toLowerCase()), namespaced: false } };
}

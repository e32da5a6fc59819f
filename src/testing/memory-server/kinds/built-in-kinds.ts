import { CONTROLLER_REVISION } from "../../../kube/apply/cascade-marker.ts";
import * as declared from "../../../resource/built-in.ts";
import { groupOf, type Kind } from "../../../resource/object.ts";
import { FIELDS } from "./built-in-shapes.ts";
import { CRD_RULES } from "./custom-kinds.ts";
import { CONFIG_MAP_RULES, SECRET_RULES } from "./data-rules.ts";
import { at, type Document, equal, type JsonRecord, withMetadata } from "../json.ts";
import { type StatusCause, forbiddenValue, invalidValue, qualifyName } from "../status-error.ts";
import type { KindRules, ServedKind } from "./served.ts";
import { asRoot } from "../schema/shape.ts";

const bySpec = ({ spec }: Document): unknown => spec;

function changed(paths: string[], object: Document, old: Document | undefined): string[] {
  return old ? paths.filter((path) => !equal(at(object, path), at(old, path))) : [];
}

function immutable(paths: string[], why: string = "field is immutable"): KindRules["validate"] {
  return (object, old) => changed(paths, object, old).map((path) => invalidValue(path, at(object, path), why));
}

function validateStatefulSet(object: Document, old: Document | undefined): StatusCause[] {
  const fixed = ["spec.selector", "spec.serviceName", "spec.volumeClaimTemplates", "spec.podManagementPolicy"];
  const why =
    "updates to statefulset spec for fields other than 'replicas', 'ordinals', 'template', 'updateStrategy', 'revisionHistoryLimit', 'persistentVolumeClaimRetentionPolicy' and 'minReadySeconds' are forbidden";
  return changed(fixed, object, old).length > 0 ? [forbiddenValue("spec", why)] : [];
}

function validatePod(object: Document, old: Document | undefined): StatusCause[] {
  const listFixed = (pod: Document): unknown[] => [
    at(pod, "spec.volumes"),
    (at(pod, "spec.containers") as object[] | undefined)?.map((container) => ({ ...container, image: "" })),
  ];
  const why = "pod updates may not change fields other than `spec.containers[*].image`";
  return old && !equal(listFixed(object), listFixed(old)) ? [forbiddenValue("spec", why)] : [];
}

function validateService(object: Document, old: Document | undefined): StatusCause[] {
  const [before, after] = [at(old, "spec.clusterIP"), at(object, "spec.clusterIP")];
  return after && old && before !== after && (before || after === "None")
    ? [invalidValue("spec.clusterIPs[0]", [after], "may not change once set")]
    : [];
}

const NAMESPACE_RULES: KindRules = {
  names: "label",
  selectable: ["status.phase"],
  normalize(object) {
    const { name, labels } = object.metadata;
    return name ? withMetadata(object, { labels: { ...labels, "kubernetes.io/metadata.name": name } }) : object;
  },
  prepare: (object, old) => ({
    ...(NAMESPACE_RULES.normalize?.(object) ?? object),
    spec: old?.spec ?? { finalizers: ["kubernetes"] },
    status: { phase: "Active", ...(object.status as JsonRecord) },
  }),
};

const ROLE_RULES: KindRules = { names: "segment", createsOnUpdate: true };
const BINDING_RULES: KindRules = { ...ROLE_RULES, validate: immutable(["roleRef"], "cannot change roleRef") };
const ABOUT = ["apiVersion", "kind", "name", "namespace", "uid"].map((field) => `involvedObject.${field}`);

const RULES: Record<string, KindRules & { short?: string[] }> = {
  ConfigMap: { ...CONFIG_MAP_RULES, short: ["cm"] },
  Secret: SECRET_RULES,
  Service: { names: "rfc1035", validate: validateService, createsOnUpdate: true, returnsDeleted: true, short: ["svc"] },
  ServiceAccount: { returnsDeleted: true, short: ["sa"] },
  Endpoints: { createsOnUpdate: true, short: ["ep"] },
  Pod: {
    generation: bySpec,
    validate: validatePod,
    returnsDeleted: true,
    selectable: ["spec.nodeName", "status.phase"],
    short: ["po"],
  },
  PersistentVolumeClaim: { returnsDeleted: true, short: ["pvc"] },
  ResourceQuota: { returnsDeleted: true, short: ["quota"] },
  LimitRange: { createsOnUpdate: true, short: ["limits"] },
  Namespace: { ...NAMESPACE_RULES, short: ["ns"] },
  Node: { short: ["no"] },
  PersistentVolume: { returnsDeleted: true, short: ["pv"] },
  Deployment: {
    generation: ({ spec, metadata }) => [spec, metadata.annotations],
    validate: immutable(["spec.selector"]),
    short: ["deploy"],
  },
  StatefulSet: { names: "label", generation: bySpec, validate: validateStatefulSet, short: ["sts"] },
  DaemonSet: { generation: bySpec, validate: immutable(["spec.selector"]), short: ["ds"] },
  Job: { generation: bySpec, validate: immutable(["spec.selector", "spec.template"]), orphans: true },
  CronJob: { generation: bySpec, short: ["cj"] },
  Ingress: { generation: bySpec, short: ["ing"] },
  NetworkPolicy: { generation: bySpec, short: ["netpol"] },
  EndpointSlice: {
    generation: (object) => ({ ...object, metadata: object.metadata.labels }),
    validate: immutable(["addressType"]),
  },
  Role: ROLE_RULES,
  RoleBinding: BINDING_RULES,
  ClusterRole: ROLE_RULES,
  ClusterRoleBinding: BINDING_RULES,
  PodDisruptionBudget: { names: "segment", generation: bySpec, needsVersion: true, short: ["pdb"] },
  HorizontalPodAutoscaler: { short: ["hpa"] },
  Lease: { needsVersion: true, createsOnUpdate: true },
  Event: { names: "segment", createsOnUpdate: true, selectable: [...ABOUT, "reason", "type"], short: ["ev"] },
  CustomResourceDefinition: { ...CRD_RULES, short: ["crd", "crds"] },
};

function serve({ apiVersion, kind, location }: Kind): ServedKind {
  const properties = FIELDS[kind];
  if (!location || !properties) throw new Error(`The in-memory server has no description of the built-in ${kind}.`);
  const { short, ...rules } = RULES[kind] ?? {};
  const group = groupOf({ apiVersion });
  return {
    ...rules,
    ...location,
    apiVersion,
    group,
    kind,
    singular: kind.toLowerCase(),
    listKind: `${kind}List`,
    shortNames: short,
    resource: qualifyName(location.plural, group),
    hasStatus: "status" in properties,
    custom: false,
    shape: asRoot({ type: "object", native: true, properties }),
  };
}

export const NAMESPACES: ServedKind = serve(declared.Namespace);
export const CRDS: ServedKind = serve({
  apiVersion: "apiextensions.k8s.io/v1",
  kind: "CustomResourceDefinition",
  location: { plural: "customresourcedefinitions", namespaced: false },
});

/** The kinds that the server serves without a CRD. */
export const BUILT_IN: readonly ServedKind[] = [
  ...Object.values<Kind>(declared).map((kind) => (kind === declared.Namespace ? NAMESPACES : serve(kind))),
  serve({ apiVersion: "v1", kind: "Event", location: { plural: "events", namespaced: true } }),
  serve(CONTROLLER_REVISION),
  CRDS,
];

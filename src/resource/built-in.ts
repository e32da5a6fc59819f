import type * as k8s from "@kubernetes/client-node";
import type { KubeObject } from "./object.ts";
import { createResource, type Resource } from "./resource.ts";

/** A client-node model as it is on the wire: times are text, and `_from` and `_default` lose their underscore. */
type Wire<T> = T extends Date
  ? string
  : T extends (infer Item)[]
    ? Wire<Item>[]
    : T extends object
      ? { [K in keyof T as K extends `_${infer Name}` ? Name : K]: Wire<T[K]> }
      : T;

type BuiltIn<TModel> = KubeObject & Omit<Wire<TModel>, keyof KubeObject>;

function defineBuiltIn<T extends KubeObject>(
  apiVersion: string,
  kind: string,
  plural: string,
  scope?: "Cluster",
): Resource<T> {
  return createResource({ apiVersion, kind, location: { plural, namespaced: !scope }, builtIn: true });
}

export type ConfigMap = BuiltIn<k8s.V1ConfigMap>;
export const ConfigMap: Resource<ConfigMap> = defineBuiltIn("v1", "ConfigMap", "configmaps");
export type Secret = BuiltIn<k8s.V1Secret>;
export const Secret: Resource<Secret> = defineBuiltIn("v1", "Secret", "secrets");
export type Service = BuiltIn<k8s.V1Service>;
export const Service: Resource<Service> = defineBuiltIn("v1", "Service", "services");
export type ServiceAccount = BuiltIn<k8s.V1ServiceAccount>;
export const ServiceAccount: Resource<ServiceAccount> = defineBuiltIn("v1", "ServiceAccount", "serviceaccounts");
export type Endpoints = BuiltIn<k8s.V1Endpoints>;
export const Endpoints: Resource<Endpoints> = defineBuiltIn("v1", "Endpoints", "endpoints");
export type Pod = BuiltIn<k8s.V1Pod>;
export const Pod: Resource<Pod> = defineBuiltIn("v1", "Pod", "pods");
export type PersistentVolumeClaim = BuiltIn<k8s.V1PersistentVolumeClaim>;
export const PersistentVolumeClaim: Resource<PersistentVolumeClaim> = defineBuiltIn(
  "v1",
  "PersistentVolumeClaim",
  "persistentvolumeclaims",
);
export type ResourceQuota = BuiltIn<k8s.V1ResourceQuota>;
export const ResourceQuota: Resource<ResourceQuota> = defineBuiltIn("v1", "ResourceQuota", "resourcequotas");
export type LimitRange = BuiltIn<k8s.V1LimitRange>;
export const LimitRange: Resource<LimitRange> = defineBuiltIn("v1", "LimitRange", "limitranges");
export type Namespace = BuiltIn<k8s.V1Namespace>;
export const Namespace: Resource<Namespace> = defineBuiltIn("v1", "Namespace", "namespaces", "Cluster");
export type Node = BuiltIn<k8s.V1Node>;
export const Node: Resource<Node> = defineBuiltIn("v1", "Node", "nodes", "Cluster");
export type PersistentVolume = BuiltIn<k8s.V1PersistentVolume>;
export const PersistentVolume: Resource<PersistentVolume> = defineBuiltIn(
  "v1",
  "PersistentVolume",
  "persistentvolumes",
  "Cluster",
);

export type Deployment = BuiltIn<k8s.V1Deployment>;
export const Deployment: Resource<Deployment> = defineBuiltIn("apps/v1", "Deployment", "deployments");
export type StatefulSet = BuiltIn<k8s.V1StatefulSet>;
export const StatefulSet: Resource<StatefulSet> = defineBuiltIn("apps/v1", "StatefulSet", "statefulsets");
export type DaemonSet = BuiltIn<k8s.V1DaemonSet>;
export const DaemonSet: Resource<DaemonSet> = defineBuiltIn("apps/v1", "DaemonSet", "daemonsets");

export type Job = BuiltIn<k8s.V1Job>;
export const Job: Resource<Job> = defineBuiltIn("batch/v1", "Job", "jobs");
export type CronJob = BuiltIn<k8s.V1CronJob>;
export const CronJob: Resource<CronJob> = defineBuiltIn("batch/v1", "CronJob", "cronjobs");

export type Ingress = BuiltIn<k8s.V1Ingress>;
export const Ingress: Resource<Ingress> = defineBuiltIn("networking.k8s.io/v1", "Ingress", "ingresses");
export type NetworkPolicy = BuiltIn<k8s.V1NetworkPolicy>;
export const NetworkPolicy: Resource<NetworkPolicy> = defineBuiltIn(
  "networking.k8s.io/v1",
  "NetworkPolicy",
  "networkpolicies",
);

export type EndpointSlice = BuiltIn<k8s.V1EndpointSlice>;
export const EndpointSlice: Resource<EndpointSlice> = defineBuiltIn(
  "discovery.k8s.io/v1",
  "EndpointSlice",
  "endpointslices",
);

export type Role = BuiltIn<k8s.V1Role>;
export const Role: Resource<Role> = defineBuiltIn("rbac.authorization.k8s.io/v1", "Role", "roles");
export type RoleBinding = BuiltIn<k8s.V1RoleBinding>;
export const RoleBinding: Resource<RoleBinding> = defineBuiltIn(
  "rbac.authorization.k8s.io/v1",
  "RoleBinding",
  "rolebindings",
);
export type ClusterRole = BuiltIn<k8s.V1ClusterRole>;
export const ClusterRole: Resource<ClusterRole> = defineBuiltIn(
  "rbac.authorization.k8s.io/v1",
  "ClusterRole",
  "clusterroles",
  "Cluster",
);
export type ClusterRoleBinding = BuiltIn<k8s.V1ClusterRoleBinding>;
export const ClusterRoleBinding: Resource<ClusterRoleBinding> = defineBuiltIn(
  "rbac.authorization.k8s.io/v1",
  "ClusterRoleBinding",
  "clusterrolebindings",
  "Cluster",
);

export type PodDisruptionBudget = BuiltIn<k8s.V1PodDisruptionBudget>;
export const PodDisruptionBudget: Resource<PodDisruptionBudget> = defineBuiltIn(
  "policy/v1",
  "PodDisruptionBudget",
  "poddisruptionbudgets",
);

export type HorizontalPodAutoscaler = BuiltIn<k8s.V2HorizontalPodAutoscaler>;
export const HorizontalPodAutoscaler: Resource<HorizontalPodAutoscaler> = defineBuiltIn(
  "autoscaling/v2",
  "HorizontalPodAutoscaler",
  "horizontalpodautoscalers",
);

export type Lease = BuiltIn<k8s.V1Lease>;
export const Lease: Resource<Lease> = defineBuiltIn("coordination.k8s.io/v1", "Lease", "leases");

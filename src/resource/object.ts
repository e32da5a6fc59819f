export interface OwnerReference {
  apiVersion: string;
  kind: string;
  name: string;
  uid: string;
  controller?: boolean;
  blockOwnerDeletion?: boolean;
}

/** The metadata of an object that the API server has stored. */
export interface Metadata {
  name: string;
  /** Absent for cluster-scoped kinds. */
  namespace?: string;
  uid: string;
  resourceVersion: string;
  generation?: number;
  creationTimestamp?: string;
  deletionTimestamp?: string;
  deletionGracePeriodSeconds?: number;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  finalizers?: string[];
  ownerReferences?: OwnerReference[];
  managedFields?: {
    apiVersion?: string;
    manager?: string;
    operation?: string;
    subresource?: string;
    time?: string;
    fieldsV1?: object;
  }[];
}

/** What every stored object has. */
export interface KubeObject {
  apiVersion: string;
  kind: string;
  metadata: Metadata;
}

/** An object of which nothing more is known. */
export interface UnknownObject extends KubeObject {
  status?: Record<string, unknown>;
  [field: string]: unknown;
}

/** An object as it is sent to be stored: without what the server fills in. */
export type Draft<T> = { [K in keyof T as K extends keyof KubeObject | "status" ? never : K]: T[K] } & {
  metadata: Pick<Metadata, "name" | "namespace" | "labels" | "annotations" | "finalizers">;
};

export interface Condition {
  type: string;
  status: "True" | "False" | "Unknown";
  reason?: string;
  message?: string;
  observedGeneration?: number;
  lastTransitionTime?: string;
}

export interface LabelSelector {
  matchLabels?: Record<string, string>;
  matchExpressions?: { key: string; operator: "In" | "NotIn" | "Exists" | "DoesNotExist"; values?: string[] }[];
}

export interface ObjectName {
  name: string;
  namespace?: string | undefined;
}

/** Names a kind, and carries the types of its objects as read (`T`) and as written (`TDraft`). */
export interface Kind<T extends KubeObject = KubeObject, TDraft = unknown> {
  readonly apiVersion: string;
  readonly kind: string;
  /** @internal Where the server keeps the kind. If absent, the server is asked. */
  readonly location?: { plural: string; namespaced: boolean };
  /** For inference only: never set. */
  readonly "~types"?: { object: T; draft: TDraft };
}

/**
 * The client sets this annotation, in memory only, on an object that was too large to parse whole. Its value says why.
 */
export const OVERSIZED_ANNOTATION = "kubactor.dev/oversized";

/** Why parts of the object are missing, if they are. */
export function findSizeFault({ metadata }: KubeObject): string | undefined {
  return metadata.annotations?.[OVERSIZED_ANNOTATION];
}

/** Returns the object, unless parts of it are missing. */
export function requireWhole<T extends KubeObject>(object: T): T {
  const fault = findSizeFault(object);
  if (fault) throw new Error(`The ${object.kind} ${keyOf(object.metadata)} is too large to read: ${fault}`);
  return object;
}

/** The API group, which is empty for the core kinds. */
export function groupOf({ apiVersion }: Pick<Kind, "apiVersion">): string {
  return apiVersion.slice(0, Math.max(0, apiVersion.indexOf("/")));
}

export function sameKind(a: Kind, b: Kind): boolean {
  return a.kind === b.kind && a.apiVersion === b.apiVersion;
}

/** `namespace/name`, or the name alone: the key of caches, and how messages name an object. */
export function keyOf({ name, namespace }: ObjectName): string {
  return namespace ? `${namespace}/${name}` : name;
}

/**
 * Accepts the three ways in which an author may name an object: a name, a name with a namespace, or the object itself.
 */
export function toObjectName(given: string | ObjectName | KubeObject): ObjectName {
  if (typeof given === "string") return { name: given };
  return "metadata" in given ? given.metadata : given;
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

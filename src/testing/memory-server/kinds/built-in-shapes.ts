import {
  ANY,
  ATOMIC,
  FLAG,
  INTEGER,
  keyed,
  METADATA,
  type Shape,
  struct,
  TEXT,
  TEXT_MAP,
  TEXT_SET,
} from "../schema/shape.ts";

type FieldShapes = Record<string, Shape>;

const LIST: Shape = { type: "array", partial: true };
const ATOMIC_MAP: Shape = { ...TEXT_MAP, "x-kubernetes-map-type": "atomic" };
const STATUS = struct({ conditions: keyed(["type"]) });

function ports(number: string): Shape {
  return keyed([number, "protocol"], { ...struct(), keyDefaults: { protocol: "TCP" } });
}

const VALUE_FROM = struct({
  secretKeyRef: ATOMIC,
  configMapKeyRef: ATOMIC,
  fieldRef: ATOMIC,
  resourceFieldRef: ATOMIC,
});

const CONTAINERS = keyed(
  ["name"],
  struct({
    ports: ports("containerPort"),
    env: keyed(["name"], struct({ valueFrom: VALUE_FROM })),
    volumeMounts: keyed(["mountPath"]),
    volumeDevices: keyed(["devicePath"]),
  }),
);

const POD: FieldShapes = {
  containers: CONTAINERS,
  initContainers: CONTAINERS,
  volumes: keyed(["name"]),
  imagePullSecrets: keyed(["name"], ATOMIC),
  hostAliases: keyed(["ip"]),
  topologySpreadConstraints: keyed(["topologyKey", "whenUnsatisfiable"], struct({ labelSelector: ATOMIC })),
  nodeSelector: ATOMIC_MAP,
};

const WORKLOAD: FieldShapes = { selector: ATOMIC, template: struct({ metadata: METADATA, spec: struct(POD) }) };

function withStatus(spec?: FieldShapes): FieldShapes {
  return { spec: struct(spec), status: STATUS };
}

/**
 * The fields of each built-in kind. Every top-level field is listed. Below those, only the fields that an apply merges
 * by key or replaces whole are.
 */
export const FIELDS: Record<string, FieldShapes> = {
  ConfigMap: { data: TEXT_MAP, binaryData: TEXT_MAP, immutable: FLAG },
  Secret: { data: TEXT_MAP, stringData: TEXT_MAP, type: TEXT, immutable: FLAG },
  Service: withStatus({ ports: ports("port"), selector: ATOMIC_MAP }),
  ServiceAccount: { secrets: keyed(["name"], ATOMIC), imagePullSecrets: LIST, automountServiceAccountToken: FLAG },
  Endpoints: { subsets: LIST },
  Pod: withStatus(POD),
  PersistentVolumeClaim: withStatus({ selector: ATOMIC }),
  ResourceQuota: withStatus({ scopeSelector: ATOMIC }),
  LimitRange: { spec: struct() },
  Namespace: withStatus(),
  Node: withStatus({ podCIDRs: TEXT_SET }),
  PersistentVolume: withStatus(),
  ControllerRevision: { data: ANY, revision: INTEGER },
  Deployment: withStatus(WORKLOAD),
  StatefulSet: withStatus(WORKLOAD),
  DaemonSet: withStatus(WORKLOAD),
  Job: { spec: struct(WORKLOAD), status: struct() },
  CronJob: withStatus({ jobTemplate: struct({ metadata: METADATA, spec: struct(WORKLOAD) }) }),
  Ingress: withStatus(),
  NetworkPolicy: { spec: struct({ podSelector: ATOMIC }) },
  EndpointSlice: { addressType: TEXT, endpoints: LIST, ports: LIST },
  Role: { rules: LIST },
  RoleBinding: { roleRef: ATOMIC, subjects: LIST },
  ClusterRole: { rules: LIST, aggregationRule: struct() },
  ClusterRoleBinding: { roleRef: ATOMIC, subjects: LIST },
  PodDisruptionBudget: withStatus({ selector: ATOMIC }),
  HorizontalPodAutoscaler: withStatus(),
  Lease: { spec: struct() },
  Event: {
    involvedObject: ATOMIC,
    related: ATOMIC,
    source: struct(),
    series: struct(),
    count: INTEGER,
    type: TEXT,
    reason: TEXT,
    message: TEXT,
    action: TEXT,
    firstTimestamp: TEXT,
    lastTimestamp: TEXT,
    eventTime: TEXT,
    reportingComponent: TEXT,
    reportingInstance: TEXT,
  },
  // An empty list in a schema can be a default, so it must stay.
  CustomResourceDefinition: withStatus({ versions: { type: "array", items: ANY } }),
};

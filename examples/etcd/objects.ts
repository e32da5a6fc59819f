import type { ConfigMap, Job, PersistentVolumeClaim, Pod, Service } from "kubactor";
import { CLIENT_PORT, PEER_PORT, toClientUrl, toPeerUrl } from "./etcd.ts";
import type { EtcdMember } from "./resources.ts";

// The Kubernetes objects that the operator makes.

/** Is on the Pod and the Service of each member. */
export const CLUSTER_LABEL = "etcd.example.com/cluster";
const MEMBER_LABEL = "etcd.example.com/member";
/** A learner refuses clients, so the Service for clients selects only the Pods that have been given this label. */
export const VOTER_LABELS: Record<string, string> = { "etcd.example.com/voter": "true" };

const DATA_FOLDER = "/data/etcd";
const CLIENT = { name: "client", port: CLIENT_PORT };

type Draft<T extends { spec?: unknown }> = {
  metadata: { name: string; labels?: Record<string, string> };
  spec: T["spec"];
};
type PodSpec = NonNullable<Pod["spec"]>;

export function buildClientService(cluster: string): Draft<Service> {
  return {
    metadata: { name: cluster },
    spec: { selector: { [CLUSTER_LABEL]: cluster, ...VOTER_LABELS }, ports: [CLIENT] },
  };
}

/** The other members know a member by this Service's address, which outlasts its Pod. */
export function buildMemberService({ metadata: { name }, spec }: EtcdMember): Draft<Service> {
  const ports = [CLIENT, { name: "peer", port: PEER_PORT }];
  return {
    metadata: { name, labels: { [CLUSTER_LABEL]: spec.cluster } },
    spec: { selector: { [MEMBER_LABEL]: name }, publishNotReadyAddresses: true, ports },
  };
}

export function buildClaim(name: string, storage: string): Draft<PersistentVolumeClaim> {
  return { metadata: { name }, spec: { accessModes: ["ReadWriteOnce"], resources: { requests: { storage } } } };
}

/** What etcd does if it starts with no data: found a cluster, or join these members. With data, it ignores this. */
export function buildFirstStart(
  name: string,
  state: "new" | "existing",
  members: readonly (readonly [name: string, peerUrl: string])[],
): Pick<ConfigMap, "data"> & { metadata: { name: string } } {
  return { metadata: { name }, data: { state, members: members.map((member) => member.join("=")).join() } };
}

export function buildPod({ metadata: { name, uid }, spec }: EtcdMember, address: string): Draft<Pod> {
  const fromFirstStart = (key: string): object => ({ configMapKeyRef: { name, key } });
  const container = {
    name: "etcd",
    image: toImage(spec.version),
    command: [
      "etcd",
      `--name=${name}`,
      `--data-dir=${DATA_FOLDER}`,
      `--listen-client-urls=${toClientUrl("$(POD_IP)")}`,
      `--listen-peer-urls=${toPeerUrl("$(POD_IP)")}`,
      `--advertise-client-urls=${toClientUrl(address)}`,
      `--initial-advertise-peer-urls=${toPeerUrl(address)}`,
      "--initial-cluster=$(MEMBERS)",
      "--initial-cluster-state=$(STATE)",
      `--initial-cluster-token=${uid}`,
      `--heartbeat-interval=${spec.settings.heartbeatMillis}`,
      `--election-timeout=${spec.settings.electionMillis}`,
      `--snapshot-count=${spec.settings.snapshotCount}`,
    ],
    env: [
      { name: "POD_IP", valueFrom: { fieldRef: { fieldPath: "status.podIP" } } },
      { name: "MEMBERS", valueFrom: fromFirstStart("members") },
      { name: "STATE", valueFrom: fromFirstStart("state") },
    ],
    readinessProbe: { httpGet: { path: "/health", port: CLIENT_PORT }, periodSeconds: 2 },
  };
  const labels = { [CLUSTER_LABEL]: spec.cluster, [MEMBER_LABEL]: name };
  const labelSelector = { matchLabels: { [CLUSTER_LABEL]: spec.cluster } };
  const spread = {
    maxSkew: 1,
    topologyKey: "kubernetes.io/hostname",
    whenUnsatisfiable: "ScheduleAnyway",
    labelSelector,
  };
  return {
    metadata: { name, labels },
    spec: { ...buildPodSpec(container, { data: name }), topologySpreadConstraints: [spread] },
  };
}

export function buildBackupJob(
  cluster: string,
  { version, address, claim, file }: Record<"version" | "address" | "claim" | "file", string>,
): Draft<Job> {
  const command = ["etcdctl", `--endpoints=${toClientUrl(address)}`, "snapshot", "save", `/backups/${file}`];
  return buildJob(`${cluster}-backup`, version, command, { backups: claim });
}

/** Fills a first member's volume from a snapshot. */
export function buildRestoreJob(
  { metadata: { name, uid }, spec }: EtcdMember,
  { address, claim, file }: Record<"address" | "claim" | "file", string>,
): Draft<Job> {
  const command = [
    spec.version.startsWith("3.4.") ? "etcdctl" : "etcdutl",
    "snapshot",
    "restore",
    `/backups/${file}`,
    `--name=${name}`,
    `--data-dir=${DATA_FOLDER}`,
    `--initial-cluster=${name}=${toPeerUrl(address)}`,
    `--initial-advertise-peer-urls=${toPeerUrl(address)}`,
    `--initial-cluster-token=${uid}`,
  ];
  return buildJob(`${name}-restore`, spec.version, command, { backups: claim, data: name });
}

function buildJob(name: string, version: string, command: string[], claims: Record<string, string>): Draft<Job> {
  const pod = buildPodSpec({ name: "snapshot", image: toImage(version), command }, claims);
  const template = { spec: { ...pod, restartPolicy: "Never" } };
  return { metadata: { name }, spec: { backoffLimit: 2, activeDeadlineSeconds: 1800, template } };
}

/** Each claim is mounted at the root, under its key. */
function buildPodSpec(container: PodSpec["containers"][number], claims: Record<string, string>): PodSpec {
  const volumeMounts = Object.keys(claims).map((name) => ({ name, mountPath: `/${name}` }));
  const securityContext = { allowPrivilegeEscalation: false, capabilities: { drop: ["ALL"] } };
  return {
    containers: [{ ...container, volumeMounts, securityContext }],
    volumes: Object.entries(claims).map(([name, claimName]) => ({ name, persistentVolumeClaim: { claimName } })),
    securityContext: { runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000, seccompProfile: { type: "RuntimeDefault" } },
    automountServiceAccountToken: false,
    // A Service named etcd would otherwise give variables such as ETCD_PORT, which etcd reads as settings.
    enableServiceLinks: false,
  };
}

function toImage(version: string): string {
  return `gcr.io/etcd-development/etcd:v${version}`;
}

import { ConfigMap, defineController, PersistentVolumeClaim, Service } from "kubactor";
import { clusterMachine } from "./cluster/machine.ts";
import { findFault } from "./cluster/validate.ts";
import { memberMachine } from "./member/machine.ts";
import { CLUSTER_LABEL } from "./objects.ts";
import { EtcdCluster, EtcdMember } from "./resources.ts";

export default [
  defineController({
    resource: EtcdCluster,
    machine: clusterMachine,
    sends: [EtcdMember],
    rights: [{ resource: PersistentVolumeClaim, verbs: ["get", "create"] }],
    status: ({ resource, dependents, lastBackup, backupError }) => ({
      size: dependents.list(EtcdMember).length,
      selector: `${CLUSTER_LABEL}=${resource.metadata.name}`,
      lastBackup,
      backupError,
    }),
    gauges: {
      etcdcluster_last_backup_timestamp_seconds: {
        help: "When the last good backup ended or, if there is none, when the cluster was made.",
        value: ({ resource: { metadata, spec }, lastBackupAt }) =>
          spec.backups && (lastBackupAt ?? Date.parse(metadata.creationTimestamp ?? "")) / 1000,
      },
    },
    async validate({ resource, previous, kube }) {
      const selector = { matchLabels: { [CLUSTER_LABEL]: resource.metadata.name } };
      return findFault(resource, previous ? await kube.list(EtcdMember, { selector }) : [], previous);
    },
  }),
  defineController({ resource: EtcdMember, machine: memberMachine, owns: [ConfigMap, PersistentVolumeClaim, Service] }),
];

import type { ManifestsFlags } from "../flags/manifests.ts";
import type { Value } from "./expression.ts";
import type { Account } from "./rbac.ts";
import { readResources, type Resources } from "./resources.ts";

export type TextMap = Record<string, string>;

/** What whoever installs an operator may choose. A chart has each of these as a value of the same name. */
export interface Choices {
  image: { pullPolicy: string };
  imagePullSecrets: { name: string }[];
  replicas: number;
  /** With 0, there is a Deployment. */
  shards: number;
  /** With none, all namespaces are served. */
  watchNamespaces: string[];
  resources: Resources;
  nodeSelector: TextMap;
  tolerations: object[];
  affinity: object;
  topologySpreadConstraints: object[];
  priorityClassName: string;
  podDisruptionBudget: { enabled: boolean };
  podLabels: TextMap;
  podAnnotations: TextMap;
  serviceAccount: { annotations: TextMap };
  extraArgs: string[];
  extraEnv: object[];
  extraVolumes: object[];
  extraVolumeMounts: object[];
  metrics: { secure: boolean };
}

type Values<T> = { [K in keyof T]: Value<T[K]> };
type Section = "image" | "podDisruptionBudget" | "serviceAccount" | "metrics";

/** All that the manifests depend on beside the controllers. For a chart, each part is an expression. */
export interface Settings extends Account {
  choices: Values<Omit<Choices, Section>> & { [K in Section]: Values<Choices[K]> };
  imageReference: string;
  /** In MiB, or 0 to leave it to Node. */
  heapLimit: Value<number>;
  /** The flags for the operators' own options. */
  optionArgs: string[];
  /** The tool that applies the objects. */
  managedBy: string;
}

export function readChoices(flags: ManifestsFlags): Choices {
  return {
    image: { pullPolicy: "" },
    imagePullSecrets: flags.imagePullSecret?.map((name) => ({ name })) ?? [],
    replicas: flags.replicas,
    shards: flags.shards ?? 0,
    watchNamespaces: flags.watchNamespace ?? [],
    resources: readResources(flags),
    nodeSelector: {},
    tolerations: [],
    affinity: {},
    topologySpreadConstraints: [],
    priorityClassName: "",
    podDisruptionBudget: { enabled: true },
    podLabels: {},
    podAnnotations: {},
    serviceAccount: { annotations: {} },
    extraArgs: [],
    extraEnv: [],
    extraVolumes: [],
    extraVolumeMounts: [],
    metrics: { secure: flags.metricsSecure ?? false },
  };
}

import { Job, type Kube, Pod, type Right } from "kubactor";
import { GRACE } from "../step/workshop.ts";
import { ACCOUNT, type Launch, type Liveness, type Runner } from "./runner.ts";

const KEEP_SECONDS = 3600;

/** Runs each step as a Job in the tenant's state namespace, from the image of the claim's version. */
export class JobRunner implements Runner {
  readonly rights: Right[] = [
    { resource: Job, verbs: ["get", "create", "patch"], namespace: "*" },
    { resource: Pod, verbs: ["list"], namespace: "*" },
  ];
  readonly #images: ReadonlyMap<string, string>;

  constructor(images: ReadonlyMap<string, string>) {
    this.#images = images;
  }

  lacks(version: string): string | undefined {
    if (this.#images.has(version)) return undefined;
    return `The operator has no image for spec.version ${JSON.stringify(version)}. It has: ${[...this.#images.keys()].join(", ")}.`;
  }

  hasRoom(): boolean {
    return true;
  }

  async start({ namespace, order, args }: Launch, kube: Kube): Promise<void> {
    const labels = { "kubactor.dev/claim": order.key };
    const container = {
      name: "step",
      image: this.#images.get(order.inputs.version),
      command: ["node", "/opt/kubactor/step/main.js", ...args],
      env: [
        { name: "STEP_ACCOUNT", value: "/var/run/secrets/kubernetes.io/serviceaccount" },
        { name: "TMPDIR", value: "/work" },
      ],
      volumeMounts: [{ name: "work", mountPath: "/work" }],
      terminationMessagePolicy: "FallbackToLogsOnError",
      securityContext: {
        allowPrivilegeEscalation: false,
        readOnlyRootFilesystem: true,
        capabilities: { drop: ["ALL"] },
      },
    };
    await kube.unowned.create(Job, {
      metadata: { name: order.name, namespace, labels },
      spec: {
        // Whether a step may be repeated is for the operator to judge.
        backoffLimit: 0,
        podReplacementPolicy: "Failed",
        ttlSecondsAfterFinished: KEEP_SECONDS,
        // The step keeps its own deadline. This one is for a Pod that never starts, with no operator there to notice.
        activeDeadlineSeconds: Math.ceil((order.deadline - order.startedAt + 2 * GRACE) / 1000),
        template: {
          metadata: { labels },
          spec: {
            serviceAccountName: ACCOUNT,
            restartPolicy: "Never",
            terminationGracePeriodSeconds: (2 * GRACE) / 1000,
            securityContext: { runAsNonRoot: true, seccompProfile: { type: "RuntimeDefault" } },
            volumes: [{ name: "work", emptyDir: {} }],
            containers: [container],
          },
        },
      },
    });
  }

  async liveness({ namespace, order }: Launch, kube: Kube): Promise<Liveness> {
    const job = await kube.get(Job, order.name, namespace);
    const end = job?.status?.conditions?.find(
      ({ type, status }) => (type === "Failed" || type === "Complete") && status === "True",
    );
    if (job && !end) return "running";
    // A Pod can outlast its Job, while it is saving state.
    const pods = await kube.list(Pod, {
      namespace,
      selector: { matchLabels: { "batch.kubernetes.io/job-name": order.name } },
    });
    if (pods.some(({ status }) => status?.phase !== "Failed" && status?.phase !== "Succeeded")) return "running";
    if (!end) return "absent";
    const container = pods[0]?.status?.containerStatuses?.[0]?.state?.terminated;
    return {
      ended: [`The Job ${namespace}/${order.name} ended:`, end.reason, container?.reason, container?.message]
        .filter(Boolean)
        .join(" "),
    };
  }

  /** The Job controller then ends the Pod, and the kubelet kills it once its grace period is over. */
  async stop({ namespace, order }: Launch, kube: Kube): Promise<void> {
    const job = await kube.get(Job, order.name, namespace);
    if (job && job.spec?.activeDeadlineSeconds !== 1) {
      await kube.patch(Job, order.name, { spec: { activeDeadlineSeconds: 1 } }, namespace);
    }
  }
}

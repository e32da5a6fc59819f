import { externalResource, Job, type Kube, Pod, type Right, Secret } from "kubactor";
import { GRACE_PERIOD } from "../step/protocol.ts";
import { SERVICE_ACCOUNT, type Launch, type Liveness, type Runner } from "./runner.ts";

const KEEP_SECONDS = 3600;
/** A Pod without requests is the first to be evicted, and then has no time to save state. */
const REQUESTS = { cpu: "250m", memory: "512Mi" };
/** Every container waits with these reasons while it starts, so they are no sign of trouble. */
const STARTING = ["ContainerCreating", "PodInitializing"];

const Event = externalResource<{
  type?: string;
  reason?: string;
  message?: string;
  involvedObject: { uid?: string };
}>("v1", "Event", { plural: "events" });

export interface PodOptions {
  /** `NAME` for a Secret that is in the state namespace, or `NAMESPACE/NAME` for one to copy there. */
  pullSecrets?: readonly string[];
  requests?: Record<string, string>;
  limits?: Record<string, string>;
}

/** Runs each step as a Job in the tenant's state namespace, from the image of the claim's version. */
export class JobRunner implements Runner {
  readonly rights: Right[] = [
    { resource: Job, verbs: ["get", "create", "patch"], namespace: "*" },
    { resource: Pod, verbs: ["list"], namespace: "*" },
    { resource: Event, verbs: ["list"], namespace: "*" },
  ];
  readonly #images: ReadonlyMap<string, string>;
  readonly #options: PodOptions;

  constructor(images: ReadonlyMap<string, string>, options: PodOptions = {}) {
    this.#images = images;
    this.#options = options;
  }

  explainMissingVersion(version: string): string | undefined {
    if (this.#images.has(version)) return undefined;
    return `The operator has no image for spec.version ${JSON.stringify(version)}. It has: ${[...this.#images.keys()].join(", ")}.`;
  }

  hasCapacity(): boolean {
    return true;
  }

  async start({ namespace, request, args }: Launch, kube: Kube): Promise<void> {
    const labels = { "kubactor.dev/claim": request.key };
    const { pullSecrets = [], requests, limits = {} } = this.#options;
    const imagePullSecrets = await Promise.all(pullSecrets.map((given) => providePullSecret(given, namespace, kube)));
    // A default request could exceed a limit. Without one, Kubernetes requests the limit.
    const defaults = Object.fromEntries(Object.entries(REQUESTS).filter(([name]) => !(name in limits)));
    const container = {
      name: "step",
      image: this.#images.get(request.inputs.version),
      command: ["node", "/opt/kubactor/step/main.js", ...args],
      env: [
        { name: "STEP_ACCOUNT", value: "/var/run/secrets/kubernetes.io/serviceaccount" },
        { name: "STEP_FOLDER", value: "/work/claim" },
      ],
      resources: { requests: { ...defaults, ...requests }, limits },
      volumeMounts: [{ name: "work", mountPath: "/work" }],
      terminationMessagePolicy: "FallbackToLogsOnError",
      securityContext: {
        allowPrivilegeEscalation: false,
        readOnlyRootFilesystem: true,
        capabilities: { drop: ["ALL"] },
      },
    };
    await kube.unowned.create(Job, {
      metadata: { name: request.name, namespace, labels },
      spec: {
        // The operator decides whether a step may be repeated, so Kubernetes must not retry it.
        backoffLimit: 0,
        podReplacementPolicy: "Failed",
        ttlSecondsAfterFinished: KEEP_SECONDS,
        // The step enforces its own deadline. This one ends a Pod that never starts while the operator is down.
        activeDeadlineSeconds: Math.ceil((request.deadline - request.startedAt + 2 * GRACE_PERIOD) / 1000),
        template: {
          metadata: { labels },
          spec: {
            serviceAccountName: SERVICE_ACCOUNT,
            imagePullSecrets,
            restartPolicy: "Never",
            terminationGracePeriodSeconds: (2 * GRACE_PERIOD) / 1000,
            securityContext: { runAsNonRoot: true, seccompProfile: { type: "RuntimeDefault" } },
            volumes: [{ name: "work", emptyDir: {} }],
            containers: [container],
          },
        },
      },
    });
  }

  async liveness({ namespace, request }: Launch, kube: Kube): Promise<Liveness> {
    const job = await kube.get(Job, request.name, namespace);
    const end = job?.status?.conditions?.find(
      ({ type, status }) => (type === "Failed" || type === "Complete") && status === "True",
    );
    if (job && !end) return "running";
    // A Pod can outlast its Job, while it is saving state.
    const pods = await listPods(namespace, request.name, kube);
    if (pods.some(({ status }) => status?.phase !== "Failed" && status?.phase !== "Succeeded")) return "running";
    if (!end) return "absent";
    const container = pods[0]?.status?.containerStatuses?.[0]?.state?.terminated;
    const { reason, message } = pods[0]?.status ?? {};
    // A step program from another release computes another digest, and so reports the request as altered.
    const advice = container?.message?.includes("order was altered") && "Build the runner's image from this release.";
    return {
      ended: [
        `The Job ${namespace}/${request.name} ended:`,
        end.reason,
        reason,
        message,
        container?.reason,
        container?.message,
        advice,
      ]
        .filter(Boolean)
        .join(" "),
    };
  }

  async findObstacle({ namespace, request }: Launch, kube: Kube): Promise<string | undefined> {
    const [pod] = await listPods(namespace, request.name, kube);
    const waiting = pod?.status?.containerStatuses?.[0]?.state?.waiting;
    const unscheduled = pod?.status?.conditions?.find(
      ({ type, status }) => type === "PodScheduled" && status === "False",
    );
    let cause: { reason?: string; message?: string } | undefined =
      waiting?.reason && !STARTING.includes(waiting.reason) ? waiting : unscheduled;
    if (!cause && (pod?.status?.phase ?? "Pending") === "Pending") {
      // Only an Event tells of a Pod that a quota refuses, or whose volumes or network cannot be set up.
      const uid = (pod ?? (await kube.get(Job, request.name, namespace)))?.metadata.uid;
      const events = await kube.list(Event, { namespace });
      cause = events.findLast(({ type, involvedObject }) => type === "Warning" && involvedObject.uid === uid);
    }
    const words = cause && [cause.reason, cause.message].filter(Boolean).join(": ");
    return words && `The Pod of the Job ${namespace}/${request.name} cannot start. ${words}`;
  }

  /** Shortens the Job's deadline. The Job controller then ends the Pod, which is killed after its grace period. */
  async stop({ namespace, request }: Launch, kube: Kube): Promise<void> {
    const job = await kube.get(Job, request.name, namespace);
    if (job && job.spec?.activeDeadlineSeconds !== 1) {
      await kube.patch(Job, request.name, { spec: { activeDeadlineSeconds: 1 } }, namespace);
    }
  }
}

function listPods(namespace: string, job: string, kube: Kube): Promise<Pod[]> {
  return kube.list(Pod, { namespace, selector: { matchLabels: { "batch.kubernetes.io/job-name": job } } });
}

/**
 * Copies a pull secret into the state namespace, since a Pod can use only Secrets of its own namespace. The copy is
 * renewed for each Job, so it follows a rotation.
 */
async function providePullSecret(given: string, namespace: string, kube: Kube): Promise<{ name: string }> {
  const [from, original] = given.split("/");
  if (original === undefined) return { name: given };
  const secret = await kube.get(Secret, original, from);
  if (!secret) throw new Error(`The Secret ${given} of --runner-pull-secret does not exist. Create it.`);
  const name = `pull-${from}.${original}`;
  await kube.unowned.apply(Secret, { metadata: { name, namespace }, type: secret.type, data: secret.data });
  return { name };
}

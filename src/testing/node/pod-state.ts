import type { Pod } from "../../resource/built-in.ts";

/** With the value `fail` or `unready`, this annotation of a Pod has the node fail it or keep it unready. */
export const ANNOTATION = "kubactor.dev/local-node";
/** The exit code of a process that SIGTERM has ended. */
export const TERMINATED = 143;

/** What the containers of a Pod are doing. The node treats them all as one. */
export type PodState = { restarts: number } & (
  | { type: "waiting"; reason: string; message?: string | undefined }
  | { type: "running"; isReady: boolean }
  | { type: "terminated"; exitCode: number; message?: string | undefined }
);

export function annotationOf(pod: Pod): string | undefined {
  return pod.metadata.annotations?.[ANNOTATION];
}

export function hasEnded({ status }: Pod): boolean {
  return status?.phase === "Succeeded" || status?.phase === "Failed";
}

export function isReady({ metadata, status }: Pod): boolean {
  const condition = status?.conditions?.find(({ type }) => type === "Ready");
  return condition?.status === "True" && !metadata.deletionTimestamp;
}

/** Returns the state of a Pod that is not really run, or whose process has been stopped by the annotation. */
export function findStandInState(pod: Pod, annotation: string | undefined = annotationOf(pod)): PodState {
  const isOfJob = pod.metadata.ownerReferences?.some(({ kind }) => kind === "Job") === true;
  const restarts = pod.status?.containerStatuses?.[0]?.restartCount ?? 0;
  if (pod.metadata.deletionTimestamp) return { type: "terminated", exitCode: isOfJob ? TERMINATED : 0, restarts };
  if (annotation === undefined) {
    return isOfJob ? { type: "terminated", exitCode: 0, restarts } : { type: "running", isReady: true, restarts };
  }
  if (annotation === "unready") return { type: "running", isReady: false, restarts };
  if (annotation !== "fail") {
    const message = `The annotation ${ANNOTATION} is ${JSON.stringify(annotation)}. Set it to fail or unready, or remove it.`;
    return { type: "waiting", reason: "CreateContainerConfigError", message, restarts };
  }
  const message = `The annotation ${ANNOTATION} makes this Pod fail.`;
  return isOfJob || pod.spec?.restartPolicy === "Never"
    ? { type: "terminated", exitCode: 1, message, restarts }
    : { type: "waiting", reason: "CrashLoopBackOff", message, restarts: Math.max(1, restarts) };
}

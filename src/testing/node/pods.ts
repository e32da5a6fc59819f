import { createHash } from "node:crypto";
import { Pod } from "../../resource/built-in.ts";
import { keyOf } from "../../resource/object.ts";
import { COUNTED_ID } from "../harness/determinism.ts";
import { findStandInState, hasEnded, type PodState } from "./pod-state.ts";
import type { Sync } from "./sync.ts";

export interface PodOptions {
  /** The node to which Pods are bound. The in-memory server cannot bind them. */
  nodeName?: string;
  /** Gives the address and state of a Pod, if the caller knows them. */
  inspect?(this: void, pod: Pod): { address?: string; state: PodState | undefined } | undefined;
}

const OWN_CONDITIONS = ["PodScheduled", "Initialized", "ContainersReady", "Ready"];

/** Does the work of the scheduler and the kubelet: binds each Pod, reports its status, and removes it once it has ended. */
export function syncPods(sync: Sync, { nodeName, inspect }: PodOptions = {}): void {
  const pods = sync.list(Pod);
  const taken = new Set(pods.map(({ status }) => status?.podIP));
  for (const pod of pods) {
    const { deletionTimestamp, deletionGracePeriodSeconds } = pod.metadata;
    if (hasEnded(pod)) {
      const isStopping = inspect?.(pod)?.state?.type === "running";
      if (deletionTimestamp && deletionGracePeriodSeconds && !isStopping) sync.delete(Pod, pod, 0);
    } else if (isGated(pod)) {
      continue;
    } else if (nodeName && !pod.spec?.nodeName) {
      // The API server gives only a bound Pod a grace period.
      if (!deletionTimestamp) bind(sync, pod, nodeName);
    } else {
      const known = inspect?.(pod);
      const address = pod.status?.podIP ?? known?.address ?? takeAddress(pod, taken);
      sync.setStatus(Pod, pod, buildStatus(sync, pod, address, known?.state ?? findStandInState(pod)));
    }
  }
}

function isGated({ spec }: Pod): boolean {
  return (spec?.schedulingGates?.length ?? 0) > 0;
}

function bind(sync: Sync, { metadata: { name, namespace, uid } }: Pod, nodeName: string): void {
  const body = { apiVersion: "v1", kind: "Binding", metadata: { name, uid }, target: { kind: "Node", name: nodeName } };
  const path = `/api/v1/namespaces/${namespace}/pods/${name}/binding`;
  sync.writes.push((client) => client.rest.request({ method: "POST", path, body }));
}

/** Derives an address from the Pod's name without its ids, so that it is the same in each run of `explore`. */
function takeAddress({ metadata }: Pod, taken: Set<string | undefined>): string {
  for (let attempt = 0; ; attempt++) {
    const seed = `${keyOf(metadata).replace(COUNTED_ID, "")} ${attempt}`;
    const [high, low] = createHash("sha256").update(seed).digest();
    const address = `10.244.${high}.${low}`;
    if (taken.has(address)) continue;
    taken.add(address);
    return address;
  }
}

function buildStatus(sync: Sync, pod: Pod, address: string, state: PodState): object {
  const { conditions: stored = [], startTime = sync.timestamp, containerStatuses } = pod.status ?? {};
  const ready = state.type === "running" && state.isReady && !pod.metadata.deletionTimestamp;
  const others = stored.filter(({ type }) => !OWN_CONDITIONS.includes(type));
  const passesGates = (pod.spec?.readinessGates ?? []).every(({ conditionType }) =>
    others.some(({ type, status }) => type === conditionType && status === "True"),
  );
  const reason = ready ? undefined : state.type === "terminated" ? "PodCompleted" : "ContainersNotReady";
  const own = [
    sync.condition(stored, "PodScheduled", true),
    sync.condition(stored, "Initialized", true),
    sync.condition(stored, "ContainersReady", ready, reason),
    sync.condition(
      stored,
      "Ready",
      ready && passesGates,
      reason ?? (passesGates ? undefined : "ReadinessGatesNotReady"),
    ),
  ];
  const startedAt = containerStatuses?.[0]?.state?.running?.startedAt ?? sync.timestamp;
  return {
    phase: findPhase(state),
    podIP: address,
    podIPs: [{ ip: address }],
    startTime,
    // The API server adds a null `lastProbeTime` and an empty `lastState`. With them, an unchanged status is equal.
    conditions: [...own.map((condition) => ({ ...condition, lastProbeTime: null })), ...others],
    containerStatuses: (pod.spec?.containers ?? []).map(({ name, image }) => ({
      name,
      image,
      imageID: "",
      ready,
      started: state.type === "running",
      restartCount: state.restarts,
      state: buildContainerState(state, startedAt, sync.timestamp),
      lastState: {},
    })),
  };
}

function findPhase(state: PodState): string {
  if (state.type === "terminated") return state.exitCode === 0 ? "Succeeded" : "Failed";
  return state.type === "waiting" && state.restarts === 0 && state.reason !== "CrashLoopBackOff"
    ? "Pending"
    : "Running";
}

function buildContainerState(state: PodState, startedAt: string, now: string): object {
  if (state.type === "running") return { running: { startedAt } };
  if (state.type === "waiting") return { waiting: { reason: state.reason, message: state.message } };
  const { exitCode, message } = state;
  return {
    terminated: { exitCode, reason: exitCode === 0 ? "Completed" : "Error", message, startedAt, finishedAt: now },
  };
}

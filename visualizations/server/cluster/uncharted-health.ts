import { listConditions } from "../../../src/analysis/describe/object-summary.ts";
import { endSentence } from "../../../src/analysis/describe/waits.ts";
import { statusOf } from "../../../src/core/step/observe.ts";
import { shorten } from "../../../src/resource/errors.ts";
import { isRecord, type KubeObject } from "../../../src/resource/object.ts";
import { findNotReadyReason } from "../../../src/resource/readiness.ts";
import type { RelatedObject } from "../../protocol/relations.ts";
import { LONGEST_CAUSE } from "./context.ts";

/** The reasons for which a container waits although nothing is wrong. */
const STARTING: ReadonlySet<unknown> = new Set(["ContainerCreating", "PodInitializing"]);

/** Judges an object that has no chart, by the rules of readiness. One that reports nothing, like a ConfigMap, has no health. */
export function judgeUncharted(object: KubeObject): Pick<RelatedObject, "health" | "state" | "cause"> {
  const { phase, replicas, readyReplicas = 0 } = statusOf(object);
  if (object.metadata.deletionTimestamp) return { health: "working", state: "Being deleted" };
  const counted = typeof replicas === "number" ? `${Number(readyReplicas)} of ${replicas} ready` : undefined;
  const state = counted ?? (typeof phase === "string" ? shorten(phase, LONGEST_CAUSE) : undefined);
  const stuck = describeStuckContainer(object);
  if (stuck) return { health: "failing", state, cause: shorten(stuck, LONGEST_CAUSE) };

  const reason = findNotReadyReason(object);
  const reports = state !== undefined || listConditions(object).length > 0;
  if (!reason) return reports ? { health: "ready", state } : {};
  if (reason.why.startsWith("has no Ready condition")) return { state };
  const cause = shorten(endSentence(`It ${reason.why}`), LONGEST_CAUSE);
  return { health: reason.failed ? "stalled" : "waiting", state, cause };
}

/** A Pod's conditions say only that a container is not ready. The reason, such as a missing image, is the container's. */
function describeStuckContainer(object: KubeObject): string | undefined {
  if (object.apiVersion !== "v1" || object.kind !== "Pod") return undefined;
  const { initContainerStatuses, containerStatuses } = statusOf(object);
  for (const { name, state } of [initContainerStatuses, containerStatuses].flat().filter(isRecord)) {
    const { reason, message } = isRecord(state) && isRecord(state.waiting) ? state.waiting : {};
    if (typeof reason !== "string" || STARTING.has(reason)) continue;
    return endSentence(
      `${reason} in the container ${String(name)}${typeof message === "string" ? `: ${message}` : ""}`,
    );
  }
  return undefined;
}

import { isRecord, type KubeObject } from "../../resource/object.ts";
import type { PermitRequest } from "../../resource/permit.ts";
import { PAUSED_ANNOTATION } from "../controller.ts";
import { statusOf } from "../step/observe.ts";
import { parseCheckpoint } from "./checkpoint.ts";
import { flattenRecords } from "./machine-tree.ts";

/** A permit that an object's stored checkpoint asks for, or holds. */
export interface StoredRequest extends PermitRequest {
  controller: string;
  kind: string;
  object: { name: string; namespace?: string | undefined; uid: string };
  runId: string;
  /** The machine has taken the grant. */
  isTaken: boolean;
  /** What keeps the object from going on, if anything. Those who wait for such a holder are told of it. */
  hindrance: "paused" | "stalled" | undefined;
  /** Its machine is not running, so it could not use a permit, and nobody waits behind it. */
  isPassedOver: boolean;
}

/** The reasons of `Stalled` with which the runtime has stopped a machine. */
const STOPPED: ReadonlySet<unknown> = new Set([
  "NotServed",
  "UnreadableCheckpoint",
  "InvalidSpec",
  "InvalidContext",
  "MachineError",
  "TooLarge",
]);

/** Returns undefined if the object has a checkpoint that cannot be read, and which may therefore ask for anything. */
export function readStoredRequests(controller: string, object: KubeObject): StoredRequest[] | undefined {
  const { machine, conditions } = statusOf(object);
  if (machine === undefined || machine === null) return [];
  let records;
  try {
    records = Object.values(flattenRecords(parseCheckpoint(machine), "tasks"));
  } catch {
    return undefined;
  }
  const { name, namespace, uid, annotations } = object.metadata;
  const stalled = (Array.isArray(conditions) ? conditions : [])
    .filter(isRecord)
    .find(({ type, status }) => type === "Stalled" && status === "True");
  const hindrance: StoredRequest["hindrance"] =
    annotations?.[PAUSED_ANNOTATION] === "true" ? "paused" : stalled && "stalled";
  const isPassedOver = hindrance === "paused" || STOPPED.has(stalled?.reason);
  const source = { controller, kind: object.kind, object: { name, namespace, uid }, hindrance, isPassedOver };
  return records.flatMap(({ runId, permit, done }) =>
    permit ? { ...permit, ...source, runId, isTaken: done === true } : [],
  );
}

/** Identifies a request within its pool. A restored copy of an object has the same run, and another UID. */
export function formatRequestId(uid: string, runId: string): string {
  return `${uid}/${runId}`;
}

/** The order of a queue: by rank, and then the longest waiting first. */
export function compareRequests(a: StoredRequest, b: StoredRequest): number {
  const byText = (left: string = "", right: string = ""): number => (left < right ? -1 : Number(left > right));
  return (
    (a.rank ?? 0) - (b.rank ?? 0) ||
    byText(a.since, b.since) ||
    byText(a.object.namespace, b.object.namespace) ||
    byText(a.object.name, b.object.name) ||
    byText(a.object.uid, b.object.uid) ||
    byText(a.runId, b.runId)
  );
}

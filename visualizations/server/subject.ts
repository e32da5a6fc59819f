import type { HistoryEntry } from "../../src/core/checkpoint/checkpoint.ts";
import { explainObject, type ExplainOptions } from "../../src/analysis/describe/explain.ts";
import { statusOf } from "../../src/core/step/observe.ts";
import type { OutlineTree } from "../../src/core/outline/tree.ts";
import { conditionsOf, type ObjectSummary } from "../../src/analysis/describe/object-summary.ts";
import { isRecord, type KubeObject } from "../../src/resource/object.ts";
import { stringifyJson } from "../../src/resource/formats/json-text.ts";
import type { Dependent, Subject, TimelineEntry } from "../protocol.ts";
import { isSecret } from "./mirror.ts";

const DEEPEST = 64;
const LARGEST_DEPENDENT = 64 * 1024;

export function subjectOf(
  object: KubeObject,
  standing: ObjectSummary,
  tree: OutlineTree | undefined,
  moment: ExplainOptions,
  timeline: TimelineEntry[],
): Subject {
  const { name, namespace, uid, generation, labels = {} } = object.metadata;
  const { checkpoint, leaves, since, message, timers } = standing;
  const { machine: _machine, conditions: _conditions, ...status } = statusOf(object);
  const {
    apiVersion: _version,
    kind: _kind,
    metadata: _metadata,
    status: _status,
    ...rest
  } = object as never as Record<string, unknown>;
  return {
    ...explainObject(standing, tree, moment),
    name,
    namespace,
    uid,
    generation,
    labels,
    leaves,
    since,
    message,
    tasks: Object.entries(checkpoint?.tasks ?? {}).map(([id, record]) => ({ id, ...record })),
    timers,
    lastCommand: checkpoint?.lastCommand,
    timeline,
    conditions: shallow(conditionsOf(object)) as Subject["conditions"],
    context: shallow(checkpoint?.context),
    status: shallow(status),
    // Some kinds, such as a ConfigMap, keep their content beside the metadata.
    spec: shallow(rest.spec ?? rest),
  };
}

/** The stored transitions and the unstored ones, in the order of time. */
export function timelineOf(stored: readonly HistoryEntry[], unstored: readonly HistoryEntry[]): TimelineEntry[] {
  const others = unstored.map((entry) => ({ ...entry, unstored: true }));
  return [...stored, ...others].sort((a, b) => Date.parse(a.at) - Date.parse(b.at));
}

export function dependentOf(object: KubeObject): Dependent {
  const { managedFields: _fields, annotations: _annotations, ...metadata } = object.metadata;
  const { name, namespace, creationTimestamp = "", deletionTimestamp } = metadata;
  const content = isSecret(object) ? undefined : shallow({ ...object, metadata });
  return {
    name,
    namespace,
    createdAt: Date.parse(creationTimestamp) || 0,
    summary: deletionTimestamp ? "Being deleted" : summaryOf(object),
    content: stringifyJson(content ?? "").length > LARGEST_DEPENDENT ? undefined : content,
  };
}

function summaryOf(object: KubeObject): string {
  const { phase, replicas, readyReplicas = 0 } = statusOf(object);
  if (typeof replicas === "number") return `${Number(readyReplicas)} of ${replicas} ready`;
  const holding = conditionsOf(object).filter(({ status, type }) => status === "True" && typeof type === "string");
  return typeof phase === "string" ? phase : holding.map(({ type }) => type).join(", ");
}

/** The API server takes values that are nested too deep to be turned into JSON again. */
function shallow(value: unknown, depth: number = 0): unknown {
  if (typeof value !== "object" || value === null) return value;
  if (depth === DEEPEST) return "… (nested too deep to show)";
  if (!isRecord(value)) return (value as unknown[]).map((item) => shallow(item, depth + 1));
  return Object.fromEntries(Object.entries(value).map(([key, member]) => [key, shallow(member, depth + 1)]));
}

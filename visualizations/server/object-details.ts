import { flattenRecords } from "../../src/core/checkpoint/machine-tree.ts";
import { formatChildIds, groupByState } from "../../src/analysis/describe/child-groups.ts";
import { explainObject, type ExplainOptions } from "../../src/analysis/describe/explain.ts";
import { statusOf } from "../../src/core/step/observe.ts";
import type { OutlineTree } from "../../src/core/outline/tree.ts";
import { listConditions, type ObjectSummary } from "../../src/analysis/describe/object-summary.ts";
import { isRecord, type KubeObject } from "../../src/resource/object.ts";
import { stringifyJson } from "../../src/resource/formats/json-text.ts";
import type { DependentDetails } from "../protocol/views.ts";
import type { ObjectDetails, TimelineEntry } from "../protocol/object-details.ts";
import { isSecret } from "./watch-query.ts";

const DEEPEST = 64;
const LARGEST_DEPENDENT = 64 * 1024;

/** Collects all that the page shows of one object and its machine. */
export function buildObjectDetails(
  object: KubeObject,
  summary: ObjectSummary,
  tree: OutlineTree | undefined,
  explainOptions: ExplainOptions,
  timeline: TimelineEntry[],
): ObjectDetails {
  const { name, namespace, uid, generation, labels = {} } = object.metadata;
  const { checkpoint, leaves, since, message, timers, children, mailbox } = summary;
  const { machine: _machine, conditions: _conditions, ...status } = statusOf(object);
  const {
    apiVersion: _version,
    kind: _kind,
    metadata: _metadata,
    status: _status,
    ...rest
  } = object as never as Record<string, unknown>;
  return {
    ...explainObject(summary, tree, explainOptions),
    name,
    namespace,
    uid,
    generation,
    labels,
    leaves,
    since,
    message,
    tasks: Object.entries(flattenRecords(checkpoint, "tasks")).map(([id, record]) => ({ id, ...record })),
    timers,
    machines: groupByState(children).map((group) => {
      const [{ names, leaves: states, machine }] = group;
      return { ids: formatChildIds(group), count: group.length, names, leaves: states, ended: machine.done === true };
    }),
    mailbox,
    lastCommand: checkpoint?.lastCommand,
    timeline,
    conditions: limitDepth(listConditions(object)) as ObjectDetails["conditions"],
    context: limitDepth(checkpoint?.context),
    status: limitDepth(status),
    // Some kinds, such as a ConfigMap, keep their content beside the metadata.
    spec: limitDepth(rest.spec ?? rest),
  };
}

/** Merges the stored steps and the unstored ones, oldest first. */
export function mergeTimeline(stored: readonly TimelineEntry[], unstored: readonly TimelineEntry[]): TimelineEntry[] {
  const others = unstored.map((entry) => ({ ...entry, unstored: true }));
  return [...stored, ...others].sort((a, b) => Date.parse(a.at) - Date.parse(b.at));
}

export function buildDependentDetails(object: KubeObject): DependentDetails {
  const { managedFields: _fields, annotations: _annotations, ...metadata } = object.metadata;
  const { name, namespace, creationTimestamp = "", deletionTimestamp } = metadata;
  const content = isSecret(object) ? undefined : limitDepth({ ...object, metadata });
  return {
    name,
    namespace,
    createdAt: Date.parse(creationTimestamp) || 0,
    summary: deletionTimestamp ? "Being deleted" : summarizeDependent(object),
    content: stringifyJson(content ?? "").length > LARGEST_DEPENDENT ? undefined : content,
  };
}

function summarizeDependent(object: KubeObject): string {
  const { phase, replicas, readyReplicas = 0 } = statusOf(object);
  if (typeof replicas === "number") return `${Number(readyReplicas)} of ${replicas} ready`;
  const holding = listConditions(object).filter(({ status, type }) => status === "True" && typeof type === "string");
  return typeof phase === "string" ? phase : holding.map(({ type }) => type).join(", ");
}

/** Cuts off deep nesting. The API server accepts values that are nested too deep for JavaScript to write as JSON. */
function limitDepth(value: unknown, depth: number = 0): unknown {
  if (typeof value !== "object" || value === null) return value;
  if (depth === DEEPEST) return "… (nested too deep to show)";
  if (!isRecord(value)) return (value as unknown[]).map((item) => limitDepth(item, depth + 1));
  return Object.fromEntries(Object.entries(value).map(([key, member]) => [key, limitDepth(member, depth + 1)]));
}

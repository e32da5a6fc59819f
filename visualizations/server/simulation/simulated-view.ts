import { summarizeObject } from "../../../src/analysis/describe/object-summary.ts";
import { flattenRecords } from "../../../src/core/checkpoint/machine-tree.ts";
import { PAUSED_ANNOTATION } from "../../../src/core/controller.ts";
import type { OutlineTree } from "../../../src/core/outline/tree.ts";
import { buildOwnerMarks, isOurs, type Owner } from "../../../src/kube/apply/ownership.ts";
import { checkWindow } from "../../../src/resource/formats/cron.ts";
import { type Kind, type KubeObject, keyOf, sameKind } from "../../../src/resource/object.ts";
import { formatPool } from "../../../src/resource/permit.ts";
import { EVENT } from "../../../src/runtime/observability/event-recorder.ts";
import type { ObjectRef, SimulatedView } from "../../protocol/simulation.ts";
import type { DependentGroup, EventRow } from "../../protocol/views.ts";
import { buildDependentDetails, buildObjectDetails } from "../object-details.ts";
import { isSecret } from "../watch-query.ts";
import { findSpecSchema } from "./examples.ts";
import { findEmitted, listExamples } from "./manual-tasks.ts";
import { readSpec, toRef } from "./object-writes.ts";
import type { SimulatedCluster } from "./simulated-cluster.ts";
import { listSwitches } from "./spec-switches.ts";

const LIVE = { is: "live" } as const;
const MOST_LISTED = 50;

type StoredEvent = KubeObject & Omit<EventRow, "at"> & { involvedObject: { uid: string }; lastTimestamp: string };

/** Builds what the page shows of a simulation as it is now. Later moves do not change the result. */
export function buildSimulatedView(cluster: SimulatedCluster, tree: OutlineTree): SimulatedView {
  const { controller, object, checkpoint, isGone, server } = cluster;
  const now = cluster.harness.clock.now();
  const owner = { controller: controller.name, kind: controller.resource, metadata: object.metadata };
  const { owns, watches } = tree.outline;
  const listChildren = (kind: Kind): KubeObject[] => server.objects(kind).filter((child) => isOurs(child, owner));
  const summary = { ...summarizeObject(object, tree, checkpoint), owed: undefined };
  const related = [...owns.flatMap(listChildren), ...watches.flatMap((kind) => server.objects(kind))];
  return {
    view: "object",
    access: LIVE,
    details: buildObjectDetails(object, summary, tree, { now }, [...cluster.timeline]),
    events: { access: LIVE, rows: listEvents(cluster) },
    dependents: owns.map((kind) => toDependentGroup(kind, listChildren(kind))),
    now,
    gone: isGone,
    deleting: isGone || object.metadata.deletionTimestamp !== undefined,
    paused: object.metadata.annotations?.[PAUSED_ANNOTATION] === "true",
    holding: cluster.isHolding,
    tasks: (isGone ? [] : cluster.listManualRuns()).map(({ id, attempt }) => ({
      id,
      name: attempt.task.name,
      emits: findEmitted(attempt.task),
      examples: Object.keys(listExamples(attempt)),
      mayRun: attempt.mayRun,
    })),
    workloads: cluster.listWorkloads().map(({ object: workload, outcome }) => ({ of: toRef(workload), outcome })),
    windows: Object.values(flattenRecords(checkpoint, "tasks")).flatMap(({ permit, done }) => {
      const window = permit?.window && !done ? checkWindow(permit.window, now) : undefined;
      return permit && window && !window.isOpen ? { pool: formatPool(permit), opensAt: window.until } : [];
    }),
    switches: listSwitches(readSpec(object), findSpecSchema(controller)),
    removable: listRemovable(cluster, related),
    drafts: [
      ...owns.map((kind) => buildDraft(kind, owner, true)),
      ...watches
        .filter((kind) => !owns.some((owned) => sameKind(owned, kind)))
        .map((kind) => buildDraft(kind, owner, false)),
    ],
    refusedExamples: cluster.refusedExamples,
  };
}

function listEvents({ server, object }: SimulatedCluster): EventRow[] {
  return (server.objects(EVENT) as StoredEvent[])
    .filter(({ involvedObject }) => involvedObject.uid === object.metadata.uid)
    .sort((a, b) => Number(b.metadata.resourceVersion) - Number(a.metadata.resourceVersion))
    .slice(0, MOST_LISTED)
    .map(({ type, reason, message, count, lastTimestamp }) => ({
      type,
      reason,
      message,
      count,
      at: Date.parse(lastTimestamp),
    }));
}

function toDependentGroup(kind: Kind, children: readonly KubeObject[]): DependentGroup {
  const objects = children.slice(0, MOST_LISTED).map(buildDependentDetails);
  return { kind: kind.kind, access: LIVE, secret: isSecret(kind), total: children.length, objects };
}

function listRemovable({ server, object, examples }: SimulatedCluster, related: readonly KubeObject[]): ObjectRef[] {
  const stored = examples.flatMap((ref) =>
    server.objects(ref).filter(({ metadata }) => keyOf(metadata) === keyOf(ref)),
  );
  const isOther = ({ kind, metadata }: KubeObject): boolean =>
    metadata.uid !== object.metadata.uid && !metadata.deletionTimestamp && kind !== "Namespace";
  return [...new Set([...related, ...stored])].filter(isOther).slice(0, MOST_LISTED).map(toRef);
}

/** A child gets its owner's marks, without which the controller would not see it. */
function buildDraft({ apiVersion, kind }: Kind, owner: Owner, isChild: boolean): SimulatedView["drafts"][number] {
  const { name, namespace } = owner.metadata;
  const marks = isChild ? buildOwnerMarks(owner, { name, namespace }) : undefined;
  return { apiVersion, kind, metadata: { name, namespace, ...marks } };
}

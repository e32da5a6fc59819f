import { Subscription } from "rxjs";
import { FORMAT } from "../../../core/checkpoint/checkpoint.ts";
import type { CompiledController } from "../../../core/controller.ts";
import { CHART_ANNOTATION, parseOutline } from "../../../core/outline/format.ts";
import { indexOutline, type OutlineTree } from "../../../core/outline/tree.ts";
import { statusOf } from "../../../core/step/observe.ts";
import type { CacheReader } from "../../../kube/cache/cache.ts";
import type { Environment } from "../../../kube/time.ts";
import { messageOf } from "../../../resource/errors.ts";
import type { Kind, KubeObject } from "../../../resource/object.ts";
import { DependentCaches } from "../../../runtime/dependents/dependent-caches.ts";
import type { DedupLogger } from "../../../runtime/observability/dedup-logger.ts";
import type { Scope } from "../../../runtime/scope.ts";
import { type KindSource, versionOf } from "../cluster/kind-source.ts";
import type { SnapshotClient } from "../cluster/snapshot-client.ts";
import type { Report } from "../report/report.ts";

/** What all the controllers of one preview share. */
export interface PreviewContext {
  client: SnapshotClient;
  environment: Pick<Environment, "wallTime" | "newId">;
  scope: Scope;
  dedupLog: DedupLogger;
  report: Report;
  /** Each controller of the release, with the source of its kind. */
  controllers: readonly { controller: CompiledController; source: KindSource }[];
}

/** What is needed to tell what one controller would do to an object. */
export interface ObjectContext extends Pick<PreviewContext, "environment" | "report"> {
  /** Its `durable` says whether it would find room for checkpoints in status. */
  controller: CompiledController;
  source: KindSource;
  dependents: DependentCaches;
  /** The kinds whose objects are not known. */
  unread: readonly Kind[];
  /** The deployed controller's chart, if the installed CRD has it. */
  deployed: OutlineTree | undefined;
}

/** Reads a controller's dependents, and what is known of the deployed release. `primaries` must be filled. */
export async function readObjectContext(
  context: PreviewContext,
  { controller, source }: PreviewContext["controllers"][number],
  primaries: CacheReader,
): Promise<ObjectContext> {
  const { client, environment, report } = context;
  const namespaced = (source.kind.location ?? source.served?.location)?.namespaced ?? true;
  const dependents = new DependentCaches(controller, { primaries, namespaced }, context, new Subscription(), () => {});
  await client.whenListed();
  const durable = controller.durable && keepsCheckpoints(controller, source, primaries.objects.list(), report);
  const deployed = readDeployedChart(context, controller, source);
  return {
    controller: { ...controller, durable },
    source,
    dependents,
    unread: client.unread,
    deployed,
    environment,
    report,
  };
}

/** Gives the verdict of the runtime's `CrdPreflight`, from the CRD and with no dry run of a write. */
function keepsCheckpoints(
  { options, resource }: CompiledController,
  { next, installed, served, schema }: KindSource,
  objects: readonly KubeObject[],
  report: Report,
): boolean {
  if (next || !served || objects.some((object) => statusOf(object).machine !== undefined)) return true;
  const about = { kind: resource.kind };
  if (!installed || !schema) {
    report.add({ group: "not-checked", message: "Whether its CRD has room for checkpoints." }, about);
    return true;
  }
  const hasStatus = installed.spec.versions.find(({ name }) => name === versionOf(resource))?.subresources?.status;
  const sample = {
    apiVersion: resource.apiVersion,
    status: { machine: { format: FORMAT, context: { any: "value" } } },
  };
  if (hasStatus && schema.prune(sample as unknown as KubeObject).pruned.length === 0) return true;
  if (options.checkpoint === "auto") return false;
  const fault = hasStatus ? "prunes status.machine" : "has no status subresource";
  report.add(
    {
      group: "stalled",
      message: `Its CRD ${fault}, so no task would run. Correct the CRD, or set checkpoint: "memory".`,
    },
    about,
  );
  return true;
}

export function readDeployedChart(
  { controllers, report }: PreviewContext,
  { name, resource }: CompiledController,
  { installed }: KindSource,
): OutlineTree | undefined {
  const annotation = installed?.metadata.annotations?.[CHART_ANNOTATION];
  if (annotation === undefined) return undefined;
  try {
    const outline = parseOutline(annotation);
    // A CRD has one chart, even if several controllers share its kind.
    const isAnothers =
      outline.controller !== name && controllers.some((one) => one.controller.name === outline.controller);
    return isAnothers ? undefined : indexOutline(outline);
  } catch (error) {
    const message = `Nothing was compared with the deployed chart, which cannot be read: ${messageOf(error)}.`;
    report.add({ group: "not-checked", message }, { kind: resource.kind });
    return undefined;
  }
}

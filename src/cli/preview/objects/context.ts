import { Subscription } from "rxjs";
import { FORMAT } from "../../../core/checkpoint/checkpoint.ts";
import type { CompiledController } from "../../../core/controller.ts";
import { CHART_ANNOTATION, parseOutline } from "../../../core/outline/format.ts";
import { indexOutline, type OutlineTree } from "../../../core/outline/tree.ts";
import { Cache } from "../../../kube/cache/cache.ts";
import { combineCaches } from "../../../kube/cache/cache-union.ts";
import type { Client } from "../../../kube/client/client.ts";
import type { Environment } from "../../../kube/time.ts";
import { messageOf } from "../../../resource/errors.ts";
import type { KubeObject } from "../../../resource/object.ts";
import { DependentCaches } from "../../../runtime/dependents/dependent-caches.ts";
import type { DedupLogger } from "../../../runtime/observability/dedup-logger.ts";
import type { Scope } from "../../../runtime/scope.ts";
import { isNamespaced, type KindSource, versionOf } from "../cluster/kind-source.ts";
import type { SnapshotClient } from "../cluster/snapshot-client.ts";
import type { Report } from "../report/report.ts";

/** What all the controllers of one preview share. */
export interface PreviewContext {
  client: Client;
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
  /** It holds the caches of `dependents`. */
  snapshot: SnapshotClient;
  /** The deployed controller's chart, if the installed CRD has it. */
  deployed: OutlineTree | undefined;
}

/** Opens a controller's dependents, and finds what is known of the deployed release. */
export async function readObjectContext(
  context: PreviewContext,
  { controller, source }: PreviewContext["controllers"][number],
  snapshot: SnapshotClient,
): Promise<ObjectContext> {
  const { environment, report } = context;
  // The resources are needed only to tell whom a change concerns, and here nothing changes.
  const primaries = combineCaches(new Cache({ kind: controller.resource }));
  const dependents = new DependentCaches(
    controller,
    { primaries, namespaced: isNamespaced(source) },
    { ...context, client: snapshot },
    new Subscription(),
    () => {},
  );
  await snapshot.checkServed(controller.resource);
  const durable = controller.durable && keepsCheckpoints(controller, source, report);
  const deployed = readDeployedChart(context, controller, source);
  return {
    controller: { ...controller, durable },
    source,
    dependents,
    snapshot,
    deployed,
    environment,
    report,
  };
}

/** Gives the verdict of the runtime's `CrdPreflight`, from the CRD and with no dry run of a write. */
function keepsCheckpoints(
  { options, resource }: CompiledController,
  { next, installed, served, schema }: KindSource,
  report: Report,
): boolean {
  if (next || !served) return true;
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

function readDeployedChart(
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

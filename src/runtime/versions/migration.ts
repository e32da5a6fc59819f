import type { CompiledController } from "../../core/controller.ts";
import { sleep } from "../../kube/time.ts";
import { CRD, formatCrdName } from "../../resource/crd/crd.ts";
import type { KubeObject } from "../../resource/object.ts";
import type { AnyResource } from "../../resource/resource.ts";
import { DedupLogger } from "../observability/dedup-logger.ts";
import { retryWithBackoff } from "../retry-with-backoff.ts";
import { createShardFilters } from "../scope.ts";
import type { MigrationContext } from "./context.ts";
import { migrateCascadeMarker, migrateChildren } from "./owner-references.ts";
import { type MigrationPlan, migrateObject, needsMigration } from "./stored-objects.ts";
import { listWork, workThrough } from "./worklist.ts";

/** Nothing shows when every API server has loaded a CRD. Kubernetes allows five seconds for that with a new one. */
const API_SERVER_LAG = 10_000;
const CRD_CHECK_INTERVAL = 60_000;

interface StoredCrd extends KubeObject {
  spec: { versions: { name: string; served: boolean; storage: boolean }[] };
  status: { storedVersions: string[] };
}

/**
 * Keeps what is stored of these controllers' kinds in their current versions, until the signal is aborted. It never
 * rejects. Call it once the process leads, and only with controllers whose kinds have previous versions.
 */
export async function migrateVersions(
  controllers: readonly CompiledController[],
  options: Omit<MigrationContext, "dedupLog">,
): Promise<void> {
  const context = { ...options, dedupLog: new DedupLogger(options.log, options.environment.clock) };
  const kinds = new Map(controllers.map(({ resource }) => [formatCrdName(resource), resource]));
  const migrations = [...kinds].map(([name, kind]) => {
    const own = controllers.filter(({ resource }) => formatCrdName(resource) === name);
    return new Migration(context, kind, own).run();
  });
  await Promise.all(migrations);
}

/**
 * Migrates one kind, anew for each generation of its CRD. It stores no progress: after a restart it begins again, and the
 * API server skips the writes that would change nothing.
 */
class Migration {
  readonly #context: MigrationContext;
  readonly #kind: AnyResource;
  readonly #controllers: readonly CompiledController[];
  /** The progress under one generation of the CRD. `done` has the UIDs of the objects that need nothing more. */
  #round: { crd: StoredCrd; hasWaited: boolean; done: Set<string>; isOver: boolean } | undefined;

  constructor(context: MigrationContext, kind: AnyResource, controllers: readonly CompiledController[]) {
    this.#context = context;
    this.#kind = kind;
    this.#controllers = controllers;
  }

  async run(): Promise<void> {
    const { environment, signal } = this.#context;
    const failure = `Cannot finish the migration of ${this.#kind.kind} to ${this.#version}`;
    while (!signal.aborted) {
      await retryWithBackoff(this.#context, signal, failure, failure, async () => {
        while (!(await this.#migrate()));
      });
      await sleep(environment.clock, CRD_CHECK_INTERVAL, signal).catch(() => {});
    }
  }

  get #version(): string {
    return this.#kind.apiVersion.split("/").at(-1) as string;
  }

  /** Resolves to false if the CRD has changed meanwhile, so that the work must be done again. */
  async #migrate(): Promise<boolean> {
    const { scope, environment, log, signal } = this.#context;
    const crd = await this.#readCrd();
    if (!this.#round || !isSameSpec(this.#round.crd, crd)) {
      this.#round = { crd, hasWaited: false, done: new Set(), isOver: false };
    }
    const round = this.#round;
    if (round.isOver) return true;
    const storage = crd.spec.versions.find((version) => version.storage)?.name;
    if (storage !== this.#version) {
      throw new Error(`its CRD has the storage version ${storage}. Apply the CRD of the release that is to run.`);
    }

    const isFirstShard = (scope.shard?.index ?? 0) === 0;
    const rewritesAll = isFirstShard && crd.status.storedVersions.some((version) => version !== storage);
    if (rewritesAll && !round.hasWaited) {
      log.info(`Rewriting each stored ${this.#kind.kind} to ${storage}.`);
      await sleep(environment.clock, API_SERVER_LAG, signal);
      round.hasWaited = true;
      return false;
    }
    const served = crd.spec.versions.flatMap((version) => (version.served ? version.name : []));
    const failures = [
      // A shard of the old release may make children after the first shard has finished, so each shard checks its own.
      ...(await this.#migrateChildren(rewritesAll ? undefined : createShardFilters(scope.shard).child)),
      ...(isFirstShard ? await this.#migrateObjects({ kind: this.#kind, served, rewritesAll }, round.done) : []),
    ];
    if (failures.length > 0) {
      throw new Error(failures[0] + (failures.length > 1 ? ` ${failures.length - 1} more have failed.` : ""));
    }
    if (rewritesAll && !(await this.#trimStoredVersions(crd))) return false;
    if (isFirstShard && served.length < crd.spec.versions.length) {
      log.info(`No ${this.#kind.kind} that this process can see has managed fields of a version that is not served.`);
    }
    round.isOver = true;
    return true;
  }

  async #migrateChildren(isInShare: ((child: KubeObject) => boolean) | undefined): Promise<string[]> {
    const failures: string[] = [];
    for (const controller of this.#controllers) {
      failures.push(...(await migrateChildren(this.#context, controller, isInShare)));
    }
    return failures;
  }

  async #migrateObjects(plan: MigrationPlan, done: Set<string>): Promise<string[]> {
    const isDue = (object: KubeObject): boolean => !done.has(object.metadata.uid) && needsMigration(plan, object);
    return workThrough(this.#context, await listWork(this.#context, { kind: plan.kind }, isDue), async (item) => {
      for (const controller of this.#controllers) await migrateCascadeMarker(this.#context, controller, item);
      await migrateObject(this.#context, plan, item);
      done.add(item.uid);
    });
  }

  /** Resolves to false if the CRD is no longer as it was when the round began. A rollback may have come and gone. */
  async #trimStoredVersions(before: StoredCrd): Promise<boolean> {
    const { client, scope, log, signal } = this.#context;
    const crd = await this.#readCrd();
    if (!isSameSpec(before, crd)) return false;
    const { name, resourceVersion } = crd.metadata;
    const status = { storedVersions: [this.#version] };
    if (scope.namespaces) {
      log.warn(
        `This process watches only some namespaces, so it leaves the storedVersions of ${name} as they are. It has rewritten each ${this.#kind.kind} there to ${this.#version}. Once that holds for all namespaces, run: kubectl patch crd ${name} --subresource=status --type=merge -p '${JSON.stringify({ status })}'`,
      );
      return true;
    }
    const body = { metadata: { resourceVersion }, status };
    await client.request(CRD, { name }, { method: "PATCH", patch: "merge", subresource: "status", body, signal });
    log.info(`Every ${this.#kind.kind} is stored in ${this.#version}, and the CRD's storedVersions now say so.`);
    return true;
  }

  #readCrd(): Promise<StoredCrd> {
    const { client, signal } = this.#context;
    return client.request(CRD, { name: formatCrdName(this.#kind) }, { signal });
  }
}

function isSameSpec({ metadata: a }: KubeObject, { metadata: b }: KubeObject): boolean {
  return a.uid === b.uid && a.generation === b.generation;
}

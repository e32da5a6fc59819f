import { type Controller, getCompiled } from "../../core/controller.ts";
import type { MigrationContext } from "../../runtime/versions/context.ts";
import { hasPreviousVersions } from "../../runtime/webhooks/needs.ts";

/** Migrates the kinds that have previous versions, until the signal is aborted. With no such kind, it loads nothing. */
export async function runMigration(
  controllers: readonly Controller[],
  context: Omit<MigrationContext, "dedupLog">,
): Promise<void> {
  const versioned = controllers.map(getCompiled).filter(({ resource }) => hasPreviousVersions(resource));
  if (versioned.length === 0 || context.signal.aborted) return;
  const { migrateVersions } = await import("../../runtime/versions/migration.ts");
  await migrateVersions(versioned, context);
}

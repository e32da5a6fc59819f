import type { ManagedFields } from "../../kube/apply/managed-fields.ts";
import { formatKeptAnnotation, UNCONVERTED_ANNOTATION } from "../../resource/conversion/annotations.ts";
import type { KubeObject, ObjectName } from "../../resource/object.ts";
import type { AnyResource, ResourceDefinition } from "../../resource/resource.ts";
import type { MigrationContext } from "./context.ts";
import { findSpecFields, migrateManagedFields } from "./managed-fields.ts";

/** What one round of a kind's migration is to do. */
export interface MigrationPlan {
  kind: AnyResource;
  /** The names of the versions that the CRD serves. */
  served: readonly string[];
  /** Whether objects may be stored in another version. If not, only those that show a need are written. */
  rewritesAll: boolean;
}

const FIELD_MANAGER = "kubactor-migration";

export function needsMigration(plan: MigrationPlan, { metadata }: KubeObject): boolean {
  return (
    plan.rewritesAll ||
    metadata.annotations?.[UNCONVERTED_ANNOTATION] !== undefined ||
    metadata.managedFields?.some((entry) => mustMove(plan, entry)) === true
  );
}

/** Has the API server store an object in the current version, and moves its managed fields there. It can be repeated. */
export async function migrateObject(context: MigrationContext, plan: MigrationPlan, name: ObjectName): Promise<void> {
  const { client, signal } = context;
  const { kind } = plan;
  const definition = kind.definition as ResourceDefinition;
  let object = await rewrite(context, kind, name);
  if (findFault(object) !== undefined) {
    // Reading it in the version that it came from brings back its spec, and storing that calls `up` again.
    const origins = plan.served.filter((version) => object.metadata.annotations?.[formatKeptAnnotation(version)]);
    for (const version of origins) {
      await rewrite(context, { ...kind, apiVersion: `${definition.group}/${version}` }, name);
    }
    object = await client.request(kind, name, { signal });
  }
  const fault = findFault(object);
  if (fault !== undefined) throw new Error(fault);
  const managedFields = migrateManagedFields(definition, object, (entry) => mustMove(plan, entry));
  if (!managedFields) return;
  const body = { metadata: { resourceVersion: object.metadata.resourceVersion, managedFields } };
  const query = { fieldManager: FIELD_MANAGER };
  await client.request(kind, name, { method: "PATCH", patch: "merge", query, body, signal });
}

/**
 * An empty patch makes the API server store the object anew, unless the result is the same byte for byte. One of status
 * passes no check of the spec, and cannot undo anyone's edit.
 */
function rewrite({ client, signal }: MigrationContext, kind: AnyResource, name: ObjectName): Promise<KubeObject> {
  const query = { fieldManager: FIELD_MANAGER };
  return client.request(kind, name, {
    method: "PATCH",
    patch: "merge",
    subresource: "status",
    query,
    body: {},
    signal,
  });
}

function findFault({ metadata }: KubeObject): string | undefined {
  return metadata.annotations?.[UNCONVERTED_ANNOTATION];
}

/** An applier's entry decides which fields its next apply removes. So it stays exact while the applier can use its version. */
function mustMove({ kind, served, rewritesAll }: MigrationPlan, entry: ManagedFields[number]): boolean {
  const { apiVersion = kind.apiVersion, operation } = entry;
  if (apiVersion === kind.apiVersion) return false;
  if (!served.some((version) => apiVersion.endsWith(`/${version}`))) return true;
  return rewritesAll && !(operation === "Apply" && findSpecFields(entry));
}

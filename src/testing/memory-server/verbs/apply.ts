import { isRecord } from "../../../resource/object.ts";
import type { ServerBackend, ApiCall } from "../call.ts";
import { decode, parseBody } from "./decode.ts";
import { type OptionalFieldSet, intersection, listPaths, formatStep, union } from "../managed-fields/field-set.ts";
import { type Document, equal, own, timestamp } from "../json.ts";
import {
  findChangedFields,
  isSameManager,
  removeOwnership,
  type ManagedFieldsEntry,
  createManager,
  managersOf,
  keepOwnable,
  withManagers,
} from "../managed-fields/managed-fields.ts";
import { badRequest, invalid, StatusError, requiredValue } from "../status-error.ts";
import { ANY, asRoot, fitsType, itemOf, findMemberShape, type Shape, jsonType } from "../schema/shape.ts";
import { collectFields, hasItems, merge, toItemStep, withoutDropped } from "../managed-fields/structure.ts";

/** These fields always count as owned, so that metadata is kept when no manager owns any of it. */
const IDENTITY: OptionalFieldSet = { "f:metadata": { "f:name": {} } };

/** Performs a server-side apply on the live object, and returns the result with its managed fields. */
export function applyTo({ clock }: ServerBackend, call: ApiCall, live: Document | undefined): Document {
  const { kind, query } = call;
  const applied = readApplied(call);
  const applier = createManager(call, "Apply");
  const before = live && managersOf(live).length === 0 ? [createInitialManager(call, live)] : managersOf(live);
  const last = before.find((entry) => isSameManager(entry, applier));
  const others = before.filter((entry) => entry !== last);
  const fields = keepOwnable(call, collectFields(applied, kind.shape));
  applier.fieldsV1 = equal(fields, last?.fieldsV1) ? last?.fieldsV1 : fields;

  let object = merge(live, applied, kind.shape) as Document;
  if (last?.fieldsV1 && last.fieldsV1 !== applier.fieldsV1) {
    const owned = others.reduce((all, { fieldsV1 }) => union(all, fieldsV1), union(applier.fieldsV1, IDENTITY));
    object = withoutDropped(object, kind.shape, last.fieldsV1, owned) as Document;
  }
  const { changed, removed } = findChangedFields(kind, live, object);
  if (query.get("force") !== "true") checkConflicts(others, keepOwnable(call, changed));
  applier.time = changed || removed ? timestamp(clock.now()) : last?.time;
  const managers = [...removeOwnership(others, keepOwnable(call, union(changed, removed))), applier];
  const decoded = decode(call, object, badRequest);
  // A custom object is stored with the empty labels or finalizers of an apply, though it is never read with them.
  return withManagers(
    kind.custom ? { ...decoded, metadata: { ...object.metadata, ...decoded.metadata } } : decoded,
    managers,
  );
}

function readApplied({ kind, name, namespace = "", query, body }: ApiCall): unknown {
  if (!query.get("fieldManager")) {
    const cause = requiredValue("fieldManager", "is required for apply patch");
    throw invalid({ group: "meta.k8s.io", kind: "PatchOptions" }, "", [cause]);
  }
  const applied = parseBody(body);
  const metadata = own(applied, "metadata");
  const type = `${kind.group ? "" : "/"}${kind.apiVersion}, Kind=${kind.kind}`;
  if (own(applied, "apiVersion") !== kind.apiVersion || own(applied, "kind") !== kind.kind) {
    throw badRequest(`invalid object type: expected ${type}`);
  }
  if (own(metadata, "managedFields")) throw badRequest("metadata.managedFields must be nil");
  const faults = findSchemaMismatches(applied, kind.shape, "");
  if (faults.length === 0) return applied;
  const what = `${own(metadata, "namespace") ? namespace : ""}/${name}; ${type}`;
  const list = faults.length === 1 ? faults[0] : `errors:\n  ${faults.join("\n  ")}`;
  throw new StatusError(500, undefined, `failed to create typed patch object (${what}): ${list}`);
}

/** Lists the parts of a value that do not fit the schema. In an apply they are errors, and are never pruned. */
function findSchemaMismatches(value: unknown, shape: Shape, path: string): string[] {
  if (value === null || shape === ANY) return [];
  // A fraction in an integer field is left for validation to refuse.
  if (!fitsType(shape, value) && !(shape.type === "integer" && typeof value === "number")) {
    return [`${path}: expected ${shape.type ?? "scalar"}, got ${jsonType(value)}`];
  }
  if (Array.isArray(value)) {
    const steps = hasItems(value, shape) ? value.map((item) => formatStep(toItemStep(item, shape))) : undefined;
    return value.flatMap((item, index) =>
      steps && steps.indexOf(steps[index] as string) < index
        ? [`${path}: duplicate entries for key ${steps[index]}`]
        : findSchemaMismatches(item, itemOf(shape), path + (steps?.[index] ?? `[${index}]`)),
    );
  }
  if (!isRecord(value)) return [];
  const outer = shape["x-kubernetes-embedded-resource"] ? asRoot(shape) : shape;
  const faults: string[] = [];
  for (const key in value) {
    const inner = findMemberShape(outer, key);
    if (inner) faults.push(...findSchemaMismatches(value[key], inner, `${path}.${key}`));
    else faults.push(`${path}.${key}: field not declared in schema`);
  }
  return faults;
}

/**
 * Returns the manager that owns all the fields of an object without managed fields, so that the first apply can
 * conflict with them.
 */
function createInitialManager(call: ApiCall, live: Document): ManagedFieldsEntry {
  const fieldsV1 = keepOwnable(call, findChangedFields(call.kind, undefined, live).changed);
  return { ...createManager(call, "Update"), manager: "before-first-apply", fieldsV1 };
}

function checkConflicts(others: ManagedFieldsEntry[], changed: OptionalFieldSet): void {
  const clashes = others
    .map((other) => ({ who: describe(other), paths: listPaths(intersection(other.fieldsV1, changed)) }))
    .filter(({ paths }) => paths.length > 0)
    .sort((a, b) => (a.who < b.who ? -1 : 1));
  const causes = clashes.flatMap(({ who, paths }) =>
    paths.map((field) => ({ reason: "FieldManagerConflict", message: `conflict with ${who}`, field })),
  );
  const [first, second] = causes;
  if (!first) return;
  const lines = clashes.flatMap(({ who, paths }) => [`conflicts with ${who}:`, ...paths.map((path) => `- ${path}`)]);
  const message = second
    ? `${causes.length} conflicts: ${lines.join("\n")}`
    : `1 conflict: ${first.message}: ${first.field}`;
  throw new StatusError(409, "Conflict", `Apply failed with ${message}`, { causes });
}

function describe({ manager, operation, apiVersion, subresource }: ManagedFieldsEntry): string {
  const through = subresource ? ` with subresource "${subresource}"` : "";
  return `"${manager}"${through}${operation === "Update" ? ` using ${apiVersion}` : ""}`;
}

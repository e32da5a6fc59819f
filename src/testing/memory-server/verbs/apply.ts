import { isRecord } from "../../../resource/object.ts";
import type { Backend, Call } from "../call.ts";
import { decode, parseBody } from "./decode.ts";
import { type Fields, intersection, pathsOf, spell, union } from "../managed-fields/field-set.ts";
import { type Document, equal, own, timestamp } from "../json.ts";
import {
  changesOf,
  isSame,
  losing,
  type Manager,
  managerFor,
  managersOf,
  ownable,
  withManagers,
} from "../managed-fields/managed-fields.ts";
import { badRequest, invalid, Refusal, requiredValue } from "../refusal.ts";
import { ANY, asRoot, fitsType, itemOf, memberOf, type Shape, typeOf } from "../schema/shape.ts";
import { fieldsOf, hasItems, merge, stepOf, withoutDropped } from "../managed-fields/structure.ts";

/** Keeps metadata when nobody owns any of it. */
const IDENTITY: Fields = { "f:metadata": { "f:name": {} } };

/** What a server-side apply makes of the live object, with its managed fields. */
export function applyTo({ clock }: Backend, call: Call, live: Document | undefined): Document {
  const { kind, query } = call;
  const applied = readApplied(call);
  const applier = managerFor(call, "Apply");
  const before = live && managersOf(live).length === 0 ? [firstManager(call, live)] : managersOf(live);
  const last = before.find((entry) => isSame(entry, applier));
  const others = before.filter((entry) => entry !== last);
  const fields = ownable(call, fieldsOf(applied, kind.shape));
  applier.fieldsV1 = equal(fields, last?.fieldsV1) ? last?.fieldsV1 : fields;

  let object = merge(live, applied, kind.shape) as Document;
  if (last?.fieldsV1 && last.fieldsV1 !== applier.fieldsV1) {
    const owned = others.reduce((all, { fieldsV1 }) => union(all, fieldsV1), union(applier.fieldsV1, IDENTITY));
    object = withoutDropped(object, kind.shape, last.fieldsV1, owned) as Document;
  }
  const { changed, removed } = changesOf(kind, live, object);
  if (query.get("force") !== "true") checkConflicts(others, ownable(call, changed));
  applier.time = changed || removed ? timestamp(clock.now()) : last?.time;
  const managers = [...losing(others, ownable(call, union(changed, removed))), applier];
  const decoded = decode(call, object, badRequest);
  // A custom object is stored with the empty labels or finalizers of an apply, though it is never read with them.
  return withManagers(
    kind.custom ? { ...decoded, metadata: { ...object.metadata, ...decoded.metadata } } : decoded,
    managers,
  );
}

function readApplied({ kind, name, namespace = "", query, body }: Call): unknown {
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
  const faults = misfits(applied, kind.shape, "");
  if (faults.length === 0) return applied;
  const what = `${own(metadata, "namespace") ? namespace : ""}/${name}; ${type}`;
  const list = faults.length === 1 ? faults[0] : `errors:\n  ${faults.join("\n  ")}`;
  throw new Refusal(500, undefined, `failed to create typed patch object (${what}): ${list}`);
}

/** An apply is never pruned: whatever does not fit the schema is an error. */
function misfits(value: unknown, shape: Shape, path: string): string[] {
  if (value === null || shape === ANY) return [];
  // Validation tells whole numbers from others later.
  if (!fitsType(shape, value) && !(shape.type === "integer" && typeof value === "number")) {
    return [`${path}: expected ${shape.type ?? "scalar"}, got ${typeOf(value)}`];
  }
  if (Array.isArray(value)) {
    const steps = hasItems(value, shape) ? value.map((item) => spell(stepOf(item, shape))) : undefined;
    return value.flatMap((item, index) =>
      steps && steps.indexOf(steps[index] as string) < index
        ? [`${path}: duplicate entries for key ${steps[index]}`]
        : misfits(item, itemOf(shape), path + (steps?.[index] ?? `[${index}]`)),
    );
  }
  if (!isRecord(value)) return [];
  const outer = shape["x-kubernetes-embedded-resource"] ? asRoot(shape) : shape;
  const faults: string[] = [];
  for (const key in value) {
    const inner = memberOf(outer, key);
    if (inner) faults.push(...misfits(value[key], inner, `${path}.${key}`));
    else faults.push(`${path}.${key}: field not declared in schema`);
  }
  return faults;
}

/** Whatever an untracked object holds is someone's, so the first apply can conflict with it. */
function firstManager(call: Call, live: Document): Manager {
  const fieldsV1 = ownable(call, changesOf(call.kind, undefined, live).changed);
  return { ...managerFor(call, "Update"), manager: "before-first-apply", fieldsV1 };
}

function checkConflicts(others: Manager[], changed: Fields): void {
  const clashes = others
    .map((other) => ({ who: describe(other), paths: pathsOf(intersection(other.fieldsV1, changed)) }))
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
  throw new Refusal(409, "Conflict", `Apply failed with ${message}`, { causes });
}

function describe({ manager, operation, apiVersion, subresource }: Manager): string {
  const through = subresource ? ` with subresource "${subresource}"` : "";
  return `"${manager}"${through}${operation === "Update" ? ` using ${apiVersion}` : ""}`;
}

import type { Manifest } from "../../resource/crd/admission-policy.ts";
import { mergeFieldSets } from "../../kube/apply/managed-fields.ts";
import { parseJson } from "../../resource/formats/json-text.ts";
import { isRecord, type KubeObject, type UnknownObject } from "../../resource/object.ts";
import { equal, own } from "../../testing/memory-server/json.ts";

const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";

/**
 * Returns the stored object as `kubectl apply` of the manifest would leave it, apart from defaults and the generation.
 * A field that the manifest lacks is removed if an earlier apply set it, and else stays. A manifest that has a
 * resourceVersion, as from `kubectl get`, is the whole object, so every field that it lacks is removed.
 */
export function applyEdit(stored: KubeObject, manifest: Manifest): KubeObject {
  const [before, given] = [pickEditable(stored), pickEditable(manifest as unknown as KubeObject)];
  const applied = "resourceVersion" in manifest.metadata ? toFieldSet(before) : listAppliedFields(stored);
  const { metadata, ...content } = merge(before, given, applied) as Partial<KubeObject>;
  const { apiVersion, kind, status } = stored as UnknownObject;
  const { labels: _labels, annotations: _annotations, ...fixed } = stored.metadata;
  return { apiVersion, kind, ...content, metadata: { ...fixed, ...metadata }, ...(status && { status }) };
}

/** Lists the paths of the fields, labels and annotations that differ. */
export function listChangedFields(before: KubeObject, after: KubeObject): string[] {
  const compare = (a: unknown, b: unknown, path: string): string[] => {
    if (equal(a, b)) return [];
    if (!isRecord(a ?? {}) || !isRecord(b ?? {})) return [b === undefined ? `${path} (removed)` : path];
    const keys = Object.keys({ ...(a as object), ...(b as object) }).sort();
    return keys.flatMap((key) =>
      key === LAST_APPLIED ? [] : compare(own(a, key), own(b, key), path ? `${path}.${key}` : key),
    );
  };
  return compare(pickEditable(before), pickEditable(after), "");
}

/** The parts of an object whose change raises its generation. */
export function pickContent(object: KubeObject): Record<string, unknown> {
  const {
    apiVersion: _version,
    kind: _kind,
    metadata: _metadata,
    status: _status,
    ...content
  } = object as UnknownObject;
  return content;
}

function pickEditable(object: KubeObject): Record<string, unknown> {
  const { labels, annotations } = object.metadata;
  return { ...pickContent(object), metadata: { labels, annotations } };
}

/** `applied` is in the notation of `fieldsV1`. A list is replaced whole. */
function merge(stored: unknown, given: unknown, applied: unknown): unknown {
  if (given === null) return undefined;
  if (given === undefined && applied === undefined) return stored;
  if (!isRecord(stored) || (given !== undefined && !isRecord(given))) return given;
  const members = Object.keys({ ...stored, ...given })
    .map((key): [string, unknown] => [key, merge(own(stored, key), own(given, key), own(applied, `f:${key}`))])
    .filter(([, value]) => value !== undefined);
  const isOwnedWhole = Object.keys(applied ?? {}).length === 0;
  return given === undefined && (members.length === 0 || isOwnedWhole) ? undefined : Object.fromEntries(members);
}

function listAppliedFields({ metadata }: KubeObject): object {
  const serverSide = (metadata.managedFields ?? []).filter(
    ({ operation, subresource }) => operation === "Apply" && !subresource,
  );
  return serverSide
    .map(({ fieldsV1 = {} }) => fieldsV1)
    .reduce(mergeFieldSets, readLastApplied(metadata.annotations?.[LAST_APPLIED]));
}

function readLastApplied(text: string = "{}"): object {
  try {
    return toFieldSet(parseJson(text));
  } catch {
    // Anyone who may edit the object can write anything there.
    return {};
  }
}

function toFieldSet(value: unknown): object {
  const members = Object.entries(isRecord(value) ? value : {}).map(([key, member]) => [`f:${key}`, toFieldSet(member)]);
  return { ...(members.length === 0 && isRecord(value) && { ".": {} }), ...Object.fromEntries(members) };
}

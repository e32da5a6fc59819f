import { withoutConversionAnnotations } from "../../resource/conversion/annotations.ts";
import { convertObject } from "../../resource/conversion/convert.ts";
import { hashText } from "../../resource/formats/json-hash.ts";
import { stringifyJson } from "../../resource/formats/json-text.ts";
import type { KubeObject, UnknownObject } from "../../resource/object.ts";
import { type AnyResource, parseObject } from "../../resource/resource.ts";
import { toJson } from "../checkpoint/json.ts";

type Fingerprint = (resource: KubeObject) => unknown;

/** What a step needs to tell a change of an object from a change of its kind's version. */
export interface VersionedFingerprint {
  /** The kind's current version. */
  version: string;
  /** Whether the object is sure to be as it was when it had this fingerprint in another version. */
  isOnlyConverted(observed: string): boolean;
}

/** The members of an object and its metadata that cannot change unless the generation does. */
const FIXED_BY_GENERATION: readonly PropertyKey[] = [
  "apiVersion",
  "kind",
  "spec",
  "metadata",
  "name",
  "namespace",
  "uid",
  "creationTimestamp",
  "generation",
];

/** Hashes what the controller's `fingerprint` returns. The hash is stored, so it must never change. */
export function hashFingerprint(fingerprint: Fingerprint, resource: KubeObject): string {
  const value = fingerprint(withoutConversionAnnotations(resource));
  // The round trip turns an `undefined` in a list, such as a missing label, into null. `toJson` alone would refuse it.
  return hashText(JSON.stringify(toJson(JSON.parse(stringifyJson([value])), "the result")), 16);
}

/** Returns undefined for a kind with one version. */
export function describeVersionedFingerprint(
  kind: AnyResource,
  fingerprint: Fingerprint,
  stored: KubeObject,
): VersionedFingerprint | undefined {
  const { definition } = kind;
  if (!definition?.previous) return undefined;
  const hadFingerprint = (observed: string): boolean =>
    Object.entries(definition.previous ?? {}).some(([version, { spec: schema }]) => {
      try {
        const old = convertObject(definition, stored, version) as UnknownObject;
        return observed === hashFingerprint(fingerprint, { ...old, spec: schema.parse(old.spec ?? {}) } as KubeObject);
      } catch {
        // The function is written for the current version, and may fail on another.
        return false;
      }
    });
  return {
    version: definition.version,
    // An equal hash alone would prove nothing: it misses an edit of a field that one version lacks, or names otherwise.
    isOnlyConverted: (observed) =>
      isSpecObserved(stored) &&
      (readsOnlySpec(fingerprint, parseObject(kind, stored).object) || hadFingerprint(observed)),
  };
}

function isSpecObserved(object: KubeObject): boolean {
  const { generation } = object.metadata;
  return generation === 1 || generation === (object as UnknownObject).status?.observedGeneration;
}

function readsOnlySpec(fingerprint: Fingerprint, resource: KubeObject): boolean {
  let readsMore = false;
  const watch = <T extends object>(part: T): T =>
    new Proxy(part, {
      get: (target, key) => ((readsMore ||= !FIXED_BY_GENERATION.includes(key)), Reflect.get(target, key)),
      has: (target, key) => ((readsMore = true), Reflect.has(target, key)),
      ownKeys: (target) => ((readsMore = true), Reflect.ownKeys(target)),
    });
  try {
    // A part that is returned whole is read only when it is hashed.
    stringifyJson(fingerprint(watch({ ...resource, metadata: watch({ ...resource.metadata }) })));
    return !readsMore;
  } catch {
    // It cannot work on a proxy, for instance because it clones the object.
    return false;
  }
}

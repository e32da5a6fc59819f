import type { CacheSpec } from "../../kube/cache/cache.ts";
import { isSecret } from "../../kube/apply/secrets.ts";
import { messageOf } from "../../resource/errors.ts";
import type { CacheOptions } from "../../resource/kube.ts";
import { type Kind, type KubeObject, keyOf } from "../../resource/object.ts";
import { Redactor } from "../../resource/redaction/redactor.ts";
import { parseObject } from "../../resource/resource.ts";
import type { DedupLogger } from "../observability/dedup-logger.ts";

/** Returns the object as the author's code expects it: with its spec parsed, if its kind has a schema and the spec fits. */
export function withParsedSpec<T extends KubeObject>(kind: Kind<T>, object: KubeObject): T {
  return parseObject(kind, object).object as T;
}

/** Calls the author's function for one object. If it throws, this logs the error and returns `otherwise`, so the watch goes on. */
export function callSafely<T>(dedupLog: DedupLogger, what: string, object: KubeObject, call: () => T, otherwise: T): T {
  try {
    return call();
  } catch (error) {
    const about = `${object.kind} ${keyOf(object.metadata)}`;
    const secrets = new Redactor();
    if (isSecret(object)) secrets.addSecret(object);
    const cause = secrets.redact(messageOf(error));
    dedupLog.error(`${what} ${object.kind}`, `A watch's ${what} failed on ${about}: ${cause}`);
    return otherwise;
  }
}

/** Wraps the author's cache options so that they cannot throw inside a cache, or drop what the runtime needs. */
export function toCacheSpec(
  kind: Kind,
  { metadataOnly, filter, trim }: CacheOptions<KubeObject>,
  dedupLog: DedupLogger,
): CacheSpec {
  const trimmed = (object: KubeObject): KubeObject => {
    const kept = trim?.(object) ?? object;
    // The author may drop annotations, but the runtime needs its own ones, and the rest of the metadata.
    const own = Object.entries(object.metadata.annotations ?? {}).filter(([key]) => key.startsWith("kubactor.dev/"));
    const metadata = { ...object.metadata, annotations: { ...kept.metadata.annotations, ...Object.fromEntries(own) } };
    return { ...kept, apiVersion: object.apiVersion, kind: object.kind, metadata };
  };
  return {
    kind,
    metadataOnly,
    filter:
      filter &&
      ((object) => callSafely(dedupLog, "filter", object, () => Boolean(filter(withParsedSpec(kind, object))), true)),
    trim: trim && ((object) => callSafely(dedupLog, "trim", object, () => trimmed(object), object)),
  };
}

import type { CacheSpec } from "../../kube/cache/cache.ts";
import { isSecret } from "../../kube/apply/secrets.ts";
import { messageOf } from "../../resource/errors.ts";
import type { CacheOptions } from "../../resource/kube.ts";
import { type Kind, type KubeObject, keyOf } from "../../resource/object.ts";
import { Redactor } from "../../resource/redaction/redactor.ts";
import { parseObject } from "../../resource/resource.ts";
import type { DedupLogger } from "../observability/dedup-logger.ts";

/** An object as the author's code expects it: with its spec parsed, if its kind has a schema that it fits. */
export function withParsedSpec<T extends KubeObject>(kind: Kind<T>, object: KubeObject): T {
  return parseObject(kind, object).object as T;
}

/** Calls the author's function about one object. What it throws is reported, and stops neither a watch nor other objects. */
export function callSafely<T>(notices: DedupLogger, what: string, object: KubeObject, call: () => T, otherwise: T): T {
  try {
    return call();
  } catch (error) {
    const about = `${object.kind} ${keyOf(object.metadata)}`;
    const secrets = new Redactor();
    if (isSecret(object)) secrets.addSecret(object);
    const cause = secrets.redact(messageOf(error));
    notices.error(`${what} ${object.kind}`, `A watch's ${what} failed on ${about}: ${cause}`);
    return otherwise;
  }
}

/** The author's cache options, made safe to run inside a cache. */
export function toCacheSpec(
  kind: Kind,
  { metadataOnly, filter, trim }: CacheOptions<KubeObject>,
  notices: DedupLogger,
): CacheSpec {
  const trimmed = (object: KubeObject): KubeObject => {
    const kept = trim?.(object) ?? object;
    // The author may drop annotations, but the runtime lives by its own, and by the rest of the metadata.
    const own = Object.entries(object.metadata.annotations ?? {}).filter(([key]) => key.startsWith("kubactor.dev/"));
    const metadata = { ...object.metadata, annotations: { ...kept.metadata.annotations, ...Object.fromEntries(own) } };
    return { ...kept, apiVersion: object.apiVersion, kind: object.kind, metadata };
  };
  return {
    kind,
    metadataOnly,
    filter:
      filter &&
      ((object) => callSafely(notices, "filter", object, () => Boolean(filter(withParsedSpec(kind, object))), true)),
    trim: trim && ((object) => callSafely(notices, "trim", object, () => trimmed(object), object)),
  };
}

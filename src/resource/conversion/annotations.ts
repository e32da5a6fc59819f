import type { KubeObject } from "../object.ts";

const PREFIX = "conversion.kubactor.dev/";

/** Is on an object that has no spec because `up` or `down` has thrown. Its value says why. */
export const UNCONVERTED_ANNOTATION: string = `${PREFIX}Failed`;

/** Names the annotation that keeps what a version's spec had, and the object's present version cannot express. */
export function formatKeptAnnotation(version: string): string {
  return PREFIX + version;
}

/** Returns the object as it would be if it had never been converted. */
export function withoutConversionAnnotations<T extends KubeObject>(object: T): T {
  const all = Object.entries(object.metadata.annotations ?? {});
  const others = all.filter(([key]) => !key.startsWith(PREFIX));
  if (others.length === all.length) return object;
  const { annotations: _, ...metadata } = object.metadata;
  return {
    ...object,
    metadata: others.length > 0 ? { ...metadata, annotations: Object.fromEntries(others) } : metadata,
  };
}

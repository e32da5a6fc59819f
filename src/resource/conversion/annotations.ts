const PREFIX = "conversion.kubactor.dev/";

/** Is on an object that has no spec because `up` or `down` has thrown. Its value says why. */
export const UNCONVERTED_ANNOTATION: string = `${PREFIX}Failed`;

/** Names the annotation that keeps what a version's spec had, and the object's present version cannot express. */
export function formatKeptAnnotation(version: string): string {
  return PREFIX + version;
}

export function isConversionAnnotation(key: string): boolean {
  return key.startsWith(PREFIX);
}

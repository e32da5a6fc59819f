type Members = Record<string, unknown>;

/**
 * Freezes a JSON value. Each part that equals the part of `similar` in the same place is replaced by that one, so the two
 * hold it only once. `similar` must be frozen already.
 */
export function freezeSharing<T>(value: T, similar: unknown): T {
  if (value === similar) return similar as T;
  if (typeof value !== "object" || value === null || Object.isFrozen(value)) return value;
  const members = value as Members;
  const isComparable =
    typeof similar === "object" && similar !== null && Array.isArray(similar) === Array.isArray(value);
  const others = isComparable ? (similar as Members) : {};
  const otherKeys = Object.keys(others);
  let isEqual = isComparable;
  let count = 0;
  for (const key of Object.keys(members)) {
    const isInPlace = key === otherKeys[count++];
    const other = isInPlace || Object.hasOwn(others, key) ? others[key] : undefined;
    const shared = freezeSharing(members[key], other);
    if (shared === other) members[key] = shared;
    isEqual &&= isInPlace && shared === other;
  }
  return isEqual && count === otherKeys.length ? (similar as T) : Object.freeze(value);
}

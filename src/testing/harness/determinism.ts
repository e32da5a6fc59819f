/**
 * Returns a generator of numbers from 0 up to 1 that depend only on the seed. It puts a counter through the final mix
 * of MurmurHash3.
 */
export function createSeededRandom(seed: number): () => number {
  let counter = seed;
  return () => {
    counter = (counter + 0x9e3779b9) | 0;
    let bits = Math.imul(counter ^ (counter >>> 16), 0x85ebca6b);
    bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
    return ((bits ^ (bits >>> 16)) >>> 0) / 2 ** 32;
  };
}

/** Matches the ids from `createIdCounter` in any text. */
export const COUNTED_ID: RegExp = /s[ie]m\d{10}/g;

/**
 * Returns a generator of sequential ids that are as long as real ones. The runtime and the server each have their own
 * counter, so that an extra id in one does not shift the other's.
 */
export function createIdCounter(of: "runtime" | "server"): () => string {
  let count = 0;
  return () => (of === "runtime" ? "sim" : "sem") + String(++count).padStart(10, "0");
}

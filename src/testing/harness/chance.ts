/** Numbers from 0 up to 1 that depend on the seed alone: a counter, put through MurmurHash3's final mix. */
export function seeded(seed: number): () => number {
  let counter = seed;
  return () => {
    counter = (counter + 0x9e3779b9) | 0;
    let bits = Math.imul(counter ^ (counter >>> 16), 0x85ebca6b);
    bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
    return ((bits ^ (bits >>> 16)) >>> 0) / 2 ** 32;
  };
}

/** Finds the ids of `countedIds` in any text. */
export const COUNTED_ID: RegExp = /s[ie]m\d{10}/g;

/** Ids of the length of real ones. The runtime and the server count apart, so that neither shifts the other's. */
export function countedIds(of: "runtime" | "server"): () => string {
  let count = 0;
  return () => (of === "runtime" ? "sim" : "sem") + String(++count).padStart(10, "0");
}

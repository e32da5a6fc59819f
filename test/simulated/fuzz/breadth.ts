import type { FuzzOptions } from "kubactor/testing";

const isLong = process.env.EXPLORE === "long";

/** With `EXPLORE=long`, which takes minutes, each operator gets several seeds and more lives than the default. */
export const SEEDS = isLong ? [1, 2, 3] : [1];
export const LIMITS = isLong ? { timeout: 3_600_000 } : {};

export const breadth = (seed: number, shortRuns: number): Pick<FuzzOptions, "seed" | "runs"> => ({
  seed,
  runs: isLong ? 100 : shortRuns,
});

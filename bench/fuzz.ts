import { fuzzShop, PLANTED_BUGS } from "../test/fixtures/fuzz/planted-bugs.ts";
import type { Benchmark, Figures } from "./harness.ts";

/** Runs `fuzz` with its defaults, and returns how long that took, with the shrinking, and whether it failed. */
async function measure(variant: Parameters<typeof fuzzShop>[0]): Promise<{ seconds: number; hasFailed: boolean }> {
  const start = performance.now();
  const hasFailed = await fuzzShop(variant).then(
    () => false,
    (error: unknown) => String(error).includes("This life fails") || Promise.reject(error),
  );
  return { seconds: (performance.now() - start) / 1000, hasFailed };
}

export const fuzz: Benchmark = {
  name: "fuzz",
  async run(): Promise<Figures> {
    const figures: Figures = {};
    let [found, passed, slowest] = [0, 0, 0];
    for (const [name, create] of Object.entries(PLANTED_BUGS)) {
      const [planted, mended] = [await measure(create(false)), await measure(create(true))];
      if (planted.hasFailed) figures[`Finding ${name} (s)`] = planted.seconds;
      found += Number(planted.hasFailed);
      passed += Number(!mended.hasFailed);
      slowest = Math.max(slowest, mended.seconds);
    }
    return {
      "Bugs found, of 10": found,
      "Mended versions passed, of 10": passed,
      ...figures,
      "The slowest mended version (s)": slowest,
    };
  },
};

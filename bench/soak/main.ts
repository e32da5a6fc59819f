import { parseArgs } from "node:util";
import { percentile } from "../harness.ts";
import { soak } from "./soak.ts";

/** The heap counts as flat if that of the last quarter of the run is at most this many times that of the second. */
const MOST_GROWTH = 1.1;

const { values } = parseArgs({
  options: {
    minutes: { type: "string", default: "10" },
    objects: { type: "string", default: "500" },
    seed: { type: "string", default: "1" },
  },
});
const [minutes, objects, seed] = [Number(values.minutes), Number(values.objects), Number(values.seed)];
if (!(minutes > 0 && objects >= 1 && Number.isInteger(seed))) {
  console.error("Usage: npm run soak -- [--minutes 10] [--objects 500] [--seed 1]");
  process.exit(1);
}

const { heap, wrong, ...figures } = await soak({
  seed,
  objects,
  seconds: minutes * 60,
  calm: 12,
  onProgress: console.error,
});
const quarters = [0, 1, 2, 3].map((quarter) =>
  Number(percentile(heap.slice((heap.length * quarter) / 4, (heap.length * (quarter + 1)) / 4), 50).toFixed(1)),
);
console.log({ ...figures, "heap by quarter (MB)": quarters, wrong });
const isFlat = (quarters[3] ?? 0) <= (quarters[1] ?? 0) * MOST_GROWTH;
const passed = isFlat && Object.values(wrong).every((found) => found.length === 0);
console.log(passed ? "Passed." : `Failed${isFlat ? "" : ": the heap has grown"}.`);
process.exit(passed ? 0 : 1);

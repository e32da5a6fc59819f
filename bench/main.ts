import { cpus } from "node:os";
import { parseArgs } from "node:util";
import { ansible } from "./ansible.ts";
import { endpoints } from "./endpoints.ts";
import { Cluster, type Figures } from "./harness.ts";
import { operands } from "./operands.ts";
import { passwords } from "./passwords.ts";
import { certificates, sharing, strangers } from "./secretgen.ts";
import { simulation } from "./simulation.ts";
import { startUp } from "./start-up.ts";
import { visualizer } from "./visualizer.ts";

const BENCHMARKS = [
  startUp,
  passwords,
  certificates,
  sharing,
  strangers,
  ansible,
  endpoints,
  operands,
  simulation,
  visualizer,
];

const { values, positionals } = parseArgs({
  options: { runs: { type: "string", default: "3" }, size: { type: "string", default: "1000" } },
  allowPositionals: true,
});
const [runs, size] = [Number(values.runs), Number(values.size)];
const chosen = BENCHMARKS.filter(({ name }) => positionals.length === 0 || positionals.includes(name));
if (!(runs >= 1 && size >= 1) || chosen.length < Math.max(1, positionals.length)) {
  console.error(`Usage: npm run bench -- [${BENCHMARKS.map(({ name }) => name).join("] [")}] [--runs N] [--size N]`);
  process.exit(1);
}

console.log(`${cpus().length} × ${cpus()[0]?.model}, Node ${process.version}, ${runs} runs, size ${size}`);
for (const benchmark of chosen) {
  const results: Figures[] = [];
  for (let run = 1; run <= runs; run++) {
    console.error(`${benchmark.name}: run ${run} of ${runs}`);
    const cluster = await Cluster.start();
    results.push(await benchmark.run(cluster, size).finally(() => cluster.stop()));
  }
  const rows = Object.keys(results[0] ?? {}).map((figure) => {
    const sorted = results.map((result) => Number(result[figure]?.toPrecision(3))).sort((a, b) => a - b);
    return [figure, { median: sorted[Math.floor(runs / 2)], least: sorted[0], most: sorted.at(-1) }];
  });
  console.table(Object.fromEntries(rows));
}

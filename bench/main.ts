import { mkdirSync, writeFileSync } from "node:fs";
import { cpus } from "node:os";
import { Argument, Command } from "commander";
import { parseCount } from "../src/cli/flags/parse.ts";
import { ansible } from "./ansible.ts";
import { composition } from "./composition.ts";
import { endpoints } from "./endpoints.ts";
import { fuzz } from "./fuzz.ts";
import { type Benchmark, Cluster, type Figures, type Race } from "./harness.ts";
import { lookUps } from "./look-ups.ts";
import { operands } from "./operands.ts";
import { churn } from "./passwords/churn.ts";
import { hundredThousand, passwordRace } from "./passwords/race.ts";
import { settled } from "./passwords/settled.ts";
import { permits } from "./permits.ts";
import { preview } from "./preview.ts";
import { type Curves, plot } from "./plot.ts";
import { tableOf, withRatios } from "./report.ts";
import { certificates, sharing, strangers } from "./secretgen.ts";
import { simulation } from "./simulation.ts";
import { startUp } from "./start-up.ts";
import { visualizer } from "./visualizer.ts";
import { webhooks } from "./webhooks.ts";

interface Flags {
  runs: number;
  size: number;
  peer: string[];
  informer: boolean;
}

const PLOTS = "bench/results";

function racesFor({ peer: peers, informer }: Pick<Flags, "peer" | "informer">): Race[] {
  const alone = (benchmark: Benchmark): Race => ({ name: benchmark.name, entrants: [benchmark], relative: {} });
  return [
    passwordRace("passwords", 2, { informer, peers }),
    passwordRace("many-passwords", 20, { informer: false, peers }),
    ...[
      hundredThousand,
      churn,
      lookUps,
      settled,
      startUp,
      certificates,
      sharing,
      strangers,
      ansible,
      endpoints,
      operands,
      composition,
      permits,
      webhooks,
      preview,
      simulation,
      fuzz,
      visualizer,
    ].map(alone),
  ];
}

/** The entrants take turns, so that a slow spell of the machine falls on them all. */
async function hold({ name, entrants, relative }: Race, { runs, size }: Flags): Promise<void> {
  const results = new Map(entrants.map((entrant): [string, Figures[]] => [entrant.name, []]));
  const curves: Curves = new Map();
  for (let run = 1; run <= runs; run++) {
    let measure: Figures | undefined;
    for (const entrant of entrants) {
      console.error(`${name}: run ${run} of ${runs}${entrants.length > 1 ? `, ${entrant.name}` : ""}`);
      const cluster = await Cluster.start();
      const figures = await entrant.run(cluster, size).finally(() => cluster.stop());
      results.get(entrant.name)?.push(withRatios(figures, (measure ??= figures), relative));
      if (cluster.curve) curves.set(entrant.name, [...(curves.get(entrant.name) ?? []), cluster.curve]);
    }
  }
  console.log(`\n${tableOf(results)}\n`);
  if (curves.size === 0) return;
  mkdirSync(PLOTS, { recursive: true });
  writeFileSync(`${PLOTS}/${name}.svg`, plot(curves));
  console.log(`Its plot is ${PLOTS}/${name}.svg\n`);
}

const names = racesFor({ peer: [], informer: false }).map(({ name }) => name);
await new Command("npm run bench --")
  .addArgument(new Argument("[benchmark...]", "all of them unless given").choices(names))
  .option("--runs <count>", "of each benchmark", parseCount, 3)
  .option("--size <count>", "scales the workloads down from 1000", parseCount, 1000)
  .option("--peer <command>", "another controller for Passwords", (one, others: string[]) => [...others, one], [])
  .option("--no-informer", "leave out the controller on the official client")
  .action(async (chosen: string[], flags: Flags) => {
    console.log(
      `${cpus().length} × ${cpus()[0]?.model}, Node ${process.version}, ${flags.runs} runs, size ${flags.size}`,
    );
    for (const race of racesFor(flags)) if (chosen.length === 0 || chosen.includes(race.name)) await hold(race, flags);
  })
  .parseAsync();

import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Deployable } from "../deployable.ts";
import { buildChart, type ChartDefaults, GENERATOR_ANNOTATION } from "./build-chart.ts";

/** Writes a chart into a new or empty folder, or over an earlier one. Files that the user has added there stay. */
export async function writeChart(folder: string, deployable: Deployable, defaults: ChartDefaults): Promise<void> {
  if (existsSync(folder) && !isEmptyOrOwn(folder)) {
    throw new Error(`${folder} is neither empty nor a chart that kubactor wrote. Give --helm a folder of its own.`);
  }
  for (const [path, text] of Object.entries(await buildChart(deployable, defaults))) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), text);
  }
  console.error(`Wrote the chart ${defaults.name} to ${folder}.`);
}

function isEmptyOrOwn(folder: string): boolean {
  if (!statSync(folder).isDirectory()) return false;
  const metadata = join(folder, "Chart.yaml");
  if (existsSync(metadata)) return readFileSync(metadata, "utf8").includes(`${GENERATOR_ANNOTATION}:`);
  return readdirSync(folder).every((name) => name.startsWith("."));
}

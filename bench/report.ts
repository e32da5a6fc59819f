import { type Figures, percentile } from "./harness.ts";

/** Adds the ratio of each figure in `relative` to the one that it names of `measure`, from the same run. */
export function withRatios(figures: Figures, measure: Figures, relative: Record<string, string>): Figures {
  const ratios = Object.entries(relative)
    .filter(([name]) => name in figures)
    .map(([name, base]) => [name.replace(/ \(.*/, ", times the limit"), Number(figures[name]) / Number(measure[base])]);
  return { ...Object.fromEntries(ratios), ...figures };
}

/** A Markdown table with a column for each entrant. A cell has the median of the runs, and their range. */
export function tableOf(results: Map<string, Figures[]>): string {
  const names = new Set([...results.values()].flatMap(([first = {}]) => Object.keys(first)));
  const rows = [...names].map((name) => [
    name,
    ...[...results.values()].map((runs) => cellOf(runs.flatMap((figures) => figures[name] ?? []))),
  ]);
  const line = (cells: string[]): string => `| ${cells.join(" | ")} |`;
  return [line(["Measure", ...results.keys()]), `|${"---|".repeat(results.size + 1)}`, ...rows.map(line)].join("\n");
}

function cellOf(samples: number[]): string {
  if (samples.length === 0) return "";
  const rounded = samples.map((sample) => Number(sample.toPrecision(3)));
  const [least, most] = [Math.min(...rounded), Math.max(...rounded)];
  return least === most ? `${least}` : `${percentile(rounded, 50)} (${least} to ${most})`;
}

import { readFile } from "node:fs/promises";
import { type ChartCoverage, coverageFileSchema, findUnreached, hashChart } from "../../analysis/coverage.ts";
import { buildOutline } from "../../core/outline/outline.ts";
import type { Outline } from "../../core/outline/format.ts";
import { indexOutline } from "../../core/outline/tree.ts";
import { messageOf } from "../../resource/errors.ts";
import type { SvgTheme } from "../../../visualizations/chart/svg.tsx";
import type { LoadedModule } from "../load.ts";
import { compileOffline } from "../offline.ts";

interface SvgFlags {
  theme?: SvgTheme;
  detail?: boolean;
  /** Files that the option `coverageFile` of `explore` or `fuzz` has written. */
  coverage?: string[];
}

const FORMATS = {
  async svg(outline: Outline, { theme, detail, coverage }: SvgFlags): Promise<string> {
    if (coverage) return drawCoverage(outline, coverage, theme);
    const [{ layOutFirstView }, { toSvg }] = await Promise.all([
      import("../../../visualizations/chart/overview/layout.ts"),
      import("../../../visualizations/chart/svg.tsx"),
    ]);
    const overview = detail ? undefined : layOutFirstView(indexOutline(outline));
    return toSvg(overview ?? (await (await import("../../../visualizations/chart/layout.ts")).layOut(outline)), theme);
  },
  mermaid: async (outline: Outline): Promise<string> =>
    (await import("../../../visualizations/chart/mermaid.ts")).toMermaid(outline),
  json: (outline: Outline): string => `${JSON.stringify(outline, undefined, 2)}\n`,
};

/** `kubactor diagram`: prints one controller's chart. */
export async function diagram(
  modules: readonly LoadedModule[],
  flags: { format: keyof typeof FORMATS; kind?: string } & SvgFlags,
): Promise<void> {
  if (flags.theme && flags.format !== "svg") throw new Error(`--theme applies to SVG only, not to ${flags.format}.`);
  if (flags.coverage && flags.format !== "svg") {
    throw new Error(`--coverage applies to SVG only, not to ${flags.format}.`);
  }
  const all = await compileOffline(modules, flags);
  const wanted = flags.kind?.toLowerCase();
  const [chosen, ...others] = all.filter(
    ({ name, resource }) => wanted === undefined || wanted === name || wanted === resource.kind.toLowerCase(),
  );
  if (!chosen || others.length > 0) {
    const kinds = all.map(({ resource }) => resource.kind);
    const choices = new Set(kinds).size === all.length ? kinds : all.map(({ name }) => name);
    throw new Error(`A diagram shows one controller. Choose it with --kind: ${choices.join(", ") || "there is none"}.`);
  }
  process.stdout.write(await FORMATS[flags.format](buildOutline(chosen), flags));
}

/** Draws the full chart, since the overview leaves out transitions, and marks what none of the files has reached. */
async function drawCoverage(outline: Outline, files: readonly string[], theme: SvgTheme | undefined): Promise<string> {
  const coverages = await Promise.all(files.map((file) => readCoverage(file, outline)));
  const [{ layOut }, { markUnreached }, { toSvg }] = await Promise.all([
    import("../../../visualizations/chart/layout.ts"),
    import("../../../visualizations/chart/unreached.tsx"),
    import("../../../visualizations/chart/svg.tsx"),
  ]);
  const { layout, marks } = markUnreached(await layOut(outline), findUnreached(outline, coverages));
  return toSvg(layout, theme, marks);
}

async function readCoverage(file: string, outline: Outline): Promise<ChartCoverage> {
  const content: unknown = await readFile(file, "utf8")
    .then(JSON.parse)
    .catch((error: unknown) => {
      throw new Error(`Cannot read the coverage in ${file}: ${messageOf(error)}`);
    });
  const charts = coverageFileSchema.safeParse(content).data?.charts;
  if (!charts) throw new Error(`${file} is not what the option coverageFile of explore or fuzz writes.`);
  const found = charts.find(({ controller }) => controller === outline.controller);
  if (!found) throw new Error(`${file} has no coverage of the controller ${outline.controller}.`);
  if (found.chart === hashChart(outline)) return found;
  throw new Error(
    `${file} is about another version of the chart of ${outline.kind}. Run the test again, or give the options that it uses.`,
  );
}

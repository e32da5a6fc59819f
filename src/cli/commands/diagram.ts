import { buildOutline } from "../../core/outline/outline.ts";
import type { Outline } from "../../core/outline/format.ts";
import { indexOutline } from "../../core/outline/tree.ts";
import type { SvgTheme } from "../../../visualizations/chart/svg.tsx";
import type { LoadedModule } from "../load.ts";
import { compileOffline } from "../offline.ts";

interface SvgFlags {
  theme?: SvgTheme;
  detail?: boolean;
}

const FORMATS = {
  async svg(outline: Outline, { theme, detail }: SvgFlags): Promise<string> {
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

import { type ComponentChild, h } from "preact";
import { render } from "preact-render-to-string";

/** For each entrant and each of its runs, the seconds at which one object after another was done. */
export type Curves = Map<string, number[][]>;

const [WIDTH, HEIGHT, LEFT, TOP] = [640, 280, 64, 40];
const COLOURS = ["#6b7280", "#2563eb", "#d97706", "#059669", "#db2777"];
const POINTS = 100;

/** An SVG of objects done against time, with a line for each run. */
export function plot(curves: Curves): string {
  const runs = [...curves.values()].flat();
  const [longest, total] = [Math.max(...runs.map((run) => run.at(-1) ?? 0)), runs[0]?.length ?? 0];
  const x = (seconds: number): number => Math.round(LEFT + (WIDTH * seconds) / longest);
  const y = (done: number): number => Math.round(TOP + HEIGHT * (1 - done / total));
  const text = (at: object, words: string): ComponentChild => h("text", { fill: "#374151", ...at }, words);

  const grid = [0, 0.25, 0.5, 0.75, 1].flatMap((part) => [
    h("path", { d: `M${LEFT} ${y(part * total)}h${WIDTH}M${x(part * longest)} ${TOP}v${HEIGHT}`, stroke: "#e5e7eb" }),
    text({ x: LEFT - 8, y: y(part * total) + 4, "text-anchor": "end" }, Math.round(part * total).toLocaleString("en")),
    text({ x: x(part * longest), y: y(0) + 20, "text-anchor": "middle" }, `${(part * longest).toFixed(1)} s`),
  ]);
  const lines = [...curves].flatMap(([name, own], index) => {
    const colour = COLOURS[index % COLOURS.length];
    const line = (times: number[]): ComponentChild => {
      const counts = Array.from({ length: POINTS + 1 }, (_, point) => Math.ceil((point * total) / POINTS) || 1);
      const points = counts.map((done) => `${x(times[done - 1] ?? 0)},${y(done)}`).join(" ");
      return h("polyline", { points, fill: "none", stroke: colour, "stroke-width": 1.5 });
    };
    return [text({ x: LEFT + 180 + 90 * index, y: 24, fill: colour, "font-weight": 600 }, name), ...own.map(line)];
  });
  const size = { width: LEFT + WIDTH + 32, height: TOP + HEIGHT + 32 };
  const frame = { xmlns: "http://www.w3.org/2000/svg", ...size, "font-family": "sans-serif", "font-size": 13 };
  const title = text({ x: LEFT, y: 24 }, "Objects done, in each run");
  return `${render(h("svg", frame, h("rect", { ...size, fill: "white" }), title, grid, lines))}\n`;
}

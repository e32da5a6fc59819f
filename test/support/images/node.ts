import { existsSync, realpathSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { fetchEnvironment } from "../programs/conda.ts";
import { run } from "./shell.ts";

/**
 * Finds conda-forge's Node.js of this version. `files` maps paths in an image to the program and its libraries. Those of
 * the system, such as the C library, are in `systemFiles`.
 */
export async function locateNode(version: number) {
  const bin = realpathSync(await fetchEnvironment([`nodejs=${version}`]));
  const program = join(bin, "node");
  const libraries = (await run("ldd", [program])).match(/\/\S+(?= \(0x)/g)!.filter((path) => existsSync(path));
  const isOwn = (path: string) => path.startsWith(dirname(bin));
  const own = libraries.filter(isOwn).map((path) => [`usr/local/lib/${basename(path)}`, realpathSync(path)] as const);
  const system = libraries.filter((path) => !isOwn(path)).map((path) => [path.slice(1), realpathSync(path)] as const);
  return { bin, files: new Map([["usr/local/bin/node", program], ...own]), systemFiles: new Map(system) };
}

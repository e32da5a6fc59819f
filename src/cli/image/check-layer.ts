import { execFile } from "node:child_process";
import { mkdir, realpath, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import type { LayerFiles } from "./layer-files.ts";
import { MAIN_FILE, PROJECT_FOLDER } from "./paths.ts";

const LOAD_TIMEOUT = 120_000;

/**
 * Loads the controllers from the layer's files alone, in the empty folder `scratch`. A missing file or a module with no
 * controller is thus reported now, and not by a Pod that keeps crashing.
 */
export async function checkLayer(files: LayerFiles, names: readonly string[], scratch: string): Promise<void> {
  const cwd = join(scratch, PROJECT_FOLDER);
  await mkdir(cwd, { recursive: true });
  for (const [path, { content, isExecutable }] of files) {
    await mkdir(dirname(scratch + path), { recursive: true });
    await writeFile(scratch + path, content, { mode: isExecutable ? 0o755 : 0o644 });
  }
  try {
    const args = [scratch + MAIN_FILE, "run", ...names, "--help"];
    await promisify(execFile)(process.execPath, args, { cwd, timeout: LOAD_TIMEOUT });
  } catch (error) {
    const { stderr, killed } = error as { stderr: string; killed: boolean };
    const said = stderr.replaceAll(await realpath(scratch), "").replace(/^kubactor: /m, "");
    const reason = killed ? "It did not finish loading in two minutes." : said.trim();
    const advice = /ENOENT|no such file|Cannot find|not exist/i.test(reason)
      ? " Add a missing file with --include. A package with a native addon needs a Dockerfile."
      : "";
    throw new Error(`The controller does not load from its image. ${reason}${advice}`, { cause: error });
  }
}

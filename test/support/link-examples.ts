import { existsSync, mkdirSync, readdirSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));

/** Puts this build among the packages of each example for the time of the tests, unless someone has installed those. */
export default function setup() {
  const folders = readdirSync(join(ROOT, "examples"))
    .map((name) => join(ROOT, "examples", name, "node_modules"))
    .filter((folder) => !existsSync(join(folder, "kubactor")));
  for (const folder of folders) {
    mkdirSync(folder, { recursive: true });
    symlinkSync(ROOT, join(folder, "kubactor"));
  }
  return () => {
    for (const folder of folders) rmSync(join(folder, "kubactor"));
  };
}

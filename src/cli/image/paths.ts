import { relative, sep } from "node:path";

/** The image's working directory. It stands for the folder in which `kubactor image` ran. */
export const PROJECT_FOLDER = "/app";
/** The bundle is laid out like the package, so that kubactor finds its own files in both. */
export const PACKAGE_FOLDER = "/opt/kubactor";
export const MAIN_FILE = `${PACKAGE_FOLDER}/dist/src/cli/main.js`;
const OUTSIDE_FOLDER = "/opt/outside";

/** Returns where a file of this machine belongs in the image. The result does not tell where the project was built. */
export function toImagePath(file: string): string {
  const parts = relative(process.cwd(), file).split(sep).filter(Boolean);
  const packages = parts.indexOf("node_modules");
  if (packages >= 0) return [PROJECT_FOLDER, ...parts.slice(packages)].join("/");
  const levelsUp = parts.lastIndexOf("..") + 1;
  return [levelsUp > 0 ? `${OUTSIDE_FOLDER}/${levelsUp}` : PROJECT_FOLDER, ...parts.slice(levelsUp)].join("/");
}

export function isInside(folder: string, path: string): boolean {
  return relative(folder, path).split(sep)[0] !== "..";
}

import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname } from "node:path";

type PackageSection = Record<string, string>;

export interface PackageJson {
  name?: string;
  version?: string;
  type?: string;
  files?: string[];
  scripts?: PackageSection;
  dependencies?: PackageSection;
  devDependencies?: PackageSection;
  peerDependencies?: PackageSection;
}

const FILE = createRequire(import.meta.url).resolve("kubactor/package.json");

/** The folder of the running copy of kubactor. */
export const PACKAGE_ROOT: string = dirname(FILE);
export const PACKAGE: Required<PackageJson> = JSON.parse(readFileSync(FILE, "utf8"));

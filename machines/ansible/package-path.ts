import { createRequire } from "node:module";
import { join } from "node:path";

/** A file of this folder that is shipped as it is, also when this module runs from its build. */
export function packagePath(path: string): string {
  return join(createRequire(import.meta.url).resolve("kubactor/package.json"), "../machines/ansible", path);
}

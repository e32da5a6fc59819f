import { createRequire } from "node:module";
import { join } from "node:path";

/** Returns the path of a file that is shipped unbuilt in machines/ansible, even when this module runs from dist/. */
export function packagePath(path: string): string {
  return join(createRequire(import.meta.url).resolve("kubactor/package.json"), "../machines/ansible", path);
}

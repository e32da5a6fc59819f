import { readdirSync, readFileSync, statSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { messageOf } from "../../resource/errors.ts";

const MAX_BYTES = 16 * 1024 * 1024;
const MAX_ENTRIES = 5000;

/**
 * The contents of a folder as they were at start-up. Paths are sorted, are relative to `root`, and have forward
 * slashes.
 */
export interface Files {
  root: string;
  contents: ReadonlyMap<string, Uint8Array>;
  /** Symbolic links, which are not followed. */
  links: readonly string[];
}

export function resolveLocation(location: string | URL): string {
  return location instanceof URL || location.startsWith("file:") ? fileURLToPath(location) : resolve(location);
}

/** Reads one file, or all files below a folder. Hidden folders are skipped. */
export function readFiles(path: string): Files {
  const contents = new Map<string, Uint8Array>();
  const links: string[] = [];
  let [bytes, entries] = [0, 0];
  const read = (root: string, file: string): void => {
    bytes += statSync(join(root, file)).size;
    if (bytes > MAX_BYTES) throw new Error(`it holds over ${MAX_BYTES / 2 ** 20} MiB`);
    contents.set(file, readFileSync(join(root, file)));
  };
  const walk = (folder: string): void => {
    const found = readdirSync(join(path, folder), { withFileTypes: true });
    entries += found.length;
    if (entries > MAX_ENTRIES) throw new Error(`it holds over ${MAX_ENTRIES} files`);
    for (const entry of found.sort((a, b) => (a.name < b.name ? -1 : 1))) {
      if (entry.isSymbolicLink()) links.push(folder + entry.name);
      else if (entry.isFile()) read(path, folder + entry.name);
      else if (entry.isDirectory() && !entry.name.startsWith(".")) walk(`${folder}${entry.name}/`);
    }
  };
  try {
    const isFolder = statSync(path).isDirectory();
    if (isFolder) walk("");
    else read(dirname(path), basename(path));
    return { root: isFolder ? path : dirname(path), contents, links };
  } catch (error) {
    const { code, path: about } = error as NodeJS.ErrnoException;
    const why = code === "ENOENT" && about === path ? "there is no such file or folder" : messageOf(error);
    throw new Error(`Cannot read ${path}: ${why}.`);
  }
}

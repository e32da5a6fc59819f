import {
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";

/** Paths that are not saved with a plan, since each step's own checkout and `init` create them. */
const NOT_CARRIED = /(^|\/)(\.git|\.terraform\/(providers|terraform\.tfstate))$/;

/** For each path below a folder, a text that changes whenever its content does. */
export type FileSnapshot = ReadonlyMap<string, string>;

/**
 * One change that planning made to the checkout, such as a zip file that a data source built. The apply needs it too.
 */
export type FileChange = { path: string } & (
  | { is: "removed" | "folder" }
  | { is: "link"; target: string }
  | { is: "file"; mode: number; base64: string }
);

export function takeSnapshot(root: string): FileSnapshot {
  const snapshot = new Map<string, string>();
  const add = (folder: string): void => {
    for (const path of readdirSync(join(root, folder)).map((name) => join(folder, name))) {
      if (NOT_CARRIED.test(path)) continue;
      const entry = lstatSync(join(root, path), { bigint: true });
      snapshot.set(path, entry.isDirectory() ? "folder" : [entry.ino, entry.size, entry.ctimeNs].join());
      if (entry.isDirectory()) add(path);
    }
  };
  add("");
  return snapshot;
}

/**
 * Lists the changes since the snapshot, each folder before its content. `count` gets a file's size before it is read.
 */
export function listChangesSince(
  before: FileSnapshot,
  root: string,
  count: (path: string, bytes: number) => void,
): FileChange[] {
  const after = takeSnapshot(root);
  const removed = [...before.keys()].filter((path) => !after.has(path));
  const changed = [...after.keys()].filter((path) => after.get(path) !== before.get(path));
  return [
    ...removed.map((path): FileChange => ({ path, is: "removed" })),
    ...changed.flatMap((path): FileChange | [] => {
      const entry = lstatSync(join(root, path));
      if (entry.isDirectory()) return { path, is: "folder" };
      if (entry.isSymbolicLink()) return { path, is: "link", target: readlinkSync(join(root, path)) };
      if (!entry.isFile()) return [];
      count(path, entry.size);
      return { path, is: "file", mode: entry.mode & 0o777, base64: readFileSync(join(root, path), "base64") };
    }),
  ];
}

export function replayChanges(changes: readonly FileChange[], root: string): void {
  for (const change of changes) {
    const path = join(root, change.path);
    rmSync(path, { recursive: true, force: true });
    if (change.is === "folder") mkdirSync(path);
    if (change.is === "link") symlinkSync(change.target, path);
    if (change.is === "file") writeFileSync(path, change.base64, { encoding: "base64", mode: change.mode });
  }
}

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

/** Each step's own `init` makes these. */
const NOT_CARRIED = /(^|\/)(\.git|\.terraform\/(providers|terraform\.tfstate))$/;

/** For each path below a folder, a text that changes whenever its content does. */
export type Snapshot = ReadonlyMap<string, string>;

/** One thing that planning did to the checkout, as a data source does that builds a zip. */
export type FileChange = { path: string } & (
  | { is: "removed" | "folder" }
  | { is: "link"; target: string }
  | { is: "file"; mode: number; base64: string }
);

export function takeSnapshot(root: string): Snapshot {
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

/** What has changed since the snapshot, with each folder before its content. `count` is told each file's size first. */
export function changesSince(
  before: Snapshot,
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

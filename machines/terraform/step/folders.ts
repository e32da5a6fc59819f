import { randomBytes } from "node:crypto";
import { mkdirSync, realpathSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";

/** A provider's socket is `<TMPDIR>/plugin<10 digits>`, and a socket's path may take 103 bytes on macOS. */
const LONGEST_TMPDIR = 80;

export interface Folders {
  /** The same for each step of a claim, since a plan may hold paths into it. */
  work: string;
  /** For `TMPDIR`. It leads into `work`. */
  temporary: string;
  remove(this: void): void;
}

/** Makes the work folder, empty. Only the holder of the claim's current order may, since all its steps share the path. */
export function makeFolders(path: string): Folders {
  const removeWork = (): void => rmSync(path, { recursive: true, force: true, maxRetries: 3 });
  removeWork();
  mkdirSync(path, { mode: 0o700 });
  const work = realpathSync(path);
  const temporary = join(work, "tmp");
  mkdirSync(temporary);
  const link = Buffer.byteLength(temporary) > LONGEST_TMPDIR ? linkTo(temporary) : undefined;
  return {
    work,
    temporary: link ?? temporary,
    remove(): void {
      try {
        if (link) rmSync(link, { force: true });
        removeWork();
      } catch (error) {
        // The code may have left files that cannot be removed, which must not cost the run its result.
        console.error((error as Error).message);
      }
    },
  };
}

/** Undefined if `/tmp` cannot be written. Code that needs no provider runs even then. */
function linkTo(folder: string): string | undefined {
  const link = `/tmp/kubactor-${randomBytes(8).toString("hex")}`;
  try {
    symlinkSync(folder, link);
    return link;
  } catch {
    return undefined;
  }
}

import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, realpathSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";

/** A provider's socket is `<TMPDIR>/plugin<10 digits>`, and a socket's path may take 103 bytes on macOS. */
const LONGEST_TMPDIR = 80;

/** The file that holds the path of the link in `/tmp`, so that the link can be removed after a run was killed. */
const LINK_NOTE = "tmp-link";

/**
 * Creates an empty work folder, and returns it with a short path into it for `TMPDIR`. All steps of a claim get the
 * same folder, since a plan may hold paths into it. So only the holder of the claim's current run may call this.
 */
export function makeWorkFolder(path: string): { work: string; temporary: string } {
  removeWorkFolder(path);
  mkdirSync(path, { mode: 0o700 });
  const work = realpathSync(path);
  const temporary = join(work, "tmp");
  mkdirSync(temporary);
  const link = Buffer.byteLength(temporary) > LONGEST_TMPDIR ? linkTo(temporary) : undefined;
  if (link) writeFileSync(join(work, LINK_NOTE), link);
  return { work, temporary: link ?? temporary };
}

export function removeWorkFolder(path: string): void {
  const note = join(path, LINK_NOTE);
  const link = existsSync(note) ? readFileSync(note, "utf8") : "";
  if (/^\/tmp\/kubactor-[0-9a-f]{16}$/.test(link)) rmSync(link, { force: true });
  try {
    rmSync(path, { recursive: true, force: true, maxRetries: 3 });
  } catch {
    // A build tool, such as Go's, may leave folders that even their owner cannot write.
    execFileSync("chmod", ["-R", "u+rwX", path]);
    rmSync(path, { recursive: true, force: true, maxRetries: 3 });
  }
}

/** Returns undefined if `/tmp` cannot be written. Code that needs no provider still runs then. */
function linkTo(folder: string): string | undefined {
  const link = `/tmp/kubactor-${randomBytes(8).toString("hex")}`;
  try {
    symlinkSync(folder, link);
    return link;
  } catch {
    return undefined;
  }
}

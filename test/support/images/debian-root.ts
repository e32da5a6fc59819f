import { existsSync } from "node:fs";
import { mkdir, mkdtemp, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { cacheFolder } from "../../../src/testing/control-plane/program.ts";
import { run } from "./shell.ts";

/** Makes a minimal Debian 12 with this machine's apt settings, once. Returns the archive in the cache that holds it. */
export async function fetchDebianRoot(env = process.env) {
  const archive = join(cacheFolder(env), `debian-bookworm-${process.arch}.tar`);
  if (existsSync(archive)) return archive;
  console.error("Making a Debian root with mmdebstrap");
  await mkdir(cacheFolder(env), { recursive: true });
  const scratch = await mkdtemp(`${archive}-`);
  try {
    const settings = await run("apt-config", ["dump", "--no-empty", "Acquire"]);
    await writeFile(join(scratch, "apt.conf"), `${settings}\n`);
    const flags = ["--variant=minbase", "--include=libstdc++6", "--mode=root", "--skip=chroot/mount"];
    const mirror = "deb http://deb.debian.org/debian bookworm main";
    await run("mmdebstrap", [...flags, "--aptopt=apt.conf", "bookworm", "root.tar", mirror], { cwd: scratch });
    await rename(join(scratch, "root.tar"), archive);
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
  return archive;
}

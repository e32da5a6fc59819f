import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { grantAccess } from "./git-access.ts";
import { type Source, StageError } from "./protocol.ts";
import type { Ended, Workshop } from "./workshop.ts";

const MISSING_REF = /couldn't find remote ref/;
/** Not every server can give one commit without its history, or by its hash. */
const NEEDS_HISTORY = /dumb http|not our ref|does not allow request|shallow|did not contain/;
const EVERYTHING = ["+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:refs/tags/*"];

/** Checks out the order's commit, or else what its `branch` names now. Returns the commit. */
export async function checkOut(workshop: Workshop): Promise<string> {
  const { inputs, newSource } = workshop.order;
  await workshop.must("clone", "git", ["init", "--quiet"]);
  const commit = newSource && (await checkOutFrom(workshop, newSource).catch(() => undefined));
  return commit ?? checkOutFrom(workshop, inputs);
}

/** The credentials are on disk only while Git runs, which is before any of the repository's code does. */
async function checkOutFrom(workshop: Workshop, source: Source): Promise<string> {
  const folder = join(workshop.folder, "git");
  mkdirSync(folder, { mode: 0o700 });
  try {
    const env = grantAccess(source, workshop.order.gitCa, folder);
    const revision = await fetch(workshop, source, env);
    await workshop.must("checkout", "git", ["checkout", "--quiet", "--detach", revision]);
    if (workshop.order.inputs.submodules) await fetchSubmodules(workshop, source, env);
    return await workshop.must("checkout", "git", ["rev-parse", "HEAD"]);
  } finally {
    rmSync(folder, { force: true, recursive: true });
  }
}

/** Returns the revision to check out. A name is taken for a branch, then for a tag, and then for the start of a hash. */
async function fetch(workshop: Workshop, { url }: Source, env: NodeJS.ProcessEnv): Promise<string> {
  const { inputs, commit: pinned } = workshop.order;
  const name = pinned ?? inputs.branch;
  const attempt = (options: string[], refspecs: string[]): Promise<Ended> =>
    workshop.run("clone", "git", ["fetch", "--quiet", "--no-tags", ...options, "--", url, ...refspecs], { env });
  const fetchOne = async (wanted: string, withHistory: string[]): Promise<boolean> => {
    let ended = await attempt(["--depth=1"], [wanted]);
    if (!ended.succeeded && NEEDS_HISTORY.test(ended.raw)) ended = await attempt([], withHistory);
    if (!ended.succeeded && !MISSING_REF.test(ended.raw)) throw new StageError("clone", ended.output);
    return ended.succeeded;
  };

  if (name === undefined) {
    if (await fetchOne("HEAD", ["HEAD"])) return "FETCH_HEAD";
    throw new StageError("checkout", `${url} has no default branch. Push a commit, or set spec.branch.`);
  }
  if (/^([0-9a-f]{40}|[0-9a-f]{64})$/i.test(name)) await fetchOne(name, EVERYTHING);
  else {
    for (const ref of /^refs\/(heads|tags)\//.test(name) ? [name] : [`refs/heads/${name}`, `refs/tags/${name}`]) {
      if (await fetchOne(ref, [ref])) return "FETCH_HEAD";
    }
    if (/^[0-9a-f]{7,}$/i.test(name)) {
      const { succeeded, output } = await attempt([], EVERYTHING);
      if (!succeeded) throw new StageError("clone", output);
    }
  }
  const revision = `${name}^{commit}`;
  const isHash = /^[0-9a-f]{7,}$/i.test(name);
  if (isHash && (await workshop.run("checkout", "git", ["cat-file", "-e", revision])).succeeded) return revision;
  throw new StageError(
    "checkout",
    pinned
      ? `${url} no longer has the commit ${pinned}.`
      : `Git couldn't find remote ref ${name}: ${url} has no such branch, tag or commit. Correct spec.branch.`,
  );
}

async function fetchSubmodules(workshop: Workshop, { url }: Source, env: NodeJS.ProcessEnv): Promise<void> {
  const listed = ["config", "--file", ".gitmodules", "--get-regexp", "^submodule\\..*\\.url$"];
  if (!(await workshop.run("clone", "git", listed)).succeeded) return;
  // A submodule's URL may be relative to this one.
  await workshop.must("clone", "git", ["config", "remote.origin.url", url]);
  const update = (...options: string[]): Promise<Ended> =>
    workshop.run("clone", "git", ["submodule", "--quiet", "update", "--init", "--recursive", ...options], { env });
  let ended = await update("--depth=1");
  if (!ended.succeeded && NEEDS_HISTORY.test(ended.raw)) {
    await workshop.run("clone", "git", ["submodule", "--quiet", "deinit", "--all", "--force"]);
    rmSync(join(workshop.checkout, ".git", "modules"), { recursive: true, force: true });
    ended = await update();
  }
  if (ended.succeeded) return;
  throw new StageError(
    "clone",
    `A submodule cannot be fetched. If the code needs none, set spec.submodules to false. ${ended.output}`,
  );
}

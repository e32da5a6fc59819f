import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { grantAccess } from "./credentials.ts";
import { type GitSource, StageError } from "../protocol.ts";
import type { ProgramResult, StepContext } from "../step-context.ts";

const MISSING_REF = /couldn't find remote ref/;
/** Git's errors for a server that cannot send one commit without its history, or cannot find it by its hash. */
const NEEDS_HISTORY = /dumb http|not our ref|does not allow request|shallow|did not contain/;
const EVERYTHING = ["+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:refs/tags/*"];

/** Checks out the request's commit, or else what its `branch` names now. Returns the hash of the commit. */
export async function checkOut(context: StepContext): Promise<string> {
  const { inputs, newSource } = context.request;
  await context.runOrThrow("clone", "git", ["init", "--quiet"]);
  const commit = newSource && (await checkOutFrom(context, newSource).catch(() => undefined));
  return commit ?? checkOutFrom(context, inputs);
}

/** The credentials are on disk only while Git runs, which is before any of the repository's code does. */
async function checkOutFrom(context: StepContext, source: GitSource): Promise<string> {
  const folder = join(context.folder, "git");
  mkdirSync(folder, { mode: 0o700 });
  try {
    const env = grantAccess(source, context.request.gitCa, folder);
    const revision = await fetch(context, source, env);
    await context.runOrThrow("checkout", "git", ["checkout", "--quiet", "--detach", revision]);
    if (context.request.inputs.submodules) await fetchSubmodules(context, source, env);
    return await context.runOrThrow("checkout", "git", ["rev-parse", "HEAD"]);
  } finally {
    rmSync(folder, { force: true, recursive: true });
  }
}

/** Fetches and returns the revision to check out. A name is tried as a branch, a tag, and then the start of a hash. */
async function fetch(context: StepContext, { url }: GitSource, env: NodeJS.ProcessEnv): Promise<string> {
  const { inputs, commit: pinned } = context.request;
  const name = pinned ?? inputs.branch;
  const attempt = (options: string[], refspecs: string[]): Promise<ProgramResult> =>
    context.run("clone", "git", ["fetch", "--quiet", "--no-tags", ...options, "--", url, ...refspecs], { env });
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
  if (isHash && (await context.run("checkout", "git", ["cat-file", "-e", revision])).succeeded) return revision;
  throw new StageError(
    "checkout",
    pinned
      ? `${url} no longer has the commit ${pinned}.`
      : `Git couldn't find remote ref ${name}: ${url} has no such branch, tag or commit. Correct spec.branch.`,
  );
}

async function fetchSubmodules(context: StepContext, { url }: GitSource, env: NodeJS.ProcessEnv): Promise<void> {
  const listed = ["config", "--file", ".gitmodules", "--get-regexp", "^submodule\\..*\\.url$"];
  if (!(await context.run("clone", "git", listed)).succeeded) return;
  // A submodule's URL may be relative to this one.
  await context.runOrThrow("clone", "git", ["config", "remote.origin.url", url]);
  const update = (...options: string[]): Promise<ProgramResult> =>
    context.run("clone", "git", ["submodule", "--quiet", "update", "--init", "--recursive", ...options], { env });
  let ended = await update("--depth=1");
  if (!ended.succeeded && NEEDS_HISTORY.test(ended.raw)) {
    await context.run("clone", "git", ["submodule", "--quiet", "deinit", "--all", "--force"]);
    rmSync(join(context.checkout, ".git", "modules"), { recursive: true, force: true });
    ended = await update();
  }
  if (ended.succeeded) return;
  throw new StageError(
    "clone",
    `A submodule cannot be fetched. If the code needs none, set spec.submodules to false. ${ended.output}`,
  );
}

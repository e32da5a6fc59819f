import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Source, StageError } from "./protocol.ts";
import type { Workshop } from "./workshop.ts";

/** Checks out the order's commit, or else the head of its branch. Returns the commit. */
export async function checkOut(workshop: Workshop): Promise<string> {
  const { inputs, newToken } = workshop.order;
  await workshop.must("clone", "git", ["init", "--quiet"]);
  const fetched = newToken
    ? await fetch(workshop, { url: inputs.url, token: newToken }).catch(() => undefined)
    : undefined;
  const revision = fetched ?? (await fetch(workshop, inputs));
  await workshop.must("checkout", "git", ["checkout", "--quiet", "--detach", revision]);
  return workshop.must("checkout", "git", ["rev-parse", "HEAD"]);
}

/** Returns the revision to check out. */
async function fetch(workshop: Workshop, source: Source): Promise<string> {
  const { inputs, commit } = workshop.order;
  const wanted = commit ?? (inputs.branch ? `refs/heads/${inputs.branch}` : "HEAD");
  const credentials = join(workshop.folder, "credentials");
  const env = environmentFor(workshop, source, credentials);
  const attempt = (options: string[], refspec: string): ReturnType<Workshop["run"]> =>
    workshop.run("clone", "git", ["fetch", "--quiet", "--no-tags", ...options, "--", source.url, refspec], { env });
  try {
    let ended = await attempt(["--depth=1"], wanted);
    // Not every server can give one commit without its history, or by its hash.
    if (!ended.succeeded && /dumb http|not our ref|does not allow request|shallow/.test(ended.raw)) {
      ended = await attempt([], commit ? "+refs/heads/*:refs/remotes/origin/*" : wanted);
    }
    if (!ended.succeeded) {
      throw new StageError(/couldn't find remote ref/.test(ended.raw) ? "checkout" : "clone", ended.output);
    }
    if (commit && !(await workshop.run("checkout", "git", ["cat-file", "-e", commit])).succeeded) {
      throw new StageError("checkout", `${source.url} no longer has the commit ${commit}.`);
    }
    return commit ?? "FETCH_HEAD";
  } finally {
    rmSync(credentials, { force: true });
  }
}

/** The token goes into a file for Git's own credential store, which offers it to this one host, also after a redirect. */
function environmentFor({ folder, order }: Workshop, { url, token }: Source, credentials: string): NodeJS.ProcessEnv {
  const { protocol, host } = new URL(url);
  const config: [string, string][] = [
    ["http.lowSpeedLimit", "1"],
    ["http.lowSpeedTime", "60"],
  ];
  if (token) {
    const secret = encodeURIComponent(token);
    const login = host.includes("github") ? `${secret}:x-oauth-basic` : `x-oauth-basic:${secret}`;
    writeFileSync(credentials, `${protocol}//${login}@${host}\n`, { mode: 0o600 });
    config.push(["credential.helper", "store --file=../credentials"]);
  }
  const caFile = order.gitCa && join(folder, "git-ca.crt");
  if (caFile) writeFileSync(caFile, order.gitCa ?? "");
  return {
    GIT_ALLOW_PROTOCOL: "http:https",
    GIT_TERMINAL_PROMPT: "0",
    GIT_CONFIG_NOSYSTEM: "1",
    ...(caFile && { GIT_SSL_CAINFO: caFile }),
    GIT_CONFIG_COUNT: String(config.length),
    ...Object.fromEntries(
      config.flatMap(([key, value], index) => [
        [`GIT_CONFIG_KEY_${index}`, key],
        [`GIT_CONFIG_VALUE_${index}`, value],
      ]),
    ),
  };
}

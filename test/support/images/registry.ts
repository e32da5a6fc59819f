import { spawn } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { emptyFolder } from "../project.ts";

/** The login that the registry accepts, and its line for htpasswd. */
const LOGIN = "builder:correct horse";
const HTPASSWD = "builder:$2b$04$8ZxlBx3fvHQMFverkLyAaevte6hTys5vRq08Ubvz4XHHtKec3pKHS";

/** Starts the CNCF's registry on loopback. It asks for a login, which is in the Docker config in the folder `config`. */
export async function startRegistry() {
  const folder = emptyFolder();
  writeFileSync(join(folder, "htpasswd"), HTPASSWD);
  const settings = {
    version: 0.1,
    log: { accesslog: { disabled: true } },
    storage: { filesystem: { rootdirectory: join(folder, "storage") } },
    http: { addr: "127.0.0.1:0" },
    auth: { htpasswd: { realm: "test", path: join(folder, "htpasswd") } },
  };
  writeFileSync(join(folder, "config.yml"), JSON.stringify(settings));
  const server = spawn("docker-registry", ["serve", "config.yml"], { cwd: folder });
  onTestFinished(() => void server.kill("SIGKILL"));
  let log = "";
  for (const stream of [server.stdout, server.stderr]) stream.on("data", (chunk) => (log += chunk));
  await expect.poll(() => log).toMatch(/listening on [\d.:]+/);
  const host = /listening on ([\d.:]+)/.exec(log)![1]!;
  const config = join(folder, "docker");
  mkdirSync(config);
  writeFileSync(join(config, "config.json"), JSON.stringify({ auths: { [host]: { auth: btoa(LOGIN) } } }));
  return { host, config, login: LOGIN };
}

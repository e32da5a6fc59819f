import { execFile } from "node:child_process";
import { once } from "node:events";
import { createReadStream } from "node:fs";
import { cp, mkdtemp, rm } from "node:fs/promises";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import type { DevContext, DevSetUp } from "kubactor";
import { TFApplyClaim } from "./resource.ts";
import { LocalRunner } from "./runners/local.ts";

const EXAMPLE = join(
  createRequire(import.meta.url).resolve("kubactor/package.json"),
  "../machines/terraform/examples/greeting",
);

/** Serves the example's code from a Git repository on loopback, and offers a claim for it. */
export async function dev({ connection, provide }: DevContext): Promise<DevSetUp> {
  if (!(await provide("tofu", "opentofu=1.11"))) {
    console.log("There is no tofu on PATH, so steps will need terraform there.");
  }
  const folder = await mkdtemp(join(tmpdir(), "kubactor-example-"));
  await cp(EXAMPLE, folder, { recursive: true });
  // Git runs without the user's own settings, which may ask for a signature or run hooks.
  const env = { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: "1" };
  const author = ["-c", "user.name=kubactor", "-c", "user.email=kubactor@example.com"];
  for (const command of [["init"], ["add", "."], ["commit", "-m", "Greet"], ["update-server-info"]]) {
    await promisify(execFile)("git", [...author, ...command], { cwd: folder, env });
  }

  // Git's "dumb" HTTP protocol needs nothing but the repository's files.
  const server = createServer((request, response) => {
    const [, path] = /^\/greeting\.git\/(HEAD|info\/refs|objects\/\w+\/\w+)(\?|$)/.exec(request.url ?? "") ?? [];
    const missing = (): void => void response.writeHead(404).end();
    if (path) {
      createReadStream(join(folder, ".git", path))
        .on("error", missing)
        .pipe(response);
    } else missing();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/greeting.git`;
  const { apiVersion, kind } = TFApplyClaim;
  return {
    examples: [
      {
        apiVersion,
        kind,
        metadata: { name: "greeting" },
        spec: { type: "public", url, version: "1.11", variable: "name=world" },
      },
    ],
    async stop(): Promise<void> {
      server.close();
      new LocalRunner(connection).discardAll();
      await rm(folder, { recursive: true, force: true });
    },
  };
}

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { labelOf, openPage } from "../support/browser.ts";
import { runCli } from "../support/cli.ts";
import { emptyFolder, install, jsonOf } from "../support/project.ts";

const run = promisify(execFile);

test("a new project passes its own tests on the package alone, and dev shows its example ready", async () => {
  const project = join(emptyFolder(), "My Shop");
  expect(await runCli(["init", project, "--kind", "Cluster", "--group", "shop.example.org"])).toMatchObject({
    code: 0,
  });
  const home = install(project);

  const shipped = readdirSync(home, { recursive: true, encoding: "utf8" });
  expect(shipped.filter((path) => /\.test\.|(^|\/)(test|bench|node_modules)\//.test(path))).toEqual([]);
  const { dependencies, peerDependencies } = jsonOf(home);
  expect(Object.keys(peerDependencies)).toEqual(["xstate", "zod"]);
  expect(dependencies).not.toHaveProperty("xstate");
  expect(dependencies).not.toHaveProperty("zod");

  const env = { ...process.env, NO_COLOR: "1" };
  expect((await run("npm", ["test"], { cwd: project, env })).stdout).toContain("4 passed");

  const dev = spawn("npm", ["run", "dev"], { cwd: project, env, detached: true });
  onTestFinished(async () => {
    process.kill(-dev.pid!, "SIGINT");
    await once(dev, "close");
  });
  let said = "";
  for (const stream of [dev.stdout, dev.stderr]) stream.on("data", (chunk) => (said += chunk));
  await expect.poll(() => said, { timeout: 60_000 }).toContain("Ctrl-C");
  const page = await openPage(`${/visualizer is at (\S+)/.exec(said)?.[1]}#/cluster.shop.example.org`);
  await labelOf(page, "Ready").toContain("1 object");
}, 180_000);

test("init keeps what a folder has, and writes nothing if it would have to replace a file", async () => {
  const folder = emptyFolder();
  const scripts = { test: 'echo "Error: no test specified" && exit 1', lint: "eslint" };
  const own = { name: "mine", scripts, dependencies: { kubactor: "github:example/kubactor", zod: "4.6.7" } };
  writeFileSync(join(folder, "package.json"), `\uFEFF${JSON.stringify(own)}`);
  writeFileSync(join(folder, "README.md"), "Mine");
  writeFileSync(join(folder, "index.ts"), "Mine");
  expect((await runCli(["init", folder])).stderr).toContain("already has index.ts. Nothing was written");
  rmSync(join(folder, "index.ts"));
  expect((await runCli(["init", folder, "--kind", "my shop"])).stderr).toContain("must be a name in CamelCase");
  expect(readdirSync(folder).sort()).toEqual(["README.md", "package.json"]);

  expect(await runCli(["init", folder])).toMatchObject({ code: 0 });
  expect(readFileSync(join(folder, "README.md"), "utf8")).toBe("Mine");
  expect(jsonOf(folder)).toMatchObject({
    ...own,
    scripts: { lint: "eslint", test: expect.stringContaining("vitest") },
  });
  expect(readdirSync(folder)).not.toContain("vendor");
});

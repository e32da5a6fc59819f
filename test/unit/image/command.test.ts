import { execFile } from "node:child_process";
import {
  cpSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { extract } from "tar";
import { expect, test } from "vitest";
import { buildImage, packLayer } from "../../../src/cli/image/build-image.ts";
import { ROOT } from "../../support/cli.ts";
import { writeLayout } from "../../support/images/layout.ts";
import { emptyFolder } from "../../support/project.ts";

const MAIN = `${ROOT}dist/src/cli/main.js`;

const runNode = (cwd: string, ...args: string[]) =>
  promisify(execFile)(process.execPath, args, { cwd, env: {} }).catch(
    (error) => error as { stdout: string; stderr: string },
  );

/** Makes the template project with these files more, and a base in its folder `base`. */
function createProject(files: Record<string, string> = {}) {
  const folder = emptyFolder();
  cpSync(`${ROOT}template`, folder, { recursive: true });
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), text);
  }
  writeLayout(join(folder, "base"));
  return folder;
}

const runImage = (project: string, ...args: string[]) =>
  runNode(project, MAIN, "image", "--tag=example.com/operator:1", "--base=./base", "--output=image.tar", ...args);

/** Runs `kubactor image`, and unpacks the layer that it has added. */
async function build(project: string, ...args: string[]) {
  const { stdout, stderr } = await runImage(project, ...args);
  expect(stdout, stderr).toMatch(/^example\.com\/operator@sha256:[0-9a-f]{64}\n$/);
  const [layout, root] = [emptyFolder(), emptyFolder()];
  extract({ file: join(project, "image.tar"), cwd: layout, sync: true });
  const pathOf = (digest: string) => join(layout, "blobs", digest.replace(":", "/"));
  const read = (digest: string) => JSON.parse(readFileSync(pathOf(digest), "utf8"));
  const manifest = read(stdout.trim().split("@")[1]!);
  extract({ file: pathOf(manifest.layers[1].digest), cwd: root, sync: true });
  const files = readdirSync(root, { recursive: true, encoding: "utf8" }).filter((path) =>
    statSync(join(root, path)).isFile(),
  );
  const { config } = read(manifest.config.digest);
  const start = (...given: string[]) => runNode(root + config.WorkingDir, root + config.Entrypoint[1], ...given);
  return { stdout, stderr, root, files, config, start };
}

test("the template's image is small, is the same from any folder, and answers to each spelling of its controller", async () => {
  const [first, second] = [createProject(), createProject()];
  utimesSync(join(second, "index.ts"), 1, 1);
  const { stdout, root, files, config, start } = await build(first, ".");
  expect((await runImage(second, ".")).stdout).toBe(stdout);
  expect(readFileSync(join(first, "image.tar")).equals(readFileSync(join(second, "image.tar")))).toBe(true);

  expect(config).toMatchObject({ User: "1000:1000", Cmd: ["run", "."] });
  expect(config.Env).toContainEqual(expect.stringMatching(/^KUBACTOR_BUILD_ID=sha256:[0-9a-f]{64}$/));
  const texts = files.map((path) => readFileSync(join(root, path), "latin1"));
  expect(texts.join("").length).toBeLessThan(10e6);
  expect(files.filter((_, index) => [first, ROOT].some((path) => texts[index]!.includes(path)))).toEqual([]);
  expect(files.filter((path) => !path.startsWith("opt/kubactor/") && !path.startsWith("app/node_modules/"))).toEqual(
    [],
  );
  const licensed = readdirSync(join(root, "opt/kubactor/licenses"));
  expect(licensed).toEqual(expect.arrayContaining(["kubactor", "xstate", "zod", "croner"]));
  for (const name of ["jiti", "rolldown", "@kubernetes", "elkjs", "fast-check"]) expect(licensed).not.toContain(name);

  expect((await start("run", "./index.ts", "--help")).stdout).toContain("--leader-elect");
  expect((await start("run", "website")).stderr).toContain('This image has no controller "website". It has: ..');
});

test("a module keeps its own place, the files that it names, its packages and its lines", async () => {
  const project = createProject({
    "src/probe.ts": `import { readFileSync } from "node:fs";
      import { createRequire } from "node:module";
      import { join } from "node:path";
      import legacy from "legacy";
      export { default } from "../index.ts";
      const require = createRequire(import.meta.url);
      const read = (path: string | URL): string => readFileSync(path, "utf8");
      const texts = [read(new URL("ü b/a.txt", import.meta.url)), read(join(import.meta.dirname, "..", "b.txt"))];
      export const unused = [new URL("ü b", import.meta.url), new URL("..", import.meta.url), new URL(".env", import.meta.url)];
      console.log(JSON.stringify([...texts, read("extra/c.txt"), legacy, require("./d.json"), "import.meta.url"]));
      console.log(new Error().stack);`,
    "src/ü b/a.txt": "a",
    "src/ü b/.token": "private",
    "src/.env": "private",
    "src/d.json": '"d"',
    "b.txt": "b",
    [`extra/${"long".repeat(40)}`]: "",
    "extra/c.txt": "c",
    "node_modules/legacy/index.js": `"use strict"; module.exports = require("fs").readFileSync(require("path").join(__dirname, "e.txt"), "utf8");`,
    "node_modules/legacy/e.txt": "e",
  });
  expect((await runImage(project, "src/probe.ts")).stderr).toMatch(/does not load.*extra\/c\.txt.*--include/);
  const { files, stderr, start } = await build(project, "src/probe.ts", "--include", "extra");
  const copied = ["b.txt", "extra/c.txt", `extra/${"long".repeat(40)}`, "src/ü b/a.txt"].map((path) => `app/${path}`);
  expect(files.filter((path) => /^app\/(?!node_modules)/.test(path)).sort()).toEqual(copied);
  expect(stderr).toContain("Beside the code, it has /app/b.txt, ");
  const { stdout } = await start("run", "src/probe.ts", "--help");
  expect(stdout).toContain('["a","b","c","e","d","import.meta.url"]');
  expect(stdout).toContain("/app/src/probe.ts:11:");
});

test("modules run in the order of their imports, also when two lazy modules share them", async () => {
  const lazy = 'import "./polyfill.cjs"; import { seen } from "./library.ts"; console.log(seen);';
  const project = createProject({
    "lazy.ts": 'export { default } from "./index.ts"; await import("./a.ts"); await import("./b.ts");',
    "a.ts": lazy,
    "b.ts": lazy,
    "polyfill.cjs": 'globalThis.filled = module.exports = "filled";',
    "library.ts": 'export const seen = Reflect.get(globalThis, "filled");',
  });
  const { start } = await build(project, "lazy.ts");
  expect((await start("run", "lazy.ts", "--help")).stdout).toMatch(/^filled\nfilled\n/);
});

test("the official client is bundled for a controller that calls clientConfig", async () => {
  const project = createProject({
    "logs.ts": `export { default } from "./index.ts";
      Object.assign(globalThis, { connect: (kube: any) => kube.clientConfig() });`,
  });
  const { root, files, start } = await build(project, "logs.ts");
  const chunks = files.filter((path) => readFileSync(join(root, path), "utf8").includes("makeApiClient("));
  expect(chunks).toHaveLength(1);
  const script = `const { KubeConfig } = await import("./${chunks[0]}"); console.log(new KubeConfig().getContexts());`;
  expect((await runNode(root, "--input-type=module", "-e", script)).stdout).toBe("[]\n");
  expect((await start("--version")).stdout).toMatch(/^\d/);
}, 180_000);

test("the built-in operators bring their own programs, and Ansible its project", async () => {
  const project = createProject();
  cpSync(`${ROOT}machines/ansible/examples/greeter`, project, { recursive: true });
  const { root, files } = await build(project, "ansible", "terraform");
  const expected = ["app/watches.yaml", "app/roles/greeting/tasks/main.yml", "opt/kubactor/step/main.js"];
  expect(files).toEqual(expect.arrayContaining(expected));
  expect(statSync(join(root, "opt/kubactor/machines/ansible/support/bin/ansible-playbook")).mode & 0o111).toBe(0o111);
});

test.for([
  ["a missing package", 'import "left-out";', "bad.ts imports left-out, which is not installed. Run npm install."],
  ["a syntax error", "\nconst = 1;", /Cannot bundle the controller: .* \(bad\.ts:2\)/],
  ["a native addon", 'import "./addon.node";', "addon.node is a native addon. Build this controller's image with a"],
] as const)("%s is reported", async ([, code, message]) => {
  const { stdout, stderr } = await runImage(createProject({ "bad.ts": code, "addon.node": "\0" }), "bad.ts");
  expect(stderr).toMatch(message);
  expect(stdout).toBe("");
});

test("bad flags are reported, and leave no file", async () => {
  const project = createProject();
  mkdirSync(join(project, "loop"));
  symlinkSync(".", join(project, "loop/again"));
  const cases = {
    "--push": "cannot be used with",
    [`--tag=a@sha256:${"0".repeat(64)}`]: "--tag cannot have a digest",
    "--platform=windows/amd64": "--platform must be Linux",
    "--token-server=a": "--token-server must be REGISTRY=HOST",
    "--include=loop": "is a link to a folder that holds it",
    "--base=./index.ts": "--base ./index.ts is not an OCI archive",
  };
  for (const [flag, message] of Object.entries(cases)) {
    expect((await runImage(project, ".", flag)).stderr).toContain(message);
  }
  expect(readdirSync(project).filter((name) => name.startsWith("image.tar"))).toEqual([]);
});

test.for([
  [{ User: "node", Entrypoint: ["docker-entrypoint.sh"] }, "1000:1000", ["node"]],
  [{ User: "0", Entrypoint: ["tini", "--", "node", "/old.js"] }, "1000:1000", ["tini", "--", "node"]],
  [{ User: "65532", Entrypoint: ["/nodejs/bin/node"] }, "65532", ["/nodejs/bin/node"]],
  [{ Entrypoint: ["dumb-init", "--"] }, "1000:1000", ["dumb-init", "--", "node"]],
] as [object, string, string[]][])("on a base with %j, it runs as %s under %j", ([config, User, node]) => {
  const base = {
    manifest: Buffer.alloc(0),
    layers: [],
    config: { os: "linux", architecture: "amd64", rootfs: {}, config },
  };
  const { blobs } = buildImage([base], packLayer(new Map()), { args: [], created: new Date(0) });
  const built = JSON.parse(String((blobs.at(-1)!.open() as Buffer[])[0]));
  expect(built.config).toMatchObject({ User, Entrypoint: [...node, "/opt/kubactor/dist/src/cli/main.js"] });
});

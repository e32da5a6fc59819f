import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { options } from "../../../machines/ansible/config/options.ts";
import { buildRunEnvironment, withFlags } from "../../../machines/ansible/run/environment.ts";
import { buildExtraVars } from "../../../machines/ansible/run/extra-vars.ts";
import { prepareRunFolder } from "../../../machines/ansible/run/inputs.ts";
import { ProcessLock } from "../../../machines/ansible/run/process-lock.ts";

const root = mkdtempSync(join(tmpdir(), "kubactor-test-"));
afterAll(() => rmSync(root, { recursive: true }));
const never = new AbortController().signal;

test("a folder in use is neither locked again nor removed, and that of a dead run is removed", async () => {
  const [live, dead] = [
    await ProcessLock.acquire(join(root, "runs/live"), never),
    await ProcessLock.acquire(join(root, "runs/dead"), never),
  ];
  writeFileSync(join(dead.folder, "secret"), "");
  dead.stopProcesses();
  await ProcessLock.removeAbandoned(join(root, "runs"));
  expect([live.folder, dead.folder].map((folder) => existsSync(folder))).toEqual([true, false]);
  expect(statSync(live.folder).mode & 0o777).toBe(0o700);
  await expect(ProcessLock.acquire(live.folder, AbortSignal.timeout(100))).rejects.toThrow("aborted");
  await live.release();
  expect(existsSync(live.folder)).toBe(false);
});

test("Ansible gets absolute paths, the project's roles, and a direct way to the proxy", () => {
  mkdirSync(join(root, "roles"));
  const flags = options.parse({ ansibleRolesPath: "more", ansibleCollectionsPath: "galaxy" });
  const env = withFlags({ ANSIBLE_ROLES_PATH: "/beaten", ANSIBLE_INVENTORY: "hosts", NO_PROXY: "example.com" }, flags);
  expect(buildRunEnvironment({ env, projects: [root] })).toMatchObject({
    ANSIBLE_ROLES_PATH: `${process.cwd()}/more:${root}/roles`,
    ANSIBLE_COLLECTIONS_PATH: `${process.cwd()}/galaxy`,
    ANSIBLE_INVENTORY: `${process.cwd()}/hosts`,
    no_proxy: "example.com,127.0.0.1",
  });
});

test("the inputs follow the environment, and only their owner can read them", async () => {
  const inputs = {
    content: { role: "/roles/web" },
    vars: { a: 1 },
    kubeconfig: {},
    verbosity: 3,
    arguments: undefined,
  };
  const artifacts = { folder: join(root, "kept"), keep: 4 };
  const { args } = await prepareRunFolder(join(root, "a"), { ...inputs, artifacts, env: { VIRTUAL_ENV: "/venv" } });
  expect(args.slice(4)).toEqual([
    "--role=web",
    "--roles-path=/roles",
    "--hosts=localhost",
    "-vvv",
    `--artifact-dir=${artifacts.folder}`,
    "--rotate-artifacts=4",
  ]);
  expect(readFileSync(join(root, "a/inventory/hosts.json"), "utf8")).toContain('"/venv/bin/python3"');
  expect(statSync(join(root, "a/env/extravars")).mode & 0o777).toBe(0o600);

  await prepareRunFolder(join(root, "b"), { ...inputs, artifacts: undefined, env: { ANSIBLE_INVENTORY: "/hosts" } });
  expect(existsSync(join(root, "b/inventory"))).toBe(false);
});

test("an integer beyond 2^53 in a spec reaches Ansible's variables with every digit", async () => {
  const spec = { accountId: 9007199254740993n };
  const resource: any = { apiVersion: "example.com/v1", kind: "Site", metadata: { name: "web" }, spec };
  const { vars } = buildExtraVars(resource, { snakeCaseParameters: true, markUnsafe: true });
  const inputs = { content: { role: "/roles/web" }, vars, kubeconfig: {}, verbosity: 0, env: {} };
  await prepareRunFolder(join(root, "c"), { ...inputs, arguments: undefined, artifacts: undefined });
  const written = readFileSync(join(root, "c/env/extravars"), "utf8");
  expect(written).toContain('"account_id":9007199254740993,');
  expect(written).toContain('"_example_com_site_spec":{"accountId":9007199254740993}');
});

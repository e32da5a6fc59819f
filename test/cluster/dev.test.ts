import { execFile } from "node:child_process";
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { expect, inject, onTestFinished, test } from "vitest";
import { ROOT, runCli, startCli } from "../support/cli.ts";

const exec = promisify(execFile);

async function processes() {
  const { stdout } = await exec("ps", ["-axo", "pid=,ppid=,stat="]);
  const rows = stdout
    .trim()
    .split("\n")
    .map((row) => row.trim().split(/\s+/));
  return rows
    .filter(([, , state]) => !state?.startsWith("Z"))
    .map(([pid, parent]) => ({ pid: Number(pid), parent: Number(parent) }));
}

async function startDev(builtIn?: string, ...flags: string[]) {
  const folder = mkdtempSync(join(tmpdir(), "kubactor-test-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  const project = join(folder, "project");
  cpSync(`${ROOT}machines/website`, project, { recursive: true });
  const own = join(folder, ".kube", "config");
  mkdirSync(dirname(own));
  writeFileSync(own, "the user's own");

  const { KUBEBUILDER_ASSETS, XDG_CACHE_HOME = join(homedir(), ".cache") } = process.env;
  const dev = startCli(["dev", builtIn ?? project, ...flags], {
    HOME: folder,
    KUBECONFIG: own,
    KUBEBUILDER_ASSETS,
    XDG_CACHE_HOME,
  });
  await dev.untilSays("Ctrl-C");
  const kubeconfig = /export KUBECONFIG=(\S+)/.exec(dev.output.stdout)?.[1] as string;
  const kubectl = async (...args: string[]) =>
    (await exec(inject("cluster").kubectl, ["--kubeconfig", kubeconfig, "--cache-dir", folder, ...args])).stdout;

  async function expectNothingLeftAfter(signal: NodeJS.Signals) {
    const all = await processes();
    const below = (pid: number): number[] =>
      all.filter(({ parent }) => parent === pid).flatMap((child) => [child.pid, ...below(child.pid)]);
    const started = below(dev.pid);
    expect(started.length).toBeGreaterThanOrEqual(3);
    const { code } = await dev.kill(signal);
    await expect.poll(async () => (await processes()).filter(({ pid }) => started.includes(pid))).toEqual([]);
    await expect.poll(() => existsSync(kubeconfig)).toBe(false);
    expect(readFileSync(own, "utf8")).toBe("the user's own");
    return code;
  }
  return { dev, project, kubeconfig, kubectl, expectNothingLeftAfter };
}

test("dev brings the example to Ready, reloads on each edit, survives a broken one, and leaves nothing after Ctrl-C", async () => {
  const { dev, project, kubectl, expectNothingLeftAfter } = await startDev();
  const field = (object: string, path: string) => kubectl("get", object, "-o", `jsonpath={${path}}`);
  await kubectl("wait", "--for=condition=Ready", "website/hello");
  expect(await field("website/hello", ".status.phase")).toBe("Live");

  const tasks = join(project, "tasks.ts");
  const source = readFileSync(tasks, "utf8");
  writeFileSync(tasks, `${source} }`);
  await dev.untilSays("Waiting for the next edit");
  expect(dev.output.stderr).toMatch(/Cannot load .*tasks\.ts/);
  writeFileSync(tasks, source.replace("http://", "https://"));
  await expect.poll(() => field("website/hello", ".status.url")).toBe("https://hello");

  const resource = join(project, "resource.ts");
  const schema = readFileSync(resource, "utf8");
  const tryEdit = () =>
    kubectl("patch", "website/hello", "--dry-run=server", "--type=merge", "-p", '{"spec": {"html": "bad"}}').catch(
      String,
    );
  for (const message of ["must be good", "must be better"]) {
    writeFileSync(resource, schema.replace("html: z.string()", `$&.refine((text) => text !== "bad", "${message}")`));
    await expect.poll(tryEdit, { interval: 500 }).toContain(`spec.html: ${message}`);
  }
  writeFileSync(resource, schema);
  await expect.poll(() => kubectl("get", "validatingwebhookconfigurations", "-o", "name"), { interval: 500 }).toBe("");

  const machine = join(project, "machine.ts");
  writeFileSync(machine, readFileSync(machine, "utf8").replace('{ on: { Resume: "Publishing" } }', "{}"));
  await dev.untilSays("dead-end in Suspended");

  const example = join(project, "examples", "hello.yaml");
  writeFileSync(example, readFileSync(example, "utf8").replace("Hello from", "Goodbye from"));
  await expect.poll(() => field("configmap/hello", ".data")).toContain("Goodbye from");
  expect(await expectNothingLeftAfter("SIGINT")).toBe(0);
});

test("dev brings a Blog's workloads up, says that nothing runs, and leaves nothing behind after kill -9 either", async () => {
  const { dev, kubectl, expectNothingLeftAfter } = await startDev(`${ROOT}machines/game/blog`);
  expect(dev.output.stdout).toContain("nothing runs in them. --no-workloads turns this off.");
  await kubectl("wait", "--for=condition=Ready", "blog/diary", "--timeout=60s");
  expect(await expectNothingLeftAfter("SIGKILL")).toBeNull();
});

test("dev terraform offers a claim that can be approved, planned, applied and destroyed", async () => {
  const { kubeconfig, kubectl, expectNothingLeftAfter } = await startDev("terraform", "--no-workloads");
  expect(await kubectl("get", "nodes", "-o", "name")).toBe("");
  const reaches = (phase: string) =>
    kubectl("wait", `--for=jsonpath={.status.phase}=${phase}`, "tfc/greeting", "--timeout=60s");
  await reaches("Awaiting");
  for (const [command, phase] of Object.entries({ Approve: "Approved", Plan: "Planned", Apply: "Applied" })) {
    expect((await runCli(["send", "tfc/greeting", command], { KUBECONFIG: kubeconfig })).code).toBe(0);
    await reaches(phase);
  }
  expect(await kubectl("get", "tfc/greeting", "-o", "jsonpath={.status.plans[0].log}")).toContain("Hello, world");
  await expect(kubectl("delete", "tfc/greeting")).rejects.toThrow("Destroying action must precede");
  await kubectl("patch", "tfc/greeting", "--type=merge", "-p", '{"spec": {"destroy": true}}');
  await reaches("Destroyed");
  await kubectl("delete", "tfc/greeting");
  expect(await expectNothingLeftAfter("SIGINT")).toBe(0);
});

test("dev runs controllers that have a permit", async () => {
  const { dev, project, kubectl } = await startDev("test/fixtures/reboots.ts");
  const file = join(project, "server.json");
  writeFileSync(
    file,
    JSON.stringify({ apiVersion: "reboots.example.com/v1", kind: "Server", metadata: { name: "a" }, spec: {} }),
  );
  await kubectl("apply", "-f", file);
  await kubectl("wait", "--for=jsonpath={.status.machine.state.Rebooting}=Drained", "server/a");
  expect(await kubectl("get", "leases", "-o", "name")).toContain("kubactor-permit-reboots");
  expect(dev.output.stdout + dev.output.stderr).not.toContain("finding");
  await dev.kill("SIGINT");
});

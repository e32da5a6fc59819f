import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type Cluster, type ControlPlane, startControlPlane } from "kubactor/testing";
import { afterAll, beforeAll, expect, inject, onTestFinished, test, vi } from "vitest";
import ansible from "../../machines/ansible/index.ts";
import { endpointsOperator } from "../../machines/endpoints/operator.ts";
import { network } from "../../machines/endpoints/probes/send.ts";
import blog from "../../machines/game/blog/index.ts";
import game from "../../machines/game/index.ts";
import secretgen from "../../machines/secretgen/index.ts";
import terraform from "../../machines/terraform/index.ts";
import website from "../../machines/website/index.ts";
import { readManifestFolders } from "../../src/cli/manifest-files.ts";
import { accessibilityFaults, button, confirm, openPage, startVisualizer, whyOf } from "../support/browser.ts";
import { ROOT } from "../support/cli.ts";
import { startGitServer } from "../support/terraform/git-server.ts";
import { listen } from "../unit/endpoints/servers.ts";

// Each built-in is walked from new to deleted by clicks alone. Its real controller then does the same on a real control
// plane, with all its real tasks, and the two must have entered the same states in the same order.

let plane: ControlPlane;
beforeAll(async () => {
  plane = await startControlPlane({ workloads: true });
});
afterAll(() => plane.stop());

const readExamples = (folder: string): any[] => readManifestFolders([`${ROOT}machines/${folder}`]);
const kindOf = ({ apiVersion, kind }: any): any => ({ apiVersion, kind });

/** Returns a function that clicks the buttons in turn, and returns the states entered. `!Name` sends a command. */
async function openSimulation(name: string) {
  const { url } = await startVisualizer(["inspect", "--simulate", name]);
  const page = await openPage(url);
  return async (clicks: string[], kind?: string) => {
    if (kind) await page.goto(`${url}#/${kind}`);
    for (const [count, click] of clicks.entries()) {
      await page.getByText(count === 1 ? "1 move" : `${count} moves`, { exact: true }).waitFor();
      if (click === "Delete it" && !kind) expect(await accessibilityFaults(page)).toEqual([]);
      await (click.startsWith("!") ? confirm(page, click.slice(1)) : button(page, click).click());
    }
    await whyOf(page).toBe("It is gone.");
    return page.locator(".timeline li a").evaluateAll((steps) => steps.map((step: any) => step.title));
  };
}

/** Creates an object, and returns what can be done to it. Its waits also let the real time pass that programs need. */
async function create(cluster: Cluster, object: any) {
  const [kind, name] = [kindOf(object), object.metadata];
  await cluster.create(kind, object);
  const poll = <T>(read: () => Promise<T>) =>
    expect.poll(() => cluster.advance(250).then(read), { timeout: 80_000, interval: 200 });
  return {
    send: async (command: string) =>
      expect(await cluster.send(kind, name, command as never)).toEqual({ outcome: "accepted" }),
    edit: (spec: object) => cluster.edit(kind, name, { spec }),
    reaches: (state: string) => poll(async () => (await cluster.path(kind, name)).at(-1)).toBe(state),
    async deleteAndGetPath() {
      await cluster.delete(kind, name);
      await poll(() => cluster.get(kind, name)).toBeUndefined();
      return cluster.path(kind, name);
    },
  };
}

/** Leaves out the detours through some states. */
const without = (states: RegExp, path: string[]) =>
  path.filter((state) => !states.test(state)).filter((state, index, rest) => state !== rest[index - 1]);

async function run(...args: Parameters<ControlPlane["run"]>) {
  const cluster = await plane.run(...args);
  onTestFinished(() => cluster.stop());
  return cluster;
}

test("website", async () => {
  const walked = await (await openSimulation("website"))(["!Suspend", "!Resume", "Delete it"]);
  const real = await create(await run(website), readExamples("website/examples")[0]);
  await real.send("Suspend");
  await real.send("Resume");
  expect(walked).toEqual(await real.deleteAndGetPath());
});

test("game", async () => {
  const walked = await (await openSimulation("game"))(["Delete it"]);
  const real = await create(await run(game), { ...readExamples("game/examples")[0], spec: {} });
  expect(walked).toEqual(await real.deleteAndGetPath());
});

test("blog", async () => {
  const walked = await (await openSimulation("machines/game/blog"))([
    "Bring up StatefulSet diary-db",
    "Complete Job diary-migrate",
    "Bring up Deployment diary-web",
    "Delete it",
  ]);
  const real = await create(await run(blog), readExamples("game/blog/examples")[0]);
  await real.reaches("Operating.Ready");
  // A real cluster takes time to delete an object, which an operand spends in Leaving. The one in memory takes none.
  expect(walked).toEqual(without(/\.Leaving/, await real.deleteAndGetPath()));
});

test("endpoints", async () => {
  const walked = await (await openSimulation("endpoints"))([
    "Set ports.0.tcpSocket.enable to true",
    "Send: 192.0.2.10:5432 is down",
    "Delete it",
  ]);
  // Every probe goes to one of two ports on loopback, of which one is closed.
  const [open, closed] = [await listen(createServer()), await listen(createServer())];
  closed.stop();
  const transport = network(({ host }) => ({ host: "127.0.0.1", port: (host === "192.0.2.10" ? closed : open).port }));
  const [example] = readExamples("endpoints/examples");
  const cluster = await run(({ clock }) => endpointsOperator(transport, clock));
  const real = await create(cluster, example);
  await real.edit({ periodSeconds: 1, ports: [{ ...example.spec.ports[0], tcpSocket: { enable: true } }] });
  await real.reaches("Serving.Settled.UnHealthy");
  expect(walked).toEqual(await real.deleteAndGetPath());
});

test("terraform", async () => {
  const OK = "Result: succeeded";
  const applying = [OK, "!Approve", OK, "!Plan", OK, "!Apply", OK, OK];
  const walked = await (await openSimulation("terraform"))([...applying, "Set destroy to true", OK, "Delete it", OK]);
  const folder = mkdtempSync(join(tmpdir(), "kubactor-walk-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  vi.stubEnv("PATH", inject("path"));
  vi.stubEnv("TMPDIR", folder);
  const git = await startGitServer(folder);
  git.push({ "main.tf": 'resource "terraform_data" "a" {}' });
  const real = await create(await run(terraform, { options: { runner: "local" } }), {
    apiVersion: "claim.tmax.io/v1alpha1",
    kind: "TFApplyClaim",
    metadata: { name: "example" },
    spec: { type: "public", url: git.url, version: "1.11" },
  });
  for (const [command, state] of Object.entries({
    Approve: "Open.Approved",
    Plan: "Open.Planned",
    Apply: "Applied.Resting",
  })) {
    await real.send(command);
    await real.reaches(state);
  }
  await real.edit({ destroy: true });
  await real.reaches("Open.Destroyed");
  expect(walked).toEqual(await real.deleteAndGetPath());
});

test("ansible", async () => {
  const walked = await (await openSimulation("ansible"))(["Result: succeeded", "Delete it", "Result: succeeded"]);
  const project = "ansible/examples/greeter";
  vi.stubEnv("LC_ALL", "C.UTF-8");
  vi.stubEnv("ANSIBLE_GATHERING", "explicit");
  const options = { watchesFile: `${ROOT}machines/${project}/watches.yaml` };
  const cluster = await run(ansible, { options, crds: readExamples(`${project}/config/crd/bases`) });
  const real = await create(cluster, readExamples(`${project}/config/samples`)[0]);
  await real.reaches("Running.Waiting.Watching");
  // The real playbook writes a ConfigMap, and the controller then compares that with what the playbook left.
  expect(walked).toEqual(without(/\.Comparing/, await real.deleteAndGetPath()));
});

test("secretgen", async () => {
  const walk = await openSimulation("secretgen");
  const cluster = await run(secretgen, { allNamespaces: true });
  const examples = readExamples("secretgen/examples");
  const find = (kind: string) => {
    const found = examples.find((example) => example.kind === kind);
    return { ...found, metadata: { namespace: "default", ...found.metadata } };
  };
  await cluster.create(kindOf(find("Namespace")), find("Namespace"));
  const generators = ["Password", "RSAKey", "SSHKey", "Certificate"];
  // Each kind comes after those that it needs, and is deleted before them.
  const kinds = [...generators, "SecretExport", "SecretImport", "SecretTemplate", "Secret"];
  const reals = new Map<string, Awaited<ReturnType<typeof create>>>();
  for (const kind of kinds) {
    reals.set(kind, await create(cluster, find(kind)));
    if (generators.includes(kind)) await reals.get(kind)!.send("Rotate");
  }
  for (const kind of kinds.reverse()) {
    const id =
      kind === "Secret"
        ? "placeholder.secretgen.carvel.dev"
        : `${kind.toLowerCase()}.${find(kind).apiVersion.split("/")[0]}`;
    const walked = await walk(generators.includes(kind) ? ["!Rotate", "Delete it"] : ["Delete it"], id);
    expect(walked, kind).toEqual(await reals.get(kind)!.deleteAndGetPath());
  }
});

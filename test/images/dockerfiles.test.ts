import { cpSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ConfigMap, externalResource, Secret } from "kubactor";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { startLocalNode } from "../../src/testing/node/local-node.ts";
import { reserveLoopbackRange } from "../../src/testing/node/processes/loopback-range.ts";
import { ROOT } from "../support/cli.ts";
import { createBuilder } from "../support/images/buildah.ts";
import { type PulledImage, startContainer } from "../support/images/container.ts";
import { applyManifests, startOperatorPod } from "../support/images/pod.ts";
import { run } from "../support/images/shell.ts";
import { emptyFolder } from "../support/project.ts";
import { createClaimWorld } from "../support/terraform/claims.ts";
import { createWorld, type World } from "../support/world.ts";

// Each operator runs from the image of its Dockerfile, and then from one that `kubactor image` has made on that.

let builder: Awaited<ReturnType<typeof createBuilder>>;
beforeAll(async () => {
  builder = await createBuilder();
});
afterAll(() => builder?.remove());

const kubactor = (cwd: string, ...args: string[]) =>
  run(process.execPath, [`${ROOT}dist/src/cli/main.js`, ...args], { cwd });

async function bundleOn(name: string, cwd: string, controller: string) {
  const archive = join(emptyFolder(), "image.tar");
  const base = await builder.save(name);
  await kubactor(cwd, "image", controller, "--tag", `localhost/bundled-${name}`, "--base", base, "--output", archive);
  return builder.load(archive);
}

async function deploy(world: World, image: PulledImage, cwd: string, ...args: string[]) {
  const home = await world.addNamespace();
  const flags = ["--image", "example.com/operator", "-n", home, "--watch-namespace", world.namespace];
  await applyManifests(world, await kubactor(cwd, "manifests", ...args, ...flags));
  return startOperatorPod(world, home, async () => image);
}

/** Returns a folder with what npm installs of kubactor. */
async function unpackPackage() {
  const folder = emptyFolder();
  const file = await run("npm", ["pack", "--silent", "--ignore-scripts", "--pack-destination", folder], { cwd: ROOT });
  await run("tar", ["-xzf", file.split("\n").at(-1)!], { cwd: folder });
  return join(folder, "package");
}

test("a project from init, with its own Dockerfile", async () => {
  const project = emptyFolder();
  await kubactor(project, "init", ".");
  await run("npm", ["install", "--no-audit"], { cwd: project });
  for (const image of [await builder.build("widget", project), await bundleOn("widget", project, ".")]) {
    const world = await createWorld();
    const pod = await deploy(world, image, project, ".");
    await world.kubectl("apply", "-f", join(project, "examples"));
    await world.untilCondition(externalResource("example.com/v1", "Widget"), "hello", "Ready");
    await pod.stop();
  }
});

test("secretgen, from a clone", async () => {
  for (const image of [await builder.build("kubactor", ROOT), await bundleOn("kubactor", ROOT, "secretgen")]) {
    const world = await createWorld();
    const pod = await deploy(world, image, ROOT, "secretgen");
    const create = (kind: string, name: string, spec: object) =>
      world.create(externalResource("secretgen.k14s.io/v1alpha1", kind), name, { spec });
    await create("Password", "admin", {});
    await create("Certificate", "authority", { isCA: true });
    await world.until(Secret, "admin", { data: { password: expect.any(String) } });
    const { data } = await world.until(Secret, "authority", { data: { "crt.pem": expect.any(String) } });
    expect(atob(data["crt.pem"])).toContain("BEGIN CERTIFICATE");
    await pod.stop();
  }
});

test("an Ansible project, from the package", async () => {
  await builder.build("ansible", await unpackPackage(), "--target", "ansible");
  const project = join(emptyFolder(), "greeter");
  mkdirSync(project);
  cpSync(`${ROOT}machines/ansible/examples/greeter`, project, { recursive: true });
  writeFileSync(join(project, "Dockerfile"), "FROM localhost/ansible\nCOPY . /app\n");
  const Greeting = externalResource("example.com/v1", "Greeting");

  for (const image of [await builder.build("greeter", project), await bundleOn("ansible", project, "ansible")]) {
    expect(image.config.Entrypoint[0]).toBe("tini");
    const world = await createWorld();
    await world.kubectl("apply", "-f", `${project}/config/crd/bases`);
    await world.kubectl("create", "clusterrole", world.namespace, "--resource=configmaps", "--verb=*");
    const pod = await deploy(
      world,
      image,
      project,
      "ansible",
      "--bind-role",
      world.namespace,
      "--playbook-metrics-port=0",
    );
    await world.create(Greeting, "hello", { spec: { guestName: "Ada" } });
    await world.untilPhase(Greeting, "hello", "Running");
    await expect.poll(async () => JSON.stringify((await world.get(ConfigMap, "hello"))?.data)).toContain("Ada");
    await world.delete(Greeting, "hello");
    await world.untilGone(Greeting, "hello");
    await pod.stop();
  }
});

test("Terraform with its Jobs, from the package", async () => {
  const built = await builder.build("terraform", await unpackPackage(), "--target", "terraform");
  for (const image of [built, await bundleOn("terraform", ROOT, "terraform")]) {
    const world = await createClaimWorld();
    const range = await reserveLoopbackRange();
    const exitCodes: number[] = [];
    const node = await startLocalNode({
      kubeconfig: world.cluster.kubeconfig,
      namespace: world.stateStore().namespace,
      hasControllers: false,
      processes: {
        range,
        folder: join(world.folder, "volumes"),
        async runPod(pod, { address, signal }) {
          const container = await startContainer(world, image, pod, address);
          signal.addEventListener("abort", () => void container.terminate());
          exitCodes.push(await container.exited);
          return container.exited;
        },
      },
      warn: console.error,
    });
    onTestFinished(() => node.stop().finally(() => range.release()));

    const pod = await deploy(world, image, ROOT, "terraform", "--flow", "plan-first");
    world.git.push({ "main.tf": 'resource "terraform_data" "a" {}\n' });
    await world.claim();
    await world.reaches("Planned");
    await world.drive({ Approve: "Applied" });
    expect(await world.owned()).toEqual(["a"]);
    expect(exitCodes[0]).toBe(0);
    await pod.stop();
  }
});

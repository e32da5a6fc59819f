import { join } from "node:path";
import { Namespace, Role, RoleBinding } from "kubactor";
import { expect, test } from "vitest";
import { Tally } from "../../../bench/soak/operator.ts";
import { runCli } from "../../support/cli.ts";
import { deploy } from "../../support/deploy.ts";
import { createWorld } from "../../support/world.ts";

/** An operator with clean-up, deployed with rights in the world's namespace alone, and one object that it serves. */
async function setUp() {
  const world = await createWorld();
  const flags = ["--journal", join(world.folder, "journal"), "--watch-namespace", world.namespace];
  const { home, startPod } = await deploy(world, ["bench/soak/operator.ts", ...flags]);
  const pod = await startPod("tally");
  const name = `${home}:tally-operator`;
  const untilFinalizers = async (finalizers: string[] | undefined) => {
    for (const kind of [Role, RoleBinding]) {
      await expect.poll(async () => (await world.get(kind, name)).metadata.finalizers).toEqual(finalizers);
    }
  };
  await world.create(Tally, "a");
  await world.untilPhase(Tally, "a", "Ready");
  await untilFinalizers(["kubactor.dev/role-protection"]);
  return { world, pod, name, untilFinalizers };
}

test("a served namespace can be deleted: the controller's Role outlasts the clean-up of its objects", async () => {
  const { world, name } = await setUp();
  // The clean-up waits, so that Kubernetes gets to the Role first.
  await world.patch(Tally, "a", { spec: { hold: true } });
  await world.delete(Namespace, world.namespace);
  for (const kind of [Role, RoleBinding]) {
    await expect
      .poll(async () => (await world.get(kind, name))?.metadata.deletionTimestamp, { timeout: 60_000 })
      .toBeDefined();
  }
  await world.until(Tally, "a", { metadata: { deletionTimestamp: expect.any(String) } });
  await world.patch(Tally, "a", { spec: { hold: false } });
  await world.untilGone(Tally, "a");
  for (const kind of [Role, RoleBinding]) await world.untilGone(kind, name);
  await expect.poll(() => world.get(Namespace, world.namespace), { timeout: 90_000 }).toBeUndefined();
}, 240_000);

test("the Role is protected only while objects need it, and can be revoked at any time", async () => {
  const { world, name, untilFinalizers } = await setUp();
  await world.delete(Tally, "a");
  await untilFinalizers(undefined);
  await world.create(Tally, "b");
  await untilFinalizers(["kubactor.dev/role-protection"]);
  await world.delete(RoleBinding, name);
  await world.untilGone(RoleBinding, name);
});

test("after an uninstall, release --all frees the Role with the objects", async () => {
  const { world, pod, untilFinalizers } = await setUp();
  await pod.expectContent();
  const { code } = await runCli(["release", "tally", "--all"], { KUBECONFIG: world.kubeconfigFor() });
  expect(code).toBe(0);
  await untilFinalizers(undefined);
});

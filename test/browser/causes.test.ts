import { Deployment, externalResource, Pod } from "kubactor";
import { expect, onTestFinished, test } from "vitest";
import { CRD } from "../../src/resource/crd/crd.ts";
import { yardIn } from "../fixtures/yard.ts";
import { accessibilityFaults, createRigWorld, inspect, openPage, tab, textOf, textsOf } from "../support/browser.ts";
import { unique } from "../support/world.ts";

const PAUSED = { annotations: { "kubactor.dev/paused": "true" } };

async function createYardWorld() {
  const world = await createRigWorld();
  const permit = unique("cranes");
  const { Yard, controller } = yardIn(world.group, world.Rig, permit);
  await world.run();
  await world.start(controller);
  onTestFinished(async () => {
    const body = { metadata: { annotations: null } };
    await world.admin.request(CRD, { name: `yards.${world.group}` }, { method: "PATCH", patch: "merge", body });
  });
  return { ...world, Yard, permit };
}

test("the first page groups the trouble of all kinds by cause, and a group leads to its objects", async () => {
  const world = await createYardWorld();
  await world.rig("fine");
  const page = await openPage((await inspect(world)).url);
  await page.getByText("Nothing is in trouble").waitFor();

  const fail = (name: string, note: string) => world.create(world.Rig, name, { spec: { build: "fails", note } });
  await fail("north", "The Secret north-key is missing after 3 tries");
  await fail("south", "The Secret south-key is missing after 12 tries");
  await world.create(world.Yard, "dock", { spec: { fault: "The Secret dock-key is missing after 3 tries" } });
  await fail("denied", "The registry answered 403.");
  await fail("down", "The registry answered 503.");
  await world.create(world.Rig, "wreck", { spec: { build: "breaks" } });
  await world.create(world.Rig, "crane", { spec: { build: "breaks" } });

  await textsOf(page.locator(".cause h2")).toEqual([
    "The crane fell over.",
    "The Secret … is missing after … tries.",
    "The registry answered 403.",
    "The registry answered 503.",
  ]);
  await textOf(page.locator("[data-trouble]")).toBe("7 objects, 4 causes");
  await textOf(page.locator(".first-page")).toBe("In trouble7");
  const secrets = page.locator(".cause").nth(1);
  await textsOf(secrets.locator(".chip")).toEqual(["Rig 2", "Yard 1"]);
  const south = secrets.locator("li", { hasText: "south" });
  await textOf(south.locator(".row-why")).toBe("The Secret south-key is missing after 12 tries.");
  expect(await south.getAttribute("title")).toContain("The task Building/build failed");
  expect(await accessibilityFaults(page)).toEqual([]);

  await secrets.getByRole("link", { name: "Rig 2" }).click();
  await textsOf(page.locator(".row-why")).toEqual([
    "The Secret north-key is missing after 3 tries.",
    "The Secret south-key is missing after 12 tries.",
  ]);
  await page.locator(".cause-filter").click();
  await textsOf(page.locator(".row-name")).toHaveLength(7);

  await page.locator(".first-page").click();
  await world.delete(world.Yard, "dock");
  await textOf(page.locator("[data-trouble]")).toBe("6 objects, 4 causes");
  await page.getByRole("link", { name: `Rig ${world.namespace}/denied` }).click();
  await textOf(page.locator("h1")).toBe("denied");
});

test("an object's tree has its owner, its children and theirs, its messages and its permit", async () => {
  const world = await createYardWorld();
  await world.rig("idle");
  await world.patch(world.Rig, "idle", { metadata: PAUSED });
  await world.untilCondition(world.Rig, "idle", "Paused");
  await world.create(world.Yard, "dock", { spec: { rigs: { good: "works", wreck: "breaks" }, starts: "idle" } });
  const deployment = await world.until(Deployment, "dock", { kind: "Deployment" });
  const ownedBy = ({ apiVersion, kind, metadata: { name, uid } }: any) => ({
    ownerReferences: [{ apiVersion, kind, name, uid, controller: true }],
  });
  const { selector, template } = deployment.spec;
  const replicaSet = await world.create(externalResource("apps/v1", "ReplicaSet"), "dock-1", {
    metadata: ownedBy(deployment),
    spec: { selector, template },
  });
  await world.create(Pod, "dock-1-a", { metadata: ownedBy(replicaSet), spec: template.spec });
  const state = { waiting: { reason: "ImagePullBackOff", message: "There is no image gate" } };
  await world.patchStatus(Pod, "dock-1-a", { containerStatuses: [{ name: "gate", image: "gate", state }] });

  const page = await openPage(`${(await inspect(world)).url}#/yard.${world.group}/${world.namespace}/dock`);
  await tab(page, "Tree");
  const outline = () =>
    expect.poll(() =>
      page.locator(".tree .related-name").evaluateAll((names) =>
        names.map((name: any) => {
          let depth = -1;
          for (let outer = name; outer; outer = outer.parentElement) if (outer.tagName === "LI") depth++;
          return "  ".repeat(depth) + name.textContent;
        }),
      ),
    );
  const node = (name: string) => page.locator(".tree .related", { hasText: name });
  await outline().toEqual([
    "Yard dock",
    "  Rig wreck",
    "  Deployment dock",
    "    ReplicaSet dock-1",
    "      Pod dock-1-a",
    "  Rig good",
    "    ConfigMap good",
    "    Secret good",
  ]);
  await textOf(node("Rig wreck")).toBe("Rig wreckBuildingStalledThe crane fell over.");
  await textOf(node("Pod dock-1-a")).toContain(
    "FailingImagePullBackOff in the container gate: There is no image gate.",
  );
  const messages = page.getByRole("region", { name: "Messages" });
  await textOf(messages).toMatch(/Start sent towaitingRig idleIdlePaused/);
  await textOf(page.getByRole("region", { name: "Permits" })).toContain(`${world.permit}Held`);
  expect(await accessibilityFaults(page)).toEqual([]);

  await page.getByRole("link", { name: "Rig good" }).click();
  await outline().toEqual(["Yard dock", "  Rig good", "    ConfigMap good", "    Secret good"]);
  await world.command(world.Rig, "good", "Start");
  await textOf(node("Rig good")).toMatch(/Running\.Motor\.Turning.*Ready$/);
  await page.getByRole("link", { name: "Yard dock" }).click();
  await messages.getByRole("link", { name: "Rig idle" }).click();
  await textOf(messages).toMatch(/Start received fromwaitingYard dockOpen\.Equipping/);
  await outline().toEqual(["Rig idle", "  ConfigMap idle", "  Secret idle"]);

  // Each of these two now owns the other.
  await world.patch(world.Yard, "dock", { metadata: ownedBy(await world.get(world.Rig, "wreck")) });
  await messages.getByRole("link", { name: "Yard dock" }).click();
  await outline().toHaveLength(8);
});

test("a pool shows its holders and its queue, in the order of the grants", async () => {
  const world = await createYardWorld();
  await world.create(world.Yard, "first", { spec: {} });
  await world.until(world.Yard, "first", { status: { machine: { state: { Open: "Equipped" } } } });
  for (const [name, rank] of Object.entries({ late: 2, sleepy: 1, next: 1 })) {
    await world.create(world.Yard, name, { spec: { rank } });
    await world.untilCondition(world.Yard, name, "Ready", { message: expect.stringContaining("permit") });
  }
  await world.patch(world.Yard, "sleepy", { metadata: PAUSED });
  await world.untilCondition(world.Yard, "sleepy", "Paused");
  const { url } = await inspect(world);
  const page = await openPage(url);
  const names = (region: string) =>
    expect.poll(async () => {
      const texts = await page.getByRole("region", { name: region }).locator(".related-name").allTextContents();
      return texts.map((text) => text.split("/")[1]);
    });

  await textOf(page.getByRole("region", { name: "Permits" })).toContain("1 held, 3 waiting");
  await page.getByRole("link", { name: world.permit }).click();
  await textOf(page.locator("[data-pool]")).toBe("1 of 1 held, 3 waiting");
  await names("Holders").toEqual(["first"]);
  await names("Queue").toEqual(["sleepy", "next", "late"]);
  await textOf(page.locator(".queue li").first()).toMatch(/rank 1.*PausedIt is passed over while it is paused\./);
  expect(await accessibilityFaults(page)).toEqual([]);

  await world.command(world.Yard, "first", "Close");
  await names("Holders").toEqual(["next"]);
  await names("Queue").toEqual(["sleepy", "late"]);
  await page.goto(`${url}#/yard.${world.group}?name=late`);
  await textOf(page.locator(".row-why")).toBe(`Waiting for the permit ${world.permit}.`);
});

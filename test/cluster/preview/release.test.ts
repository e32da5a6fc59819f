import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { ConfigMap, Secret } from "kubactor";
import { expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { runCli } from "../../support/cli.ts";
import { createUser } from "../../support/user.ts";
import { conditionOf } from "../../support/world.ts";
import { createShopWorld } from "./support.ts";

const PASSWORD = "correct-horse-battery";

const FLEET = {
  quiet: {},
  steady: { role: "Steady" },
  working: { role: "Working" },
  risky: { role: "Risky" },
  timed: { role: "Timed" },
  edited: {},
  commanded: {},
  deleted: {},
  paused: { size: 7 },
  broken: { role: "Broken" },
  large: { size: 7 },
  queue: { role: "Queue" },
  hungry: { role: "Hungry" },
  leaky: { role: "Leaky" },
  parent: { role: "Parent" },
  watching: { role: "Watching" },
  unwatching: { role: "Watching" },
  rehashed: { code: "rehash" },
  deaf: { role: "Deaf", code: "rehash" },
  old: { role: "Old" },
  gone: { role: "Gone" },
  holding: { role: "Holding" },
  filtered: { role: "Filtered" },
  shouting: { code: "LOUD" },
  noted: { note: "keep me" },
  three: { size: 3 },
  tin: { tier: "tin" },
};

async function deployFirst(fleet: Record<string, object>) {
  const world = await createShopWorld();
  const first = await world.deploy("first");
  await Promise.all(Object.entries(fleet).map(([name, spec]) => world.create(world.Shop, name, { spec })));
  for (const name of Object.keys(fleet)) {
    await world.until(world.Shop, name, { status: { machine: {}, phase: expect.any(String) } });
  }
  await world.settled();
  await first.stop();
  world.forgetMoves();
  return world;
}

test("what it says of a fleet is what the release then does", async () => {
  const world = await deployFirst(FLEET);
  const { Shop, namespace } = world;
  await Promise.all([
    world.create(Secret, "login", { stringData: { password: PASSWORD } }),
    world.create(ConfigMap, "watching"),
    world.create(Shop, "new", { spec: { role: "Working" } }),
    world.patch(Shop, "edited", { spec: { size: 2 } }),
    world.patchStatus(Shop, "commanded", { command: { id: "1", type: "Go" } }),
    world.patchStatus(Shop, "timed", { machine: { timers: { "Timed/3600000": { at: "2020-01-01T00:00:00Z" } } } }),
    world.patch(Shop, "paused", { metadata: { annotations: { "kubactor.dev/paused": "true" } } }),
    world.delete(Shop, "deleted"),
  ]);
  const deployFlags = ["--image", "operator:1", "-n", namespace, "--watch-namespace", namespace];
  const printed = parseAllDocuments((await runCli(["manifests", ...world.flagsOf("first"), ...deployFlags])).stdout);
  const account = printed.filter((one) => /Role|ServiceAccount/.test(String(one.get("kind"))));
  writeFileSync(join(world.folder, "account.yaml"), account.map((one) => JSON.stringify(one)).join("\n---\n"));
  await world.kubectl("apply", "-f", join(world.folder, "account.yaml"));

  const listVersions = async () =>
    (await world.admin.list({ kind: Shop })).map(({ metadata }) => metadata.resourceVersion);
  const versions = await listVersions();
  const said = await world.preview("second");
  const text = await runCli(["preview", ...world.flagsOf("second"), "-n", namespace], {
    KUBECONFIG: world.kubeconfigFor(),
  });
  expect([world.readJournal(), await listVersions()]).toEqual([[], versions]);

  expect([said.code, text.code, said.objectCount]).toEqual([1, 1, Object.keys(FLEET).length + 1]);
  const groups = [...new Set(said.findings.map(({ group }) => group))].filter(
    (group) => !/migrated|rollback/.test(group),
  );
  expect(Object.fromEntries(groups.map((group) => [group, said.names(group)]))).toEqual({
    unreadable: ["gone"],
    "invalid-spec": ["shouting"],
    stalled: ["hungry", "leaky", "risky"],
    unserved: ["filtered"],
    lost: ["holding", "noted"],
    refused: ["three"],
    "missing-rights": [],
    transitions: ["deaf", "hungry", "large", "parent", "queue", "rehashed", "watching"],
    started: ["new"],
    schema: ["tin"],
    waiting: ["commanded", "deleted", "edited", "timed"],
    restart: ["risky", "steady", "working"],
    paused: ["paused"],
    "stalled-already": ["broken"],
  });
  expect(said.names("migrated")).toEqual(
    Object.keys(FLEET)
      .filter((name) => !/gone|filtered/.test(name))
      .sort(),
  );
  expect(said.names("no-rollback")).toEqual(said.names("migrated", "started"));
  expect(said.messages("migrated", "old")).toEqual(["From version 1 of the machine to 2, and from Old to Renamed."]);
  expect(said.messages("missing-rights")).toEqual([
    `${namespace}/shop-operator may not get, list, watch secrets in the namespace ${namespace}.`,
  ]);
  expect(said.messages("stalled", "leaky")).toEqual([expect.stringContaining("Cannot log in with [hidden]")]);
  expect(said.stdout + text.stdout).not.toMatch(new RegExp(`${PASSWORD}|${btoa(PASSWORD)}|keep me|LOUD`));
  expect(text.stdout).toMatch(
    /^PROBLEMS\n[^]*\nCAUSED BY THIS RELEASE\n[^]*Resting → Growing on always\. Starts Growing\/grow\.\n +1 Shop: \S+large\n[^]*\nWITH OR WITHOUT THIS RELEASE\n[^]*Resumes Working\/work/,
  );
  expect(text.stdout).toMatch(/25 Shop: (\S+, ){4}\S+ and 20 more/);

  const asAccount = `--as=system:serviceaccount:${namespace}:shop-operator`;
  await expect(world.kubectl("get", "secrets", asAccount)).rejects.toThrow("forbidden");
  await world.installRelease("second");
  await expect.poll(async () => (await world.get(Shop, "noted")).spec).not.toHaveProperty("note");
  await world.deploy("second");
  await expect.poll(world.listMoves).toEqual(said.moves);
  await world.settled();
  expect(world.listMoves()).toEqual(said.moves);
  expect(said.moves).toContain("parent helper:  → Helping on start");

  const shops: any[] = await world.admin.list({ kind: Shop });
  const stalls = shops.flatMap((shop) => {
    const { reason, message } = conditionOf(shop, "Stalled") ?? {};
    return reason ? [[shop.metadata.name, `${reason}: ${message || "Its state is tagged stalled."}`]] : [];
  });
  const stallGroups = ["unreadable", "invalid-spec", "stalled", "unserved", "stalled-already"];
  expect(stalls).toEqual(
    said.names(...stallGroups).map((name) => [name, ...stallGroups.flatMap((group) => said.messages(group, name))]),
  );
  expect(await world.get(ConfigMap, "holding-held")).toBeUndefined();
  expect((await world.get(Shop, "old")).status.machine).toMatchObject({ version: 2, state: "Renamed" });
  await expect(world.patchStatus(Shop, "three", { phase: "Other" })).rejects.toThrow("spec.size cannot be 3");
  await world.patchStatus(Shop, "tin", { phase: "Other" });
  await expect(world.create(Shop, "restored", { spec: FLEET.tin })).rejects.toThrow("failed rule");
});

test("the deployed release changes nothing, and new states rule out a rollback", async () => {
  const { quiet, steady, working, broken, large, parent } = FLEET;
  const world = await deployFirst({ quiet, steady, working, broken, large, parent });
  const same = await world.preview("first", ["--service-account", "kube-system/nobody", "-l", "a!=b"]);
  expect(same.findings.filter(({ section }) => section === "release")).toEqual([]);
  expect(same.messages("missing-rights")).toContain(
    `kube-system/nobody may not create, patch events in the namespace ${world.namespace}.`,
  );
  expect(same.names("restart")).toEqual(["steady", "working"]);

  const user = await createUser(world);
  await user.grant(world.group, "shops", ["list"]);
  await user.grant("", "configmaps", ["list"]);
  await user.grant("", "secrets", ["list"]);
  await user.grant("apiextensions.k8s.io", "customresourcedefinitions", ["get"], true);
  const said = await world.preview("patched", [], user.token);
  expect([said.code, said.names("migrated"), said.names("no-rollback")]).toEqual([0, [], ["large", "parent"]]);
  expect(said.messages("no-rollback", "parent")).toEqual([
    expect.stringContaining("no child machine helper"),
    expect.stringContaining("format 2"),
  ]);
  expect(said.messages("not-checked")).toEqual([
    expect.stringContaining("not tried in a dry run. You may not update it"),
    expect.stringContaining("You may not list service accounts"),
  ]);

  const patched = await world.deploy("patched");
  await expect.poll(world.listMoves).toEqual(said.moves);
  await world.settled();
  await patched.stop();
  const next = await world.preview("renamed");
  expect([next.names("no-rollback"), next.messages("migrated")]).toEqual([
    ["parent"],
    ["From version 1 of the child machine helper to 2."],
  ]);
  await world.deploy("first");
  for (const name of ["large", "parent"]) {
    await world.untilCondition(world.Shop, name, "Stalled", { reason: "UnreadableCheckpoint" });
  }
  await world.settled();
  expect(conditionOf(await world.get(world.Shop, "steady"), "Stalled")).toBeUndefined();
});

test("options that would clean up, have status refused, or leave a finalizer behind", async () => {
  const { quiet, filtered, deaf } = FLEET;
  const world = await deployFirst({ quiet, filtered, deaf });
  const [careless, renamed] = await Promise.all([world.preview("careless"), world.preview("renamed")]);
  expect([careless.code, careless.names("lost"), careless.names("stalled")]).toEqual([1, ["filtered"], ["deaf"]]);
  expect(careless.messages("stalled")).toEqual([expect.stringMatching(/^StatusRefused: .*status.undeclared/)]);
  expect([renamed.code, renamed.names("stalled")]).toEqual([1, ["deaf", "filtered", "quiet"]]);
  expect(renamed.messages("stalled")).toEqual([expect.stringContaining("a deletion would never end")]);

  const running = await world.deploy("careless");
  await expect.poll(world.listMoves).toEqual(careless.moves);
  expect(careless.moves).toContain("filtered runs clean");
  await world.untilCondition(world.Shop, "deaf", "Stalled", { reason: "StatusRefused" });
  await running.stop();
  await world.delete(world.Shop, "quiet");
  await world.deploy("renamed");
  await world.settled();
  expect((await world.get(world.Shop, "quiet")).metadata.finalizers).toEqual([`kubactor.dev/shop.${world.group}`]);
});

test("it says what the caller may not read, and does not pass", async () => {
  const { quiet, watching, gone } = FLEET;
  const world = await deployFirst({ quiet, watching, gone });
  const user = await createUser(world);
  const flags = ["--service-account", "default/default"];
  const blind = await world.preview("patched", flags, user.token);
  expect([blind.code, blind.objectCount]).toEqual([2, 0]);
  expect(blind.messages("not-read")).toContain(`You may not list Shop in the namespace ${world.namespace}.`);
  expect(blind.messages("not-checked")).toEqual([
    "The controller's rights. You may not create SubjectAccessReviews.",
    expect.stringContaining("You may not get the CRD"),
  ]);

  await user.grant(world.group, "shops", ["list"]);
  const partial = await world.preview("second", flags, user.token);
  expect([partial.code, partial.names("not-read"), partial.names("unreadable")]).toEqual([1, ["watching"], ["gone"]]);
});

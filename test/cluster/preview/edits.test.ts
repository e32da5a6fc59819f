import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { runCli } from "../../support/cli.ts";
import { createShopWorld } from "./support.ts";

test("what -f says is what the running controller does once kubectl has applied the file", async () => {
  const world = await createShopWorld();
  const { Shop } = world;
  const toManifest = ([name, { metadata, ...spec }]: [string, any]) => ({
    apiVersion: Shop.apiVersion,
    kind: Shop.kind,
    metadata: { name, ...metadata },
    spec,
  });
  const write = (name: string, shops: object, ...others: object[]) => {
    const documents = [...Object.entries(shops).map(toManifest), ...others];
    writeFileSync(join(world.folder, name), documents.map((one) => stringify(one)).join("---\n"));
    return join(world.folder, name);
  };
  const paused = { annotations: { "kubactor.dev/paused": "true" } };
  const running = await world.deploy("patched");
  const stored = {
    grown: {},
    same: {},
    busy: { role: "Working" },
    noted: {},
    shrunk: { size: 2 },
    scaled: {},
    fixed: {},
  };
  await world.kubectl("apply", "-f", write("stored.yaml", { ...stored, resumed: { metadata: paused, size: 7 } }));
  await world.kubectl("apply", "--server-side", "-f", write("applied.yaml", { uncoded: { code: "a" } }));
  await world.until(Shop, "scaled", { status: { phase: "Resting" } });
  await world.patch(Shop, "scaled", { spec: { tier: "set by another" } });
  await world.settled();
  await running.stop();
  world.forgetMoves();

  const edits = write(
    "edits.yaml",
    {
      grown: { size: 2 },
      same: {},
      busy: { role: "Working", size: 2 },
      noted: { note: "a" },
      shrunk: {},
      scaled: {},
      resumed: { size: 7 },
      new: { role: "Working" },
    },
    { apiVersion: "v1", kind: "ConfigMap", metadata: { name: "beside" } },
  );
  const serverSide = write("server-side.yaml", { uncoded: {} });
  const bad = { fixed: { role: "Other" }, huge: { size: 100 }, misspelt: { szie: 2 }, Capital: {} };
  const [said, refused] = await Promise.all([
    world.preview("patched", ["-f", edits, "-f", serverSide]),
    world.preview("patched", ["-f", write("bad.yaml", bad)]),
  ]);
  expect(world.readJournal()).toEqual([]);
  expect([said.code, said.names("unchanged"), said.names("not-checked")]).toEqual([0, ["same", "scaled"], ["beside"]]);
  expect(said.messages("transitions", "grown")).toEqual([
    "Resting → Applying on resource.changed. Starts Applying/apply.",
  ]);
  expect(said.messages("edited", "busy")).toContain(
    "Working does not take resource.changed now, so the edit would wait.",
  );
  expect(said.messages("edited", "noted")).toEqual([
    "Changes spec.note.",
    "The machine would stay in Resting, and start no task.",
  ]);
  expect(said.messages("edited", "uncoded")).toEqual(["Changes spec.code (removed)."]);
  expect(said.names("transitions")).toEqual(["grown", "new", "resumed", "shrunk", "uncoded"]);

  await world.deploy("patched");
  await expect.poll(world.listMoves).toEqual(["busy runs work"]);
  await world.settled();
  world.forgetMoves();
  await world.kubectl("apply", "-f", edits);
  await world.kubectl("apply", "--server-side", "-f", serverSide);
  await expect.poll(world.listMoves).toEqual(said.moves);
  await world.settled();
  expect(world.listMoves()).toEqual(said.moves);

  expect([refused.code, refused.objectCount]).toEqual([1, 4]);
  for (const [name, words] of Object.entries({
    fixed: "spec.role cannot change",
    huge: "less than or equal to 99",
    misspelt: "spec.szie",
    Capital: "a lowercase RFC 1123 subdomain",
  })) {
    expect(refused.messages("refused", name)).toEqual([expect.stringContaining(words)]);
    await expect(
      world.kubectl("apply", "-f", write("one.yaml", { [name]: bad[name as keyof typeof bad] })),
    ).rejects.toThrow(words);
  }
});

test("-f takes what kubectl get prints as the whole object, and refuses a file with nothing to preview", async () => {
  const world = await createShopWorld();
  const running = await world.deploy("first");
  await world.create(world.Shop, "a", { spec: { code: "LOUD", size: 2 } });
  await world.untilPhase(world.Shop, "a", "Resting");
  await running.stop();
  const file = join(world.folder, "exported.yaml");
  const exported = await world.kubectl("get", `shops.${world.group}`, "-o", "yaml");
  writeFileSync(file, `\uFEFF${exported.replace(/ +size: 2\n/, "").replaceAll("\n", "\r\n")}`);
  const [first, second] = await Promise.all([
    world.preview("first", ["-f", file]),
    world.preview("second", ["-f", file]),
  ]);
  expect([first.code, first.messages("edited"), first.moves]).toEqual([
    0,
    ["Changes spec.size."],
    ["a : Resting → Applying on resource.changed", "a runs apply"],
  ]);
  expect([second.code, second.messages("invalid-spec")]).toEqual([
    1,
    [expect.stringContaining("spec.code: must be in lower case")],
  ]);

  writeFileSync(file, stringify({ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "a" } }));
  const { code, stderr } = await runCli(["preview", ...world.flagsOf("first"), "-f", file], {
    KUBECONFIG: world.kubeconfigFor(),
  });
  expect([code, stderr]).toEqual([1, expect.stringContaining(`have no Shop of ${world.group}/v1`)]);
});

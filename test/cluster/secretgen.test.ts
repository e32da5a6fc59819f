import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Secret } from "kubactor";
import { expect, test } from "vitest";
import secretgen from "../../machines/secretgen/index.ts";
import { Password } from "../../machines/secretgen/password/resource.ts";
import { ROOT, runCli, startCli } from "../support/cli.ts";
import { createWorld, type World } from "../support/world.ts";

const SUCCEEDED = {
  observedGeneration: 1,
  friendlyDescription: "Reconcile succeeded",
  conditions: [{ type: "ReconcileSucceeded", status: "True" }],
};

const dataOf = async (world: World, name: string) =>
  Object.fromEntries(
    Object.entries<string>((await world.get(Secret, name)).data).map(([key, value]) => [
      key,
      Buffer.from(value, "base64").toString(),
    ]),
  );

async function generated(world: World, name: string, content: object = {}) {
  await world.create(Password, name, content);
  await world.until(Password, name, { status: SUCCEEDED });
  return dataOf(world, name);
}

test("`kubactor run secretgen` turns manifests into Secrets, with two writes each and none after a restart", async () => {
  const world = await createWorld();
  const crds = join(world.folder, "crds.yaml");
  writeFileSync(crds, (await runCli(["crds", "secretgen"])).stdout);
  await world.kubectl("apply", "-f", crds);
  const run = () => startCli(["run", "secretgen", "-n", world.namespace], { KUBECONFIG: world.kubeconfigFor() });
  const first = run();
  await first.untilSays("Watching Password");

  const basic = "kubernetes.io/basic-auth";
  const expected: Record<string, [string, string, RegExp]> = {
    admin: [basic, "password", /^[A-Za-z0-9]{40}$/],
    database: ["Opaque", "url", /^postgres:\/\/app:[A-Za-z0-9]{32}@database\/app$/],
  };
  await world.kubectl("apply", "-f", `${ROOT}machines/secretgen/examples/passwords.yaml`);
  // secretgen-controller's own examples, for those who have them beside the checkout.
  const upstream = `${ROOT}../shared/upstream/secretgen/passwords.yml`;
  if (existsSync(upstream)) {
    await world.kubectl("apply", "-f", upstream);
    Object.assign(expected, {
      "user-password": [basic, "password", /^[A-Za-z0-9]{40}$/],
      "long-user-password": [basic, "password", /^[A-Za-z0-9]{124}$/],
      "postgresql-password": ["Opaque", "postgresql-password", /^[A-Za-z0-9]{40}$/],
      "complex-password": [
        basic,
        "password",
        /^(?=(.*\d){2})(?=(.*[A-Z]){4})(?=(.*[a-z]){10})(?=(\w*[!@#$%&*;.:]){3}\w*$).{27}$/,
      ],
      "symbol-only-password": [basic, "password", /^[!$#%]{7}$/],
    });
  }

  const values: string[] = [];
  for (const [name, [type, key, pattern]] of Object.entries(expected)) {
    const { metadata, status } = await world.until(Password, name, { status: SUCCEEDED });
    expect(status).toEqual({ ...SUCCEEDED, machine: expect.any(Object) });
    const secret = await world.get(Secret, name);
    expect(secret).toMatchObject({ type, metadata: { ownerReferences: [{ uid: metadata.uid, controller: true }] } });
    expect(Object.keys(secret.metadata.annotations)).toEqual(["kubactor.dev/owner"]);
    const data = await dataOf(world, name);
    expect(data).toEqual({ [key]: expect.stringMatching(pattern) });
    values.push(data[key] as string);
    expect(JSON.stringify(status) + first.output.stderr).not.toContain(data[key]);
  }
  await world.lull();
  const changes = () => world.proxy.requests.filter(({ method, url }) => method !== "GET" && !url.includes("dryRun"));
  expect(changes()).toHaveLength(2 * values.length);
  await first.kill("SIGKILL");

  world.proxy.requests.length = 0;
  await run().untilSays("Watching Password");
  await world.lull();
  expect(world.proxy.requests.filter(({ method }) => method !== "GET")).toEqual([]);
});

test("a Password with no spec at all gets the defaults", async () => {
  const world = await createWorld();
  await world.start(secretgen);
  expect((await generated(world, "bare")).password).toHaveLength(40);
});

test("labels and annotations are the resource's, under the template's", async () => {
  const world = await createWorld();
  await world.start(secretgen);
  const template = { metadata: { labels: { both: "template" }, annotations: { raw: "$(value)" } } };
  await generated(world, "a", {
    metadata: { labels: { both: "resource", own: "resource" }, annotations: { note: "kept" } },
    spec: { secretTemplate: template },
  });
  expect((await world.get(Secret, "a")).metadata).toMatchObject({
    labels: { both: "template", own: "resource" },
    annotations: { note: "kept", raw: "$(value)" },
  });
});

test("neither a spec edit nor lost status alters the value, and a deleted Secret is made anew", async () => {
  const world = await createWorld();
  await world.start(secretgen);
  const first = await generated(world, "a");
  await world.patch(Password, "a", { spec: { length: 10 } });
  await world.until(Password, "a", { status: { observedGeneration: 2 } });
  await world.patch(Password, "a", { status: null }, "status");
  await world.until(Password, "a", { status: { ...SUCCEEDED, observedGeneration: 2 } });
  expect(await dataOf(world, "a")).toEqual(first);

  await world.delete(Secret, "a");
  await world.until(Secret, "a", { data: {} });
  expect((await dataOf(world, "a")).password).toHaveLength(10);
});

test("a Secret that someone else made is left as it is, and costs no write after a restart", async () => {
  const world = await createWorld();
  const theirs = await world.create(Secret, "a", { stringData: { password: "theirs" } });
  const first = await world.start(secretgen);
  await generated(world, "a");
  await first.stop();
  world.proxy.requests.length = 0;
  await world.start(secretgen);
  await world.lull();
  expect([await world.get(Secret, "a"), world.proxy.writes()]).toEqual([theirs, []]);
});

test.for([
  [{ symbols: 1, symbolCharSet: "" }, "spec.symbolCharSet: must not be empty when symbols is above 0"],
  [{ length: 0 }, "spec.length: must be above 0, or the password would be empty"],
  [{ length: 2_000_000_000 }, "spec.length: must be at most 65536"],
] as const)("a spec of %j fails with one condition that names the field", async ([spec, message]) => {
  const world = await createWorld();
  await world.start(secretgen);
  await world.create(Password, "a", { spec });
  const { status } = await world.until(Password, "a", { status: { observedGeneration: 1 } });
  expect(status.conditions).toEqual([{ type: "ReconcileFailed", status: "True", message }]);
  await world.patch(Password, "a", { spec: { symbols: 0, length: 5 } });
  await world.until(Password, "a", { status: { ...SUCCEEDED, observedGeneration: 2 } });
});

test("a template that the API server refuses shows its reason, and recovers when corrected", async () => {
  const world = await createWorld();
  await world.start(secretgen);
  await world.create(Password, "a", { spec: { secretTemplate: { stringData: { other: "$(value)" } } } });
  const { status } = await world.until(Password, "a", {
    status: {
      conditions: [{ type: "ReconcileFailed", message: expect.stringContaining("data[password]: Required value") }],
    },
  });
  expect(status.friendlyDescription).toMatch(/^Reconcile failed: .{62}\.\.\.$/);
  await world.patch(Password, "a", { spec: { secretTemplate: { type: "Opaque" } } });
  await world.until(Password, "a", { status: { ...SUCCEEDED, observedGeneration: 2 } });
});

import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { Deployment, externalResource, Namespace, Role, Secret } from "kubactor";
import { describe, expect, inject, test } from "vitest";
import { parse } from "yaml";
import { ROOT } from "../../support/cli.ts";
import {
  applied,
  type ClaimWorld,
  createClaimWorld,
  PLAN_FIRST,
  TFApplyClaim,
} from "../../support/terraform/claims.ts";
import { conditionOf } from "../../support/world.ts";

test("the three admission rules hold with no webhook, and updates are always accepted", async () => {
  const world = await createClaimWorld();
  await expect(world.claim({ destroy: true })).rejects.toThrow(
    "Cannot set spec.destroy as TRUE when create TFApplyClaim at first",
  );
  await expect(world.claim({ type: "private" })).rejects.toThrow("need to fill out the secret name in your namespace");
  const { metadata } = await world.claim();
  await world.edit({ type: "private", destroy: true });
  await world.patchStatus(TFApplyClaim, "claim", { phase: "Applied" });
  const tryDeleting = () =>
    world.admin
      .request(TFApplyClaim, metadata, { method: "DELETE", query: { dryRun: "All" } })
      .catch((error) => error.message);
  await expect.poll(tryDeleting).toContain("Destroying action must precede deleting tfapplyclaim resource");
  await world.patchStatus(TFApplyClaim, "claim", { phase: "Destroyed" });
  await world.delete(TFApplyClaim, "claim");
});

test("a failed apply keeps state and protection, and deleting the claim waits and says how to go on", async () => {
  const world = await createClaimWorld();
  world.git.push({ "main.tf": world.thing("a") + world.thing("broken", { after: "a", andRun: "exit 3" }) });
  world.spawn(...PLAN_FIRST);
  await world.claim();
  await world.reaches("Planned");
  const status = await world.drive({ Approve: "Error" });
  expect(status).toMatchObject({
    reason: "Failed to Apply Terraform",
    message: expect.stringContaining("exit status 3"),
    apply: expect.stringContaining("a: Creation complete"),
  });
  expect(await world.owned()).toEqual(["a", "broken"]);

  await world.drive({ Reject: "Rejected" });
  await world.delete(TFApplyClaim, "claim");
  await world.untilCondition(TFApplyClaim, "claim", "Stalled", {
    reason: "Protected",
    message: expect.stringMatching(/Set spec.destroy to true.*kubactor release/),
  });
  expect(await world.act("Plan")).toMatchObject({ reason: expect.stringContaining("it is being deleted") });
  await world.edit({ destroy: true });
  await world.untilGone(TFApplyClaim, "claim");
  expect(world.journal()).toContain("unmake a");
});

test("destroy runs the applied commit and variables, whatever became of the spec, its Secrets and its namespace", async () => {
  const world = await createClaimWorld({ git: { token: "s3cr3t-token" } });
  await world.create(Secret, "git", { stringData: { token: "s3cr3t-token" } });
  await world.create(Secret, "cloud", { stringData: { key: "cloud-key" } });
  const code = `variable "key" {}\nvariable "size" {}\n${world.thing("a")}`;
  await applied(world, code, { type: "private", secret: "git", variable: "size=1", variableSecrets: ["cloud"] });
  expect(await world.act("Reject")).toMatchObject({
    outcome: "refused",
    reason: expect.stringContaining("its infrastructure exists"),
  });

  world.git.push({ "main.tf": "this is not HCL" });
  await world.delete(Namespace, world.namespace);
  for (const name of ["git", "cloud"]) await world.delete(Secret, name).catch(() => {});
  await world.reaches("Applied");
  await world.edit({ variable: "undeclared=1", url: "ftp://nowhere" });
  expect(conditionOf({ status: await world.reaches("Error") }, "Protected")).toBeDefined();
  await world.edit({ destroy: true });
  await world.untilJournal("unmake a");
  await expect.poll(world.owned).toEqual([]);
});

test("a released claim's state waits for the next claim of its name, and no other tenant can read it", async () => {
  const world = await createClaimWorld();
  const { operator } = await applied(world, world.thing("a"));
  await world.edit({ branch: "main" });
  await world.reaches("Planned");
  await world.delete(TFApplyClaim, "claim");
  await world.reaches("Deleting");
  await world.cli("release", "tfc/claim");
  await world.untilGone(TFApplyClaim, "claim");

  await operator.kill("SIGKILL");
  world.spawn();
  await world.claim();
  expect(conditionOf({ status: await world.reaches("Awaiting") }, "Protected")).toBeDefined();
  const { namespace } = world.stateStore();
  const may = (account: string, where: string) =>
    world
      .kubectl("auth", "can-i", "get", "secrets", "-n", where, "--as", `system:serviceaccount:${account}`)
      .catch(({ stdout }) => stdout);
  const answers = [
    [`${namespace}:runner`, namespace],
    [`${namespace}:runner`, world.namespace],
    ["tfstate-other:runner", namespace],
    [`${world.namespace}:default`, namespace],
  ];
  expect(await Promise.all(answers.map(([account, where]) => may(account!, where!)))).toEqual([
    "yes\n",
    "no\n",
    "no\n",
    "no\n",
  ]);
  await world.edit({ destroy: true });
  await world.reaches("Destroyed");
  expect(world.journal()).toEqual(["make a", "unmake a"]);
});

test("a destroy that is asked for too early is refused and reset, not kept for after the apply", async () => {
  const world = await createClaimWorld();
  world.git.push({ "main.tf": world.thing("a") });
  world.spawn(...PLAN_FIRST);
  await world.claim();
  await world.reaches("Planned");
  await world.edit({ destroy: true });
  await world.until(TFApplyClaim, "claim", {
    spec: { destroy: false },
    status: { phase: "Planned", observedGeneration: 3 },
  });
  await expect
    .poll(world.events)
    .toContainEqual(expect.objectContaining({ reason: "DestroyRefused", type: "Warning" }));
  await world.drive({ Approve: "Applied" });
  expect(world.journal()).toEqual(["make a"]);
});

test("state that the backend would not take is kept, and pushed by the next step", async () => {
  const world = await createClaimWorld();
  world.git.push({ "main.tf": world.thing("a") });
  const finish = world.block("make", "a");
  world.spawn(...PLAN_FIRST);
  await world.claim();
  await world.reaches("Planned");
  await world.act("Approve");
  await world.untilJournal("make a");
  const role = await world.get(Role, "runner", world.stateStore().namespace);
  const setRules = (rules: object[]) =>
    world.admin.request(Role, role.metadata, { method: "PATCH", patch: "merge", body: { rules } });
  await setRules([{ ...role.rules[0], verbs: ["get", "list", "create", "patch"] }, role.rules[1]]);
  finish();
  await world.reaches("Error");
  expect([await world.owned(), (await world.secret("unsaved")) !== undefined]).toEqual([[], true]);

  await setRules(role.rules);
  expect((await world.drive({ Plan: "Planned" })).plan.resource.added).toBe(0);
  expect([await world.owned(), await world.secret("unsaved")]).toEqual([["a"], undefined]);
});

test("state that outgrows a Secret is kept in parts", async () => {
  const world = await createClaimWorld();
  writeFileSync(`${world.folder}/noise`, randomBytes(1_200_000).toString("base64"));
  world.git.push({
    "main.tf": `resource "terraform_data" "path" { input = "${world.folder}/noise" }
      resource "terraform_data" "large" { triggers_replace = file(terraform_data.path.output) }`,
  });
  world.spawn(...PLAN_FIRST);
  await world.claim();
  await world.reaches("Planned");
  expect((await world.drive({ Approve: "Error" })).reason).toBe("Failed to Apply Terraform");
  const { namespace, names } = world.stateStore();
  const parts = await Promise.all(
    [names.unsaved, `${names.unsaved}-1`].map((name) => world.get(Secret, name, namespace)),
  );
  const state = JSON.parse(
    gunzipSync(Buffer.concat(parts.map(({ data }) => Buffer.from(data.state, "base64")))).toString(),
  );
  expect(state.resources.map(({ name }: any) => name)).toEqual(["large", "path"]);
});

test("no state is kept in a namespace that someone else made", async () => {
  const world = await createClaimWorld();
  await world.create(Namespace, world.stateStore().namespace);
  world.spawn(...PLAN_FIRST);
  await world.claim();
  await world.untilCondition(TFApplyClaim, "claim", "Reconciling", {
    message: expect.stringContaining("was not made by this operator"),
  });
  await world.delete(TFApplyClaim, "claim");
  await world.untilGone(TFApplyClaim, "claim");
  expect(await world.admin.list({ kind: Secret, namespace: world.stateStore().namespace })).toEqual([]);
});

describe("backends", () => {
  test("a repository's own backend is used", async () => {
    const world = await createClaimWorld();
    const backend = `terraform {\n backend "kubernetes" {\n secret_suffix = "own"\n namespace = "${world.namespace}"\n config_path = "${world.cluster.kubeconfig}"\n }\n}\n`;
    await applied(world, backend + world.thing("a"));
    expect([await world.secret("state"), (await world.get(Secret, "tfstate-default-own")) !== undefined]).toEqual([
      undefined,
      true,
    ]);
    await world.edit({ destroy: true });
    await world.untilStatus({ phase: "Destroyed", resource: { deleted: 1 } });
  });

  test("a local backend is overridden, since its state would be lost, and a later move away from ours is refused", async () => {
    const world = await createClaimWorld();
    await applied(world, `terraform {\n backend "local" {}\n}\n${world.thing("a")}`);
    expect(await world.owned()).toEqual(["a"]);

    // Moving to a backend of its own would leave those resources behind.
    const own = `secret_suffix = "own"\n namespace = "${world.namespace}"\n config_path = "${world.cluster.kubeconfig}"`;
    world.git.push({ "main.tf": `terraform {\n backend "kubernetes" {\n ${own}\n }\n}\n${world.thing("a")}` });
    expect((await world.drive({ Plan: "Error" })).message).toContain("still lists resources. Move that state there");
    world.git.push({ "zzzzz_override.tf": 'terraform {\n backend "local" {}\n}' });
    await world.act("Plan");
    await world.untilStatus({
      phase: "Error",
      message: expect.stringContaining("insists on a backend that keeps no state"),
    });
  });
});

describe("a claim that tfc-operator applied", () => {
  const FINALIZERS = ["tfapplyclaim.claim.tmax.io/finalizer", "claim.tmax.io/terraform-protection"];
  const AWKWARD = "`id` $HOME \\\\ state-secret";

  /** Applies the code with local state, and leaves a claim as tfc-operator would. */
  async function inherited(world: ClaimWorld, edit = (state: string) => state.replaceAll("\n", "\r\n")) {
    const code = `variable "size" {}\n${world.thing("a")}\nresource "terraform_data" "b" { input = "${AWKWARD}" }`;
    const commit = world.git.push({ "main.tf": code });
    const cwd = join(world.folder, "upstream");
    mkdirSync(cwd);
    writeFileSync(join(cwd, "main.tf"), code);
    execFileSync("tofu", ["apply", "-auto-approve", "-var=size=1"], { cwd, env: { PATH: inject("path"), HOME: cwd } });
    const state = edit(readFileSync(join(cwd, "terraform.tfstate"), "utf8"));
    await world.claim({ version: "0.12.3", variable: "size=1" }, "claim", { metadata: { finalizers: FINALIZERS } });
    const plans = [{ lastexectiontime: "2022-01-01 00:00:00", commit, log: `\u001b[1m${"x".repeat(100_000)}` }];
    await world.patchStatus(TFApplyClaim, "claim", {
      phase: "Applied",
      prephase: "Planned",
      state,
      url: world.git.url,
      commit: `${commit}\r\n`,
      plans,
      resource: { added: 2 },
    });
    return { state, commit };
  }

  test("has its state moved whole, only then removed from status, and can be planned and destroyed", async () => {
    const world = await createClaimWorld();
    const { state, commit } = await inherited(world);
    const labels = { app: "theirs" };
    const worker = await world.create(Deployment, "claim", {
      spec: {
        selector: { matchLabels: labels },
        template: { metadata: { labels }, spec: { containers: [{ name: "a", image: "a" }] } },
      },
    });
    const recover = world.proxy.intercept(
      ({ url, method }) => method === "PATCH" && url.includes("/tfstate-default-"),
      (request) => request.answer(500),
    );
    const first = world.spawn("--kubeconfig", world.kubeconfigFor());
    await world.untilCondition(TFApplyClaim, "claim", "Reconciling", { reason: "TaskFailed" });
    expect((await world.get(TFApplyClaim, "claim")).status.state).toBe(state);
    await first.kill("SIGKILL");
    recover();

    const operator = world.spawn();
    const status = await world.reaches("Applied");
    expect(status).toMatchObject({ prephase: "Planned", commit, resource: { added: 2 } });
    expect(status.plans[0].log).toMatch(
      /^x{4096}\n\[… 83\d{3} bytes are left out here. They are not kept. …\]\nx{12000,12288}$/,
    );
    expect(JSON.stringify(status) + first.output.stderr + operator.output.stderr).not.toContain("state-secret");
    expect((await world.get(TFApplyClaim, "claim")).metadata.finalizers).toEqual([
      "kubactor.dev/tfapplyclaim.claim.tmax.io",
    ]);

    expect(await world.act("Plan")).toMatchObject({ outcome: "refused" });
    expect((await world.drive({ Approve: "Approved", Plan: "Planned" })).plan.resource).toEqual({
      added: 0,
      updated: 0,
      deleted: 0,
    });
    await world.edit({ destroy: true });
    await world.untilStatus({ phase: "Destroyed", resource: { deleted: 2 } });
    expect(await world.get(Deployment, "claim")).toEqual(worker);
  });

  test("is not destroyed by a flag that tfc-operator had been ignoring", async () => {
    const world = await createClaimWorld();
    await inherited(world);
    await world.patchStatus(TFApplyClaim, "claim", { phase: "Rejected", action: "Reject", reason: "not now" });
    await world.edit({ destroy: true });
    world.spawn();
    await world.until(TFApplyClaim, "claim", {
      spec: { destroy: false },
      status: { reason: "not now", machine: { state: { Open: "Rejected" } } },
    });
    expect([await world.owned(), world.journal()]).toEqual([["a", "b"], ["make a"]]);
  });

  test("is protected if its state has an older format", async () => {
    const world = await createClaimWorld();
    await inherited(world, () =>
      JSON.stringify({ version: 3, lineage: "old", modules: [{ resources: { "a.b": {} } }] }),
    );
    world.spawn();
    await world.untilCondition(TFApplyClaim, "claim", "Protected");
    expect((await world.get(TFApplyClaim, "claim")).status).toMatchObject({ phase: "Applied" });
  });

  test("keeps a state that cannot be read, and says so", async () => {
    const world = await createClaimWorld();
    const { state } = await inherited(world, (whole) => whole.slice(0, -50));
    world.spawn();
    const { message } = await world.untilCondition(TFApplyClaim, "claim", "Reconciling", { reason: "TaskFailed" });
    expect(message).toMatch(/^status.state is not a Terraform state, so it is left where it is/);
    expect((await world.get(TFApplyClaim, "claim")).status.state).toBe(state);
  });
});

test("the CRD has every field of tfc-operator's, and requires no more", async () => {
  const world = await createClaimWorld();
  const schemaOf = (crd: any) => crd.spec.versions[0].schema.openAPIV3Schema.properties;
  const ours = schemaOf(
    await world.get(
      externalResource("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
      "tfapplyclaims.claim.tmax.io",
    ),
  );
  expect(ours.spec.required).toEqual(["type", "url", "version"]);
  expect(Object.keys(ours.status.properties)).toEqual(
    expect.arrayContaining([
      "action",
      "phase",
      "prephase",
      "reason",
      "plans",
      "apply",
      "destroy",
      "state",
      "url",
      "branch",
      "commit",
      "resource",
    ]),
  );
  // tfc-operator's own CRD, for those who have it beside the checkout.
  const upstream = `${ROOT}../shared/upstream/terraform/crds.yaml`;
  const { spec = {}, status = {} } = existsSync(upstream)
    ? schemaOf(parse(readFileSync(upstream, "utf8"), (key, value) => (key === "description" ? undefined : value)))
    : {};
  expect(ours).toMatchObject(JSON.parse(JSON.stringify({ spec, status })));
});

import { ConfigMap, Secret } from "kubactor";
import { expect, test } from "vitest";
import { startCli } from "../../support/cli.ts";
import { conditionOf, createWorld } from "../../support/world.ts";
import { createProject, RESTING } from "./project.ts";

const PERIOD = "ansible.operator-sdk/reconcile-period";

test("a role creates dependents, repairs one after a restart, and finalizes", { timeout: 240_000 }, async () => {
  const { world, Site, start, leftovers } = await createProject();
  const first = start();
  const spec = { pageTitle: "{{ 6 * 7 }} Grüße", ansibleConnection: "nowhere" };
  const { metadata } = await world.create(Site, "web", { spec });
  await first.untilSays("The run ");
  const { status, metadata: guarded } = await world.until(Site, "web", RESTING);

  // One failed task was rescued. The playbook has replaced the whole status once, and taken `reason` for itself.
  expect(status).toMatchObject({
    phase: "Running",
    changed: 4,
    failures: 0,
    visited: true,
    page: "page",
    reason: "Mine",
  });
  expect(conditionOf({ status }, "Served")).toMatchObject({ status: "True", reason: "Published" });
  expect(conditionOf({ status }, "Running").ansibleResult).toMatchObject({
    ok: status.ok,
    completion: `${status.completion}+00:00`,
  });
  expect(guarded.finalizers).toEqual(["example.com/farewell"]);

  const ownerReferences = [{ apiVersion: Site.apiVersion, kind: "Site", name: "web", uid: metadata.uid }];
  const page = await world.get(ConfigMap, "page");
  expect(page.data).toEqual({ title: spec.pageTitle, address: `web.${world.namespace}`, connection: "local" });
  expect(page.metadata.ownerReferences).toEqual(ownerReferences);
  expect((await world.get(Secret, "login")).metadata.ownerReferences).toEqual(ownerReferences);
  expect(first.output.stderr).toContain("The password is [hidden]");
  expect(first.output.stderr).not.toContain("hunter2");
  expect(first.output.stderr).toContain("left out: ansible_connection");
  expect(leftovers()).toEqual([]);

  await first.kill("SIGKILL");
  expect(first.runs()).toBe(1);
  const second = start(["--log-level", "debug"]);
  await second.untilSays("Running.Waiting.Comparing → Running.Waiting.Watching");
  expect((await world.get(Site, "web")).metadata.resourceVersion).toBe(guarded.resourceVersion);

  await world.delete(ConfigMap, "page");
  await second.untilSays("The run ");
  const repaired = await world.until(Site, "web", { status: { ...RESTING.status, changed: 1, page: "page" } });
  expect(repaired.status.history.map(({ changed }: any) => changed)).toEqual([0, 4]);
  expect((await world.get(ConfigMap, "page")).data).toEqual(page.data);

  await world.delete(Site, "web");
  await world.untilGone(Site, "web");
  expect(second.logs().flatMap(({ result }) => result?.msg ?? [])).toEqual(["serve", "leave"]);
});

test("a playbook fails, recovers, and follows the period annotation", { timeout: 240_000 }, async () => {
  const { world, Chore, start } = await createProject();
  const operator = start();
  const period = (value: string) => world.patch(Chore, "one", { metadata: { annotations: { [PERIOD]: value } } });
  await world.create(Chore, "one", { spec: { problem: "The disk is full." } });
  const failure = await world.untilCondition(Chore, "one", "Failure");
  expect(failure).toMatchObject({ reason: "Failed", message: "The disk is full.", ansibleResult: { failures: 1 } });

  await world.patch(Chore, "one", { spec: { problem: null } });
  const { status } = await world.until(Chore, "one", RESTING);
  expect(status).toMatchObject({ phase: "Running", failures: 0 });
  expect(status.reason).toBeUndefined();
  await world.kubectl("wait", "--for=condition=Successful", `${Chore.crd.metadata.name}/one`);

  const runs = operator.runs();
  await period("0.5s");
  await expect.poll(() => operator.logs().some(({ event }) => event === "after.period")).toBe(true);
  await period("soon");
  await world.untilCondition(Chore, "one", "Failure", {
    message: expect.stringMatching(/^Unable to parse reconcile period annotation: "soon"/),
  });
  expect(operator.runs()).toBeGreaterThan(runs);
});

test("a syntax error shows in status, with its place", async () => {
  const { world, Typo, start } = await createProject();
  start();
  await world.create(Typo, "one");
  const { message, ansibleResult } = await world.untilCondition(Typo, "one", "Failure");
  expect(message).toMatch(/exit code 4[^]*ansible\.builtin\.debugg[^]*typo\.yml\S* line 3/);
  expect(ansibleResult).toBeUndefined();
});

test("kubactor dev runs the bundled example", { timeout: 240_000 }, async () => {
  const { folder } = await createWorld();
  const { XDG_CACHE_HOME = `${process.env.HOME}/.cache`, KUBEBUILDER_ASSETS } = process.env;
  const env = { XDG_CACHE_HOME, KUBEBUILDER_ASSETS, HOME: folder, LC_ALL: "C.UTF-8", ANSIBLE_GATHERING: "explicit" };
  const dev = startCli(["dev", "ansible"], env);
  await dev.untilSays("Applied greeting/hello.");
  await dev.untilSays("Creating → ");
  expect(dev.output.stderr).toMatch(/"changed":2,.*"The run succeeded."/);
  expect((await dev.kill("SIGINT")).code).toBe(0);
});

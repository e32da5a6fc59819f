import { ConfigMap, externalResource, RoleBinding, Secret } from "kubactor";
import { expect, test } from "vitest";
import { createClaimWorld, TFApplyClaim } from "../../support/claims.ts";
import { runCli } from "../../support/cli.ts";
import { deploy } from "../../support/deploy.ts";
import { createUser } from "../../support/user.ts";
import { createWorld } from "../../support/world.ts";

// Each built-in controller lives a whole life with only the rights that `manifests` gives it. Those of secretgen,
// Ansible, endpoints and Game do so beside their other tests.

const Website = externalResource("example.com/v1", "Website");

test("website, in two shards and with rights in one namespace alone; the role for commands lets a person send them", async () => {
  const world = await createWorld();
  const { objects, home, startPod } = await deploy(world, [
    "website",
    "--watch-namespace",
    world.namespace,
    "--shards",
    "2",
    "-l",
    "app",
  ]);
  expect(objects.map(({ kind }) => kind as string).sort()).toEqual(
    "ClusterRole CustomResourceDefinition Role Role RoleBinding RoleBinding Service ServiceAccount StatefulSet".split(
      " ",
    ),
  );
  const { rules } = objects.find(({ kind, metadata }) => kind === "Role" && metadata.namespace === world.namespace);
  expect(rules.map(({ resources, verbs }: any) => `${resources}: ${verbs}`)).toEqual([
    "configmaps: create,delete,get,list,patch,watch",
    "events: create,patch",
    "websites: get,list,watch",
    "websites/finalizers: update",
    "websites/status: update",
  ]);
  const pods = await Promise.all([0, 1].map((ordinal) => startPod(`website-operator-${ordinal}`)));
  await world.create(Website, "a", { metadata: { labels: { app: "a" } }, spec: { html: "one" } });
  await world.untilPhase(Website, "a", "Live");
  await world.delete(ConfigMap, "a");
  await world.until(ConfigMap, "a", { data: { "index.html": "one" } });

  const { token } = await createUser(world);
  await world.create(RoleBinding, "sender", {
    roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: `${home}:website-operator:send` },
    subjects: [{ kind: "ServiceAccount", name: "user" }],
  });
  const sent = await runCli(["send", "website/a", "Suspend"], { KUBECONFIG: world.kubeconfigFor(token) });
  expect([sent.stdout, sent.stderr]).toEqual([expect.stringContaining("accepted Suspend"), ""]);
  await expect.poll(world.events).toMatchObject([{ reason: "CommandAccepted" }]);
  await world.delete(Website, "a");
  await Promise.all(pods.map((pod) => pod.expectContent()));
});

test("terraform, with its job runner", async () => {
  const world = await createClaimWorld({ runner: "job" });
  const { startPod } = await deploy(world, ["terraform", "--flow", "plan-first", "--watch-namespace", world.namespace]);
  const pod = await startPod("terraform");
  world.git.push({ "main.tf": `variable "key" {}\n${world.thing("a")}` });
  await world.create(Secret, "values", { stringData: { key: "value" } });
  await world.claim({ variableSecrets: ["values"] });
  await world.reaches("Planned");
  await world.drive({ Approve: "Applied" });
  await world.edit({ destroy: true });
  await world.reaches("Destroyed");
  await world.delete(TFApplyClaim, "claim");
  await world.untilGone(TFApplyClaim, "claim");
  expect(world.journal()).toEqual(["make a", "unmake a"]);
  expect(new Set(world.node!.jobs.map(({ spec }) => spec.template.spec.containers[0].image))).toEqual(
    new Set(["example.com/operator:1"]),
  );
  await pod.expectContent();
}, 180_000);

test("an operator's flags reach the Pod as text, and a role of the user's own is bound", async () => {
  const flags = [
    "--group",
    "a.example.com",
    "--tag",
    "$(HOME) $$",
    "--tag",
    "b",
    "--loud",
    "--bind-role",
    "mine",
    "--name",
    "notes",
  ];
  const { stdout } = await runCli(["manifests", "test/fixtures/journal.ts", ...flags, "--image", "x", "-n", "ops"]);
  expect(stdout).toMatch(
    /- run\n.*journal.ts\n.*--group=a.example.com\n.*--loud=true\n.*--tag=\$\$\(HOME\) \$\$\$\$\n.*--tag=b\n/,
  );
  expect(stdout).toMatch(
    /kind: ClusterRoleBinding\nmetadata:\n  name: ops:notes:mine\n[^]*?kind: ClusterRole\n  name: mine\n/,
  );
});

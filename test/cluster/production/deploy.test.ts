import { writeFileSync } from "node:fs";
import { ClusterRoleBinding, ConfigMap, EndpointSlice, externalResource, RoleBinding, Secret, Service } from "kubactor";
import { expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { ClusterEndpoint } from "../../../machines/endpoints/resource.ts";
import { Game } from "../../../machines/game/resource.ts";
import { createClaimWorld, TFApplyClaim } from "../../support/terraform/claims.ts";
import { ROOT, runCli } from "../../support/cli.ts";
import { deploy } from "../../support/deploy.ts";
import { createUser } from "../../support/user.ts";
import { createWorld } from "../../support/world.ts";

// Each built-in controller lives a whole life with only the rights that `manifests` gives it. secretgen
// does so beside its other tests.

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
  expect(objects.map(({ kind }) => kind as string).sort()).toEqual([
    ...Array(4).fill("ClusterRole"),
    ..."CustomResourceDefinition PodDisruptionBudget Role Role RoleBinding RoleBinding Service ServiceAccount StatefulSet".split(
      " ",
    ),
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
  ]);
  const { rules } = objects.find(({ kind, metadata }) => kind === "Role" && metadata.namespace === world.namespace);
  expect(rules.map(({ resources, verbs }: any) => `${resources}: ${verbs}`)).toEqual([
    "configmaps: create,delete,get,list,patch,watch",
    "events: create,patch",
    "controllerrevisions: create,delete,get,patch",
    "websites: get,list,watch",
    "websites/finalizers: update",
    "websites/status: patch,update",
  ]);
  const pods = await Promise.all([0, 1].map((ordinal) => startPod(`website-operator-${ordinal}`)));
  await world.create(Website, "a", { metadata: { labels: { app: "a" } }, spec: { html: "one" } });
  await world.untilPhase(Website, "a", "Live");
  await world.delete(ConfigMap, "a");
  await world.until(ConfigMap, "a", { data: { "index.html": "one" } });

  const { token } = await createUser(world);
  const bind = (binding: typeof RoleBinding | typeof ClusterRoleBinding, role: string) =>
    world.create(binding, `${home}:${role}`, {
      roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: `${home}:website-operator:${role}` },
      subjects: [{ kind: "ServiceAccount", name: "user", namespace: world.namespace }],
    });
  const cli = (...args: string[]) => runCli(args, { KUBECONFIG: world.kubeconfigFor(token) });
  const user = `system:serviceaccount:${world.namespace}:user`;
  await bind(RoleBinding, "send:websites.example.com:Suspend");
  await bind(ClusterRoleBinding, "read-charts");
  const sent = await cli("send", "website/a", "Suspend");
  expect([sent.stdout, sent.stderr]).toEqual([expect.stringContaining("accepted Suspend"), ""]);
  await expect
    .poll(world.events)
    .toMatchObject([{ reason: "CommandAccepted", message: `The command Suspend from ${user} was accepted.` }]);
  const [refused, reset, described] = await Promise.all([
    cli("send", "website/a", "Resume"),
    cli("reset", "website/a"),
    cli("describe", "website/a"),
  ]);
  expect([refused.code, refused.stderr]).toEqual([
    1,
    expect.stringContaining(
      `Website ${world.namespace}/a was not changed. The caller lacks the verb Resume on websites/commands`,
    ),
  ]);
  expect(reset.stderr).toContain("lacks the verb update on websites/status, which is needed to change status.machine.");
  expect(described.stdout).toMatch(new RegExp(`Commands: +Resume\n.*\nSent by: +${user}\n[^]*Suspend from ${user}`));
  await bind(RoleBinding, "send");
  expect((await cli("send", "website/a", "Resume")).stdout).toContain("accepted Resume");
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

test("ansible, with a role of the project's own for what its playbooks do", { timeout: 240_000 }, async () => {
  const world = await createWorld();
  const project = `${ROOT}machines/ansible/examples/greeter`;
  const Greeting = externalResource("example.com/v1", "Greeting");
  await world.kubectl("apply", "-f", `${project}/config/crd/bases`);
  await world.established("greetings.example.com");
  await world.kubectl("create", "clusterrole", world.namespace, "--resource=configmaps", "--verb=*");
  const flags = ["--watches-file", `${project}/watches.yaml`, "--playbook-metrics-port", "0"];
  const { startPod } = await deploy(
    world,
    ["ansible", ...flags, "--watch-namespace", world.namespace, "--bind-role", world.namespace],
    { LC_ALL: "C.UTF-8" },
  );
  const pod = await startPod("ansible");
  await world.create(Greeting, "hello", { spec: { guestName: "Ada" } });
  await pod.untilSays("The run ");
  await world.untilPhase(Greeting, "hello", "Running");
  expect(JSON.stringify((await world.get(ConfigMap, "hello")).data)).toContain("Ada");
  await world.delete(Greeting, "hello");
  await world.untilGone(Greeting, "hello");
  await pod.expectContent();
});

test("the bundled Ansible project does not stand in for one that is missing", async () => {
  const { stderr, code } = await runCli(["manifests", "ansible", "--image", "x", "-n", "ops"]);
  expect([stderr, code]).toEqual([expect.stringContaining("watches.yaml"), 1]);
});

test("a module with Ansible handlers loads from a folder with no packages, as in the image", async () => {
  const { folder } = await createWorld();
  writeFileSync(
    `${folder}/index.ts`,
    'import { ansibleOperator } from "kubactor/ansible"; export default ansibleOperator({ handlers: [] });',
  );
  const watches = `${ROOT}machines/ansible/examples/greeter/watches.yaml`;
  const printed = await runCli(["manifests", folder, "--image", "x", "-n", "ops", "--watches-file", watches]);
  expect(printed, printed.stderr).toMatchObject({ code: 0, stdout: expect.stringContaining("greetings/status") });
});

test("manifests in an operand: cluster-scoped kinds get a ClusterRole, and roles a warning", async () => {
  const world = await createWorld();
  const kinds = {
    "admissionregistration.k8s.io/v1": ["MutatingWebhookConfiguration", "ValidatingAdmissionPolicy"],
    "apiextensions.k8s.io/v1": ["CustomResourceDefinition"],
    "apiregistration.k8s.io/v1": ["APIService"],
    "scheduling.k8s.io/v1": ["PriorityClass"],
    "storage.k8s.io/v1": ["CSIDriver", "StorageClass"],
    "rbac.authorization.k8s.io/v1": ["Role"],
  };
  const documents = Object.entries(kinds).flatMap(([apiVersion, names]) =>
    names.map((kind) => JSON.stringify({ apiVersion, kind, metadata: { name: "a" } })),
  );
  writeFileSync(`${world.folder}/all.yaml`, documents.join("\n---\n"));
  writeFileSync(
    `${world.folder}/index.ts`,
    `import { defineResource } from "kubactor";
    import { defineComposite, readManifests } from "kubactor/operands";
    import { z } from "zod";
    export default defineComposite({
      resource: defineResource({ group: "example.com", version: "v1", kind: "Stack", spec: z.object({}) }),
      operands: [{ name: "all", manifests: readManifests(new URL("all.yaml", import.meta.url)) }],
    });`,
  );
  const flags = ["--image", "x", "-n", "ops", "--watch-namespace", "a"];
  const { stdout, stderr } = await runCli(["manifests", world.folder, ...flags]);
  expect(stderr).toMatch(/^The controller creates roles or bindings.*escalate[^\n]*\n$/);
  const { rules } = parseAllDocuments(stdout)
    .map((document) => document.toJS())
    .find(({ kind }) => kind === "ClusterRole");
  const served = (await world.kubectl("api-resources", "--namespaced=false", "-o", "name")).split("\n");
  expect(rules).toHaveLength(7);
  for (const { resources, apiGroups } of rules) expect(served).toContain(`${resources}.${apiGroups}`);
});

test("endpoints, with hosts that are not probed", async () => {
  const world = await createWorld();
  const { startPod } = await deploy(world, ["endpoints", "--watch-namespace", world.namespace]);
  const pod = await startPod("endpoints");
  const ports = [{ port: 5432, targetPort: 5432 }];
  const slices = () => world.admin.list({ kind: EndpointSlice, namespace: world.namespace });
  await world.create(ClusterEndpoint, "db", {
    metadata: { finalizers: ["sealos.io/cluster-endpoints.finalizers"] },
    spec: { hosts: ["192.0.2.1", "2001:db8::1"], ports },
  });
  await world.untilPhase(ClusterEndpoint, "db", "Healthy");
  await expect.poll(slices).toHaveLength(2);
  await world.patch(ClusterEndpoint, "db", { spec: { hosts: ["192.0.2.2"] } });
  await expect.poll(slices).toMatchObject([{ endpoints: [{ addresses: ["192.0.2.2"] }] }]);
  await world.delete(Service, "db");
  await world.until(Service, "db", { spec: { ports } });
  await world.delete(ClusterEndpoint, "db");
  await world.untilGone(ClusterEndpoint, "db");
  await pod.expectContent();
});

test("game", async () => {
  const world = await createWorld();
  const { startPod } = await deploy(world, ["game", "--watch-namespace", world.namespace]);
  const pod = await startPod("game");
  await world.create(Game, "chess", { spec: {} });
  await world.untilPhase(Game, "chess", "Ready");
  await world.patch(Game, "chess", { spec: { configMapName: "chess" } });
  await world.untilGone(ConfigMap, "game-demo");
  await world.delete(ConfigMap, "chess");
  await world.until(ConfigMap, "chess", { data: { key1: "val1" } });
  await world.delete(Game, "chess");
  await world.untilGone(Game, "chess");
  await pod.expectContent();
});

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

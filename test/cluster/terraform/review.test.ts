import { ConfigMap, Secret } from "kubactor";
import { expect, test } from "vitest";
import { applied, type ClaimWorld, createClaimWorld, PLAN_FIRST } from "../../support/terraform/claims.ts";
import { runCli } from "../../support/cli.ts";
import { createUser } from "../../support/user.ts";

const reviewOf = async (world: ClaimWorld) => (await world.cli("describe", "tfc/claim", "--review")).stdout;

test("a secret value stays hidden after it has been rotated, and so does a copy of what the code marks", async () => {
  const world = await createClaimWorld();
  await world.create(Secret, "values", { stringData: { plain: "hunter2-plain", marked: "hunter2-marked" } });
  const code = `
    variable "plain" {}
    variable "marked" { sensitive = true }
    variable "committed" { sensitive = true }
    resource "terraform_data" "plain" { input = var.plain }
    resource "terraform_data" "marked" { input = { list = [var.marked, upper(var.marked), var.committed] } }
    resource "terraform_data" "kept" {
      input = var.plain
      lifecycle { ignore_changes = [input] }
    }
    output "kept" { value = terraform_data.kept.output }`;
  world.git.push({ "terraform.tfvars": 'committed = "hunter2-committed"' });
  const { operator } = await applied(world, code, { variableSecrets: ["values"] });

  await world.patch(Secret, "values", { stringData: { plain: "hunter3-plain", marked: "hunter3-marked" } });
  world.git.push({ "terraform.tfvars": 'committed = "hunter3-committed"' });
  const seen = [
    await world.drive({ Plan: "Planned" }),
    await reviewOf(world),
    await world.drive({ Approve: "Applied" }),
  ];
  expect(seen[1]).toContain('~ input  = "(sensitive value)" -> "(sensitive value)"');

  // The first value is still deployed, two rotations later.
  await world.delete(Secret, "values");
  await world.create(Secret, "values");
  world.git.push({ "main.tf": "", "terraform.tfvars": null });
  seen.push(await world.drive({ Plan: "Planned" }), await reviewOf(world));
  expect(seen[4]).toContain("terraform_data.kept will be destroyed");
  expect(JSON.stringify([seen, operator.output, await world.events()])).not.toMatch(/hunter/i);
});

test("a long plan can be read whole by one who may read nothing else, below a list that no secret can blank", async () => {
  const world = await createClaimWorld();
  const resource = (name: string, body: string) => `resource "terraform_data" "${name}" {\n${body}\n}\n`;
  await applied(world, resource("old", "") + resource("swapped", "triggers_replace = 1"));
  const words = { a: "destroy", b: "replace", c: "terraform_data", d: "-", key: "hunter2" };
  await world.create(Secret, "words", { stringData: words });
  world.git.push({
    "main.tf": [
      'variable "key" {}\n',
      resource("keyed", "for_each = toset([var.key])"),
      resource("many", 'count = 150\ninput = "number ${count.index}"'),
      resource("swapped", "triggers_replace = 2"),
    ].join(""),
  });
  await world.edit({ variableSecrets: ["words"] });
  const { plan, plans } = await world.untilStatus({ phase: "Planned", observedGeneration: 2 });

  const { token, grant } = await createUser(world);
  const read = () => runCli(["describe", "tfc/claim", "--review"], { KUBECONFIG: world.kubeconfigFor(token) });
  await grant("claim.tmax.io", "tfapplyclaims", ["get"]);
  await expect.poll(read).toMatchObject({ code: 1, stderr: expect.stringContaining("right to get ConfigMaps") });
  await grant("", "configmaps", ["get"]);
  await expect.poll(read).toMatchObject({ code: 0 });
  const text = await reviewOf(world);
  expect((await read()).stdout).toBe(text);
  expect(text.split("\n").slice(0, 5)).toEqual([
    "# Changes: 1 to destroy, 1 to replace, 151 to create.",
    "  - destroy terraform_data.old",
    "-/+ replace terraform_data.swapped",
    '  + create  terraform_data.keyed["(sensitive value)"]',
    "  + create  terraform_data.many[0]",
  ]);
  expect(new Set(text.match(/"number \d+"/g)).size).toBe(150);
  expect(text).not.toContain("hunter2");

  const gap = /\n\[… (\d+) bytes are left out here\..*`kubactor describe tfc\/claim -n \S+ --review`.*…\]\n/;
  const [head, missing, tail] = plans[0].log.split(gap);
  expect(Buffer.byteLength(head + tail) + Number(missing)).toBe(Buffer.byteLength(text.trimEnd()));

  await world.patch(ConfigMap, plan.review.configMap, { binaryData: { "review.gz": btoa("forged") } });
  expect(await read()).toMatchObject({ code: 1, stdout: "", stderr: expect.stringContaining("holds another text") });
});

test("a log or a message that is cut says how much is missing, and names the Secret that has it", async () => {
  const world = await createClaimWorld();
  world.git.push({ "main.tf": world.thing("a", { andRun: "seq 1 2000; exit 1" }) });
  world.spawn(...PLAN_FIRST);
  await world.claim();
  await world.reaches("Planned");
  const { apply, message } = await world.drive({ Approve: "Error" });
  const gap = /\[… \d+ bytes are left out here\. The Secret (\S+)\/(\S+) has them/;
  expect([apply, message]).toEqual([expect.stringMatching(gap), expect.stringMatching(gap)]);
  const [, namespace, name] = gap.exec(apply)!;
  const log = atob((await world.get(Secret, name!, namespace)).data.log);
  expect(log.match(/\(local-exec\): \d+$/gm)).toHaveLength(2000);
});

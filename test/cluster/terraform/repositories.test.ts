import { randomBytes } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Secret } from "kubactor";
import { expect, test } from "vitest";
import { applied, createClaimWorld, PLAN_FIRST, TFApplyClaim } from "../../support/terraform/claims.ts";
import { startGitServer } from "../../support/terraform/git-server.ts";
import { startSshServer } from "../../support/terraform/ssh-server.ts";
import { fetchProgram, mirrorProviders, REQUIRED_PROVIDERS } from "../../support/terraform/tools.ts";

test("envs/prod with a local module, a var file and a tag goes from Awaiting to Destroyed, and gives its outputs", async () => {
  const world = await createClaimWorld();
  const commit = world.git.push({
    "modules/network/main.tf": `variable "name" {}\n${world.thing("net")}\noutput "name" { value = "net-\${var.name}" }`,
    "envs/prod/main.tf": `
      variable "module" {}
      variable "name" {}
      variable "zones" { type = list(string) }
      variable "owners" { type = map(string) }
      variable "text" {}
      module "network" {
        source = "../../modules/\${var.module}"
        name   = var.name
      }
      output "network" { value = module.network.name }
      output "facts" { value = { workspace = terraform.workspace, zones = length(var.zones), none = null } }
      output "serial" { value = 12345678901234567890 }
      output "unmarked" { value = "in \${var.zones[0]}" }
      output "large" { value = format("%040000d", 1) }
      output "marked" {
        value     = [var.owners["db"], var.text]
        sensitive = true
      }`,
    "envs/prod/terraform.tfvars": 'name = "default"\nzones = []',
    "vars/prod.tfvars": 'name = "prod"\nmodule = "network"',
  });
  world.git.git("tag", "--annotate", "--message", "Release", "v1.0");
  world.git.push({ "envs/prod/main.tf": "not what was tagged" });
  const stringData = { zones: '["hunter2-a", "hunter2-b"]', owners: '{ db = "hunter3" }', text: '["a string"]' };
  await world.create(Secret, "values", { stringData });
  const operator = world.spawn();
  await world.claim({
    branch: "v1.0",
    path: "./envs/prod/",
    varFiles: ["../../vars/prod.tfvars"],
    workspace: "prod",
    variableSecrets: ["values"],
    outputsSecret: "outputs",
  });
  await world.reaches("Awaiting");
  await world.drive({ Approve: "Approved", Plan: "Planned", Apply: "Applied" });
  await world.untilCondition(TFApplyClaim, "claim", "Ready");

  const status = await world.untilStatus({ branch: "v1.0", commit });
  expect(status.outputs).toEqual({
    network: "net-prod",
    facts: { workspace: "prod", zones: 2, none: null },
    serial: "12345678901234567890",
    unmarked: "(sensitive value)",
    large: expect.stringMatching(/400\d\d bytes are left out.*outputsSecret/),
  });
  const all = {
    network: "net-prod",
    facts: '{"none":null,"workspace":"prod","zones":2}',
    serial: "12345678901234567890",
    unmarked: "in hunter2-a",
    large: "1".padStart(40_000, "0"),
    marked: JSON.stringify(["hunter3", '["a string"]']),
  };
  expect(await world.values("outputs")).toEqual(all);
  expect(JSON.stringify([status, operator.output, await world.events()])).not.toMatch(/hunter[23]/);
  const { key, namespace } = world.stateStore();
  expect(await world.get(Secret, `tfstate-prod-${key}`, namespace)).toBeDefined();
  await world.delete(Secret, "outputs");
  await expect.poll(() => world.values("outputs")).toEqual(all);

  await world.edit({ destroy: true });
  expect((await world.reaches("Destroyed")).outputs).toBeUndefined();
  expect([await world.values("outputs"), world.journal()]).toEqual([undefined, ["make net", "unmake net"]]);
  await world.delete(TFApplyClaim, "claim");
  await world.untilGone(TFApplyClaim, "claim");
  expect(await world.admin.list({ kind: Secret, namespace })).toEqual([]);
});

test("code that has moved, a committed state and a link out of the checkout are refused, each with its remedy", async () => {
  const world = await createClaimWorld();
  await world.create(Secret, "theirs", { stringData: { key: "hunter2" } });
  await applied(world, `${world.thing("a")}\noutput "key" { value = "hunter3" }`, { outputsSecret: "theirs" });
  await world.untilCondition(TFApplyClaim, "claim", "Ready", {
    message: expect.stringContaining("theirs exists and is not ours"),
  });
  expect(await world.values("theirs")).toEqual({ key: "hunter2" });

  world.git.push({ "main.tf": null, "infra/main.tf": world.thing("a"), "modules/m/main.tf.json": "{}" });
  await world.fails(
    "Plan",
    "The root of the repository has no .tf file. Set spec.path to a folder that has code: infra, modules/m.",
  );

  const state = JSON.stringify({ version: 4, resources: [{ mode: "managed", instances: [{}] }] });
  writeFileSync(join(world.folder, "outside.tfvars"), "");
  symlinkSync(world.folder, join(world.folder, "repository/out"));
  world.git.push({
    "committed/main.tf": "",
    "committed/terraform.tfstate": state,
    "named/main.tf": 'terraform {\n backend "local" { path = "../named.tfstate" }\n}',
    "named.tfstate": state,
  });
  const cases: [object, RegExp][] = [
    [{ path: "modules" }, /^The folder modules has no \.tf file\. Set spec\.path/],
    [{ path: "absent" }, /^spec\.path \(absent\) is not a folder.*committed, infra/],
    [{ path: "out" }, /^spec\.path \(out\) leads out of the repository/],
    [{ path: "infra", varFiles: ["../out/outside.tfvars"] }, /of spec\.varFiles leads out of the repository/],
    [{ path: "infra", varFiles: ["prod.tfvars"] }, /no file infra\/prod\.tfvars, which spec\.varFiles names/],
    [{ path: "infra", backendConfig: { namespace: "other" } }, /declares no remote backend/],
    [{ path: "committed" }, /state file committed\/terraform\.tfstate.*Remove it.*status\.state/],
    [{ path: "named" }, /state file named\.tfstate/],
  ];
  for (const [index, [spec]] of cases.entries()) await world.claim(spec, `bad-${index}`);
  for (const [index, [, words]] of cases.entries()) {
    await world.untilStatus({ phase: "Error", message: expect.stringMatching(words) }, `bad-${index}`);
  }

  await world.edit({ path: "infra" });
  await world.untilStatus({ phase: "Planned", plan: { resource: { added: 0, deleted: 0 } } });
});

test("a commit is fetched over SSH with its submodule, from a host that the Secret knows", async () => {
  const world = await createClaimWorld();
  const ssh = await startSshServer(world.folder);
  mkdirSync(join(world.folder, "shared"));
  const shared = await startGitServer(join(world.folder, "shared"));
  const pinned = shared.push({ "main.tf": world.thing("shared", { andRun: "ls -R $HOME" }) });
  shared.push({ "main.tf": "not what was pinned" });
  mkdirSync(join(world.folder, "repository/vendor"));
  world.git.git("update-index", "--add", "--cacheinfo", `160000,${pinned},vendor`);
  const commit = world.git.push({
    ".gitmodules": '[submodule "vendor"]\npath = vendor\nurl = ../shared/repository\n',
    "main.tf": 'module "shared" { source = "./vendor" }',
  });
  world.git.push({ ".gitmodules": `[submodule "vendor"]\npath = vendor\nurl = ${world.folder}/shared/repository\n` });

  // A key that has been pasted from Windows.
  const key = ssh.privateKey.trim().replaceAll("\n", "\r\n");
  await world.create(Secret, "git", { stringData: { "ssh-privatekey": key, known_hosts: ssh.otherKnownHosts } });
  const operator = world.spawn(...PLAN_FIRST);
  const url = `${ssh.origin}${world.folder}/repository`;
  await world.claim({ type: "private", secret: "git", url, branch: commit.slice(0, 8) });
  await world.untilStatus({ phase: "Error", message: expect.stringContaining("Host key verification failed") });
  await world.patch(Secret, "git", { stringData: { known_hosts: ssh.knownHosts } });
  const status = await world.drive({ Plan: "Planned", Approve: "Applied" });
  expect([status.commit, world.journal()]).toEqual([commit, ["make shared"]]);
  expect(status.apply).toContain("kubeconfig");
  expect(JSON.stringify([status, operator.output])).not.toMatch(/ssh-privatekey|PRIVATE KEY/);

  await world.edit({ branch: "main" });
  await world.untilStatus({ phase: "Error", message: expect.stringMatching(/A submodule[^]*'file' not allowed/) });
  await world.edit({ branch: commit, submodules: false });
  await world.untilStatus({ phase: "Planned", plan: { commit, resource: { deleted: 1 } } });
});

test.for(["OpenTofu", "Terraform"])(
  "with real providers on %s, an apply has the paths and the zip of its plan",
  { timeout: 300_000 },
  async (program) => {
    const env: NodeJS.ProcessEnv = {};
    const world = await createClaimWorld({ env, flags: ["--pass-env", "TF_CLI_CONFIG_FILE"] });
    env.TF_CLI_CONFIG_FILE = await mirrorProviders(world.folder);
    const isTofu = program === "OpenTofu";
    const binary = isTofu ? "tofu" : await fetchProgram("terraform", "terraform=1.15");
    const [source, copy] = [join(world.folder, "source"), join(world.folder, "copy.zip")];
    const size = isTofu ? 17 * 2 ** 20 : 1000;
    writeFileSync(source, randomBytes(size));
    world.git.push({
      "app/note/main.tf": `${REQUIRED_PROVIDERS}resource "local_file" "where" {
        filename = "${world.folder}/where"
        content  = abspath(path.module)
      }`,
      "app/main.tf": `${REQUIRED_PROVIDERS}
        variable "module" {
          type = string
          ${isTofu ? "" : "const = true"}
        }
        module "note" { source = "./\${var.module}" }
        data "archive_file" "code" {
          type        = "zip"
          source_file = "${source}"
          output_path = "\${path.module}/../build/code.zip"
        }
        resource "terraform_data" "upload" {
          provisioner "local-exec" { command = "cp \${data.archive_file.code.output_path} ${copy}" }
        }
        output "size" { value = data.archive_file.code.output_size }`,
    });
    world.spawn(...PLAN_FIRST, "--binary", binary);
    await world.claim({ path: "app", workspace: "prod", variables: { module: "note" } });
    await world.untilStatus({ phase: "Planned", version: expect.stringContaining(program) });
    const { outputs } = await world.drive({ Approve: "Applied" });
    expect(outputs.size).toBeGreaterThan(size);
    expect(readFileSync(copy).length).toBe(outputs.size);
    expect(readFileSync(join(world.folder, "where"), "utf8")).toMatch(/^\/.*\/app\/note$/);

    if (isTofu) {
      writeFileSync(source, randomBytes(33 * 2 ** 20));
      await world.fails("Plan", /take over 32 MiB, of which build\/code\.zip takes/);
      writeFileSync(source, "");
    }
    await world.edit({ destroy: true });
    await world.untilStatus({ phase: "Destroyed", resource: { deleted: 2 } });
    expect(existsSync(join(world.folder, "where"))).toBe(false);
  },
);

test("a Job applies a plan that is larger than a Secret, and that holds an absolute path", async () => {
  const world = await createClaimWorld({ runner: "job" });
  const noise = randomBytes(1_200_000).toString("base64");
  const code = `# ${noise}\nresource "terraform_data" "a" { input = abspath(path.module) }`;
  world.git.push({ "main.tf": code });
  world.spawn(...PLAN_FIRST);
  await world.claim();
  await world.reaches("Planned");
  const { names, namespace } = world.stateStore();
  expect(await world.get(Secret, `${names.plan}-1`, namespace)).toBeDefined();
  await world.drive({ Approve: "Applied" });
  expect([await world.owned(), await world.get(Secret, `${names.plan}-0`, namespace)]).toEqual([["a"], undefined]);
});

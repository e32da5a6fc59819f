import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { externalResource, Job, Pod, Secret } from "kubactor";
import { expect, test } from "vitest";
import { applied, createClaimWorld, PLAN_FIRST, TFApplyClaim } from "../../support/terraform/claims.ts";
import { runCli } from "../../support/cli.ts";
import { gate } from "../../support/world.ts";

test("a spec that cannot be used ends in Error before anything runs, naming the field", async () => {
  const world = await createClaimWorld({ runner: "job" });
  const [clone, checkout] = ["Failed to Clone Git Repository", "Failed to Checkout Git Branch"];
  const init = "Failed to Initialize Terraform";
  const cases: [object, string, string][] = [
    [{ url: "file:///etc" }, clone, "spec.url must be an http"],
    [{ url: "ext::sh -c true" }, clone, "spec.url must be an http"],
    [{ url: "--upload-pack=true" }, clone, "spec.url must be an http"],
    [{ url: "git@127.0.0.1:repository" }, clone, "is an SSH URL, which needs a key"],
    [{ url: "ssh://-oProxyCommand=true/repository" }, clone, "spec.url must be an http"],
    [{ url: "git@127.0.0.1:-repository" }, clone, "spec.url must be an http"],
    [{ url: "ssh://git:hunter2@127.0.0.1/repository" }, clone, "spec.url must be an http"],
    [{ path: "envs/../.." }, init, "spec.path must be a relative path that stays inside"],
    [{ path: "/envs" }, init, "spec.path must be a relative path"],
    [{ path: ".git" }, init, "spec.path must be a relative path"],
    [{ path: "envs", varFiles: ["../../prod.tfvars"] }, init, "An entry of spec.varFiles must be"],
    [{ backendConfigFiles: ["/prod.hcl"] }, init, "An entry of spec.backendConfigFiles must be"],
    [{ backendConfigSecrets: ["absent"] }, init, "absent of spec.backendConfigSecrets does not exist"],
    [{ workspace: "-help" }, init, "spec.workspace"],
    [{ outputsSecret: "other/outputs" }, "Invalid Variables", "spec.outputsSecret"],
    [{ url: world.git.url.replace("//", "//user:hunter2@") }, clone, "must have no user, password or query"],
    [{ branch: "--orphan" }, checkout, "spec.branch"],
    [{ branch: "main:refs/heads/x" }, checkout, "spec.branch"],
    [{ variable: "a=1, hunter2" }, "Invalid Variables", "Entry 2 of spec.variable"],
    [{ variables: { "-state": "x" } }, "Invalid Variables", "spec.variables"],
    [{ variableSecrets: ["../other"] }, "Invalid Variables", "spec.variableSecrets"],
    [{ version: "12" }, "Failed to Download Terraform", 'no image for spec.version "12". It has: 1.11'],
  ];
  world.spawn(...PLAN_FIRST);
  for (const [index, [spec]] of cases.entries()) await world.claim(spec, `bad-${index}`);
  for (const [index, [, reason, message]] of cases.entries()) {
    const status = await world.untilStatus(
      { phase: "Error", reason, message: expect.stringContaining(message) },
      `bad-${index}`,
    );
    expect(JSON.stringify(status)).not.toContain("hunter2");
  }
  expect([world.git.state.requests, world.node?.jobs]).toEqual([[], []]);
});

test("each list and map of a claim is accepted at its limit, and refused at ten times that", async () => {
  const world = await createClaimWorld();
  const names = (count: number) => Array.from({ length: count }, (_, index) => `n${index}`);
  world.git.push({
    "main.tf": names(16)
      .map((name) => `variable "${name}" {}`)
      .join("\n"),
  });
  for (const field of ["varFiles", "variableSecrets", "backendConfigFiles", "backendConfigSecrets"]) {
    await world.claim({ [field]: names(32) }, `full-${field.toLowerCase()}`);
    await expect(world.claim({ [field]: names(320) }, "over")).rejects.toThrow("at most 32 items");
  }
  // Each entry takes about 16 of the 256 KiB.
  const values = (count: number) => Object.fromEntries(names(count).map((name) => [name, "v".repeat(16_000)]));
  world.spawn(...PLAN_FIRST);
  await world.claim({ variables: values(16) }, "full");
  await world.untilStatus({ phase: "Planned" }, "full");
  for (const field of ["variables", "backendConfig"]) {
    const name = field.toLowerCase();
    await world.claim({ [field]: values(17) }, name);
    await world.untilStatus({ phase: "Error", message: expect.stringContaining("more than 256 KiB") }, name);
    // At ten times the limit, the claim is too large for the API server itself.
    await expect(world.claim({ [field]: values(160) }, "over")).rejects.toThrow(/too large|larger than max/);
  }
});

test("a wrong URL, branch or HCL ends in Error with the tool's own words, and can be retried", async () => {
  const world = await createClaimWorld();
  world.git.push({ "main.tf": "resource {" });
  world.spawn();
  const failing = async (action: string, reason: string, words: string) => {
    await world.act(action);
    await world.untilStatus({ phase: "Error", reason, message: expect.stringContaining(words) });
  };
  await world.claim({ url: `${world.git.url}-absent` });
  await world.reaches("Awaiting");
  await failing("Approve", "Failed to Clone Git Repository", "not found");
  await failing("Plan", "Failed to Pull Git Repository", "not found");
  await world.edit({ url: world.git.url, branch: "absent" });
  await world.reaches("Awaiting");
  await failing("Approve", "Failed to Checkout Git Branch", "couldn't find remote ref");
  world.git.git("checkout", "--quiet", "-b", "absent");
  await failing("Approve", "Failed to Initialize Terraform", "main.tf line 1");
  world.git.push({ "main.tf": 'output "o" { value = var.undeclared }' });
  await failing("Plan", "Failed to Plan Terraform", "Reference to undeclared input variable (main.tf line 1)");

  world.git.push({ "main.tf": world.thing("a") });
  const status = await world.drive({ Plan: "Planned" });
  expect([status.reason, status.message, status.plans.length]).toEqual([undefined, undefined, 3]);
});

test("a private repository over TLS: the certificate is checked, and the token shows nowhere", async () => {
  const token = "tok:en/with@odd%signs-hunter2";
  const world = await createClaimWorld({ git: { tls: true, token } });
  world.git.push({ "main.tf": world.thing("a", { andRun: `cat .git/config .git/FETCH_HEAD; ls ..; env` }) });
  const untrusting = world.spawn(...PLAN_FIRST);
  await world.claim({ type: "private", secret: "git" });
  await world.untilStatus({ phase: "Error", reason: "Credential secret doesn't exist" });
  await world.create(Secret, "git", { stringData: { other: "key" } });
  await world.untilStatus({ phase: "Error", reason: "Invalid Secret (token)" });
  await world.patch(Secret, "git", { stringData: { token: "wrong-hunter2" } });
  await world.untilStatus({ reason: "Failed to Clone Git Repository", message: expect.stringMatching(/certificate/i) });
  expect(world.git.state.requests).toEqual([]);
  await untrusting.kill("SIGKILL");

  const operator = world.spawn(...PLAN_FIRST, "--git-ca-file", world.git.caFile);
  await world.act("Plan");
  await world.untilStatus({
    reason: "Failed to Clone Git Repository",
    message: expect.stringContaining("Authentication failed"),
  });
  await world.patch(Secret, "git", { stringData: { token: `${token}\n` } });
  const held = gate();
  const asked = world.git.state.requests.length;
  world.git.state.hold = held.passed;
  await world.act("Plan");
  await expect.poll(() => world.git.state.requests.length).toBeGreaterThan(asked);
  const processes = execFileSync("ps", ["-axww", "-o", "args="], { encoding: "utf8" })
    .split("\n")
    .filter((line) => line.includes(world.git.url.slice(8)));
  held.open();
  await world.reaches("Planned");
  const status = await world.drive({ Approve: "Applied" });

  expect(processes).not.toEqual([]);
  expect(status.apply).toContain("repositoryformatversion");
  expect(
    JSON.stringify([processes, status, operator.output, await world.events(), world.git.state.requests]),
  ).not.toMatch(/hunter2|\(sensitive value\)|credentials/);
});

test("variables stay text, those from Secrets show in no log, and the operator's environment stays its own", async () => {
  const world = await createClaimWorld({
    env: { OPERATOR_ONLY: "private", HANDED_ON: "passed" },
    flags: ["--pass-env", "HANDED_ON"],
  });
  const [out, pwned] = [`${world.folder}/out`, `${world.folder}/pwned`];
  const secret = 'hunter2 "quoted"\nsecond-line-hunter3';
  await world.create(Secret, "cloud", {
    stringData: { password: secret, account: '{"key": "hunter4-in-json"}', short: "7" },
  });
  const code = `
    variable "spaced" {}
    variable "commas" {}
    variable "password" {}
    variable "account" {}
    resource "terraform_data" "json" { input = var.account }
    resource "terraform_data" "a" {
      input = [var.password, join("", [for i in range(1000) : "a long line of filler text\\n"])]
      provisioner "local-exec" {
        command     = "printf '%s|%s|%s|%s|%s' \\"$A\\" \\"$B\\" \\"$C\\" \\"$OPERATOR_ONLY$KUBECONFIG\\" \\"$HANDED_ON\\" | tee ${out}"
        environment = { A = var.spaced, B = var.commas, C = var.password }
      }
    }`;
  world.git.push({ "terraform.tfvars": 'spaced = "the repository\'s"' });
  const spaced = `a b=c; $(touch ${pwned}) '`;
  const { status, operator } = await applied(world, code, {
    variable: ` spaced=${spaced} , `,
    variables: { commas: "x, y" },
    variableSecrets: ["cloud"],
  });

  expect(readFileSync(out, "utf8")).toBe(`${spaced}|x, y|${secret}||passed`);
  expect(status.commit).toMatch(/^[0-9a-f]{40}$/);
  expect(existsSync(pwned)).toBe(false);
  expect(JSON.stringify([status, operator.output, await world.events()])).not.toMatch(/hunter[234]/);
  expect(status.plans[0].log).toMatch(/\(sensitive value\)[^]*bytes are left out here[^]*2 to add/);
  expect(Buffer.byteLength(status.plans[0].log)).toBeLessThanOrEqual(16 * 1024);
});

test("a runner with no Terraform says so, and a claim that is only waiting costs no writes", async () => {
  const world = await createClaimWorld();
  world.spawn(...PLAN_FIRST, "--binary", "no-such-program");
  await world.claim({ type: "private", secret: "absent" }, "waiting");
  await world.reaches("Error", "waiting");
  const { resourceVersion } = (await world.get(TFApplyClaim, "waiting")).metadata;
  await world.claim();
  await world.untilStatus({
    phase: "Error",
    reason: "Failed to Download Terraform",
    message: expect.stringContaining("cannot run no-such-program"),
  });

  await world.claim({ type: "private", secret: "late" }, "late");
  await world.reaches("Error", "late");
  await world.create(Secret, "late", { stringData: { token: "t0ken" } });
  await world.untilStatus({ reason: "Failed to Download Terraform" }, "late");
  expect((await world.get(TFApplyClaim, "waiting")).metadata.resourceVersion).toBe(resourceVersion);
});

test("a claim whose credentials are corrected goes back to Awaiting, and says so", async () => {
  const world = await createClaimWorld();
  world.spawn();
  await world.claim({ type: "private", secret: "git" });
  await world.reaches("Error");
  expect(await world.act("Approve")).toMatchObject({ reason: expect.stringContaining("must be corrected first") });
  await world.create(Secret, "git", { stringData: { token: "t0ken" } });
  await world.untilStatus({ phase: "Awaiting", prephase: "Error", reason: "Changed to correct spec" });
});

test("a Job that never starts ends in Error, and one that is left behind is ended", async () => {
  const world = await createClaimWorld({
    flags: [...PLAN_FIRST, "--runner", "job", "--runner-image", "1.11=example.com/absent"],
  });
  const jobs = async () => (await world.admin.list({ kind: Job, namespace: world.stateStore().namespace })) as any[];
  world.spawn();
  await world.claim();
  await expect.poll(jobs).toHaveLength(1);
  const [{ metadata, spec }] = await jobs();
  const { runId } = (await world.reaches("Planning")).machine.tasks["Open.Planning/plan"];
  expect([metadata.name, spec.template.spec.serviceAccountName, spec.template.spec.containers[0].image]).toEqual([
    `plan-${runId}`,
    "runner",
    "example.com/absent",
  ]);

  const conditions = ["FailureTarget", "Failed"].map((type) => ({ type, status: "True", reason: "DeadlineExceeded" }));
  const body = { status: { startTime: new Date().toISOString(), conditions } };
  await world.admin.request(Job, metadata, { method: "PATCH", patch: "merge", subresource: "status", body });
  await world.untilStatus({ phase: "Error", message: expect.stringMatching(/could not be started.*DeadlineExceeded/) });

  await world.drive({ Plan: "Planning" });
  await expect.poll(jobs).toHaveLength(2);
  await world.drive({ Reject: "Rejected" });
  await expect.poll(async () => (await jobs()).filter((job) => job.spec.activeDeadlineSeconds === 1)).toHaveLength(1);
});

test("a Job's Pod has requests and pull secrets, and the claim tells what keeps it from starting", async () => {
  const world = await createClaimWorld();
  const { namespace } = world.stateStore();
  const registry = { type: "kubernetes.io/dockerconfigjson", stringData: { ".dockerconfigjson": '{"auths": {}}' } };
  await world.create(Secret, "registry", registry);
  const pods = ["--runner=job", "--runner-image=1.11=example.com/absent", "--runner-limit=memory=256Mi"];
  world.spawn(
    ...PLAN_FIRST,
    ...pods,
    `--runner-pull-secret=${world.namespace}/registry`,
    "--runner-pull-secret=present",
  );
  await world.claim();
  const jobs = async () => (await world.admin.list({ kind: Job, namespace })) as any[];
  await expect.poll(jobs).toHaveLength(1);
  const [{ metadata, spec }] = await jobs();
  const shows = (name: string, words: string) =>
    world.untilCondition(TFApplyClaim, name, "Reconciling", { message: expect.stringContaining(words) });

  const pod = await world.create(Pod, metadata.name, spec.template, namespace);
  const copy = `pull-${world.namespace}.registry`;
  expect(pod.status.qosClass).toBe("Burstable");
  expect(pod.spec.containers[0].resources.requests).toEqual({ cpu: "250m", memory: "256Mi" });
  expect(pod.spec.imagePullSecrets).toEqual([{ name: copy }, { name: "present" }]);
  expect((await world.get(Secret, copy, namespace)).type).toBe(registry.type);
  const waiting = { reason: "ImagePullBackOff", message: 'Back-off pulling image "example.com/absent"' };
  const container = { name: "step", image: "", imageID: "", ready: false, restartCount: 0, state: { waiting } };
  const body = { status: { containerStatuses: [container] } };
  await world.admin.request(Pod, pod.metadata, { method: "PATCH", patch: "merge", subresource: "status", body });
  await shows("claim", `cannot start. ImagePullBackOff: ${waiting.message}`);
  expect((await world.reaches("Planning")).phase).toBe("Planning");

  // A Pod that is refused leaves only an Event of its Job.
  await world.claim({}, "other");
  await expect.poll(jobs).toHaveLength(2);
  const { name, uid } = (await jobs()).find((job) => job.metadata.uid !== metadata.uid).metadata;
  const refusal = { type: "Warning", reason: "FailedCreate", message: "exceeded quota" };
  const involvedObject = { kind: "Job", name, namespace, uid };
  await world.create(externalResource("v1", "Event"), "refused", { ...refusal, involvedObject }, namespace);
  await shows("other", "FailedCreate: exceeded quota");
});

test("run must be told its runner, and explains the choice", async () => {
  const world = await createClaimWorld();
  const { code, stderr } = await runCli(["run", "terraform"], { KUBECONFIG: world.cluster.kubeconfig });
  expect([code, stderr]).toEqual([1, expect.stringMatching(/--runner is required.*--runner job.*--runner local/)]);
});

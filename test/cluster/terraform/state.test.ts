import { gunzipSync, gzipSync } from "node:zlib";
import { Secret } from "kubactor";
import { expect, test } from "vitest";
import { applied, createClaimWorld, PLAN_FIRST, TFApplyClaim } from "../../support/terraform/claims.ts";

test("a claim keeps its state namespace under another prefix, and one that does not remember it is not planned", async () => {
  const world = await createClaimWorld();
  const { operator, status } = await applied(world, world.thing("a"));
  const { namespace } = world.stateStore();
  expect(status.stateNamespace).toBe(namespace);
  await operator.kill("SIGKILL");
  world.spawn(...PLAN_FIRST, "--state-namespace-prefix", "other-");
  expect((await world.drive({ Plan: "Planned" })).plan.resource.added).toBe(0);

  await world.patchStatus(TFApplyClaim, "claim", { stateNamespace: null, machine: null });
  await world.untilStatus({
    phase: "Error",
    message: expect.stringContaining(`state is in the namespace ${namespace}`),
  });
  await world.patchStatus(TFApplyClaim, "claim", { stateNamespace: namespace });
  expect((await world.drive({ Plan: "Planned" })).plan.resource.added).toBe(0);

  await world.edit({ workspace: "other" });
  await world.untilStatus({ phase: "Error", message: expect.stringContaining("now uses another workspace") });
});

test("a state that has been lost is neither planned nor destroyed as if it had been empty", async () => {
  const world = await createClaimWorld();
  await applied(world, world.thing("a"));
  const { names, namespace } = world.stateStore();
  await world.delete(Secret, names.state, namespace);
  await world.edit({ destroy: true });
  await world.untilStatus({ phase: "Error", message: expect.stringContaining("operator's backend is empty") });
  await world.delete(Secret, names.applied, namespace);
  await world.fails("Plan", "may own infrastructure, but its state is empty");
  await world.cli("reset", "tfc/claim");
  await world.untilStatus({ phase: "Planned", plan: { resource: { added: 1 } } });
});

test("a backend gets variables and the claim's settings, and a change of it is refused until the state has moved", async () => {
  const world = await createClaimWorld();
  const code = `
    variable "suffix" { default = "wrong" }
    terraform {
      backend "kubernetes" { secret_suffix = var.suffix }
    }
    ${world.thing("a")}`;
  world.git.push({ "prod.tfbackend": `namespace = "${world.namespace}"` });
  await world.create(Secret, "backend", { stringData: { config_path: world.cluster.kubeconfig } });
  await applied(world, code, {
    variables: { suffix: "first" },
    backendConfigFiles: ["prod.tfbackend"],
    backendConfigSecrets: ["backend"],
  });
  const states = (await world.admin.list({ kind: Secret, namespace: world.namespace })).map(
    ({ metadata }) => metadata.name,
  );
  expect(states).toEqual(["backend", "tfstate-default-first"]);

  const stateOf = async (suffix: string) => {
    const { tfstate } = (await world.get(Secret, `tfstate-default-${suffix}`)).data;
    return JSON.parse(gunzipSync(Buffer.from(tfstate, "base64")).toString());
  };
  const putState = (suffix: string, state: object) =>
    world.patch(Secret, `tfstate-default-${suffix}`, {
      data: { tfstate: gzipSync(JSON.stringify(state)).toString("base64") },
    });
  const refusal = /resources are in a state that was in .*kubernetes backend.* is empty\. Undo the change/;
  await world.edit({ backendConfig: { secret_suffix: "second" } });
  await world.untilStatus({ phase: "Error", message: expect.stringMatching(refusal) });
  // An apply that was killed leaves no note of its state.
  const { metadata } = await world.secret("applied");
  await world.admin.request(Secret, metadata, { method: "PATCH", patch: "merge", body: { data: { state: null } } });
  await world.fails("Plan", refusal);

  const foreign = {
    version: 4,
    lineage: "foreign",
    serial: 1,
    resources: [{ ...(await stateOf("first")).resources[0], name: "b" }],
  };
  await putState("second", foreign);
  await world.fails("Plan", "belongs to something else");

  // A migration may give the state a new lineage.
  await putState("second", { ...(await stateOf("first")), lineage: "new" });
  expect((await world.drive({ Plan: "Planned" })).plan.resource.added).toBe(0);
});

test("a plan and a state that are encrypted with a variable can be applied and read", async () => {
  const world = await createClaimWorld();
  await world.create(Secret, "values", { stringData: { passphrase: "hunter2-hunter2-hunter2" } });
  const code = `
    variable "passphrase" {}
    terraform {
      encryption {
        key_provider "pbkdf2" "key" {
          passphrase = var.passphrase
          iterations = 200000
        }
        method "aes_gcm" "method" { keys = key_provider.pbkdf2.key }
        state { method = method.aes_gcm.method }
        plan { method = method.aes_gcm.method }
      }
    }
    output "greeting" { value = "Hello" }`;
  const { status } = await applied(world, code, { variableSecrets: ["values"] });
  expect(status.outputs).toEqual({ greeting: "Hello" });
});

import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { externalResource, Secret } from "kubactor";
import { expect, inject, test } from "vitest";
import { createClaimWorld, TFApplyClaim } from "../../support/terraform/claims.ts";
import { ROOT } from "../../support/cli.ts";
import { fetchProgram } from "../../support/terraform/tools.ts";

/** A saved plan can be applied only by the very version that made it. */
async function tofuOfThePlan() {
  const present = execFileSync("tofu", ["version"], { env: { PATH: inject("path") }, encoding: "utf8" });
  return present.includes("v1.11.5\n") ? "tofu" : fetchProgram("tofu", "opentofu=1.11.5");
}

test.for(["0.1", "0.2"])("claims that release %s left are applied, planned again and destroyed", async (release) => {
  // All that the release left in a cluster for one claim that it had planned, and for one that it had applied.
  const { code, objects } = JSON.parse(
    readFileSync(`${ROOT}compatibility/checkpoints/${release}/terraform-cluster.json`, "utf8"),
  );
  const { namespace } = objects.at(-1).metadata;
  const env: NodeJS.ProcessEnv = {};
  const world = await createClaimWorld({ env });
  world.git.push({ "main.tf": code });
  // The stored URL names no port, so Git reaches the test's server as its proxy.
  env.http_proxy = new URL(world.git.url).origin;
  const patch = (name: string, body: object, subresource?: "status") =>
    world.admin.request(TFApplyClaim, { name, namespace }, { method: "PATCH", patch: "merge", body, subresource });
  for (const { status, ...object } of objects) {
    const { name, namespace: where } = object.metadata;
    const { metadata } = await world.create(externalResource(object.apiVersion, object.kind), name, object, where);
    const machine = status?.machine && { ...status.machine, uid: metadata.uid };
    if (machine) await patch(name, { status: { ...status, machine } }, "status");
  }
  const until = async (name: string, status: object) => {
    const read = async () => (await world.get(TFApplyClaim, name, namespace)).status;
    await expect.poll(read, { timeout: 80_000 }).toMatchObject(status);
    return read();
  };
  world.spawn("-n", namespace, "--pass-env", "http_proxy", "--binary", await tofuOfThePlan());

  const { plan } = await until("planned", { phase: "Planned" });
  await patch("planned", { status: { command: { id: "1", type: "Apply", data: { plan: plan.hash } } } }, "status");
  await until("planned", { phase: "Applied", resource: { added: 1 }, outputs: { greeting: "Hello" }, plans: [{}] });

  const rotation = { method: "PATCH", patch: "merge", body: { stringData: { password: "hunter3" } } } as const;
  await world.admin.request(Secret, { name: "values", namespace }, rotation);
  await patch("applied", { status: { action: "Plan" } }, "status");
  const status = await until("applied", { phase: "Planned", plan: { resource: { added: 0, updated: 1 } } });
  expect(JSON.stringify(status)).not.toContain("hunter");
  await patch("applied", { spec: { destroy: true } });
  await until("applied", { phase: "Destroyed", resource: { deleted: 1 } });
});

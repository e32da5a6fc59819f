import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Role, RoleBinding } from "kubactor";
import { expect, test } from "vitest";
import { Password } from "../../../machines/secretgen/generators/resources.ts";
import { SecretExport } from "../../../machines/secretgen/sharing/resources.ts";
import { SecretTemplate } from "../../../machines/secretgen/template/resource.ts";
import { Client } from "../../../src/kube/client/client.ts";
import { connect } from "../../../src/kube/transport/connect.ts";
import { realEnvironment } from "../../../src/kube/time.ts";
import { runCli } from "../../support/cli.ts";
import { createUser } from "../../support/user.ts";
import { createWorld, unique } from "../../support/world.ts";

const TOKEN = "kubernetes.io/service-account-token";
const reading = (...names: string[]) => ({
  inputResources: names.map((name, index) => ({
    name: `input${index}`,
    ref: { apiVersion: "v1", kind: "Secret", name },
  })),
  template: {},
});

test("with the printed policies, an author needs the rights that a resource would use for them", async ({
  onTestFinished,
}) => {
  const world = await createWorld();
  const file = join(world.folder, "crds.yaml");
  writeFileSync(file, (await runCli(["crds", "secretgen"])).stdout);
  await world.kubectl("apply", "--server-side", "--force-conflicts", "-f", file);
  const user = await createUser(world);
  for (const group of ["secretgen.carvel.dev", "secretgen.k14s.io"]) await user.grant(group, "*", ["*"]);
  const connection = await connect({ kubeconfig: world.kubeconfigFor(user.token) });
  onTestFinished(() => connection.close());
  const client = new Client(connection, realEnvironment());
  const attempt = (kind: any, name: string, request: object) =>
    client.request(kind, { name, namespace: world.namespace }, { query: { dryRun: "All" }, ...request }).then(
      () => "admitted",
      (error: Error) => error.message,
    );
  const create = (kind: any, spec: object | undefined, name = "out") =>
    attempt(kind, name, {
      method: "POST",
      body: { apiVersion: kind.apiVersion, kind: kind.kind, metadata: { name }, spec },
    });
  const grantOn = async (resource: string, verb: string, resourceNames: string[]) => {
    const name = unique("named");
    await world.create(Role, name, {
      rules: [{ apiGroups: [""], resources: [resource], verbs: [verb], resourceNames }],
    });
    const roleRef = { apiGroup: "rbac.authorization.k8s.io", kind: "Role", name };
    await world.create(RoleBinding, name, { roleRef, subjects: [{ kind: "ServiceAccount", name: "user" }] });
  };

  // Each policy takes a moment to come into force.
  const everywhere = { toNamespace: "*" };
  await expect
    .poll(() => create(SecretExport, everywhere, "theirs"))
    .toContain("You may not read the Secret that this would export");
  await expect.poll(() => create(SecretTemplate, reading("theirs"))).toContain("spec.inputResources[0]");
  await expect
    .poll(() => create(Password, { secretTemplate: { type: TOKEN } }))
    .toContain("could make a ServiceAccount's token");
  expect([await create(Password, undefined), await create(SecretTemplate, reading())]).toEqual([
    "admitted",
    "admitted",
  ]);

  const own = Array.from({ length: 21 }, (_, index) => `own-${index}`);
  await grantOn("secrets", "get", own);
  await expect.poll(() => create(SecretExport, everywhere, "own-0")).toBe("admitted");
  expect(await create(SecretTemplate, reading(...own.slice(0, 20)))).toBe("admitted");
  expect(await create(SecretTemplate, reading(...own.slice(0, 19), "theirs"))).toContain("spec.inputResources[19]");
  for (const names of [own, ["own-0", "$(.input0.stringData.next)"], ["own-0", "{.input0.type}"]]) {
    expect(await create(SecretTemplate, reading(...names))).toContain("the right to get all Secrets");
  }
  for (const type of [TOKEN, "$(.input0.type)"]) {
    expect(await create(SecretTemplate, { ...reading("own-0"), template: { type } })).toContain(
      "could make a ServiceAccount's token",
    );
  }

  const as = (serviceAccountName: string) => create(SecretTemplate, { ...reading("theirs"), serviceAccountName });
  await grantOn("serviceaccounts", "impersonate", ["reader"]);
  await grantOn("serviceaccounts/token", "create", ["builder"]);
  await expect.poll(async () => [await as("reader"), await as("builder")]).toEqual(["admitted", "admitted"]);
  expect(await as("admin")).toContain("You may not act as the ServiceAccount");

  // Someone else's resource may be labelled, but not turned to another use.
  await world.create(SecretExport, "theirs", { spec: { toNamespace: "one" } });
  const edit = (body: object) => attempt(SecretExport, "theirs", { method: "PATCH", patch: "merge", body });
  expect(await edit({ metadata: { labels: { team: "shop" } } })).toBe("admitted");
  expect(await edit({ spec: everywhere })).toContain("You may not read the Secret");
  await world.delete(SecretExport, "theirs");

  await user.grant("", "secrets", ["get", "create"]);
  await expect
    .poll(() => create(SecretTemplate, { ...reading(...own, "$(.input0.type)"), template: { type: TOKEN } }))
    .toBe("admitted");
});

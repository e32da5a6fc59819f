import { ConfigMap, Role, RoleBinding, ServiceAccount } from "kubactor";
import { expect, test } from "vitest";
import { createAnsibleController } from "../../../machines/ansible/controller.ts";
import { installCrd } from "../../../src/kube/client/install.ts";
import { kindIn } from "../../fixtures/ansible/kinds.ts";
import { createWorld, unique } from "../../support/world.ts";
import { FINALIZER, createSettings } from "../../simulated/explore/ansible-world.ts";

test("with no right beyond its own kind, and a CRD with no room, it warns and carries on", async () => {
  const world = await createWorld();
  const group = `${unique("ansible")}.example.com`;
  const Site = kindIn(group, "Site", { status: { type: "object", properties: { phase: { type: "string" } } } });
  await installCrd(world.admin, Site.crd);
  const rules = [
    { apiGroups: [group], resources: ["sites"], verbs: ["get", "list", "watch", "patch"] },
    { apiGroups: [group], resources: ["sites/status"], verbs: ["update", "patch"] },
  ];
  await world.create(ServiceAccount, "operator");
  await world.create(Role, "operator", { rules });
  await world.create(RoleBinding, "operator", {
    roleRef: { kind: "Role", name: "operator" },
    subjects: [{ kind: "ServiceAccount", name: "operator" }],
  });

  let runs = 0;
  const controller = createAnsibleController(createSettings({ group, finalizer: FINALIZER }), async ({ observer }) => {
    await observer?.beforeCreate({ ...ConfigMap, namespace: world.namespace });
    runs++;
    return {};
  });
  await world.launch(controller, { token: (await world.kubectl("create", "token", "operator")).trim() });
  await world.create(Site, "web");
  expect((await world.untilPhase(Site, "web", "Running")).status).toEqual({ phase: "Running" });
  await world.patch(Site, "web", { spec: { again: true } });
  await expect.poll(() => runs).toBe(2);
  await world.delete(Site, "web");
  await world.untilGone(Site, "web");

  const said = world.logs.map(({ msg }) => msg);
  expect(said).toContainEqual(expect.stringContaining("its checkpoints are kept in memory"));
  expect(said).toContainEqual(expect.stringMatching(/dependent ConfigMap will not start a run: .*forbidden/));
  expect(runs).toBe(3);
});

import { expect, onTestFinished, test } from "vitest";
import { buildCrds } from "../../src/cli/commands/crds.ts";
import { Client } from "../../src/kube/client/client.ts";
import { connect } from "../../src/kube/transport/connect.ts";
import { installCrd } from "../../src/kube/client/install.ts";
import { realEnvironment } from "../../src/kube/time.ts";
import { defineWidget } from "../support/widget.ts";
import { createWorld } from "../support/world.ts";

test("an installed kind can be used at once, though discovery lists it later than it is established", async () => {
  const { Widget, controllerOf } = defineWidget();
  const world = await createWorld();
  const connection = await connect({ kubeconfig: world.kubeconfigFor() });
  onTestFinished(() => connection.close());
  const client = new Client(connection, realEnvironment());
  const { apiVersion, kind } = Widget;
  world.proxy.intercept(
    ({ url }) => url.endsWith(`/apis/${apiVersion}`),
    (request) => request.answer(404),
    3,
  );
  for (const crd of buildCrds([controllerOf({ initial: "Idle", states: { Idle: {} } })])) await installCrd(client, crd);
  expect(await client.list({ kind: { apiVersion, kind }, namespace: world.namespace })).toEqual([]);
});

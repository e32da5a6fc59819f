import { homedir } from "node:os";
import { join } from "node:path";
import { Secret } from "kubactor";
import { expect, onTestFinished, test } from "vitest";
import { Client } from "../../src/kube/client/client.ts";
import { connect } from "../../src/kube/transport/connect.ts";
import { realEnvironment } from "../../src/kube/time.ts";
import type { Kind } from "../../src/resource/object.ts";
import { rigIn } from "../fixtures/rig.ts";
import { activeOf, confirm, labelOf, openPage, startVisualizer, textsOf } from "../support/browser.ts";

test("dev serves the visualizer, and streams the steps that are never stored", async () => {
  const { KUBEBUILDER_ASSETS, XDG_CACHE_HOME = join(homedir(), ".cache") } = process.env;
  const { url, cli } = await startVisualizer(["dev", "test/fixtures/rig.ts"], { KUBEBUILDER_ASSETS, XDG_CACHE_HOME });
  const connection = await connect({ kubeconfig: /export KUBECONFIG=(\S+)/.exec(cli.output.stdout)?.[1] });
  onTestFinished(() => connection.close());
  const client = new Client(connection, realEnvironment());
  const name = { name: "one", namespace: "default" };
  const apply = (kind: Kind, content: any) => {
    const body = {
      apiVersion: kind.apiVersion,
      kind: kind.kind,
      ...content,
      metadata: { ...name, ...content.metadata },
    };
    return client.request(kind, body.metadata, {
      method: "PATCH",
      patch: "apply",
      query: { fieldManager: "test" },
      body,
    });
  };
  const Rig = rigIn("rigs.example.com");

  await apply(Rig, { spec: { period: 500 } });
  const page = await openPage(`${url}#/rig.rigs.example.com/default/one`);
  await activeOf(page).toEqual(["Idle"]);
  await confirm(page, "Start");
  const { resourceVersion } = (await client.request(Rig, name)).metadata;
  await textsOf(page.locator(".unstored .step-event")).toSatisfy((events: string[]) =>
    events.join().startsWith("after.period,check.done,after.period,check.done"),
  );
  expect(await page.locator(".unstored").first().textContent()).toContain("not stored");
  expect(await page.locator(".timeline a:not(.unstored) .step-event").allTextContents()).toEqual([
    "start",
    "build.done",
    "Start from admin",
  ]);
  expect((await client.request(Rig, name)).metadata.resourceVersion).toBe(resourceVersion);

  await apply(Secret, { metadata: { name: "stamped", labels: { stamp: "yes" } } });
  await page.getByRole("link", { name: /^Secret/ }).click();
  await labelOf(page, "Fresh").toBe("Fresh, 1 object");
  await page.locator(".row").click();
  await apply(Secret, { metadata: { name: "stamped", labels: { stamp: "yes", more: "labels" } } });
  await activeOf(page).toEqual(["Touched"]);
  await textsOf(page.locator(".unstored .step-event")).toEqual(["start", "resource.changed"]);
  expect((await cli.kill("SIGINT")).code).toBe(0);
}, 180_000);

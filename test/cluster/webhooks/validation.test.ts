import type { Controller } from "kubactor";
import { expect, inject, test } from "vitest";
import { findWebhookNeeds } from "../../../src/runtime/webhooks/needs.ts";
import { runOn } from "../../../src/testing/real.ts";
import controller from "../../fixtures/versioned.ts";
import {
  checkFailingOpen,
  checkKindWithNoSpec,
  checkValidation,
  settings,
  shelves,
} from "../../simulated/webhooks/scenario.ts";
import { builtInControllers } from "../../support/built-in.ts";
import { runCli } from "../../support/cli.ts";

const run = (subject: Controller) => runOn(inject("cluster").kubeconfig, subject);

test("the schema and validate refuse a bad spec, and nothing else is held up while the controller is down", async () => {
  await (await run(controller)).play(checkValidation);
});

test("the schema and an operand's validate are skipped while the controller is down, and it repeats them", async () => {
  await (await run(shelves)).play(checkFailingOpen);
});

test("validate judges the data of a kind that has no spec, if the object is selected", async () => {
  await (await run(settings)).play(checkKindWithNoSpec);
});

test("only the built-in kinds that have refinements get a webhook", async () => {
  const needs = findWebhookNeeds(await builtInControllers());
  expect(needs?.validating.map(({ resource }) => resource.kind).sort()).toEqual(
    "Certificate ClusterEndpoint Password RSAKey SSHKey SecretTemplate TFApplyClaim".split(" "),
  );
  const { stdout } = await runCli(["manifests", "website", "game", "--image", "x", "-n", "ops"]);
  expect([stdout.includes("kind: Deployment"), stdout.match(/.*(webhook|preStop).*/gi)]).toEqual([true, null]);
});

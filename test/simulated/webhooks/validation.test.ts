import { simulate } from "kubactor/testing";
import { onTestFinished, test } from "vitest";
import controller from "../../fixtures/versioned.ts";
import { checkValidation } from "./scenario.ts";

test("the schema and validate refuse a bad spec, and nothing else is held up while the controller is down", async () => {
  const cluster = await simulate(controller);
  onTestFinished(() => cluster.stop());
  await checkValidation(cluster);
});

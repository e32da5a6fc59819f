import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { accessibilityFaults, openPage, startVisualizer, tab, textOf, textsOf, whyOf } from "../support/browser.ts";

const INDEX = `import { defineController, defineResource } from "kubactor";
import { z } from "zod";
import { machine } from "./machine.ts";

const spec = z.object({ watts: z.int() });
const resource = defineResource({ group: "example.com", version: "v1", kind: "Lamp", spec });
export default defineController({ resource, machine });
`;
const MACHINE = `import { createMachine } from "xstate";

export const machine = createMachine({
  initial: "On",
  states: {
    On: {
      tags: "ready",
      on: { "resource.changed": { target: "On", reenter: true } },
    },
  },
});
`;
const example = (spec: string) =>
  `{ apiVersion: example.com/v1, kind: Lamp, metadata: { name: one }, spec: { ${spec} } }`;

test("dev shows an error with its file and line until it is mended, and applies an example once its field exists", async () => {
  const project = mkdtempSync(join(tmpdir(), "kubactor-lamp-"));
  onTestFinished(() => rmSync(project, { recursive: true }));
  const save = (file: string, text: string) => writeFileSync(join(project, file), text);
  mkdirSync(join(project, "examples"));
  save("index.ts", INDEX);
  save("machine.ts", MACHINE);
  save("examples/one.yaml", example("watts: 40"));
  const { KUBEBUILDER_ASSETS, XDG_CACHE_HOME = join(homedir(), ".cache") } = process.env;
  const { url, cli } = await startVisualizer(["dev", project, "--no-workloads"], {
    KUBEBUILDER_ASSETS,
    XDG_CACHE_HOME,
  });
  const page = await openPage(`${url}#/lamp.example.com/default/one`);
  const fleet = await openPage(`${url}#/lamp.example.com`);
  const problems = page.locator(".dev-problem");
  const expectProblem = (pattern: RegExp) => textsOf(problems).toEqual([expect.stringMatching(pattern)]);
  await whyOf(page).toContain("The resource is ready.");

  save("machine.ts", MACHINE.replace('tags: "ready",', 'tags: "ready",,'));
  await expectProblem(/The controllers are not running\..*Unexpected token.*machine\.ts:7 tags: "ready",,$/);
  await whyOf(page).toMatch(/^The controller is not running because of an error at \S+machine\.ts:7\.$/);
  await textOf(fleet.locator(".dev-problem")).toContain("machine.ts:7");
  await fleet.locator(".row.unanswered").waitFor();
  expect(await accessibilityFaults(page)).toEqual([]);

  save("machine.ts", MACHINE.replace('target: "On"', 'target: "Onn"'));
  await expectProblem(/'Onn' does not exist.*machine\.ts:8 on: /);
  await page.reload();
  await expectProblem(/machine\.ts:8/);

  const crash = (statement: string) =>
    save(
      "machine.ts",
      `${MACHINE}setInterval(() => {\n  if (process.listenerCount("uncaughtException")) ${statement};\n}, 50);`,
    );
  crash('throw new Error("The <b>fuse</b> blew.")');
  await expectProblem(/The <b>fuse<\/b> blew\..*machine\.ts:13 /);
  crash("process.exit(0)");
  await expectProblem(/exited with the code 0\..*machine\.ts:13 /);
  crash('process.kill(process.pid, "SIGKILL")');
  await expectProblem(/ended with SIGKILL\.$/);

  // The example comes with its field, and the chart has a state that nothing leads to.
  save("examples/one.yaml", example("watts: 40, colour: red"));
  save("index.ts", INDEX.replace("watts: z.int()", "$&, colour: z.string()"));
  save("machine.ts", MACHINE.replace("states: {", '$& Off: { tags: "ready" },'));
  await tab(page, "Spec");
  await textOf(page.locator(".panel .scroll")).toContain("colour: red");
  await whyOf(page).toContain("The resource is ready.");
  await textsOf(problems).toEqual([]);
  expect(cli.output.stdout).not.toContain("Cannot apply");
  await textOf(fleet.locator('[data-finding="Off"] title')).toMatch(/^unreachable: /);
  await page.getByText("verify has 1 finding.").click();
  await textOf(page.getByRole("list", { name: "Findings" })).toMatch(/^unreachable\S* in Lamp › Off\..*Fix: /);
  expect(await accessibilityFaults(page)).toEqual([]);

  // The example comes before its field.
  save("examples/one.yaml", example("watts: 40, shade: paper"));
  await expectProblem(/An example was not applied\..*shade.*one\.yaml/);
  await whyOf(page).toContain("The resource is ready.");
  save("index.ts", INDEX.replace("watts: z.int()", "$&, shade: z.string().optional(), colour: z.string().optional()"));
  save("machine.ts", MACHINE);
  await textOf(page.locator(".panel .scroll")).toContain("shade: paper");
  await textsOf(page.locator(".dev-problem, .verify-findings, .liveness-note")).toEqual([]);
  expect((await cli.kill("SIGINT")).code).toBe(0);
}, 240_000);

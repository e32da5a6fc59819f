import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { ConfigMap, externalResource, Secret } from "kubactor";
import { expect, test } from "vitest";
import { ROOT, runCli, startCli } from "../support/cli.ts";
import { blocksOf } from "../support/compile.ts";
import { createWorld } from "../support/world.ts";

/** Takes the page's first listing as it is written, installs its CRD, and runs it. */
async function runListing(page: string, crd: string) {
  const world = await createWorld();
  const file = (name: string, text: string) => (
    writeFileSync(join(world.folder, name), text), join(world.folder, name)
  );
  const module = file("index.mts", blocksOf(page)[0]!);
  const crds = file("crds.yaml", (await runCli(["crds", module])).stdout);
  await world.kubectl("apply", "-f", crds);
  await world.established(crd);
  const env = { KUBECONFIG: world.kubeconfigFor() };
  startCli(["run", module, "-n", world.namespace], env);
  return { world, file, cli: (...args: string[]) => runCli(args, env) };
}

test("the README's controller publishes, repairs and takes its commands", async () => {
  const { world, cli } = await runListing("README.md", "websites.example.com");
  const Website = externalResource("example.com/v1", "Website");
  await world.kubectl("apply", "-f", `${ROOT}machines/website/examples/hello.yaml`);
  await world.kubectl("wait", "--for=condition=Ready", "website/hello");
  await world.until(Website, "hello", { status: { phase: "Live", url: "http://hello" } });
  const { data } = await world.patch(ConfigMap, "hello", { data: { "index.html": "defaced" } });
  await expect.poll(async () => (await world.get(ConfigMap, "hello")).data).not.toEqual(data);

  expect((await cli("send", "website/hello", "Suspend")).stdout).toContain("is in Suspended");
  await world.patch(Website, "hello", { spec: { html: "later" } });
  // The controller decides a command only after it has seen the edits that came before.
  expect((await cli("send", "website/hello", "Suspend")).stderr).toContain("does not accept Suspend");
  expect((await world.get(ConfigMap, "hello")).data["index.html"]).toContain("Hello");
  await cli("send", "website/hello", "Resume");
  await world.until(Website, "hello", { status: { phase: "Live", observedGeneration: 2 } });
  await world.until(ConfigMap, "hello", { data: { "index.html": "later" } });
});

test("the tutorial's controller does what the tutorial says", async () => {
  const { world, file, cli } = await runListing("docs/tutorial.md", "passes.example.com");
  const Pass = externalResource("example.com/v1", "Pass");
  const approve = () => cli("send", "pass/ada", "Approve", "--data", '{"by": "Grace"}');
  await world.kubectl("apply", "-f", file("ada.yaml", blocksOf("docs/tutorial.md", "yaml")[0]!));
  await world.untilPhase(Pass, "ada", "Requested");
  expect((await approve()).stdout).toContain("accepted Approve, and is in Issuing");
  await world.until(Pass, "ada", { status: { phase: "Active", approvedBy: "Grace" } });
  expect(await world.get(Secret, "ada")).toBeDefined();
  expect((await approve()).stderr).toContain("Active does not accept Approve");

  await world.patch(Pass, "ada", { spec: { seconds: 1 } });
  await world.until(Pass, "ada", { status: { phase: "Requested", observedGeneration: 2 } });
  await approve();
  await expect
    .poll(async () => (await world.get(Pass, "ada")).status.machine.history.at(-2).event)
    .toBe("after.lifetime");
  expect(await world.get(Secret, "ada")).toBeUndefined();
  await world.kubectl("delete", "pass", "ada");
  expect(await world.get(Pass, "ada")).toBeUndefined();
});

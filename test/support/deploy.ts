import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Namespace, Pod } from "kubactor";
import { expect, inject } from "vitest";
import { parseAllDocuments } from "yaml";
import { runCli, startCli } from "./cli.ts";
import type { World } from "./world.ts";

/**
 * Applies what `kubactor manifests` prints, into a namespace of its own at the restricted level. The API server admits
 * each Pod for real. Its arguments are then run as a process, with its service account's token, and on loopback.
 */
export async function deploy(world: World, args: string[], env: NodeJS.ProcessEnv = {}) {
  const home = await world.addNamespace();
  const labels = { "pod-security.kubernetes.io/enforce": "restricted" };
  await world.patch(Namespace, home, { metadata: { labels } });
  const { stdout, stderr, code } = await runCli([
    "manifests",
    ...args,
    "--image",
    "example.com/operator:1",
    "-n",
    home,
  ]);
  expect(code, stderr).toBe(0);
  const file = join(world.folder, "manifests.yaml");
  writeFileSync(file, stdout);
  await world.kubectl("-n", "", "apply", "--server-side", "--force-conflicts", "-f", file);
  const objects = parseAllDocuments(stdout, { version: "1.1" }).map((document) => document.toJS());
  const crds = objects
    .filter(({ kind }) => kind === "CustomResourceDefinition")
    .map(({ metadata }) => `crd/${metadata.name}`);
  if (crds.length > 0) await world.kubectl("wait", "--for=condition=Established", ...crds);
  const { metadata, spec } = objects.at(-1).spec.template;
  const token = (await world.kubectl("create", "token", spec.serviceAccountName, "-n", home)).trim();

  async function startPod(name: string) {
    await world.create(Pod, name, { metadata, spec }, home);
    const expanded = (text: string) => text.replace(/\$\$|\$\(POD_NAME\)/g, (found) => (found === "$$" ? "$" : name));
    const local = spec.containers[0].args.map((text: string) => expanded(text).replace(/=0\.0\.0\.0:\d+$/, "=:0"));
    const running = startCli(local, {
      KUBECONFIG: world.kubeconfigFor(token, home),
      PATH: inject("path"),
      HOME: world.folder,
      ...env,
    });
    await running.untilSays("Leading");
    const { port } = JSON.parse(running.output.stderr.split("\n")[0]!);
    return {
      ...running,
      /** It has been refused nothing, is ready, and ends in good order. */
      async expectContent() {
        await expect.poll(async () => (await fetch(`http://127.0.0.1:${port}/readyz`)).text()).toBe("ok");
        const ended = await running.kill("SIGTERM");
        expect([ended.code, ended.stderr.match(/.*(forbidden|Cannot hand over).*/g)]).toEqual([0, null]);
      },
    };
  }
  return { home, objects, token, startPod };
}

import { readFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { ConfigMap, externalResource } from "kubactor";
import { expect, test } from "vitest";
import { encodeHeader, encodePadding, END_OF_ARCHIVE } from "../../../src/cli/image/tar.ts";
import { ROOT } from "../../support/cli.ts";
import { pullImage } from "../../support/images/container.ts";
import { writeLayout } from "../../support/images/layout.ts";
import { locateNode } from "../../support/images/node.ts";
import { startOperatorPod } from "../../support/images/pod.ts";
import { startRegistry } from "../../support/images/registry.ts";
import { run } from "../../support/images/shell.ts";
import { emptyFolder, install } from "../../support/project.ts";
import { createWorld, unique } from "../../support/world.ts";

/** The steps of a README that deploy a project. */
const readSteps = (folder: string) =>
  /^image=\$\(npx kubactor image[^`]*/m.exec(readFileSync(join(folder, "README.md"), "utf8"))?.[0];

/** Writes a base with nothing but Node.js and its libraries. */
function writeBase(folder: string, files: [string, string][]) {
  const entries = files.flatMap(([path, file]) => {
    const content = readFileSync(file);
    return [encodeHeader(path, content.length, true), content, encodePadding(content.length)];
  });
  writeLayout(folder, [
    { layer: Buffer.concat([...entries, END_OF_ARCHIVE]), config: { Env: ["PATH=/usr/local/bin"] } },
  ]);
}

test.for([22, 24])(
  "on Node.js %i, the README's steps lead from init to a Pod that brings an object to Ready",
  { timeout: 240_000 },
  async (version) => {
    const [world, registry, node] = await Promise.all([createWorld(), startRegistry(), locateNode(version)]);
    const [project, base, group, home] = [
      emptyFolder(),
      emptyFolder(),
      `${unique("shop")}.example.org`,
      unique("operators"),
    ];
    writeBase(base, [...node.files, ...node.systemFiles]);
    const env = {
      PATH: [node.bin, dirname(world.cluster.kubectl!), process.env.PATH].join(delimiter),
      HOME: world.folder,
      KUBECONFIG: world.cluster.kubeconfig,
      DOCKER_CONFIG: registry.config,
      npm_config_offline: "true",
      npm_config_update_notifier: "false",
    };
    const shell = (script: string) => run("bash", ["-eo", "pipefail", "-c", script], { cwd: project, env });

    expect(await shell(`node --version; node '${ROOT}dist/src/cli/main.js' init . --group ${group}`)).toContain(
      `v${version}.`,
    );
    install(project);
    const steps = readSteps(project)!;
    expect(readSteps(ROOT)).toBe(steps);
    await shell(
      steps.replace(/--tag [^/]+/, `--base ${base} --tag ${registry.host}`).replaceAll(/\boperators\b/g, home),
    );

    const pod = await startOperatorPod(world, home, (image) => {
      expect(image).toMatch(new RegExp(`^${registry.host}/operator@sha256:[0-9a-f]{64}$`));
      return pullImage(`docker://${image}`, registry.login);
    });
    await world.kubectl("apply", "-f", join(project, "examples"));
    const Widget = externalResource(`${group}/v1`, "Widget");
    await world.untilCondition(Widget, "hello", "Ready");
    await world.until(ConfigMap, (await world.get(Widget, "hello")).status.configMap, { data: { message: "Hello" } });
    expect(await pod.readMetrics()).toMatch(/^controller_runtime_reconcile_total.* [1-9]/m);
    await pod.stop();
  },
);

import { execFile } from "node:child_process";
import { dirname } from "node:path";
import { promisify } from "node:util";
import { ConfigMap, Secret } from "kubactor";
import { expect, test } from "vitest";
import { CONTROLLER_REVISION } from "../../../src/kube/apply/cascade-marker.ts";
import type { Kind } from "../../../src/resource/object.ts";
import { runCli, type startCli } from "../../support/cli.ts";
import { blocksOf } from "../../support/compile.ts";
import { createReleaseWorld, type RELEASES } from "./releases.ts";

const SLOW = { timeout: 90_000 };

/** Only the first run makes children, so no later task can mend their owner references. */
const work = `
  if (generation > 1) return;
  await kube.apply(ConfigMap, { metadata: { name: name + "-applied" } });
  await kube.create(Secret, { metadata: { name: name + "-created" } });
  await kube.apply(ConfigMap, { metadata: { name: metadata.uid, namespace: "default" } });`;
const options = `
  owns: [ConfigMap],
  rights: [{ resource: Secret, verbs: ["get", "list", "create", "patch"] }],
  fingerprint: ({ spec, metadata }) => [spec, metadata.annotations],`;

test("the guide takes a live kind to v1, back, and on to dropping v1alpha1", { timeout: 300_000 }, async () => {
  const world = await createReleaseWorld({ work, options });
  const { Old, New, namespace } = world;
  let running: ReturnType<typeof startCli> | undefined;
  const built = new Map<string, Awaited<ReturnType<typeof world.build>>>();
  async function deploy(name: keyof typeof RELEASES) {
    const release = built.get(name) ?? (await world.build(name));
    built.set(name, release);
    // The next release may take rights away from the process that still runs, so that is judged by what came before.
    expect(running?.output.stderr ?? "").not.toMatch(/forbidden/);
    await release.install();
    await running?.kill("SIGTERM");
    running = release.start();
    await running.untilSays("Watching Cluster");
    return { ...release, ...running };
  }
  const apply = (kind: Kind, name: string, fieldManager: string, spec: object) =>
    world.admin.request<any>(
      kind,
      { name, namespace },
      {
        method: "PATCH",
        patch: "apply",
        query: { fieldManager },
        body: { apiVersion: kind.apiVersion, kind: kind.kind, metadata: { name }, spec },
      },
    );
  const { kubeconfig, kubectl = "" } = world.cluster;
  const runCommand = (index: number) =>
    promisify(execFile)("sh", ["-c", blocksOf("docs/versions.md", "sh")[index]!.replace("example.com", world.group)], {
      env: { PATH: `${dirname(kubectl)}:${process.env.PATH}`, KUBECONFIG: kubeconfig, HOME: world.folder },
    });
  const untilReady = (kind: Kind, name: string, observedGeneration: number) =>
    world.until(kind, name, { status: { phase: "Ready", observedGeneration } });
  const listRuns = () => world.journal().map(({ name, generation }) => `${name}${generation}`);
  const listDependents = async () => {
    const lists = [ConfigMap, Secret, CONTROLLER_REVISION].map((kind) => world.admin.list({ kind, namespace }));
    return (await Promise.all(lists)).flat().flatMap(({ metadata }) => metadata.ownerReferences ?? []);
  };

  await deploy("first");
  await apply(Old, "a", "gitops", { size: 4 });
  await apply(Old, "b", "gitops", { size: 5 });
  await Promise.all(["a", "b"].map((name) => untilReady(Old, name, 1)));

  const { module } = await deploy("upgraded");
  expect(await runCli(["verify", module])).toMatchObject({ code: 0, stdout: expect.stringContaining("no findings") });
  await expect.poll(() => runCommand(0), { ...SLOW, interval: 1000 }).toMatchObject({ stdout: '["v1"]' });
  expect((await world.get(New, "a")).spec).toEqual({ replicas: 4 });
  await apply(New, "b", "placement", { zone: "west" });
  await untilReady(New, "b", 2);
  await apply(Old, "b", "gitops", { size: 7 });
  expect((await untilReady(New, "b", 3)).spec).toEqual({ replicas: 7, zone: "west" });

  await deploy("swapped");
  await expect.poll(world.storedVersions, SLOW).toEqual(["v1alpha1"]);
  expect((await world.get(Old, "b")).spec).toEqual({ size: 7 });
  expect((await listDependents()).map(({ apiVersion }) => apiVersion)).toEqual(Array(6).fill(Old.apiVersion));

  await deploy("upgraded");
  await expect.poll(world.storedVersions, SLOW).toEqual(["v1"]);
  await (await deploy("unserved")).untilSays(blocksOf("docs/versions.md", "text")[0]!.trim());
  await expect(world.get(Old, "a")).rejects.toMatchObject({ status: 404 });
  await runCommand(1);
  await deploy("dropped");
  await world.removeValidation();

  expect((await world.get(New, "b")).spec).toEqual({ replicas: 7, zone: "west" });
  await expect(apply(New, "b", "other", { replicas: 1 })).rejects.toThrow(/conflict with "gitops".*spec\.replicas/);
  expect((await apply(New, "b", "gitops", {})).spec).toEqual({ replicas: 3, zone: "west" });
  await untilReady(New, "b", 4);
  expect(listRuns().sort()).toEqual(["a1", "b1", "b2", "b3", "b4"]);

  expect((await listDependents()).map(({ apiVersion }) => apiVersion)).toEqual(Array(6).fill(New.apiVersion));
  await Promise.all(["a", "b"].map((name) => world.delete(New, name)));
  await expect.poll(listDependents, SLOW).toEqual([]);
});

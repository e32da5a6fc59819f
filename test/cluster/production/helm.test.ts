import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ConfigMap, Deployment, externalResource, Namespace, Role, StatefulSet } from "kubactor";
import { expect, onTestFinished, test } from "vitest";
import { CRD } from "../../../src/resource/crd/crd.ts";
import { startBalancer } from "../../support/balancer.ts";
import { preparePods } from "../../support/deploy.ts";
import { createHelm, parseObjects, writeChart } from "../../support/helm.ts";
import { HELM_VERSIONS } from "../../support/programs/helm.ts";
import { createWorld, unique } from "../../support/world.ts";
import { endConversionWithTest, readStoredVersions } from "../versions/releases.ts";

/** Nothing routes a Service's address here. So the webhooks' Service becomes an alias of loopback, and they get this port. */
function routeToLoopback(chart: string, port: number) {
  const edit = (name: string, from: string, to: string) => {
    const file = join(chart, "templates", name);
    writeFileSync(file, readFileSync(file, "utf8").replaceAll(from, to));
  };
  for (const name of ["crds.yaml", "webhooks.yaml"]) edit(name, "port: 443", `port: ${port}`);
  edit("workload.yaml", "targetPort: webhook", "targetPort: webhook\n  type: ExternalName\n  externalName: localhost");
}

async function followRelease(version: number) {
  const [world, balancer] = await Promise.all([createWorld(), startBalancer()]);
  const home = await world.addNamespace();
  await world.patch(Namespace, home, { metadata: { labels: { "pod-security.kubernetes.io/enforce": "restricted" } } });
  const group = `${unique("helm")}.example.com`;
  const crd = `parcels.${group}`;
  const Old = externalResource(`${group}/v1alpha1`, "Parcel", { plural: "parcels" });
  const New = externalResource(`${group}/v1`, "Parcel", { plural: "parcels" });
  const run = await createHelm(version, world.folder, world.cluster.kubeconfig);
  const helm = (...args: string[]) => run(...args, "-n", home);
  endConversionWithTest(world, crd);
  onTestFinished(async () => {
    await run.attempt("uninstall", "shop", "-n", home, "--no-hooks");
  });
  const chart = join(world.folder, "chart");
  const release = async (name: string) => {
    await writeChart(chart, ["test/fixtures/shipped.ts", "--image", "x:1", "--group", group, "--release", name]);
    await run("lint", "--strict", chart);
    routeToLoopback(chart, balancer.port);
  };
  const startPod = async (name: string) => {
    const objects = parseObjects(await helm("get", "manifest", "shop"));
    return (await preparePods(world, { home, objects, balancer })).startPod(name);
  };

  await release("first");
  await helm("install", "shop", chart, "--set", "options.greeting=hi,resources.limits.memory=256Mi");
  await world.established(crd);
  const first = await startPod("first");
  const { metadata } = await world.create(Old, "a", { spec: { text: "one" } });
  await world.untilPhase(Old, "a", "Ready");
  await world.until(ConfigMap, "a", { data: { text: "hi one" } });
  await first.expectContent();

  // The upgrade brings the new version. Until the object is stored in it, the release cannot be removed.
  await release("second");
  await helm("upgrade", "shop", chart, "--reset-then-reuse-values");
  expect(await readStoredVersions(world, crd)).toEqual(["v1alpha1", "v1"]);
  const tryHook = () =>
    world.kubectl("create", "configmap", "parcel-operator-uninstall", "-n", home, "--dry-run=server");
  await expect.poll(() => tryHook().catch(String)).toContain("may still be stored");
  expect((await run.attempt("uninstall", "shop", "-n", home)).stderr).toContain(
    `Objects of ${crd} may still be stored`,
  );
  expect(await world.get(Deployment, "parcel-operator", home)).toBeDefined();
  await helm("rollback", "shop", "2");
  const second = await startPod("second");
  await expect.poll(() => readStoredVersions(world, crd), { timeout: 60_000 }).toEqual(["v1"]);

  // Another upgrade leaves the bundle that the operator has put into the CRD.
  const { conversion } = (await world.get(CRD, crd)).spec;
  expect(conversion.webhook.clientConfig.caBundle).toBeTruthy();
  await second.expectContent();
  const scoped = ["--set", `watchNamespaces={${world.namespace}},shards=1`];
  await helm("upgrade", "shop", chart, ...scoped);
  expect((await world.get(CRD, crd)).spec.conversion).toEqual(conversion);
  expect(await world.get(Deployment, "parcel-operator", home)).toBeUndefined();
  const third = await startPod("parcel-operator-0");
  const role = `${home}:parcel-operator`;
  await world.until(Role, role, { metadata: { finalizers: ["kubactor.dev/role-protection"] } });
  await third.expectContent();

  // With no webhook left, the object can still be listed and edited in its stored version.
  const { status } = await world.get(New, "a");
  await helm("uninstall", "shop");
  expect(await world.get(StatefulSet, "parcel-operator", home)).toBeUndefined();
  expect(JSON.parse(await world.kubectl("get", crd, "-o", "json")).items).toMatchObject([
    { apiVersion: New.apiVersion, metadata: { uid: metadata.uid }, spec: { text: "one" }, status },
  ]);
  await world.patch(New, "a", { spec: { text: "two" } });

  await helm("install", "shop", chart, ...scoped);
  expect((await world.get(Role, role)).metadata.deletionTimestamp).toBeUndefined();
  await world.kubectl("delete", "pod", "parcel-operator-0", "-n", home);
  const fourth = await startPod("parcel-operator-0");
  await world.until(ConfigMap, "a", { data: { text: "hello two" } });
  await world.delete(New, "a");
  await world.untilGone(New, "a");
  await fourth.expectContent();

  await helm("upgrade", "shop", chart, ...scoped, "--set", "crds.keep=false");
  await helm("uninstall", "shop");
  await world.untilGone(CRD, crd);
}

// The two run side by side, since each spends ten seconds waiting for its migration.
test("Helm 3 and 4 install, upgrade and uninstall a kind with two versions, and its object survives", async () => {
  const runs = HELM_VERSIONS.map(followRelease);
  await Promise.allSettled(runs);
  await Promise.all(runs);
}, 240_000);

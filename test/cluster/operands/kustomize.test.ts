import { chmodSync, readFileSync } from "node:fs";
import { ConfigMap, Deployment, Job, Secret, Service } from "kubactor";
import { defineComposite, readManifests, readPackage } from "kubactor/operands";
import { expect, inject, test } from "vitest";
import { runOn } from "../../../src/testing/real.ts";
import { AWKWARD, folderWith } from "../../fixtures/operands/folder.ts";
import { addShop, namesIn, rollOut, Shop } from "../../fixtures/operands/shop.ts";

const { kubeconfig, kubectl } = inject("cluster");
const base = new URL("../../fixtures/operands/channels", import.meta.url);
const { signal } = new AbortController();

test("a package of a channel is built with every transform, applied and pruned, and a re-check builds nothing", async () => {
  const folder = folderWith({ kubectl: `#!/bin/sh\necho >> "$0.calls"\nexec "${kubectl}" "$@"\n` });
  chmodSync(`${folder}/kubectl`, 0o755);
  const builds = () => readFileSync(`${folder}/kubectl.calls`, "utf8").length;
  const awkward = (prefix: string) => Object.fromEntries(AWKWARD.map((text, index) => [`${prefix}${index}`, text]));
  const controller = defineComposite({
    resource: Shop,
    operands: [
      {
        name: "site",
        manifests: readPackage("site", { base, kubectl: `${folder}/kubectl` }),
        transform: ({ metadata, spec }) => ({
          files: {
            "web.yaml": { replicas: 3, labels: { tier: "file" } },
            "settings.yaml": { edit: (object) => void Object.assign(object.data as object, awkward("data")) },
          },
          annotations: awkward("all"),
          kustomize: {
            namespace: metadata.namespace,
            namePrefix: `${metadata.name}-`,
            nameSuffix: "-x",
            commonLabels: { public: "true" },
            commonAnnotations: awkward("common"),
            resources: spec.version === "1" ? ["extra.yaml"] : [],
            images: [
              { name: "web", newTag: "overruled" },
              { name: "web", newName: "example.com/web", newTag: spec.version },
            ],
          },
        }),
      },
    ],
  });
  await (await runOn(kubeconfig, controller)).play(async (cluster) => {
    await addShop(cluster);
    const { uid } = (await cluster.get(Shop, "shop"))!.metadata;
    const metadata = {
      labels: { tier: "file", public: "true" },
      annotations: { team: "shop", ...awkward("all"), ...awkward("common") },
      ownerReferences: [{ uid }],
    };
    expect(await cluster.get(Service, "shop-web-x")).toMatchObject({ metadata });
    expect(await cluster.get(Deployment, "shop-web-x")).toMatchObject({
      metadata,
      spec: { replicas: 3, template: { spec: { containers: [{ image: "example.com/web:1" }] } } },
    });
    const [extra, settings, templates] = await cluster
      .list(ConfigMap)
      .then((all) => all.sort((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1)));
    expect(extra?.metadata).toMatchObject({ name: "shop-extra-x", annotations: awkward("all") });
    expect(settings?.data).toEqual({ opens: "2024-01-01", motto: "Open all hours.\n", ...awkward("data") });
    const template = readFileSync(new URL("channels/packages/site/1.0.0/template.yaml", base), "utf8");
    expect(templates?.data).toEqual({ "template.yaml": template });

    await cluster.delete(Service, "shop-web-x");
    await cluster.until(Service, "shop-web-x", Boolean);
    expect(builds()).toBe(2);
    await cluster.edit(Shop, "shop", { spec: { version: "2" } });
    await rollOut(cluster, "shop-web-x");
    expect(await namesIn(cluster)).toEqual(["shop-settings-x", templates?.metadata.name]);
  });
});

test("another channel gives another version, and an overlay reaches its base", async () => {
  expect(readPackage("site", { base, channel: "beta", kubectl }).kinds).toEqual([Secret]);
  const folder = folderWith({
    "base/kustomization.yml": "\ufeffresources:\r\n- a.yaml\r\n- empty.yaml\r\n",
    "base/a.yaml": "apiVersion: v1\r\nkind: ConfigMap\r\nmetadata:\r\n  name: a\r\n",
    "base/empty.yaml": "# Nothing yet.\n",
    "live/kustomization.yaml": "resources: [../base]\nnamePrefix: live-\n",
  });
  const built = await readManifests(folder, { overlay: "live", kubectl }).build({ labels: { a: "b" } }, signal);
  expect(built.map(({ object }) => object.metadata)).toEqual([{ name: "live-a", labels: { a: "b" } }]);
});

test("an integer beyond 2^53, and text that only looks like an escape, come through kustomize unchanged", async () => {
  const folder = folderWith({
    "kustomization.yaml": "resources: [a.yaml]",
    "a.yaml":
      "apiVersion: example.com/v1\nkind: A\nmetadata: { name: a }\nspec: { id: 9007199254740993, text: '\\u0085' }",
  });
  const [built] = await readManifests(folder, { kubectl }).build({ labels: { a: "b" } }, signal);
  expect(built?.object.spec).toEqual({ id: 9007199254740993n, text: "\\u0085" });
});

test("an integer beyond 2^53 in a manifest reaches the cluster unchanged", async () => {
  const pod =
    "{ restartPolicy: Never, containers: [{ name: a, image: a }], terminationGracePeriodSeconds: 9007199254740993 }";
  const job = `apiVersion: batch/v1\nkind: Job\nmetadata: { name: a }\nspec: { template: { spec: ${pod} } }`;
  const operands = [{ name: "job", manifests: readManifests(folderWith({ "job.yaml": job })) }];
  await (await runOn(kubeconfig, defineComposite({ resource: Shop, operands }))).play(async (cluster) => {
    await addShop(cluster);
    const { spec } = await cluster.until(Job, "a", Boolean);
    expect(spec?.template.spec?.terminationGracePeriodSeconds).toBe(9007199254740993n);
  });
});

test("what kustomize refuses is reported, with no secret, and so is a missing kubectl", async () => {
  const secret = "apiVersion: v1\nkind: Secret\nmetadata: { name: a }\nstringData: { key: hunter2, pin: 24681357 }\n";
  const folder = folderWith({ "kustomization.yaml": "resources: [a.yaml]", "a.yaml": secret });
  const edit = (object: any) => void (object.metadata = { annotations: object.stringData });
  const error = await readManifests(folder, { kubectl })
    .build({ edit }, signal)
    .catch((thrown) => thrown);
  expect(error).toMatchObject({
    name: "TerminalError",
    message: expect.stringMatching(/^kustomize cannot build .*missing metadata.name.*\[hidden\]/),
  });
  expect(error.message).not.toMatch(/hunter2|24681357/);
  const altered = readManifests(folder, { kubectl }).build({ annotations: { note: "a\u0085b" } }, signal);
  await expect(altered).rejects.toThrow("a.yaml would hold the character U+0085");
  expect(() => readManifests(folder, { kubectl: `${folder}/none` })).toThrow("was not found. Put kubectl on PATH.");
});

import { Namespace, Secret } from "kubactor";
import type { Cluster } from "kubactor/testing";
import { describe, expect, test } from "vitest";
import { reaches } from "../../../machines/secretgen/sharing/offers.ts";
import { SecretExport, SecretImport } from "../../../machines/secretgen/sharing/resources.ts";
import { add, addNamespaces, at, dataOf, linesDuring, outcomeOf, play, SUCCEEDED, writesDuring } from "./support.ts";

const EXCLUDED = "secretgen.carvel.dev/excluded-from-wildcard-matching";
const NO_MATCH = "No matching export/secret";
const where = (key: string, operator: string, values?: string[]) => ({
  dangerousToNamespacesSelector: [{ key, operator, values }],
});

async function share(cluster: Cluster, spec: object, source: object = { stringData: { key: "one" } }) {
  await addNamespaces(cluster, { shop: { labels: { team: "sales" } } });
  await add(cluster, Secret, "db", source);
  await add(cluster, SecretExport, "db", { spec });
  await add(cluster, SecretImport, "shop/db", { spec: { fromNamespace: "default" } });
}

test.for([
  [{ toNamespace: "shop" }, true, true],
  [{ toNamespace: "other", toNamespaces: ["shop"] }, true, true],
  [{ toNamespace: "other" }, false, false],
  [{ toNamespace: "*" }, true, false],
  [where("metadata.labels.team", "In", ["sales"]), true, false],
  [where("metadata.labels.team", "NotIn", ["sales"]), false, false],
  [where("metadata.labels.none", "NotIn", ["x"]), true, false],
  [where("metadata.labels.none", "DoesNotExist"), true, false],
  [where("metadata.labels.empty", "Exists"), false, false],
  [where("metadata.labels['example\\.com/tier']", "In", ["gold"]), true, false],
  [where("metadata.labels[", "DoesNotExist"), false, false],
  [
    where(`metadata${`[${Array(40).fill("'labels'").join()}]`}${"['*','*','*','*','*','*']".repeat(3)}`, "Exists"),
    false,
    false,
  ],
  [{ toNamespace: "shop", toNamespaces: [""] }, false, false],
] as const)("%j reaches a namespace: %s, and one that cannot be read: %s", ([spec, seen, unseen]) => {
  const offer: any = { metadata: {}, spec };
  const namespace: any = {
    metadata: { name: "shop", labels: { team: "sales", empty: "", "example.com/tier": "gold" } },
  };
  expect([reaches(offer, "shop", namespace), reaches(offer, "shop", undefined)]).toEqual([seen, unseen]);
});

test("an import has the source's type and data under its own labels, follows it, and undoes edits", () =>
  play(async (cluster) => {
    await share(
      cluster,
      { toNamespace: "shop" },
      { metadata: { labels: { a: "b" } }, type: "x", stringData: { key: "one" } },
    );
    await cluster.edit(SecretImport, at("shop/db"), { metadata: { labels: { own: "yes" } } });
    await cluster.edit(Secret, "db", { data: { key: null, next: btoa("two") } });
    await cluster.edit(Secret, at("shop/db"), { data: { extra: btoa("x") } });
    const { type, metadata } = (await cluster.get(Secret, at("shop/db")))!;
    expect([type, metadata.labels?.own, metadata.labels?.a]).toEqual(["x", "yes", undefined]);
    expect(await dataOf(cluster, "shop/db")).toEqual({ next: "two" });
    expect((await cluster.get(SecretExport, "db"))!.status!.observedSecretResourceVersion).toBe(
      (await cluster.get(Secret, "db"))!.metadata.resourceVersion,
    );
    expect(await writesDuring(cluster, () => cluster.restart())).toEqual([]);

    await cluster.restart(async () => {
      await cluster.delete(Secret, "db");
      await add(cluster, Secret, "db", { type: "y", stringData: { key: "three" } });
    });
    expect((await cluster.get(Secret, at("shop/db")))!.type).toBe("y");
  }));

test.for<[string, object, (cluster: Cluster) => Promise<void>]>([
  ["the export is deleted", { toNamespace: "shop" }, (cluster) => cluster.delete(SecretExport, "db")],
  ["the source is deleted", { toNamespace: "shop" }, (cluster) => cluster.delete(Secret, "db")],
  [
    "the export turns invalid",
    { toNamespace: "shop" },
    (cluster) => cluster.edit(SecretExport, "db", { spec: { toNamespaces: [""] } }),
  ],
  [
    "the namespace loses its label",
    where("metadata.labels.team", "In", ["sales"]),
    (cluster) => cluster.edit(Namespace, "shop", { metadata: { labels: { team: null } } }),
  ],
  [
    "the namespace opts out",
    { toNamespace: "*" },
    (cluster) => cluster.edit(Namespace, "shop", { metadata: { annotations: { [EXCLUDED]: "" } } }),
  ],
])("the copy goes at once when %s", ([, spec, revoke]) =>
  play(async (cluster) => {
    await share(cluster, spec);
    expect(await dataOf(cluster, "shop/db")).toEqual({ key: "one" });
    await revoke(cluster);
    expect([await dataOf(cluster, "shop/db"), await outcomeOf(cluster, SecretImport, "shop/db")]).toEqual([
      undefined,
      NO_MATCH,
    ]);
  }),
);

test("an import neither overwrites nor deletes a Secret that is not its own, and takes the name once it is free", () =>
  play(async (cluster) => {
    await addNamespaces(cluster, { shop: {} });
    await add(cluster, Secret, "shop/db", { stringData: { key: "theirs" } });
    const theirs = await cluster.get(Secret, at("shop/db"));
    await add(cluster, SecretImport, "shop/db", { spec: { fromNamespace: "default" } });
    expect(await outcomeOf(cluster, SecretImport, "shop/db")).toBe(NO_MATCH);
    await add(cluster, Secret, "db", { stringData: { key: "one" } });
    await add(cluster, SecretExport, "db", { spec: { toNamespace: "shop" } });
    expect(await outcomeOf(cluster, SecretImport, "shop/db")).toMatch(/^Updating imported secret: .* is not ours/);
    expect(await cluster.get(Secret, at("shop/db"))).toEqual(theirs);

    await cluster.delete(Secret, at("shop/db"));
    await cluster.advance(10_000);
    expect(await dataOf(cluster, "shop/db")).toEqual({ key: "one" });
  }));

test("a copy that secretgen-controller made is adopted in place, and follows its source", () =>
  play(async (cluster) => {
    let uid: string | undefined;
    await cluster.restart(async () => {
      await share(cluster, { toNamespace: "shop" });
      const { apiVersion, kind, metadata } = (await cluster.get(SecretImport, at("shop/db")))!;
      const ownerReferences = [{ apiVersion, kind, name: "db", uid: metadata.uid, controller: true }];
      await add(cluster, Secret, "shop/db", { metadata: { ownerReferences }, stringData: { key: "one" } });
      uid = (await cluster.get(Secret, at("shop/db")))!.metadata.uid;
    });
    await cluster.edit(Secret, "db", { data: { key: null, next: btoa("two") } });
    expect(await dataOf(cluster, "shop/db")).toEqual({ next: "two" });
    expect((await cluster.get(Secret, at("shop/db")))!.metadata.uid).toBe(uid);
  }));

test("a ServiceAccount's token is imported as an Opaque Secret, which Kubernetes leaves alone", () =>
  play(async (cluster) => {
    const metadata = { annotations: { "kubernetes.io/service-account.name": "robot" } };
    await share(
      cluster,
      { toNamespace: "shop" },
      { metadata, type: "kubernetes.io/service-account-token", stringData: { token: "t" } },
    );
    expect(await cluster.get(Secret, at("shop/db"))).toMatchObject({ type: "Opaque", data: { token: btoa("t") } });
  }));

test.for([
  [SecretExport, {}, "Expected to have at least one non-empty to namespace or to namespace annotation"],
  [SecretExport, { toNamespaces: [""] }, "Expected to namespace to be non-empty"],
  [SecretExport, where("a", "In"), "Values must be specified when `operator` is 'In' or 'NotIn'"],
  [
    SecretExport,
    where("a", "Exists", ["x"]),
    "Values may not be specified when `operator` is 'Exists' or 'DoesNotExist'",
  ],
  [SecretImport, {}, "Validating 'spec.fromNamespace': Expected to be non-empty"],
] as const)("a faulty spec has secretgen-controller's status (%#)", ([kind, spec, fault]) =>
  play(async (cluster) => {
    await add(cluster, Secret, "db");
    await add(cluster, kind, "db", { spec });
    expect(((await cluster.get(kind as any, "db")) as any).status).toEqual({
      observedGeneration: 1,
      friendlyDescription: "Reconcile failed: Validation errors:...",
      conditions: [{ type: "ReconcileFailed", status: "True", message: `Validation errors:\n- ${fault}` }],
      machine: expect.any(Object),
    });
  }),
);

describe("a placeholder", () => {
  const type = "kubernetes.io/dockerconfigjson";
  const placeholder = (
    cluster: Cluster,
    path: string,
    rest: object = { type, stringData: { ".dockerconfigjson": "{}" } },
  ) =>
    add(cluster, Secret, path, {
      metadata: { annotations: { "secretgen.carvel.dev/image-pull-secret": "" } },
      ...rest,
    });
  async function login(cluster: Cluster, path: string, config: unknown, toNamespace = "*", weight = "") {
    const text = typeof config === "string" ? config : JSON.stringify({ auths: config });
    await add(cluster, Secret, path, { type, stringData: { ".dockerconfigjson": text } });
    const annotations = { "secretgen.carvel.dev/weight": weight };
    await add(cluster, SecretExport, path, { metadata: { annotations }, spec: { toNamespace } });
  }
  const configOf = async (cluster: Cluster) => (await dataOf(cluster, "shop/pull"))![".dockerconfigjson"]!;
  const statusOf = async (cluster: Cluster, path = "shop/pull") =>
    (await cluster.get(Secret, at(path)))!.metadata.annotations!["secretgen.carvel.dev/status"];

  test("has secretgen-controller's bytes, and loses a login that is revoked", () =>
    play(async (cluster) => {
      await addNamespaces(cluster, { shop: {} });
      await placeholder(cluster, "shop/pull");
      const succeeded = '"conditions":[{"type":"ReconcileSucceeded","status":"True"}]';
      expect([await configOf(cluster), await statusOf(cluster)]).toEqual(['{"auths":{}}', `{${succeeded}}`]);
      await login(cluster, "z", { "b.example": { auth: "a", password: "p&", username: "u" } });
      await login(cluster, "y", { "a.example": { identitytoken: "t" } });
      expect(await configOf(cluster)).toBe(
        '{"auths":{"a.example":{"username":"","password":"","auth":"","identitytoken":"t"},"b.example":{"username":"u","password":"p\\u0026","auth":"a"}}}',
      );
      expect(await statusOf(cluster)).toBe(`{${succeeded},"secretNames":["default/y","default/z"]}`);
      expect(await writesDuring(cluster, () => cluster.restart())).toEqual([]);
      await cluster.edit(Namespace, "shop", { metadata: { annotations: { [EXCLUDED]: "" } } });
      expect(await configOf(cluster)).toBe('{"auths":{}}');
    }));

  test("prefers weight, then its own namespace, then being named, then the greater name", () =>
    play(async (cluster) => {
      await addNamespaces(cluster, { shop: {} });
      await placeholder(cluster, "shop/pull");
      const rivals = [["x"], ["y"], ["b", "shop"], ["shop/a"], ["a", "*", "0.5"]] as [string, string?, string?][];
      for (const [path, to, weight] of rivals) {
        await login(cluster, path, { registry: { username: path } }, to, weight);
        expect(JSON.parse(await configOf(cluster)).auths.registry.username).toBe(path);
      }
    }));

  test("leaves out a malformed export and says so, and a Secret of another type keeps its data", () =>
    play(async (cluster) => {
      await addNamespaces(cluster, { shop: {} });
      await login(cluster, "good", { registry: { username: "u" } });
      await login(cluster, "bad", '{"auths":["hunter2"]}');
      await placeholder(cluster, "shop/pull");
      await placeholder(cluster, "shop/plain", { stringData: { key: "kept" } });
      expect(Object.keys(JSON.parse(await configOf(cluster)).auths)).toEqual(["registry"]);
      expect(await statusOf(cluster)).toMatch(
        /"ReconcileFailed".*docker configs: default\/bad"}\],"secretNames":\["default\/good"\]/,
      );
      expect(await statusOf(cluster, "shop/plain")).toContain(
        "Expected secret to have type=corev1.SecretTypeDockerConfigJson, but did not",
      );
      expect(await dataOf(cluster, "shop/plain")).toEqual({ key: "kept" });
    }));

  test("leaves out an export that would not fit, and still loses a revoked login", () =>
    play(async (cluster) => {
      await addNamespaces(cluster, { shop: {} });
      await placeholder(cluster, "shop/pull");
      await login(cluster, "good", { registry: { username: "u" } });
      await login(cluster, "huge", { other: { password: "&".repeat(180_000) } }, "*", "9");
      expect(await statusOf(cluster)).toMatch(/too large.*: default\/huge.*"secretNames":\["default\/good"\]/);
      await cluster.delete(SecretExport, "good");
      expect(await configOf(cluster)).toBe('{"auths":{}}');
    }));

  test("may feed another, but a ring of them keeps no revoked login", () =>
    play(async (cluster) => {
      await addNamespaces(cluster, { shop: {}, lab: {} });
      for (const path of ["shop/pull", "lab/pull"]) await placeholder(cluster, path);
      await login(cluster, "source", { registry: { username: "u" } }, "lab");
      await add(cluster, SecretExport, "lab/pull", { spec: { toNamespace: "shop" } });
      expect(await configOf(cluster)).toContain("registry");
      await add(cluster, SecretExport, "shop/pull", { spec: { toNamespace: "lab" } });
      await cluster.delete(SecretExport, "source");
      expect([await configOf(cluster), await dataOf(cluster, "lab/pull")]).toEqual([
        '{"auths":{}}',
        { ".dockerconfigjson": '{"auths":{}}' },
      ]);
    }));

  test("and an import sleep through the change of an export that does not concern them", () =>
    play(async (cluster) => {
      await share(cluster, { toNamespace: "shop" });
      await addNamespaces(cluster, { lab: {} });
      await placeholder(cluster, "shop/pull");
      await placeholder(cluster, "lab/pull");
      const lines = await linesDuring(cluster, () => login(cluster, "labs", { registry: {} }, "lab"));
      expect(lines.join("\n")).toContain("lab/pull");
      expect(lines.join("\n")).not.toMatch(/shop|SecretImport/);
      expect(await outcomeOf(cluster, SecretImport, "shop/db")).toBe(SUCCEEDED);
    }));
});

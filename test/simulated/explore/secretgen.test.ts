import { X509Certificate } from "node:crypto";
import { Namespace, Secret } from "kubactor";
import { type Cluster, explore } from "kubactor/testing";
import { expect, test } from "vitest";
import { Certificate } from "../../../machines/secretgen/certificate/resource.ts";
import { createControllers } from "../../../machines/secretgen/controllers.ts";
import { Password, RSAKey, SSHKey } from "../../../machines/secretgen/generators/resources.ts";
import { SecretExport, SecretImport } from "../../../machines/secretgen/sharing/resources.ts";
import { SecretTemplate } from "../../../machines/secretgen/template/resource.ts";
import { add, at, DAY, dataOf } from "../secretgen/support.ts";

/** The controllers whose names begin so. The others would only add watches at which a fault has nothing to strike. */
const only = (...kinds: string[]) =>
  createControllers({ requireAccountConsent: false }).filter(({ name }) => kinds.includes(name.split(".")[0]!));

/** Collects each value that a key of a Secret ever has. */
function valuesOf(cluster: Cluster, name: string, key: string) {
  const values = new Set<string>();
  cluster.invariant(`${name} is watched`, ({ get }) => {
    const value = get(Secret, name)?.data?.[key];
    if (value) values.add(value);
  });
  return values;
}

const ROTATION = "Secret.metadata.annotations.*";

test("a Password's value never changes, whatever happens to the controller or to status", async () => {
  await explore(
    only("password"),
    async (cluster) => {
      let value: string | undefined;
      cluster.invariant("a value is generated once", ({ get }) => {
        const now = get(Secret, "db")?.data?.password;
        const isKept = !value || !now || now === value;
        value = now;
        return isKept;
      });
      await cluster.create(Password, { metadata: { name: "db" }, spec: { length: 0 } });
      await cluster.edit(Password, "db", { spec: { length: 12 } });
      const first = await cluster.until(Secret, "db", () => true);
      await cluster.edit(Password, "db", { spec: { length: 20 } });
      await cluster.restart();
      expect((await cluster.get(Secret, "db"))?.metadata.uid).toBe(first.metadata.uid);

      await cluster.delete(Secret, "db");
      expect(atob((await cluster.get(Secret, "db"))?.data?.password ?? "")).toHaveLength(20);
    },
    { volatile: ["Secret.data.password"], combined: 20, webhooks: false },
  );
});

test.for([
  [Password, "password", {}],
  [RSAKey, "key.pem", { keyAlgorithm: "Ed25519" }],
  [SSHKey, "ssh-privatekey", { keyAlgorithm: "Ed25519" }],
] as const)("a period that ends rotates exactly once (%#)", async ([kind, key, spec]) => {
  await explore(
    only(kind.kind.toLowerCase()),
    async (cluster) => {
      const values = valuesOf(cluster, "a", key);
      await add(cluster, kind, "a", { spec: { ...spec, rotateEvery: "1d" } });
      await cluster.advance(1.5 * DAY);
      expect(values.size).toBe(2);
    },
    { volatile: ["Secret.data.*", ROTATION], combined: 10 },
  );
});

test("a Rotate that is accepted rotates exactly once", async () => {
  await explore(
    only("password"),
    async (cluster) => {
      const values = valuesOf(cluster, "a", "password");
      await add(cluster, Password, "a");
      expect(await cluster.send(Password, "a", "Rotate")).toEqual({ outcome: "accepted" });
      await cluster.until(Password, "a", "Generated");
      expect(values.size).toBe(2);
    },
    // A command that status has lost is forgotten.
    { volatile: ["Secret.data.*", ROTATION], skip: ["lost-status"], combined: 20 },
  );
});

test("a leaf waits for its CA and is renewed exactly once", async () => {
  await explore(
    only("certificate"),
    async (cluster) => {
      const leaves = valuesOf(cluster, "leaf", "crt.pem");
      const spec = {
        keyAlgorithm: "Ed25519",
        caRef: { name: "ca" },
        duration: 3,
        renewBefore: "1d",
        reissueOn: ["CAChange"],
      };
      await add(cluster, Certificate, "leaf", { spec });
      await add(cluster, Certificate, "ca", { spec: { isCA: true, keyAlgorithm: "Ed25519" } });
      await cluster.until(Certificate, "leaf", "Intact");
      await cluster.advance(3 * DAY);
      const ca = new X509Certificate((await dataOf(cluster, "ca"))!["crt.pem"]!);
      expect([...leaves].map((leaf) => new X509Certificate(atob(leaf)).verify(ca.publicKey))).toEqual([true, true]);
    },
    { volatile: ["Secret.data.*", ROTATION], combined: 10 },
  );
});

test("a valid import is never deleted, follows its source, and goes when access ends", async () => {
  await explore(
    only("secretexport", "secretimport"),
    async (cluster) => {
      let copy: string | undefined;
      cluster.invariant("the copy stays while it is exported", ({ get }) => {
        const uid = get(Secret, at("shop/db"))?.metadata.uid;
        copy ??= uid;
        return uid === copy || get(Namespace, "shop")?.metadata.labels?.team === undefined;
      });
      await cluster.create(Namespace, { metadata: { name: "shop", labels: { team: "sales" } } });
      await add(cluster, Secret, "db", { stringData: { key: "one" } });
      await add(cluster, SecretImport, "shop/db", { spec: { fromNamespace: "default" } });
      await add(cluster, SecretExport, "db", {
        spec: { dangerousToNamespacesSelector: [{ key: "metadata.labels.team", operator: "Exists" }] },
      });
      await cluster.restart();
      await cluster.edit(Secret, "db", { data: { key: btoa("two") } });
      await cluster.until(Secret, at("shop/db"), ({ data }) => data?.key === btoa("two"));
      await cluster.edit(Namespace, "shop", { metadata: { labels: { team: null } } });
      await cluster.untilGone(Secret, at("shop/db"));
    },
    { volatile: ["SecretExport.status.observedSecretResourceVersion"], combined: 10 },
  );
});

test("a placeholder is filled, and emptied when the export ends", async () => {
  await explore(
    only("placeholder"),
    async (cluster) => {
      const docker = (config: string) => ({
        type: "kubernetes.io/dockerconfigjson",
        stringData: { ".dockerconfigjson": config },
      });
      const holds = (text: string) =>
        cluster.until(Secret, "pull", ({ data }) => atob(data![".dockerconfigjson"]!).includes(text));
      await add(cluster, Secret, "pull", {
        metadata: { annotations: { "secretgen.carvel.dev/image-pull-secret": "" } },
        ...docker("{}"),
      });
      await holds('{"auths":{}}');
      await add(cluster, Secret, "login", docker('{"auths":{"registry":{"username":"u"}}}'));
      await add(cluster, SecretExport, "login", { spec: { toNamespace: "*" } });
      await holds("registry");
      await cluster.delete(SecretExport, "login");
      await holds('{"auths":{}}');
    },
    { combined: 10 },
  );
});

test("a template follows a Password through its rotation, though they are seen by different watches", async () => {
  await explore(
    only("password", "secrettemplate"),
    async (cluster) => {
      const inputResources = [{ name: "db", ref: { apiVersion: "v1", kind: "Secret", name: "db" } }];
      await add(cluster, SecretTemplate, "out", {
        spec: { inputResources, template: { data: { password: "$(.db.data.password)" } } },
      });
      await add(cluster, Password, "db", { spec: { rotateEvery: "1d" } });
      await cluster.advance(1.5 * DAY);
      await cluster.edit(Secret, "db", { data: { password: btoa("chosen") } });
      await cluster.until(Secret, "out", ({ data }) => data?.password === btoa("chosen"));
    },
    { volatile: [ROTATION], combined: 10 },
  );
});

import { once } from "node:events";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { connect, createServer } from "node:tls";
import { ConfigMap, Role, RoleBinding, Secret, ServiceAccount } from "kubactor";
import { expect, onTestFinished, test } from "vitest";
import { Certificate } from "../../../machines/secretgen/certificate/resource.ts";
import { createControllers } from "../../../machines/secretgen/controllers.ts";
import { Password } from "../../../machines/secretgen/generators/resources.ts";
import { SecretTemplate } from "../../../machines/secretgen/template/resource.ts";
import { ROOT } from "../../support/cli.ts";
import { deploy } from "../../support/deploy.ts";
import { createWorld, type World } from "../../support/world.ts";

const SUCCEEDED = {
  observedGeneration: 1,
  friendlyDescription: "Reconcile succeeded",
  conditions: [{ type: "ReconcileSucceeded", status: "True" }],
};
const failed = (message: string) => ({
  status: { conditions: [{ type: "ReconcileFailed", message: expect.stringContaining(message) }] },
});

const dataOf = async (world: World, name: string, namespace?: string) =>
  Object.fromEntries(
    Object.entries<string>((await world.get(Secret, name, namespace)).data).map(([key, value]) => [key, atob(value)]),
  );
const start = (world: World, requireAccountConsent = false) =>
  world.start(createControllers({ requireAccountConsent }));

test("with its generated rights it serves every example, shows no value, and writes nothing after a restart", async () => {
  const world = await createWorld();
  const { startPod } = await deploy(world, ["secretgen"]);
  const first = await startPod("first");
  await world.kubectl("-n", "", "apply", "-f", `${ROOT}machines/secretgen/examples`);

  const kinds = "passwords,rsakeys,sshkeys,certificates.secretgen.k14s.io,secretexports,secretimports,secrettemplates";
  await expect.poll(() => world.get(Secret, "settings", "shop")).toBeDefined();
  const outcomes = () => world.kubectl("get", "-A", "-o", "jsonpath={.items[*].status.friendlyDescription}", kinds);
  await expect.poll(outcomes, { interval: 250 }).toBe(Array(9).fill("Reconcile succeeded").join(" "));
  const resources = await world.kubectl("get", "-A", "-o", "json", `${kinds},events`);
  const admin = await world.get(Password, "admin", "default");
  expect(admin.status).toEqual({ ...SUCCEEDED, machine: expect.any(Object) });
  expect(await world.get(Secret, "admin", "default")).toMatchObject({
    type: "kubernetes.io/basic-auth",
    metadata: { ownerReferences: [{ uid: admin.metadata.uid, controller: true }] },
  });
  const { password } = await dataOf(world, "admin", "default");
  expect(JSON.parse((await dataOf(world, "settings", "shop"))["settings.json"]!)).toEqual({ user: "admin", password });
  for (const value of [password!, btoa(password!), "PRIVATE KEY"]) {
    expect(resources + first.output.stderr).not.toContain(value);
  }
  await first.settled();
  expect(world.proxy.writes().filter(({ url, body }) => /database/.test(url + body))).toHaveLength(2);
  await first.expectContent();

  world.proxy.requests.length = 0;
  const second = await startPod("second");
  for (const kind of ["Certificate", "SecretImport", "SecretTemplate"]) await second.untilSays(`Watching ${kind}`);
  await second.settled();
  expect(world.proxy.requests.filter(({ method, url }) => method !== "GET" && !url.includes("/leases"))).toEqual([]);
  const lists = world.proxy.requests.filter(
    ({ url }) => url.startsWith("/api/v1/secrets?") && !url.includes("labelSel"),
  );
  expect(new Set(lists.map(({ accept }) => accept?.includes("PartialObjectMetadata")))).toEqual(new Set([true]));

  const placeholder = { type: "kubernetes.io/dockerconfigjson", stringData: { ".dockerconfigjson": "{}" } };
  await world.create(Secret, "pull", {
    metadata: { annotations: { "secretgen.carvel.dev/image-pull-secret": "" } },
    ...placeholder,
  });
  await world.until(Secret, "pull", { data: { ".dockerconfigjson": btoa('{"auths":{}}') } });
  await world.create(ServiceAccount, "reader");
  await world.create(SecretTemplate, "out", {
    spec: { serviceAccountName: "reader", inputResources: [], template: {} },
  });
  await world.until(SecretTemplate, "out", { status: SUCCEEDED });
  await world.create(Password, "a");
  await world.until(Password, "a", { status: SUCCEEDED });
  await world.command(Password, "a", "Rotate");
  await expect.poll(world.events).toContainEqual(expect.objectContaining({ reason: "Rotated" }));
  await world.kubectl("label", "namespace", "shop", "team-");
  await world.untilGone(Secret, "admin", "shop");
  await second.expectContent();
});

test("a chain of all three algorithms carries a handshake in which each side checks the other", async () => {
  const world = await createWorld();
  await start(world);
  const caRef = { name: "middle" };
  const specs = {
    root: { isCA: true, keyAlgorithm: "Ed25519" },
    middle: { isCA: true, keyAlgorithm: "ECDSA", caRef: { name: "root" } },
    server: { caRef, alternativeNames: ["127.0.0.1"] },
    client: { caRef, keyAlgorithm: "Ed25519", commonName: "Zoë", extendedKeyUsage: ["client_auth"] },
  };
  for (const [name, spec] of Object.entries(specs)) await world.create(Certificate, name, { spec });
  const pem: Record<string, any> = {};
  for (const name of Object.keys(specs)) {
    await world.until(Certificate, name, { status: SUCCEEDED });
    pem[name] = await dataOf(world, name);
  }
  const identity = (name: string) => ({
    ca: pem.root["crt.pem"],
    cert: pem[name]["crt.pem"] + pem.middle["crt.pem"],
    key: pem[name]["key.pem"],
  });
  const server = createServer({ ...identity("server"), requestCert: true }, (socket) =>
    socket.end(`Hello, ${String(socket.getPeerCertificate().subject.CN)}`),
  );
  onTestFinished(() => void server.close());
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address() as AddressInfo;
  expect(await text(connect({ ...identity("client"), host: "127.0.0.1", port }))).toBe("Hello, Zoë");
});

test("a template that the API server refuses shows its reason, and recovers when corrected", async () => {
  const world = await createWorld();
  await start(world);
  await world.create(Password, "a", { spec: { secretTemplate: { stringData: { other: "$(value)" } } } });
  const { status } = await world.until(Password, "a", failed("data[password]: Required value"));
  expect(status.friendlyDescription).toMatch(/^Reconcile failed: .{62}\.\.\.$/);
  await world.patch(Password, "a", { spec: { secretTemplate: { type: "Opaque" } } });
  await world.until(Password, "a", { status: { ...SUCCEEDED, observedGeneration: 2 } });
});

test("a SecretTemplate reads with its account's rights alone, and with its consent if that is required", async () => {
  const world = await createWorld();
  await start(world, true);
  const consent = { metadata: { annotations: { "secretgen.kubactor.dev/allow-templates": "true" } } };
  await world.create(ConfigMap, "site", { data: { host: "db" } });
  await world.create(ServiceAccount, "reader");
  await world.create(SecretTemplate, "out", {
    spec: {
      serviceAccountName: "reader",
      inputResources: [{ name: "site", ref: { apiVersion: "v1", kind: "ConfigMap", name: "site" } }],
      template: { stringData: { host: "$(.site.data.host)" } },
    },
  });
  await world.until(SecretTemplate, "out", failed("the ServiceAccount reader needs the annotation"));
  await world.patch(ServiceAccount, "reader", consent);
  await world.patch(SecretTemplate, "out", { spec: { template: { type: "Opaque" } } });
  await world.until(SecretTemplate, "out", failed(`${world.namespace}:reader" cannot get resource "configmaps"`));

  await world.create(Role, "reader", { rules: [{ apiGroups: [""], resources: ["configmaps"], verbs: ["get"] }] });
  await world.create(RoleBinding, "reader", {
    roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "Role", name: "reader" },
    subjects: [{ kind: "ServiceAccount", name: "reader" }],
  });
  await world.until(SecretTemplate, "out", { status: { conditions: SUCCEEDED.conditions, secret: { name: "out" } } });
  expect(await dataOf(world, "out")).toEqual({ host: "db" });
  const tokenRequests = () => world.proxy.requests.filter(({ url }) => url.endsWith("/token")).length;
  world.proxy.requests.length = 0;
  await world.patch(SecretTemplate, "out", { spec: { template: { stringData: { port: "5432" } } } });
  await world.until(Secret, "out", { data: { port: btoa("5432") } });
  expect(tokenRequests()).toBe(0);

  // As when the account has been deleted and made anew.
  world.proxy.intercept(
    ({ url }) => url.endsWith("/configmaps/site"),
    (exchange) => exchange.answer(401),
    1,
  );
  await world.patch(SecretTemplate, "out", { spec: { template: { stringData: { host: "$(.site.data.host):5432" } } } });
  await world.until(Secret, "out", { data: { host: btoa("db:5432") } });
  expect(tokenRequests()).toBe(1);
});

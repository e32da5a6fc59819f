import { randomUUID } from "node:crypto";
import { copyFileSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { ConfigMap } from "kubactor";
import { beforeEach, expect, inject, it, onTestFinished } from "vitest";
import { stringify } from "yaml";
import { Client } from "../../src/kube/client/client.ts";
import { realEnvironment } from "../../src/kube/time.ts";
import { type ConnectOptions, connect } from "../../src/kube/transport/connect.ts";
import type { Connection } from "../../src/kube/transport/connection.ts";

const cluster = inject("cluster");
let home: string;

beforeEach(() => {
  home = mkdtempSync(join(tmpdir(), "kubactor-home-"));
  return () => rmSync(home, { recursive: true });
});

async function open(options: ConnectOptions) {
  const connection = await connect({ serviceAccountDir: home, ...options, env: { HOME: home, ...options.env } });
  onTestFinished(() => connection.close());
  return connection;
}

function openAs(user: object, settings: object = {}) {
  const kubeconfig = join(home, "config");
  const config = {
    "current-context": "test",
    contexts: [{ name: "test", context: { cluster: "test", user: "test" } }],
    clusters: [
      { name: "test", cluster: { server: cluster.server, "certificate-authority": cluster.caFile, ...settings } },
    ],
    users: [{ name: "test", user }],
  };
  writeFileSync(kubeconfig, stringify(config));
  return open({ kubeconfig });
}

async function create(connection: Connection, path: string, object: object) {
  const headers = { "Content-Type": "application/json" };
  const response = await connection.send({ method: "POST", path, headers, body: JSON.stringify(object) });
  const body = await text(response.body);
  expect(response.status, body).toBe(201);
  return JSON.parse(body);
}

async function whoAmI(connection: Connection) {
  return (await create(connection, "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})).status.userInfo;
}

/** A new service account in a namespace of its own, with a token from a TokenRequest. */
async function serviceAccount() {
  const admin = await open({ kubeconfig: cluster.kubeconfig });
  const namespace = `connect-${randomUUID()}`;
  const accounts = `/api/v1/namespaces/${namespace}/serviceaccounts`;
  await create(admin, "/api/v1/namespaces", { metadata: { name: namespace } });
  await create(admin, accounts, { metadata: { name: "robot" } });
  const { token } = (await create(admin, `${accounts}/robot/token`, { spec: {} })).status;
  return { namespace, token, username: `system:serviceaccount:${namespace}:robot` };
}

it("authenticates with a token, and impersonates", async () => {
  const connection = await openAs({ token: cluster.token, as: "eve", "as-groups": ["a", "b"] });
  expect(await whoAmI(connection)).toMatchObject({ username: "eve", groups: ["a", "b", "system:authenticated"] });
});

it("takes up a rotated token file as soon as the old token is refused", async () => {
  const { token, username } = await serviceAccount();
  writeFileSync(join(home, "token"), "withdrawn");
  const connection = await openAs({ tokenFile: "token" });
  const refused = await connection.send({ method: "GET", path: "/api" });
  expect(JSON.parse(await text(refused.body))).toMatchObject({ code: 401 });
  writeFileSync(join(home, "token"), `${token}\n`);
  expect(await whoAmI(connection)).toMatchObject({ username });
});

it("authenticates with an exec plugin", async () => {
  const { token, username } = await serviceAccount();
  const connection = await openAs({
    exec: {
      apiVersion: "client.authentication.k8s.io/v1",
      command: process.execPath,
      args: [
        "-p",
        "JSON.stringify({ ...JSON.parse(process.env.KUBERNETES_EXEC_INFO), status: { token: process.env.T } })",
      ],
      env: [{ name: "T", value: token }],
    },
  });
  expect(await whoAmI(connection)).toMatchObject({ username });
});

it("authenticates as a Pod's service account", async () => {
  const { namespace, token, username } = await serviceAccount();
  writeFileSync(join(home, "token"), token);
  writeFileSync(join(home, "namespace"), namespace);
  copyFileSync(cluster.caFile, join(home, "ca.crt"));
  const { hostname, port } = new URL(cluster.server);
  const connection = await open({ env: { KUBERNETES_SERVICE_HOST: hostname, KUBERNETES_SERVICE_PORT: port } });
  expect(connection.namespace).toBe(namespace);
  expect(await whoAmI(connection)).toMatchObject({ username });
});

it("gets a large list compressed and reads it as text, unless the kubeconfig turns that off", async () => {
  const admin = await openAs({ token: cluster.token });
  const { metadata } = await create(admin, "/api/v1/namespaces", { metadata: { generateName: "gzip-" } });
  const path = `/api/v1/namespaces/${metadata.name}/configmaps`;
  const data = { text: "größer 😀 ".repeat(30_000) };
  await create(admin, path, { metadata: { name: "large" }, data });
  for (const isOff of [false, true]) {
    const connection = await openAs({ token: cluster.token }, { "disable-compression": isOff });
    const encodings: unknown[] = [];
    const send: Connection["send"] = async (request) => {
      const response = await connection.send(request);
      encodings.push(response.headers["content-encoding"]);
      return response;
    };
    const client = new Client({ ...connection, send }, realEnvironment());
    expect(await client.list({ kind: ConfigMap, namespace: metadata.name })).toMatchObject([{ data }]);
    expect(encodings).toEqual([isOff ? undefined : "gzip"]);
  }
});

import { execFile } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer, request } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { promisify } from "node:util";
import { ClusterRole, ConfigMap, Redactor, stringifyJson } from "kubactor";
import { expect, onTestFinished, test } from "vitest";
import { startProxy } from "../../../machines/ansible/proxy/server.ts";
import { connect } from "../../../src/kube/transport/connect.ts";
import { installCrd } from "../../../src/kube/client/install.ts";
import { kindIn } from "../../fixtures/ansible/kinds.ts";
import { createWorld, unique } from "../../support/world.ts";

const APPLY = "application/apply-patch+yaml";

async function admitted({ proxyPort = 0, injectOwnerRef = true, server = "" } = {}) {
  const world = await createWorld();
  const file = (name: string, content: object) => (
    writeFileSync(join(world.folder, name), JSON.stringify(content)), join(world.folder, name)
  );
  const elsewhere = {
    "current-context": "a",
    clusters: [{ name: "a", cluster: { server } }],
    users: [{ name: "a", user: { token: "operator" } }],
    contexts: [{ name: "a", context: { cluster: "a", user: "a" } }],
  };
  const connection = await connect({ kubeconfig: server ? file("upstream", elsewhere) : world.cluster.kubeconfig });
  const [operator, run] = [new AbortController(), new AbortController()];
  onTestFinished(() => (operator.abort(), connection.close()));
  const owner = await world.create(ConfigMap, "owner");
  const proxy = await startProxy(connection, { proxyPort, injectOwnerRef }, operator.signal);
  const config: any = proxy.admit({ owner, secrets: new Redactor(), signal: run.signal });
  const { origin } = new URL(config.clusters[0].cluster.server);
  const authorization = `Bearer ${config.users[0].user.token}`;
  const send = (method: string, path: string, body?: object | string, type = "application/json") =>
    fetch(origin + path, {
      method,
      headers: { authorization, "content-type": type },
      body: typeof body === "object" ? stringifyJson(body) : body,
    });
  const kubectl = (...args: string[]) =>
    promisify(execFile)(world.cluster.kubectl!, [
      "--kubeconfig",
      file("run", config),
      "--cache-dir",
      world.folder,
      ...args,
    ]);
  return {
    world,
    run,
    origin,
    authorization,
    send,
    kubectl,
    maps: `/api/v1/namespaces/${world.namespace}/configmaps`,
    owned: [{ apiVersion: "v1", kind: "ConfigMap", name: "owner", uid: owner.metadata.uid }],
    ownersOf: async (name: string) => (await world.get(ConfigMap, name)).metadata.ownerReferences,
  };
}

const map = (name: string, data = {}) => ({ apiVersion: "v1", kind: "ConfigMap", metadata: { name }, data });

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  return { server, port: (server.address() as AddressInfo).port };
}

test("only a run's token opens it, and only while the run lasts", async () => {
  const { origin, maps, send, run } = await admitted();
  expect((await fetch(origin + maps)).status).toBe(401);
  expect((await fetch(origin + maps, { headers: { authorization: "Bearer other" } })).status).toBe(401);
  const watch = (await send("GET", `${maps}?watch=true&resourceVersion=0`)).body!.getReader();
  expect(Buffer.from((await watch.read()).value!).toString()).toContain('"ADDED"');

  run.abort();
  await expect(watch.read()).rejects.toThrow();
  expect((await send("GET", maps)).status).toBe(401);
});

test("the kubeconfig names the port of --proxy-port, and a port that is taken is reported", async () => {
  const { server, port } = await freePort();
  await expect(admitted({ proxyPort: port })).rejects.toThrow(`Cannot listen on --proxy-port ${port}`);
  await once(server.close(), "close");
  expect((await admitted({ proxyPort: port })).origin).toBe(`http://127.0.0.1:${port}`);
});

test("what is created gets its owner, however it is sent, and can be read at once", async () => {
  const { maps, send, kubectl, owned, ownersOf } = await admitted();
  await send("POST", maps, map("posted", { text: "Grüße 🌍" }));
  expect(await (await send("GET", `${maps}/posted`)).json()).toMatchObject({ data: { text: "Grüße 🌍" } });
  await send("PUT", `${maps}/posted`, map("posted"));
  for (const turn of ["1", "2"]) {
    await send("PATCH", `${maps}/applied?fieldManager=test`, map("applied", { turn }), APPLY);
    await send(
      "PATCH",
      `${maps}/yaml?fieldManager=test`,
      `{apiVersion: v1, kind: ConfigMap, data: {turn: "${turn}"}, metadata: {name: yaml}}`,
      APPLY,
    );
  }
  const { stderr } = await kubectl("create", "configmap", "protobuf", "-v", "8");
  expect(stderr).toContain("Content-Type: application/vnd.kubernetes.protobuf");
  for (const name of ["posted", "applied", "yaml", "protobuf"]) expect(await ownersOf(name), name).toEqual(owned);
});

test("an object that a run only edits, a review, and a dry run get no owner", async () => {
  const { world, maps, send, ownersOf } = await admitted();
  await world.create(ConfigMap, "shared");
  expect((await send("PATCH", `${maps}/shared?fieldManager=test`, map("shared", { a: "b" }), APPLY)).status).toBe(200);
  expect(await ownersOf("shared")).toBeUndefined();
  const review = { spec: { nonResourceAttributes: { path: "/", verb: "get" } } };
  expect((await send("POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", review)).status).toBe(201);
  const dry = await send(
    "PATCH",
    `${maps}/dry?fieldManager=test&dryRun=All`,
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: dry}}",
    APPLY,
  );
  expect([dry.status, await world.get(ConfigMap, "dry")]).toEqual([201, undefined]);

  const plain = await admitted({ injectOwnerRef: false });
  await plain.send("POST", plain.maps, map("free"));
  expect(await plain.ownersOf("free")).toBeUndefined();
});

test("annotations stand in where a reference is illegal", async () => {
  const { world, send } = await admitted();
  const [other, role] = [await world.addNamespace(), unique("role")];
  await send("POST", `/api/v1/namespaces/${other}/configmaps`, map("far"));
  await send("POST", "/apis/rbac.authorization.k8s.io/v1/clusterroles", { metadata: { name: role } });
  for (const { metadata } of [await world.get(ConfigMap, "far", other), await world.get(ClusterRole, role)]) {
    expect([metadata.ownerReferences, metadata.annotations]).toEqual([
      undefined,
      {
        "operator-sdk/primary-resource": `${world.namespace}/owner`,
        "operator-sdk/primary-resource-type": "ConfigMap",
      },
    ]);
  }
});

test("a large number keeps its digits, and a replaced status its checkpoint", async () => {
  const { world, send, owned } = await admitted();
  const Thing = kindIn(`${unique("ansible")}.example.com`, "Thing");
  await installCrd(world.admin, Thing.crd);
  const things = `/apis/${Thing.apiVersion}/namespaces/${world.namespace}/things`;
  await expect.poll(async () => (await send("GET", `/apis/${Thing.apiVersion}`)).status).toBe(200);
  const body = `{"apiVersion": "${Thing.apiVersion}", "kind": "Thing", "metadata": {"name": "one"}, "spec": {"id": 9007199254740993}}`;
  expect(await (await send("POST", things, body)).text()).toContain('"id":9007199254740993');

  const stored = await world.patchStatus(Thing, "one", { old: true, machine: { writeId: "a" } });
  expect(stored.metadata.ownerReferences).toEqual(owned);
  await send("PUT", `${things}/one/status`, { ...stored, status: { new: true } });
  expect((await world.get(Thing, "one")).status).toEqual({ new: true, machine: { writeId: "a" } });
});

test("a body over the limit is refused, and the server's own refusals pass", async () => {
  const { maps, send } = await admitted();
  expect((await send("POST", maps, "x".repeat(8 * 1024 * 1024 + 1))).status).toBe(413);
  expect((await send("POST", maps, "{")).status).toBe(400);
  expect((await send("GET", "/apis/none.example.com/v1/things")).status).toBe(404);
});

// No Pod runs on the control plane, so a server of the test's own takes the upgrade.
test("exec gets a connection both ways, with the operator's credentials", async () => {
  const { server, port } = await freePort();
  onTestFinished(() => void server.close());
  server.on("upgrade", ({ headers }, socket) => {
    socket.write(
      `HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSeen: ${headers.authorization}\r\n\r\nhello`,
    );
    socket.on("error", () => {}).pipe(socket);
  });
  const { origin, authorization, run } = await admitted({ server: `http://127.0.0.1:${port}` });
  const upgrade = (headers: object) =>
    request(`${origin}/api/v1/namespaces/a/pods/b/exec`, {
      headers: { ...headers, connection: "Upgrade", upgrade: "websocket" },
    }).end();
  expect((await once(upgrade({}), "response"))[0].statusCode).toBe(401);

  const [{ headers }, socket, head] = await once(upgrade({ authorization }), "upgrade");
  let heard: Buffer = head;
  socket
    .on("error", () => {})
    .on("data", (chunk: Buffer) => (heard = Buffer.concat([heard, chunk])))
    .write(Buffer.of(0, 255));
  await expect.poll(() => heard.toString("latin1")).toBe("hello\x00\xff");
  expect(headers.seen).toBe("Bearer operator");
  run.abort();
  await expect.poll(() => socket.destroyed).toBe(true);
});

import { ConfigMap, defineResource, Namespace } from "kubactor";
import { VirtualTimeScheduler } from "rxjs";
import { expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { Client } from "../../../src/kube/client/client.ts";
import type { Connection } from "../../../src/kube/transport/connection.ts";
import { realEnvironment } from "../../../src/kube/time.ts";
import { toCrd } from "../../../src/resource/crd/crd.ts";
import type { Kind } from "../../../src/resource/object.ts";
import { MemoryServer } from "../../../src/testing/memory-server/server.ts";

// What the server has in common with the real one is tested in test/cluster/contract.

const NOTE = { group: "example.com", version: "v1", kind: "Note" };
const Note = defineResource({ ...NOTE, spec: z.object({ text: z.string().default("hello") }) });
const CRD = toCrd(Note);
const MAPS = "/api/v1/namespaces/default/configmaps";

function start() {
  const clock = new VirtualTimeScheduler();
  let ids = 0;
  const server = new MemoryServer({ clock, newId: () => `id${++ids}` });
  server.install(CRD);
  const client = new Client(server.connect(), realEnvironment());
  const create = (kind: Kind, name: string, content: any = {}) => {
    const body = { apiVersion: kind.apiVersion, kind: kind.kind, ...content, metadata: { name, ...content.metadata } };
    return client.request<any>(kind, { name, namespace: "default" }, { method: "POST", body });
  };
  return { clock, server, client, create };
}

async function watch(connection: Connection, query = "", signal?: AbortSignal) {
  const { body } = await connection.send({ method: "GET", path: `${MAPS}?watch=1&${query}`, signal });
  return body[Symbol.asyncIterator]();
}

test("an installed CRD is served at once, and servers that share it share no objects", async () => {
  const [one, other] = [start(), start()];
  expect(await one.create(Note, "a", { spec: {} })).toMatchObject({
    spec: { text: "hello" },
    status: { observedGeneration: -1 },
  });
  expect(other.server.objects(Note)).toEqual([]);
  expect(Object.isFrozen(CRD.spec)).toBe(false);
});

test("installing again changes nothing, unless the CRD differs", async () => {
  const { server, create } = start();
  await create(Note, "a", { spec: {} });
  const before = server.objects();
  server.install(toCrd(Note));
  expect(server.objects()).toEqual(before);
  server.install(toCrd(defineResource({ ...NOTE, spec: z.object({ size: z.number().default(1) }) })));
  expect(server.objects(Note).map(({ spec }: any) => spec)).toEqual([{ size: 1 }]);
});

test("times and ids come from the environment, so two runs are alike", async () => {
  const run = async () => {
    const { clock, server, create } = start();
    clock.frame = 61_500;
    await create(ConfigMap, "a");
    return server.objects();
  };
  const objects = await run();
  expect(objects.at(-1)?.metadata).toMatchObject({ uid: "id6", creationTimestamp: "1970-01-01T00:01:01Z" });
  expect(await run()).toEqual(objects);
});

test("the views show every stored change, the collector's too, and cannot be written through", async () => {
  const { server, client, create } = start();
  const seen: string[] = [];
  server.changes.subscribe(({ type, object }) => seen.push(`${type} ${object.kind}`));
  const { apiVersion, kind, metadata } = await create(Note, "a");
  await create(ConfigMap, "b", { metadata: { ownerReferences: [{ apiVersion, kind, name: "a", uid: metadata.uid }] } });
  expect(() => Object.assign(server.objects(ConfigMap)[0]?.metadata ?? {}, { name: "c" })).toThrow(TypeError);
  await client.request(Note, metadata, { method: "DELETE" });
  expect(seen).toEqual(["ADDED Note", "ADDED ConfigMap", "DELETED Note", "DELETED ConfigMap"]);
  expect(server.objects(Namespace).map(({ metadata }) => metadata.name)).toEqual([
    "default",
    "kube-node-lease",
    "kube-public",
    "kube-system",
  ]);
  expect(server.objects({ apiVersion: "example.com/v1", kind: "Unknown" })).toEqual([]);
});

test("a watch ends at its timeout on the given clock", async () => {
  const { clock, server } = start();
  const lines = await watch(server.connect(), "timeoutSeconds=60");
  clock.flush();
  expect([(await lines.next()).done, clock.now()]).toEqual([true, 60_000]);
});

test("closing a connection drops its watches and their timers, and no other's", async () => {
  const { clock, server, create } = start();
  const [closed, open] = [server.connect(), server.connect()];
  const [dropped, kept] = [await watch(closed, "timeoutSeconds=60"), await watch(open)];
  const waiting = dropped.next();
  closed.close();
  await expect(waiting).rejects.toThrow("closed");
  expect(clock.actions).toEqual([]);
  await create(ConfigMap, "a");
  expect(JSON.parse((await kept.next()).value).type).toBe("ADDED");
});

test("a signal ends a watch, and keeps a request from being carried out", async () => {
  const { server } = start();
  const stop = new AbortController();
  const lines = await watch(server.connect(), "", stop.signal);
  stop.abort(new Error("enough"));
  await expect(lines.next()).rejects.toThrow("enough");
  const request = { method: "POST", path: MAPS, body: '{"metadata":{"name":"a"}}', signal: stop.signal };
  await expect(server.connect().send(request)).rejects.toThrow("enough");
  expect(server.objects(ConfigMap)).toEqual([]);
});

test("compaction expires earlier versions and pages, but not the present", async () => {
  const { server, client, create } = start();
  const versions = [await create(ConfigMap, "a"), await create(ConfigMap, "b")].map(
    (map) => map.metadata.resourceVersion,
  );
  const page = await client.rest.request<any>({ path: MAPS, query: { limit: 1 } });
  server.compact();
  const [old, present] = await Promise.all(
    versions.map((version) => watch(server.connect(), `resourceVersion=${version}`)),
  );
  await create(ConfigMap, "c");
  expect(JSON.parse((await old.next()).value).object.code).toBe(410);
  expect(JSON.parse((await present.next()).value).object.metadata.name).toBe("c");
  server.compact();
  await expect(client.rest.request({ path: MAPS, query: { continue: page.metadata.continue } })).rejects.toMatchObject({
    status: 410,
  });
});

test.each([
  ["POST", MAPS, "json", "{", 400],
  ["POST", MAPS, "json", "[]", 400],
  ["POST", MAPS, "json", '{"metadata":[]}', 400],
  ["POST", MAPS, "json", '{"metadata":{"name":"b","ownerReferences":[null]}}', 400],
  ["POST", "/api/v1/configmaps", "json", "{}", 405],
  ["PUT", `${MAPS}/a`, "json", '{"metadata":{"name":"a","managedFields":[null,3]}}', 200],
  ["PATCH", `${MAPS}/a`, "strategic-merge-patch+json", "{}", 415],
  ["PATCH", `${MAPS}/a`, "json-patch+json", "{}", 400],
  ["PATCH", `${MAPS}/a`, "json-patch+json", '[{"op":"add","path":"no-slash","value":1}]', 422],
  ["PATCH", `${MAPS}/a?fieldManager=a`, "apply-patch+yaml", "kind: ConfigMap", 400],
  ["PATCH", `${MAPS}/a?fieldManager=a`, "apply-patch+yaml", '{"apiVersion":3}', 400],
  ["GET", `${MAPS}/a/status`, "json", undefined, 404],
  ["GET", `${MAPS}/%zz`, "json", undefined, 400],
  ["GET", `${MAPS}?watch=1&resourceVersion=x`, "json", undefined, 400],
  ["GET", "/healthy", "json", undefined, 404],
])("%s %s with %s %s is answered with %i", async (method, path, media, body, status) => {
  const { server, create } = start();
  await create(ConfigMap, "a");
  const headers = { "content-type": `application/${media}` };
  expect((await server.connect().send({ method, path, headers, body })).status).toBe(status);
});

test.for(["isURL(self.spec.text)", "self.spec.text.matches('^[[:alpha:]]+$')", "self.spec.text.matches('(?i)^a')"])(
  "warns once that it has not checked %s, and still checks the other rules",
  async (rule) => {
    const warn = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
    onTestFinished(() => warn.mockRestore());
    const rules = [{ rule }, { rule: "self.spec.text != 'bad'" }];
    const Ruled = defineResource({ ...NOTE, spec: z.object({ text: z.string() }), rules });
    for (const { server, create } of [start(), start()]) {
      server.install(toCrd(Ruled));
      await create(Ruled, "a", { spec: { text: "1" } });
      await expect(create(Ruled, "b", { spec: { text: "bad" } })).rejects.toThrow(
        "failed rule: self.spec.text != 'bad'",
      );
    }
    expect(warn.mock.calls).toEqual([
      [
        expect.stringContaining(`did not check the CEL expression \`${rule}\``),
        expect.objectContaining({ code: "KUBACTOR_UNCHECKED_CEL" }),
      ],
    ]);
  },
);

import { expect, test } from "vitest";
import { reset } from "../../src/cli/commands/reset.ts";
import { Client } from "../../src/kube/client/client.ts";
import { realEnvironment } from "../../src/kube/time.ts";
import type { HttpRequest } from "../../src/kube/transport/connection.ts";
import { resetObjects } from "../../src/remote/reset.ts";
import { type LocatedKind, ResourceClient } from "../../src/remote/resource-client.ts";
import { parseSelector } from "../../src/resource/selector.ts";
import { defineTraced } from "../fixtures/traced.ts";
import { createCluster } from "./runtime/in-memory.ts";

const { Registry, controllers } = defineTraced("reset.test");

async function setUp() {
  const cluster = createCluster(controllers);
  const { client, server } = cluster;
  await client.rest.request({ method: "POST", path: "/api/v1/namespaces", body: { metadata: { name: "other" } } });
  for (const [namespace, name, tier] of ["default a gold", "default b tin", "other c gold"].map((it) =>
    it.split(" "),
  )) {
    const { metadata } = await cluster.create(Registry, name!, { metadata: { namespace, labels: { tier } }, spec: {} });
    const body = { status: { machine: { format: 9 }, command: { id: "1", type: "Add" }, phase: "Open" } };
    await client.request(Registry, metadata, { method: "PATCH", patch: "merge", subresource: "status", body });
  }
  await cluster.create(Registry, "new", { spec: {} });

  async function run(namespace: string | undefined, options = {}, before = async (_request: HttpRequest) => {}) {
    const direct = server.connect();
    const send = (request: HttpRequest) => before(request).then(() => direct.send(request));
    const resources = new ResourceClient(
      new Client({ ...direct, send }, realEnvironment()),
      Registry as LocatedKind,
      namespace,
    );
    const results: string[] = [];
    await resetObjects(resources, options, ({ what, outcome }) => results.push(`${what.split("/")[1]} ${outcome}`));
    return results.sort();
  }
  const listKept = () => server.objects(Registry).flatMap((it: any) => (it.status?.machine ? it.metadata.name : []));
  return { cluster, run, listKept };
}

test("all objects of a namespace lose their checkpoint and their command, and nothing else", async () => {
  const { cluster, run, listKept } = await setUp();
  expect(await run("default")).toEqual(["a dropped", "b dropped", "new skipped"]);
  expect(listKept()).toEqual(["c"]);
  expect((await cluster.get(Registry, "a")).status).toEqual({ phase: "Open", observedGeneration: -1 });
});

test("a selector covers all namespaces if none is given, and a dry run writes nothing", async () => {
  const { run, listKept } = await setUp();
  const selector = parseSelector("tier=gold");
  expect(await run(undefined, { selector, dryRun: true })).toEqual(["a dropped", "c dropped"]);
  expect(listKept()).toEqual(["a", "b", "c"]);
  expect(await run(undefined, { selector })).toEqual(["a dropped", "c dropped"]);
  expect(listKept()).toEqual(["b"]);
});

test("an object that fails, or is deleted meanwhile, does not stop the others", async () => {
  const { cluster, run } = await setUp();
  const results = await run(undefined, {}, async ({ path }) => {
    if (path.includes("/a/status")) throw new Error("cut off");
    if (path.includes("/b/status")) await cluster.delete(Registry, "b");
  });
  expect(results).toEqual(["a failed", "b skipped", "c dropped", "new skipped"]);
});

test("an object that stops matching after the list is left alone", async () => {
  const { cluster, run, listKept } = await setUp();
  const results = await run("default", { selector: parseSelector("tier=gold") }, async ({ path }) => {
    if (path.includes("/a/status")) await cluster.patch(Registry, "a", { metadata: { labels: { tier: "tin" } } });
  });
  expect([results, listKept()]).toEqual([["a skipped"], ["a", "b", "c"]]);
});

test.for([
  ["registry/a", { all: true }, 'With --all, give the kind alone, not "registry/a"'],
  ["registry", { selector: {} }, "The selector is empty"],
  ["registry", { all: true, selector: parseSelector("a") }, "either --all or --selector"],
  ["registry", { all: true, allNamespaces: true, namespace: "a" }, "either --all-namespaces or --namespace"],
  ["registry/a", { allNamespaces: true }, "needs --all or --selector"],
  ["registry", {}, "Name the resource as kind/name"],
] as const)("reset %s with %j is refused before it connects", async ([target, flags, message]) => {
  await expect(reset(target, { ...flags, kubeconfig: "no-such-file" })).rejects.toThrow(message);
});

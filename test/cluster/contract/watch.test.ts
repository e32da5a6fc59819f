import { expect, test } from "vitest";
import { namesIn, ok, onBothServers, refusal } from "./servers.ts";

const partial = (as: string) => ({ accept: `application/json;as=${as};g=meta.k8s.io;v=v1` });
const labelled = (labels: object) => ({ metadata: { labels } });
const summary = ({ type, object }: any) => `${type} ${object.metadata.name}`;

onBothServers((server) => {
  test("a list is sorted, and only a custom kind's items say what they are", async () => {
    const { things, maps } = await server.fresh();
    for (const name of ["b", "a"]) await Promise.all([things.apply(name), maps.apply(name)]);
    expect(namesIn(await maps.list())).toEqual(["a", "b"]);
    const [custom, builtIn] = [ok(await things.list()), ok(await maps.list())];
    expect([custom.kind, custom.items[0].kind]).toEqual(["ThingList", "Thing"]);
    expect([builtIn.kind, builtIn.items[0].kind]).toEqual(["ConfigMapList", undefined]);
  });

  test("selectors choose by label and by field", async () => {
    const { secrets, namespace } = await server.fresh();
    ok(await secrets.create("a", labelled({ "test.dev/x": "1", y: "1" })));
    ok(await secrets.create("b", { ...labelled({ "test.dev/x": "2" }), type: "other" }));
    ok(await secrets.create("c"));
    const chosen = async (query: any) => namesIn(await secrets.list(query)).join("");
    for (const [labelSelector, names] of [
      ["test.dev/x=1", "a"],
      ["test.dev/x==2", "b"],
      ["test.dev/x!=1", "bc"],
      ["test.dev/x in (1, 2),!y", "b"],
      ["test.dev/x notin (2)", "ac"],
      ["test.dev/x", "ab"],
    ]) {
      expect(await chosen({ labelSelector }), labelSelector).toBe(names);
    }
    expect(await chosen({ fieldSelector: "metadata.name!=a,type=Opaque" })).toBe("c");
    const everywhere = server.within(undefined).secrets;
    expect(namesIn(await everywhere.list({ fieldSelector: `metadata.namespace=${namespace}` }))).toEqual([
      "a",
      "b",
      "c",
    ]);
    expect((await secrets.list({ labelSelector: "a in b" })).code).toBe(400);
    expect(refusal(await secrets.list({ fieldSelector: "data.a=b" }))).toMatch(/^400 .*data\.a/);
  });

  test("later pages show the objects as they were at the first", async () => {
    const { maps } = await server.fresh();
    for (const name of ["a", "b", "c", "d"]) ok(await maps.create(name));
    const first = await maps.list({ limit: 2 });
    ok(await maps.delete("c"));
    ok(await maps.create("e"));
    ok(await maps.merge("d", { data: { a: "b" } }));
    const second = await maps.list({ limit: 2, continue: first.body.metadata.continue });
    expect([namesIn(first), namesIn(second)]).toEqual([
      ["a", "b"],
      ["c", "d"],
    ]);
    expect(second.body.items[1].data).toBeUndefined();
    expect(second.body.metadata).toEqual({ resourceVersion: first.body.metadata.resourceVersion });
    expect((await maps.list({ continue: "nonsense" })).code).toBe(400);
  });

  test("lists and watches can be of metadata only", async () => {
    const { maps } = await server.fresh();
    const { metadata } = ok(await maps.create("a", { data: { a: "b" } }));
    const list = ok(await maps.list({}, partial("PartialObjectMetadataList")));
    const type = { apiVersion: "meta.k8s.io/v1", kind: "PartialObjectMetadata" };
    expect([list.kind, list.items]).toEqual(["PartialObjectMetadataList", [{ ...type, metadata }]]);
    const read = await maps.watch({ resourceVersion: metadata.resourceVersion }, partial("PartialObjectMetadata"));
    const changed = ok(await maps.merge("a", { data: { a: "c" } }));
    expect(await read(1)).toEqual([{ type: "MODIFIED", object: { ...type, metadata: changed.metadata } }]);
  });

  test("a watch brings every change after its version, past and future, of its namespace only", async () => {
    const [{ things }, elsewhere] = [await server.fresh(), await server.fresh()];
    const { resourceVersion } = ok(await things.apply("before")).metadata;
    const created = ok(await things.apply("a"));
    const read = await things.watch({ resourceVersion });
    ok(await elsewhere.things.apply("b"));
    const changed = ok(await things.merge("a", { spec: { size: 1 } }));
    ok(await things.merge("a", { spec: { size: 1 } }));
    ok(await things.delete("a"));
    const events = await read(3);
    expect(events.map(summary)).toEqual(["ADDED a", "MODIFIED a", "DELETED a"]);
    expect([events[0].object, events[1].object, events[2].object.spec]).toEqual([created, changed, changed.spec]);
    expect(Number(events[2].object.metadata.resourceVersion)).toBeGreaterThan(Number(changed.metadata.resourceVersion));
  });

  test("an object that enters a selector is added, and one that leaves it is deleted as it last matched", async () => {
    const { maps } = await server.fresh();
    const { resourceVersion } = ok(await maps.create("a")).metadata;
    const read = await maps.watch({ resourceVersion, labelSelector: "x=1" });
    ok(await maps.merge("a", labelled({ x: "0" })));
    ok(await maps.merge("a", labelled({ x: "1" })));
    const left = ok(await maps.merge("a", labelled({ x: "2" })));
    const events = await read(2);
    expect(events.map(summary)).toEqual(["ADDED a", "DELETED a"]);
    expect(events[1].object.metadata).toMatchObject({
      labels: { x: "1" },
      resourceVersion: left.metadata.resourceVersion,
    });
  });

  test("a watch from version 0 begins with what exists, and ends at its timeout", async () => {
    const { maps } = await server.fresh();
    ok(await maps.create("a"));
    const read = await maps.watch({ resourceVersion: 0, timeoutSeconds: 2 });
    expect((await read()).map(summary)).toEqual(["ADDED a"]);
  });

  // Alone, since forgetting would cut the other tests' watches and pages short.
  test.sequential("a watch from a forgotten version ends with 410", async () => {
    server.forget();
    const read = await server.within("default").things.watch({ resourceVersion: 1 });
    const message = expect.stringMatching(/^too old resource version: 1 \(\d+\)$/);
    expect(await read()).toMatchObject([
      { type: "ERROR", object: { kind: "Status", code: 410, reason: "Expired", message } },
    ]);
  });
});

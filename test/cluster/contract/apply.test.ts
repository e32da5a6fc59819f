import { expect, test } from "vitest";
import { isApplied, withHash } from "../../../src/kube/apply/applied.ts";
import { faultyFields, ok, onBothServers, ownersOf, refusal } from "./servers.ts";

const OTHER = { fieldManager: "other" };

onBothServers((server) => {
  test("an apply creates, and owns what it names in the way that the schema says", async () => {
    const { things } = await server.fresh();
    const spec = {
      tuning: { note: "x" },
      args: ["a"],
      tags: ["a"],
      parts: [{ name: "a", size: 1 }],
      env: { a: "1" },
      whole: { a: "1" },
      free: { map: { a: 1 }, list: [1] },
    };
    const reply = await things.apply("a", { metadata: { labels: { a: "b" } }, spec, status: { phase: "x" } });
    expect(reply.code).toBe(201);
    expect(reply.body.metadata.managedFields).toEqual([
      {
        manager: "test",
        operation: "Apply",
        apiVersion: `${server.group}/v1`,
        time: expect.stringMatching(/Z$/),
        fieldsType: "FieldsV1",
        fieldsV1: {
          "f:metadata": { "f:labels": { "f:a": {} } },
          "f:spec": {
            "f:tuning": { "f:note": {} },
            "f:args": {},
            "f:tags": { 'v:"a"': {} },
            "f:parts": { 'k:{"name":"a"}': { ".": {}, "f:name": {}, "f:size": {} } },
            "f:env": { "f:a": {} },
            "f:whole": {},
            "f:free": { "f:map": { ".": {}, "f:a": {} }, "f:list": {} },
          },
        },
      },
    ]);
  });

  test("the same apply again changes nothing", async () => {
    const { maps } = await server.fresh();
    const stored = ok(await maps.apply("a", { data: { a: "1" } }));
    expect(await maps.apply("a", { data: { a: "1" } })).toEqual({ code: 200, body: stored });
  });

  test("a dropped field goes, unless someone else owns it too", async () => {
    const { things } = await server.fresh();
    const parts = [{ name: "a" }, { name: "b", note: "x" }];
    ok(await things.apply("a", { spec: { text: "x", size: 1, tags: ["a", "b"], parts } }));
    ok(await things.apply("a", { spec: { size: 1, tags: ["c"], parts: [{ name: "b", size: 2 }] } }, OTHER));
    const { spec } = ok(await things.apply("a", { spec: { tags: ["a"] } }));
    expect(spec).toEqual({ size: 1, tags: ["a", "c"], parts: [{ name: "b", size: 2 }] });
  });

  test("a null that an apply brings, or leaves by emptying a map, is refused", async () => {
    const { things } = await server.fresh();
    ok(await things.apply("a", { spec: { env: { a: "1" } } }));
    expect(faultyFields(await things.apply("a", { spec: { env: {} } }))).toEqual(["spec.env"]);
    expect(faultyFields(await things.apply("a", { spec: { text: null } }))).toEqual(["spec.text"]);
    expect(ok(await things.apply("a", { spec: { size: 1 } })).spec).toEqual({ size: 1 });
  });

  test("changing another's field is a conflict, unless it is forced", async () => {
    const { maps } = await server.fresh();
    ok(await maps.apply("a", { data: { a: "1", b: "1" } }, OTHER));
    ok(await maps.merge("a", { data: { c: "1" } }, { fieldManager: "editor" }));
    expect(refusal(await maps.apply("a", { data: { a: "2", b: "1" } }))).toBe(
      '409 Conflict: Apply failed with 1 conflict: conflict with "other": .data.a',
    );
    const data = { a: "2", c: "2" };
    expect(refusal(await maps.apply("a", { data }))).toBe(
      '409 Conflict: Apply failed with 2 conflicts: conflicts with "editor" using v1:\n- .data.c\nconflicts with "other":\n- .data.a',
    );
    expect(ownersOf(ok(await maps.apply("a", { data }, { force: true })))).toEqual({
      "other Apply": { "f:data": { "f:b": {} } },
      "test Apply": { "f:data": { "f:a": {}, "f:c": {} } },
    });
  });

  test("the runtime can tell from the managed fields whether its apply still stands", async () => {
    const { maps } = await server.fresh();
    const owner = ok(await maps.create("owner")).metadata;
    const ownerReferences = [{ apiVersion: "v1", kind: "ConfigMap", name: "owner", uid: owner.uid, controller: true }];
    const metadata = { name: "a", ownerReferences, finalizers: ["test.dev/a"] };
    const body = withHash({ apiVersion: "v1", kind: "ConfigMap", metadata, data: { a: "1", b: "2" } });
    const query = { fieldManager: "kubactor/test", force: true };
    const stands = (reply: any) => isApplied(ok(reply), body, query.fieldManager);
    expect(stands(await maps.apply("a", body, query))).toBe(true);
    expect(stands(await maps.merge("a", { data: { c: "3" } }))).toBe(true);
    for (const edit of [{ data: { a: "9" } }, { data: { b: null } }, { metadata: { ownerReferences: null } }]) {
      expect(stands(await maps.merge("a", edit))).toBe(false);
      expect(stands(await maps.apply("a", body, query))).toBe(true);
    }
  });

  test("a UID keeps an apply from creating, and version 1 keeps it from overwriting", async () => {
    const { maps } = await server.fresh();
    expect(refusal(await maps.apply("a", { metadata: { uid: "gone" } }))).toBe(
      '409 Conflict: Operation cannot be fulfilled on configmaps "a": uid mismatch: the provided object specified uid gone, and no existing object was found',
    );
    expect((await maps.apply("a", { metadata: { resourceVersion: "1" } })).code).toBe(201);
    expect((await maps.apply("a", { metadata: { resourceVersion: "1" } })).code).toBe(409);
    expect(faultyFields(await maps.apply("a", { metadata: { uid: "gone" } }))).toEqual(["metadata.uid"]);
  });

  test("status is applied and owned apart", async () => {
    const { things } = await server.fresh();
    ok(await things.apply("a", { spec: { size: 1 } }));
    const stored = ok(await things.apply("a/status", { spec: { size: 2 }, status: { phase: "x" } }));
    expect([stored.spec.size, stored.status.phase]).toEqual([1, "x"]);
    expect(ownersOf(stored)).toEqual({
      "test Apply": { "f:spec": { "f:size": {} } },
      "test Apply status": { "f:status": { "f:phase": {} } },
    });
  });

  test("an object whose managed fields were cleared belongs to its past", async () => {
    const { maps } = await server.fresh();
    ok(await maps.create("a", { data: { a: "1" } }));
    ok(await maps.merge("a", { metadata: { managedFields: [{}] } }));
    expect(ownersOf(ok(await maps.merge("a", { data: { b: "1" } })))).toEqual({});
    expect(refusal(await maps.apply("a", { data: { a: "2" } }))).toContain(
      'conflict with "before-first-apply" using v1',
    );
  });

  test("an apply that does not fit the schema is refused, not pruned", async () => {
    const { things, maps } = await server.fresh();
    expect(refusal(await things.apply("a", { spec: { odd: 1 } }))).toBe(
      `500 -: failed to create typed patch object (/a; ${server.group}/v1, Kind=Thing): .spec.odd: field not declared in schema`,
    );
    expect(refusal(await maps.apply("a", { data: { a: 1 } }))).toMatch(/^500 .*\.data\.a: expected string/);
    expect(refusal(await things.apply("a", { spec: { parts: [{ name: "a" }, { name: "a" }] } }))).toMatch(
      /^500 .*\.spec\.parts: duplicate entries for key \[name="a"\]$/,
    );
    expect(faultyFields(await maps.apply("a", {}, { fieldManager: "" }))).toEqual(["fieldManager"]);
    expect((await maps.apply("a", { kind: undefined })).code).toBe(400);
    expect((await maps.apply("a", { metadata: { managedFields: [{ manager: "a" }] } })).code).toBe(400);
  });
});

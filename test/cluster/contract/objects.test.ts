import { expect, test } from "vitest";
import { crdOf, eventually, faultyFields, ok, onBothServers, refusal, SCHEMA, unique } from "./servers.ts";

const MODIFIED = "the object has been modified; please apply your changes to the latest version and try again";
const STRICT = { fieldValidation: "Strict" };

onBothServers((server) => {
  test("discovery describes versions, groups and a CRD", async () => {
    const { group, send } = server;
    expect(ok(await send("GET", "/version"))).toMatchObject({ major: "1", gitVersion: expect.stringMatching(/^v1\./) });
    expect(ok(await send("GET", "/api")).versions).toEqual(["v1"]);
    const version = { groupVersion: `${group}/v1`, version: "v1" };
    await eventually(async () =>
      expect(ok(await send("GET", "/apis")).groups).toContainEqual({
        name: group,
        versions: [version],
        preferredVersion: version,
      }),
    );
    expect(ok(await send("GET", `/apis/${group}`)).preferredVersion).toEqual(version);
    expect(ok(await send("GET", `/apis/${group}/v1`)).resources).toMatchObject([
      { name: "things", singularName: "thing", kind: "Thing", namespaced: true },
      { name: "things/status" },
    ]);
    expect((await send("GET", `/apis/${group}/v2`)).code).toBe(404);
  });

  test("a created object gets its identity, and is read back the same", async () => {
    const { things, namespace } = await server.fresh();
    const created = await things.create("a", { metadata: { uid: "mine", generation: 7 }, spec: { text: "x" } });
    expect(created.code).toBe(201);
    expect(created.body.metadata).toMatchObject({
      namespace,
      uid: expect.not.stringMatching(/^mine$/),
      generation: 1,
      resourceVersion: expect.stringMatching(/^\d+$/),
      creationTimestamp: expect.stringMatching(/^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$/),
    });
    expect(ok(await things.get("a"))).toEqual(created.body);
    expect(refusal(await things.create("a"))).toBe(`409 AlreadyExists: things.${server.group} "a" already exists`);
    expect(ok(await things.create("", { metadata: { generateName: "b-" } })).metadata.name).toMatch(/^b-\w{5}$/);
    expect(refusal(await things.create("c", { metadata: { resourceVersion: "5" } }))).toBe(
      "500 -: resourceVersion should not be set on objects to be created",
    );
  });

  test("the keys of a custom object come back sorted", async () => {
    const { things } = await server.fresh();
    const { spec } = ok(await things.create("a", { spec: { free: { z: 1, constructor: 2, a: 3 } } }));
    expect(Object.keys(spec.free)).toEqual(["a", "constructor", "z"]);
  });

  test("a missing object is told from a missing kind", async () => {
    const { things, maps, of } = await server.fresh();
    const missing = `404 NotFound: things.${server.group} "a" not found`;
    const replies = [
      things.get("a"),
      things.merge("a", {}),
      things.put("a", {}),
      things.delete("a"),
      things.apply("a/status"),
    ];
    expect((await Promise.all(replies)).map(refusal)).toEqual(replies.map(() => missing));
    expect((await maps.get("a")).body).toEqual({
      kind: "Status",
      apiVersion: "v1",
      metadata: {},
      status: "Failure",
      message: 'configmaps "a" not found',
      reason: "NotFound",
      details: { name: "a", kind: "configmaps" },
      code: 404,
    });
    const unserved = await of(`${server.group}/v1`, "Nothing").get("a");
    expect(unserved.code).toBe(404);
    expect(JSON.stringify(unserved.body)).not.toContain('\\"a\\" not found');
  });

  test("an update must be of the stored version and UID", async () => {
    const { things, maps } = await server.fresh();
    const first = ok(await things.create("a"));
    const second = ok(await things.put("a", { ...first, spec: { text: "x" } }));
    expect(Number(second.metadata.resourceVersion)).toBeGreaterThan(Number(first.metadata.resourceVersion));
    const stale = `409 Conflict: Operation cannot be fulfilled on things.${server.group} "a": ${MODIFIED}`;
    const { resourceVersion } = first.metadata;
    expect(refusal(await things.put("a", first))).toBe(stale);
    expect(refusal(await things.put("a/status", first))).toBe(stale);
    expect(refusal(await things.merge("a", { metadata: { resourceVersion } }))).toBe(stale);
    expect(refusal(await things.apply("a", { metadata: { resourceVersion } }))).toBe(stale);
    const replace = { op: "replace", path: "/metadata/resourceVersion", value: resourceVersion };
    expect(refusal(await things.patch("a/status", [replace]))).toBe(stale);

    const other = { metadata: { ...second.metadata, uid: "other" } };
    expect(refusal(await things.put("a", other))).toMatch(
      /^409 Conflict: .*Precondition failed: UID in precondition: other/,
    );
    expect(faultyFields(await things.merge("a", other))).toEqual(["metadata.uid"]);
    expect(faultyFields(await things.put("a", {}))).toEqual(["metadata.resourceVersion"]);
    ok(await maps.create("a"));
    expect(ok(await maps.put("a", { data: { a: "b" } })).data).toEqual({ a: "b" });
  });

  test("a write that changes nothing keeps the version", async () => {
    const { maps } = await server.fresh();
    const stored = ok(await maps.create("a", { data: { a: "b" } }));
    expect(ok(await maps.put("a", stored))).toEqual(stored);
    expect(ok(await maps.merge("a", { data: { a: "b" }, metadata: { labels: {} } }))).toEqual(stored);
  });

  test("a default that was filled in on reading is stored by the next write", async () => {
    const { things } = await server.fresh();
    const created = ok(await things.create("a", { spec: {} }));
    expect(created.status).toEqual({ seen: -1 });
    const written = ok(await things.put("a", created));
    expect(written.metadata.resourceVersion).not.toBe(created.metadata.resourceVersion);
    expect(ok(await things.put("a", written))).toEqual(written);
  });

  test("status and the rest are written apart, and only the rest counts as a generation", async () => {
    const { things } = await server.fresh();
    expect(ok(await things.create("a", { spec: { size: 1 }, status: { phase: "x" } })).status).toEqual({ seen: -1 });
    const both = (size: number, phase: string) => ({
      metadata: { labels: { phase } },
      spec: { size },
      status: { phase },
    });
    const afterStatus = ok(await things.merge("a/status", both(2, "y")));
    expect(afterStatus).toMatchObject({ metadata: { generation: 1 }, spec: { size: 1 }, status: { phase: "y" } });
    expect(afterStatus.metadata.labels).toBeUndefined();
    expect(ok(await things.merge("a", both(1, "z")))).toMatchObject({
      metadata: { generation: 1 },
      status: { phase: "y" },
    });
    expect(ok(await things.merge("a", both(2, "z"))).metadata.generation).toBe(2);
  });

  test("without the subresource, status is a field like any other", async () => {
    await server.install(crdOf(server.group, "Plain", { subresources: undefined }, { scope: "Cluster" }));
    const plains = server.within(undefined).of(`${server.group}/v1`, "Plain");
    const created = ok(await plains.apply("a", { metadata: { namespace: "ignored" }, status: { phase: "x" } }));
    expect([created.status.phase, created.metadata.namespace]).toEqual(["x", undefined]);
    expect(ok(await plains.merge("a", { status: { phase: "y" } })).metadata.generation).toBe(2);
    expect(refusal(await plains.merge("a/status", {}))).toBe(`404 NotFound: plains.${server.group} "a" not found`);
  });

  test("objects are read through the CRD as it is now, in any version that it serves", async () => {
    const { of } = await server.fresh();
    const crd = crdOf(server.group, "Gadget");
    await server.install(crd);
    ok(await of(`${server.group}/v1`, "Gadget").apply("a", { spec: { text: "x", size: 1 } }));
    const spec = { type: "object", properties: { text: { type: "string" }, added: { type: "string", default: "y" } } };
    const v1 = { ...crd.spec.versions[0], schema: { openAPIV3Schema: { ...SCHEMA, properties: { spec } } } };
    await server.install({
      ...crd,
      spec: { ...crd.spec, versions: [v1, { ...v1, name: "v2", storage: false }] },
    } as any);
    const read = async () => (await of(`${server.group}/v2`, "Gadget").get("a")).body;
    await eventually(async () => expect((await read()).spec).toEqual({ text: "x", added: "y" }));
    expect((await read()).apiVersion).toBe(`${server.group}/v2`);
  });

  test("a CRD must be named after its kind", async () => {
    const reply = await server.crds.create("wrong.example.com", { spec: crdOf(server.group, "Odd").spec });
    expect(refusal(reply)).toContain('must be spec.names.plural+"."+spec.group');
  });

  test("a merge patch merges maps, replaces lists and removes by null", async () => {
    const { things } = await server.fresh();
    ok(await things.create("a", { spec: { text: "x", env: { a: "1", b: "2" }, parts: [{ name: "a" }] } }));
    const { spec } = ok(
      await things.merge("a", { spec: { text: null, env: { a: null, c: "3" }, parts: [{ name: "b" }] } }),
    );
    expect(spec).toEqual({ env: { b: "2", c: "3" }, parts: [{ name: "b" }] });
  });

  test("a JSON patch is carried out whole or not at all", async () => {
    const { things } = await server.fresh();
    ok(await things.create("a", { spec: { args: ["a"], env: { "a/b": "1" } } }));
    const { spec } = ok(
      await things.patch("a", [
        { op: "test", path: "/spec/args/0", value: "a" },
        { op: "add", path: "/spec/args/-", value: "b" },
        { op: "copy", from: "/spec/args", path: "/spec/tags" },
        { op: "move", from: "/spec/env/a~1b", path: "/spec/text" },
        { op: "remove", path: "/spec/args/0" },
        { op: "replace", path: "/spec/size", value: 2 },
      ]),
    );
    expect(spec).toEqual({ args: ["b"], tags: ["a", "b"], env: {}, text: "1", size: 2 });
    for (const failing of [
      { op: "test", path: "/spec/size", value: 1 },
      { op: "remove", path: "/spec/colour" },
      { op: "add", path: "/spec/owner/name", value: "x" },
      { op: "replace", path: "/spec/args/5", value: "x" },
      { op: "invent", path: "/spec" },
    ]) {
      expect((await things.patch("a", [{ op: "remove", path: "/spec/text" }, failing])).code).toBe(422);
    }
    expect(ok(await things.get("a")).spec).toEqual(spec);
  });

  test("a dry run answers as if it had written, and stores nothing", async () => {
    const { things } = await server.fresh();
    const dry = { dryRun: "All" };
    expect(ok(await things.create("a", { spec: { tuning: {} } }, dry)).spec).toEqual({ tuning: { level: 3 } });
    const stored = ok(await things.create("a"));
    expect(ok(await things.merge("a", { spec: { size: 2 } }, dry)).metadata.generation).toBe(2);
    expect((await things.merge("a", { spec: { size: 0 } }, dry)).code).toBe(422);
    ok(await things.delete("a", { dryRun: ["All"] }));
    expect(ok(await things.get("a"))).toEqual(stored);
  });

  test("unknown fields and nulls are pruned, and defaults filled in", async () => {
    const { things } = await server.fresh();
    const spec = {
      odd: 1,
      text: null,
      maybe: null,
      tuning: { level: null },
      free: { a: { b: null } },
      parts: [{ name: "a", odd: 1 }],
    };
    const stored = ok(await things.create("a", { odd: 1, metadata: { odd: 1 }, spec }));
    expect(stored.spec).toEqual({
      maybe: null,
      tuning: { level: 3 },
      free: { a: { b: null } },
      parts: [{ name: "a" }],
    });
    expect([stored.odd, stored.metadata.odd]).toEqual([undefined, undefined]);
  });

  test("strict validation names unknown fields, before it looks at versions", async () => {
    const { things, maps } = await server.fresh();
    const prefix = '400 BadRequest: Thing in version "v1" cannot be handled as a Thing: strict decoding error:';
    expect(refusal(await things.create("a", { spec: { odd: 1, parts: [{ name: "a", odd: 1 }] } }, STRICT))).toBe(
      `${prefix} unknown field "spec.odd", unknown field "spec.parts[0].odd"`,
    );
    ok(await things.create("a"));
    const stale = { metadata: { resourceVersion: "1" }, status: { machine: { state: "a" } } };
    expect(refusal(await things.put("a/status", stale, STRICT))).toBe(`${prefix} unknown field "status.machine"`);
    expect(refusal(await things.merge("a/status", stale, STRICT))).toMatch(
      /^422 Invalid: {2}"" is invalid: patch: Invalid value: ".*": strict decoding error: unknown field "status.machine"$/,
    );
    expect(refusal(await maps.create("a", { date: {} }, STRICT))).toBe(
      '400 BadRequest: ConfigMap in version "v1" cannot be handled as a ConfigMap: strict decoding error: unknown field "date"',
    );
  });

  test.each([
    [{ text: 1 }, 'spec.text: Invalid value: "integer": spec.text in body must be of type string: "integer"'],
    [{ size: 0 }, "spec.size: Invalid value: 0: spec.size in body should be greater than or equal to 1"],
    [{ size: 10 }, "spec.size: Invalid value: 10: spec.size in body should be less than or equal to 9"],
    [{ colour: "x" }, 'spec.colour: Unsupported value: "x": supported values: "red", "blue"'],
    [{ code: "AB" }, "spec.code: Invalid value: \"AB\": spec.code in body should match '^[a-z]+$'"],
    [{ code: "a" }, 'spec.code: Invalid value: "a": spec.code in body should be at least 2 chars long'],
    [{ code: "abcde" }, "spec.code: Too long: may not be more than 4 bytes"],
    [{ port: true }, 'spec.port in body must be of type integer,string: "boolean"'],
    [{ owner: {} }, "spec.owner.name: Required value"],
    [{ either: { a: "x", b: "y" } }, '"spec.either" must validate one and only one schema (oneOf)'],
    [{ args: ["a", "b", "c", "d"] }, "spec.args: Too many: 4: must have at most 3 items"],
    [{ tags: ["a", "a"] }, 'spec.tags[1]: Duplicate value: "a"'],
    [{ parts: [{ name: "a" }, { name: "a" }] }, 'spec.parts[1]: Duplicate value: {"name":"a"}'],
  ])("the schema refuses %j", async (spec, fault) => {
    const reply = refusal(await server.within("default").things.create("a", { spec }));
    expect(reply).toContain(`422 Invalid: Thing.${server.group} "a" is invalid: `);
    expect(reply).toContain(fault);
  });

  test("names, labels and finalizers must be well formed", async () => {
    const { things, maps, of } = await server.fresh();
    expect(refusal(await maps.create("No_Good"))).toMatch(
      /^422 Invalid: ConfigMap "No_Good" is invalid: metadata.name: Invalid value: "No_Good": a lowercase RFC 1123 subdomain/,
    );
    expect(faultyFields(await maps.create("a".repeat(254)))).toEqual(["metadata.name"]);
    expect(faultyFields(await maps.create(""))).toEqual(["metadata.name"]);
    expect(faultyFields(await server.namespaces.create("a.b"))).toEqual(["metadata.name"]);
    expect(faultyFields(await of("v1", "Service").create("1st", { spec: { clusterIP: "None" } }))).toEqual([
      "metadata.name",
    ]);
    ok(await of("rbac.authorization.k8s.io/v1", "Role").create("Any:Thing"));
    for (const labels of [{ "a b": "c" }, { a: "b c" }, { a: "b".repeat(64) }, { "A/b": "c" }]) {
      expect(faultyFields(await things.create("a", { metadata: { labels } }))).toEqual(["metadata.labels"]);
    }
    expect((await things.create("a", { metadata: { labels: { a: 1 } } })).code).toBe(400);
    expect(refusal(await maps.create("a", { metadata: { finalizers: ["bare"] } }))).toContain(
      "nor is it fully qualified",
    );
    const owner = (name: string) => ({ apiVersion: "v1", kind: "ConfigMap", name, uid: name, controller: true });
    expect(refusal(await maps.create("a", { metadata: { ownerReferences: [owner("x"), owner("y")] } }))).toContain(
      "Only one reference can have Controller set to true",
    );
  });

  test("the body must agree with the path, and the namespace must exist", async () => {
    const { things, maps } = await server.fresh();
    ok(await maps.create("a"));
    expect(refusal(await maps.put("a", { metadata: { name: "b" } }))).toBe(
      "400 BadRequest: the name of the object (b) does not match the name on the URL (a)",
    );
    expect((await maps.create("b", { metadata: { namespace: "default" } })).code).toBe(400);
    expect((await things.create("b", { apiVersion: "other.test/v1" })).code).toBe(400);
    const nowhere = unique("nowhere");
    for (const verb of ["create", "apply"] as const) {
      expect(refusal(await server.within(nowhere).maps[verb]("a"))).toBe(
        `404 NotFound: namespaces "${nowhere}" not found`,
      );
    }
  });

  test("what is too large is refused", async () => {
    const { things, maps } = await server.fresh();
    expect(refusal(await things.create("a", { spec: { text: "x".repeat(1_700_000) } }))).toMatch(/^500 .*too large/);
    expect(refusal(await maps.create("a", { data: { a: "x".repeat(1_100_000) } }))).toMatch(/^422 .*Too long/);
    const annotations = { a: "x".repeat(300_000) };
    expect(faultyFields(await maps.create("a", { metadata: { annotations } }))).toEqual(["metadata.annotations"]);
  });
});

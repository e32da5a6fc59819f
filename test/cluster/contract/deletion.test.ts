import { expect, test } from "vitest";
import { crdOf, eventually, faultyFields, namesIn, ok, onBothServers, refusal } from "./servers.ts";

// The real garbage collector takes up to half a minute to learn of a new CRD, so owners here are built-in objects.

const HELD = { metadata: { finalizers: ["test.dev/hold"] } };
const RELEASED = { metadata: { finalizers: null } };

const referenceTo = ({ apiVersion, kind, metadata: { name, uid } }: any) => ({
  apiVersion,
  kind,
  name,
  uid,
  blockOwnerDeletion: true,
});
const ownedBy = (...owners: any[]) => ({ metadata: { ownerReferences: owners.map(referenceTo) } });

onBothServers((server) => {
  test("a deletion is answered with a Status, if its preconditions hold", async () => {
    const { things, of } = await server.fresh();
    const { uid } = ok(await things.apply("a")).metadata;
    expect(refusal(await things.delete("a", { preconditions: { uid: "other" } }))).toBe(
      `409 Conflict: Operation cannot be fulfilled on Thing.${server.group} "a": the UID in the precondition (other) does not match the UID in record (${uid}). The object might have been deleted and then recreated`,
    );
    expect((await things.delete("a", { preconditions: { resourceVersion: "1" } })).code).toBe(409);
    expect(faultyFields(await things.delete("a", { propagationPolicy: "Sideways" }))).toEqual(["propagationPolicy"]);
    expect(ok(await things.delete("a", { preconditions: { uid } }))).toEqual({
      kind: "Status",
      apiVersion: "v1",
      metadata: {},
      status: "Success",
      details: { name: "a", group: server.group, kind: "things", uid },
    });
    expect(ok(await things.apply("a")).metadata.uid).not.toBe(uid);

    ok(await of("v1", "ServiceAccount").create("a"));
    expect(ok(await of("v1", "ServiceAccount").delete("a")).kind).toBe("ServiceAccount");
  });

  test("a finalizer holds an object, and none can be added meanwhile", async () => {
    const { things } = await server.fresh();
    const { resourceVersion } = ok(await things.apply("a", HELD)).metadata;
    const read = await things.watch({ resourceVersion });
    const marked = ok(await things.delete("a"));
    expect(marked.metadata).toMatchObject({
      generation: 2,
      deletionGracePeriodSeconds: 0,
      deletionTimestamp: expect.any(String),
    });
    expect(ok(await things.delete("a"))).toEqual(marked);
    expect(ok(await things.merge("a", { metadata: { deletionTimestamp: null } }))).toEqual(marked);
    expect(refusal(await things.merge("a", { metadata: { finalizers: ["test.dev/hold", "test.dev/new"] } }))).toContain(
      'metadata.finalizers: Forbidden: no new finalizers can be added if the object is being deleted, found new finalizers []string{"test.dev/new"}',
    );
    expect(refusal(await things.create("a"))).toMatch(/^409 AlreadyExists: object is being deleted: /);

    const last = ok(await things.merge("a", RELEASED)).metadata;
    expect([last.finalizers, last.resourceVersion]).toEqual([undefined, marked.metadata.resourceVersion]);
    expect((await things.get("a")).code).toBe(404);
    expect(await read(2)).toMatchObject([{ type: "MODIFIED" }, { type: "DELETED", object: HELD }]);
  });

  test("a collection is deleted by selector", async () => {
    const { maps } = await server.fresh();
    for (const name of ["a", "b"]) ok(await maps.create(name, { metadata: { labels: { name } } }));
    expect(namesIn(await server.send("DELETE", maps.path, { labelSelector: "name=a" }))).toEqual(["a"]);
    expect(namesIn(await maps.list())).toEqual(["b"]);
  });

  test("dependents go with their last owner, all the way down", async () => {
    const { maps } = await server.fresh();
    const [a, b] = [ok(await maps.create("a")), ok(await maps.create("b"))];
    const child = ok(await maps.create("child", ownedBy(a)));
    ok(await maps.create("grandchild", ownedBy(child)));
    ok(await maps.create("shared", ownedBy(a, b)));
    ok(await maps.delete("a"));
    await maps.untilGone("grandchild");
    await eventually(async () =>
      expect(ok(await maps.get("shared")).metadata.ownerReferences).toEqual([referenceTo(b)]),
    );
    expect(namesIn(await maps.list())).toEqual(["b", "shared"]);
  });

  test("an object whose owner is gone, or in another namespace, is collected", async () => {
    const [{ maps }, elsewhere] = [await server.fresh(), await server.fresh()];
    const gone = ok(await maps.create("owner"));
    ok(await maps.delete("owner"));
    ok(await maps.create("owner"));
    ok(await maps.create("late", ownedBy(gone)));
    ok(await maps.create("far", ownedBy(ok(await elsewhere.maps.create("owner")))));
    await eventually(async () => expect(namesIn(await maps.list())).toEqual(["owner"]));
  });

  test("orphans stay, without the reference", async () => {
    const { maps } = await server.fresh();
    ok(await maps.create("child", ownedBy(ok(await maps.create("owner")))));
    expect(ok(await maps.delete("owner", { propagationPolicy: "Orphan" })).metadata.finalizers).toEqual(["orphan"]);
    await maps.untilGone("owner");
    expect(ok(await maps.get("child")).metadata.ownerReferences).toBeUndefined();
  });

  test("a Job orphans unless told otherwise", async () => {
    const jobs = (await server.fresh()).of("batch/v1", "Job");
    const spec = { template: { spec: { restartPolicy: "Never", containers: [{ name: "a", image: "a" }] } } };
    for (const name of ["a", "b"]) ok(await jobs.create(name, { spec }));
    expect(ok(await jobs.delete("a")).metadata.finalizers).toEqual(["orphan"]);
    expect(ok(await jobs.delete("b", { propagationPolicy: "Background" })).status).toBe("Success");
  });

  test("in the foreground, the owner waits for its dependents", async () => {
    const { maps } = await server.fresh();
    const owner = ok(await maps.create("owner"));
    ok(await maps.create("child", { metadata: { ...ownedBy(owner).metadata, ...HELD.metadata } }));
    ok(await maps.delete("owner", { propagationPolicy: "Foreground" }));
    await eventually(async () => expect(ok(await maps.get("child")).metadata.deletionTimestamp).toBeDefined());
    expect(ok(await maps.get("owner")).metadata.finalizers).toEqual(["foregroundDeletion"]);
    ok(await maps.merge("child", RELEASED));
    await maps.untilGone("owner");
  });

  test("a namespace that is being deleted takes nothing new, is emptied, and then goes", async () => {
    const { maps, secrets, namespace = "" } = await server.fresh();
    ok(await maps.create("held", HELD));
    ok(await secrets.create("free"));
    expect(ok(await server.namespaces.delete(namespace)).status.phase).toBe("Terminating");
    await secrets.untilGone("free");
    expect(refusal(await maps.create("a"))).toBe(
      `403 Forbidden: configmaps "a" is forbidden: unable to create new content in namespace ${namespace} because it is being terminated`,
    );
    ok(await maps.merge("held", RELEASED));
    await server.namespaces.untilGone(namespace);
    expect((await maps.get("held")).code).toBe(404);
    expect((await server.namespaces.delete("default", { dryRun: ["All"] })).code).toBe(403);
  });

  test("a CRD that is being deleted takes its objects with it, and ends their watches", async () => {
    const crd = crdOf(server.group, "Doomed");
    await server.install(crd);
    const doomed = (await server.fresh()).of(`${server.group}/v1`, "Doomed");
    const { resourceVersion } = ok(await doomed.apply("a")).metadata;
    const read = await doomed.watch({ resourceVersion });
    ok(await server.crds.delete(crd.metadata.name));
    expect(await read()).toMatchObject([{ type: "DELETED", object: { metadata: { name: "a" } } }]);
    await server.crds.untilGone(crd.metadata.name);
    await eventually(async () => expect((await doomed.list()).code).toBe(404));
  });
});

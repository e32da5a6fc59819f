import {
  ClusterRole,
  ConfigMap,
  Deployment,
  externalResource,
  Job,
  type Kube,
  NetworkPolicy,
  Secret,
  Service,
  StatefulSet,
} from "kubactor";
import { describe, expect, test } from "vitest";
import { defineWidget } from "../support/widget.ts";
import { createWorld, gate, unique, untilAborted, type World } from "../support/world.ts";

const { Widget, looping } = defineWidget();

/** The `kube` of a task that stays running, so that a test can use it directly. */
async function kubeOf(world: World, owns: object[], options: object = {}, name = "owner") {
  const handed = gate<Kube>();
  const controller = looping(
    ({ kube, signal, resource }) =>
      resource.metadata.name === name ? (handed.open(kube), untilAborted(signal)) : undefined,
    { owns },
  );
  const running = await world.start(controller, options);
  if (!(await world.get(Widget, name))) await world.create(Widget, name);
  return { kube: await handed.passed, ...running };
}

const labels = { app: "web" };
const template = {
  metadata: { labels },
  spec: {
    hostNetwork: false,
    volumes: [{ name: "scratch", emptyDir: {} }],
    containers: [
      {
        name: "web",
        image: "web:1",
        args: ["--serve"],
        env: [
          { name: "POD", valueFrom: { fieldRef: { fieldPath: "metadata.name" } } },
          { name: "EMPTY", value: "" },
        ],
        ports: [{ containerPort: 80 }],
        resources: { limits: { cpu: "1000m", memory: "1024Mi" } },
      },
    ],
  },
};
const deployment = { metadata: { name: "web" }, spec: { replicas: 2, selector: { matchLabels: labels }, template } };
const claims = [
  {
    metadata: { name: "data" },
    spec: { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1024Mi" } } },
  },
];
const DEFAULTED: [any, any][] = [
  [Deployment, deployment],
  [
    StatefulSet,
    {
      metadata: { name: "db" },
      spec: { serviceName: "db", selector: { matchLabels: labels }, template, volumeClaimTemplates: claims },
    },
  ],
  [
    Service,
    { metadata: { name: "web", finalizers: ["example.com/hold"] }, spec: { selector: labels, ports: [{ port: 80 }] } },
  ],
  [Job, { metadata: { name: "once" }, spec: { template: { spec: { ...template.spec, restartPolicy: "Never" } } } }],
  [
    NetworkPolicy,
    {
      metadata: { name: "web" },
      spec: { podSelector: {}, ingress: [{ from: [{ podSelector: { matchLabels: labels } }], ports: [{ port: 80 }] }] },
    },
  ],
  [Secret, { metadata: { name: "web" }, stringData: { key: "välue" } }],
  [ConfigMap, { metadata: { name: "empty" }, data: {} }],
  [Widget, { metadata: { name: "nested" }, spec: { note: "a child of the same kind" } }],
];

describe("apply", () => {
  test("fills in the namespace, the owner and the marks", async () => {
    const world = await createWorld();
    const { kube } = await kubeOf(world, [ConfigMap]);
    const { metadata } = await kube.apply(ConfigMap, { metadata: { name: "child", labels: { own: "label" } } });
    const owner = await world.get(Widget, "owner");
    expect(metadata).toMatchObject({
      namespace: world.namespace,
      labels: { own: "label", "kubactor.dev/controller": `widget.${Widget.apiVersion.split("/")[0]}` },
      ownerReferences: [{ kind: "Widget", name: "owner", uid: owner.metadata.uid, controller: true }],
    });
  });

  test("sends nothing for children that match, whatever the server defaulted, also after a restart", async () => {
    const world = await createWorld();
    const owns = DEFAULTED.map(([kind]) => kind);
    const childWrites = () =>
      world.proxy.requests.filter(({ url }) => url.includes("force=true")).map(({ url }) => url);
    const first = await kubeOf(world, owns);
    for (const [kind, draft] of [...DEFAULTED, ...DEFAULTED]) await first.kube.apply(kind, draft);
    expect(childWrites()).toHaveLength(DEFAULTED.length);
    expect((await world.get(NetworkPolicy, "web")).spec.ingress[0].from).toHaveLength(1);
    await first.stop();

    const { kube } = await kubeOf(world, owns);
    await world.settled();
    world.proxy.requests.length = 0;
    for (const [kind, draft] of DEFAULTED) await kube.apply(kind, draft);
    expect(world.proxy.requests).toEqual([]);
  });

  test("removes a field that we dropped", async () => {
    const world = await createWorld();
    const { kube } = await kubeOf(world, [ConfigMap]);
    await kube.apply(ConfigMap, { metadata: { name: "child" }, data: { a: "1", b: "2" } });
    await kube.apply(ConfigMap, { metadata: { name: "child" }, data: { a: "1" } });
    expect((await world.get(ConfigMap, "child")).data).toEqual({ a: "1" });
  });

  const container = "/spec/template/spec/containers/0";
  test.for([
    ["changes a number", { op: "replace", path: "/spec/replicas", value: 9 }],
    ["changes a field of a list item", { op: "replace", path: `${container}/image`, value: "evil" }],
    ["adds to an atomic list", { op: "add", path: `${container}/args/-`, value: "--debug" }],
    ["removes a list item", { op: "remove", path: `${container}/env/0` }],
    ["removes a whole list", { op: "remove", path: `${container}/ports` }],
    ["removes a map", { op: "remove", path: `${container}/resources/limits` }],
    ["sets what we set to false", { op: "add", path: "/spec/template/spec/hostNetwork", value: true }],
    ["removes our label", { op: "remove", path: "/metadata/labels" }],
  ] as const)("undoes the edit of a stranger who %s", async ([, edit]) => {
    const world = await createWorld();
    const { kube } = await kubeOf(world, [Deployment]);
    const applied = await kube.apply(Deployment, deployment);
    const request = { method: "PATCH", patch: "json", body: [edit] } as const;
    const { metadata } = await world.admin.request(Deployment, applied.metadata, request);
    await expect
      .poll(async () => (await kube.get(Deployment, "web"))?.metadata.resourceVersion)
      .toBe(metadata.resourceVersion);

    await kube.apply(Deployment, deployment);
    const { spec, metadata: after } = await world.get(Deployment, "web");
    expect([spec, after.labels]).toEqual([applied.spec, applied.metadata.labels]);
  });

  test("notices an edit of a Secret that was given as stringData", async () => {
    const world = await createWorld();
    const { kube } = await kubeOf(world, [Secret]);
    const draft = { metadata: { name: "child" }, stringData: { key: "ours" } };
    await kube.apply(Secret, draft);
    await world.patch(Secret, "child", { stringData: { key: "theirs" } });
    await expect.poll(async () => (await kube.get(Secret, "child"))?.data?.key).toBe(btoa("theirs"));
    expect((await kube.apply(Secret, draft)).data).toEqual({ key: btoa("ours") });
  });

  test("leaves a stranger's own fields alone, with no request", async () => {
    const world = await createWorld();
    const { kube } = await kubeOf(world, [ConfigMap]);
    const draft = { metadata: { name: "child" }, data: { ours: "1" } };
    await kube.apply(ConfigMap, draft);
    await world.patch(ConfigMap, "child", { data: { theirs: "2" } });
    await expect.poll(async () => (await kube.get(ConfigMap, "child"))?.data).toEqual({ ours: "1", theirs: "2" });
    await kube.apply(ConfigMap, draft);
    expect(world.proxy.writes()).toHaveLength(1);
  });

  test("a change to an immutable field is terminal, unless it may recreate", async () => {
    const world = await createWorld();
    const { kube } = await kubeOf(world, [Secret]);
    const first = await kube.apply(Secret, { metadata: { name: "child" }, type: "example.com/one" });
    const changed = { metadata: { name: "child" }, type: "example.com/two" };
    await expect(kube.apply(Secret, changed)).rejects.toMatchObject({
      name: "TerminalError",
      message: expect.stringContaining("type is immutable"),
    });
    const invalid = [
      { ...changed, type: "kubernetes.io/tls" },
      { metadata: { name: "child", labels: { a: "is immutable" } }, type: first.type },
    ];
    for (const draft of invalid) {
      await expect(kube.apply(Secret, draft, { recreate: true })).rejects.toThrow("is invalid");
    }
    expect(await world.get(Secret, "child")).toMatchObject({ metadata: { uid: first.metadata.uid } });
    const second = await kube.apply(Secret, changed, { recreate: true });
    expect(second.type).toBe("example.com/two");
    expect(second.metadata.uid).not.toBe(first.metadata.uid);
  });

  test("refuses a stranger's object unless told to adopt, and another controller's in any case", async () => {
    const world = await createWorld();
    const { kube } = await kubeOf(world, [ConfigMap]);
    const stranger = await world.create(ConfigMap, "free", { data: { theirs: "1" } });
    const boss = { apiVersion: "v1", kind: "ConfigMap", name: "free", uid: stranger.metadata.uid, controller: true };
    await world.create(ConfigMap, "taken", { metadata: { ownerReferences: [boss] } });

    await expect(kube.apply(ConfigMap, { metadata: { name: "free" }, data: { ours: "1" } })).rejects.toThrow(
      "exists and is not ours",
    );
    expect(await world.get(ConfigMap, "free")).toEqual(stranger);
    await expect(kube.apply(ConfigMap, { metadata: { name: "taken" } }, { adopt: true })).rejects.toThrow(
      "belongs to ConfigMap free",
    );
    const adopted = await kube.apply(ConfigMap, { metadata: { name: "free" }, data: { ours: "1" } }, { adopt: true });
    expect(adopted).toMatchObject({
      data: { theirs: "1", ours: "1" },
      metadata: { ownerReferences: [{ name: "owner" }] },
    });
  });

  test("inherits a predecessor's fields if told to, and no one else's", async () => {
    const world = await createWorld();
    const { kube } = await kubeOf(world, [ConfigMap]);
    const { apiVersion, kind, metadata } = await world.get(Widget, "owner");
    const ownerReferences = [{ apiVersion, kind, name: "owner", uid: metadata.uid, controller: true }];
    const old = await world.create(ConfigMap, "old", { metadata: { ownerReferences }, data: { stale: "1" } });
    await world.kubectl("patch", "configmap", "old", "-p", '{"data": {"theirs": "1"}}');
    expect([await kube.isOurs(old), await kube.isOurs(await world.create(ConfigMap, "free"))]).toEqual([true, false]);
    const applied = await kube.apply(ConfigMap, { metadata: { name: "old" }, data: { ours: "1" } }, { inherit: true });
    expect(applied.data).toEqual({ ours: "1", theirs: "1" });
  });

  test("does not write to a stranger's object that replaced our child behind the cache's back", async () => {
    const world = await createWorld();
    const { kube } = await kubeOf(world, [ConfigMap]);
    await kube.apply(ConfigMap, { metadata: { name: "child" }, data: { a: "1" } });
    await expect.poll(() => world.proxy.watching("/configmaps")).toBe(1);
    world.proxy.silence("/configmaps");
    await world.delete(ConfigMap, "child");
    const stranger = await world.create(ConfigMap, "child");
    await expect(kube.apply(ConfigMap, { metadata: { name: "child" }, data: { a: "2" } })).rejects.toThrow(
      "is not ours",
    );
    expect(await world.get(ConfigMap, "child")).toEqual(stranger);
  });

  test("names a misspelt field", async () => {
    const world = await createWorld();
    const { kube } = await kubeOf(world, []);
    await expect(kube.apply(ConfigMap, { metadata: { name: "child" }, dta: {} } as any)).rejects.toThrow("dta");
  });
});

test("create never overwrites, whoever made the object", async () => {
  const world = await createWorld();
  const { kube } = await kubeOf(world, [Secret]);
  const stranger = await world.create(Secret, "theirs", { stringData: { key: "theirs" } });
  expect(await kube.create(Secret, { metadata: { name: "theirs" }, stringData: { key: "ours" } })).toEqual(stranger);
  await kube.create(Secret, { metadata: { name: "ours" }, stringData: { key: "first" } });
  expect((await kube.create(Secret, { metadata: { name: "ours" }, stringData: { key: "second" } })).data).toEqual({
    key: btoa("first"),
  });
});

test("unowned objects get no owner or mark, and are written and deleted whoever made them", async () => {
  const world = await createWorld();
  const { kube } = await kubeOf(world, [ConfigMap]);
  const theirs = await world.create(ConfigMap, "theirs", { data: { a: "1" } });
  expect(await kube.unowned.create(ConfigMap, { metadata: { name: "theirs" } })).toEqual(theirs);
  const applied = await kube.unowned.apply(ConfigMap, { metadata: { name: "theirs" }, data: { a: "2" } });
  const created = await kube.unowned.create(ConfigMap, {
    metadata: { name: "new", namespace: await world.addNamespace() },
  });
  for (const { metadata } of [applied, created]) {
    expect([metadata.ownerReferences, metadata.labels]).toEqual([undefined, undefined]);
  }
  expect([applied.data, await kube.unowned.delete(ConfigMap, "theirs"), await world.get(ConfigMap, "theirs")]).toEqual([
    { a: "2" },
    true,
    undefined,
  ]);
});

describe("prune and delete", () => {
  const names = async (world: World) =>
    (await world.admin.list({ kind: ConfigMap, namespace: world.namespace })).map(({ metadata }) => metadata.name);

  test.for([{ owns: [ConfigMap] }, { owns: [] }])(
    "remove our other children, and nobody else's (%#)",
    async ({ owns }) => {
      const world = await createWorld();
      const { kube } = await kubeOf(world, owns);
      const byObject = await kube.apply(ConfigMap, { metadata: { name: "by-object" } });
      for (const name of ["by-name", "unwanted"]) await kube.apply(ConfigMap, { metadata: { name } });
      await world.create(ConfigMap, "stranger");
      await world.create(ConfigMap, "sibling", {
        metadata: { labels: byObject.metadata.labels, annotations: { "kubactor.dev/owner": "other" } },
      });

      await kube.prune(ConfigMap, { keep: [byObject, "by-name"] });
      expect(await kube.delete(ConfigMap, "stranger")).toBe(true);
      expect(await names(world)).toEqual(["by-name", "by-object", "sibling", "stranger"]);
      await kube.prune(ConfigMap, { keep: "by-name" });
      expect(await names(world)).toEqual(["by-name", "sibling", "stranger"]);
    },
  );

  test("never remove a later object of the same name", async () => {
    const world = await createWorld();
    const { kube } = await kubeOf(world, [ConfigMap]);
    await kube.apply(ConfigMap, { metadata: { name: "child" } });
    await expect.poll(() => world.proxy.watching("/configmaps")).toBe(1);
    world.proxy.silence("/configmaps");
    await world.delete(ConfigMap, "child");
    await world.create(ConfigMap, "child");
    await kube.prune(ConfigMap, { keep: [] });
    expect(await names(world)).toEqual(["child"]);
  });

  test("delete tells whether a finalizer still keeps the child", async () => {
    const world = await createWorld();
    const { kube } = await kubeOf(world, [ConfigMap]);
    await kube.apply(ConfigMap, { metadata: { name: "child", finalizers: ["example.com/hold"] } });
    expect(await kube.delete(ConfigMap, "child")).toBe(false);
    await world.patch(ConfigMap, "child", { metadata: { finalizers: null } });
    await expect.poll(() => kube.delete(ConfigMap, "child")).toBe(true);
  });
});

describe("reading", () => {
  test("get and list see our own writes at once, and a miss in a filtered cache asks the server", async () => {
    const world = await createWorld();
    const { kube } = await kubeOf(world, [ConfigMap]);
    await kube.watch(Secret);
    await expect.poll(() => world.proxy.watching("watch=1")).toBe(3);
    world.proxy.silence("watch=1");
    await kube.apply(Secret, { metadata: { name: "kept" } });
    await kube.patch(Secret, "kept", { metadata: { labels: { patched: "yes" } } });
    await kube.create(Secret, { metadata: { name: "removed" } });
    await kube.delete(Secret, "removed");
    await world.create(ConfigMap, "stranger");

    world.proxy.requests.length = 0;
    expect(await kube.list(Secret, { selector: { matchLabels: { patched: "yes" } } })).toMatchObject([
      { kind: "Secret", metadata: { name: "kept" } },
    ]);
    expect(await kube.get(Secret, "removed")).toBeUndefined();
    expect(world.proxy.requests).toEqual([]);
    expect(await kube.get(ConfigMap, "stranger")).toBeDefined();
    expect(await kube.list(ConfigMap)).toMatchObject([{ apiVersion: "v1", kind: "ConfigMap" }]);
  });

  test("what a task reads is its own to change", async () => {
    const world = await createWorld();
    const { kube } = await kubeOf(world, [ConfigMap]);
    await kube.apply(ConfigMap, { metadata: { name: "child" }, data: { a: "1" } });
    (await kube.get(ConfigMap, "child"))!.data!.a = "changed";
    expect((await kube.get(ConfigMap, "child"))?.data).toEqual({ a: "1" });
  });

  test("any other kind is named in one line", async () => {
    const world = await createWorld();
    const { kube } = await kubeOf(world, []);
    const PodTemplate = externalResource("v1", "PodTemplate");
    await kube.apply(PodTemplate, { metadata: { name: "child" }, template });
    expect(await kube.list(PodTemplate)).toHaveLength(1);
    expect(
      await kube.get(externalResource("scheduling.k8s.io/v1", "PriorityClass"), "system-node-critical"),
    ).toBeDefined();
    await expect(kube.list(externalResource("example.org/v1", "Nothing"))).rejects.toThrow(
      "The cluster has no kind Nothing",
    );
  });

  test("names and selectors from a spec stay text", async () => {
    const world = await createWorld();
    const { kube } = await kubeOf(world, []);
    for (const name of ["../secrets/key", "..", "a%2Fb", ""]) {
      await expect(kube.get(ConfigMap, name)).rejects.toThrow("is not a valid name");
    }
    expect(await kube.get(ConfigMap, "a?watch=1#")).toBeUndefined();
    await expect(kube.list(ConfigMap, { selector: { matchLabels: { app: "a),other in (b" } } })).rejects.toThrow(
      "cannot be part of a label",
    );
  });
});

describe("children that cannot refer to their owner", () => {
  const own = defineWidget();
  const everywhere = { scope: {} };
  const spreading = (elsewhere: string, role: string, owns = [ConfigMap, ClusterRole]) =>
    own.looping(
      async ({ kube, resource: { metadata } }) => {
        if (metadata.labels?.elsewhere !== elsewhere) return;
        await kube.apply(ConfigMap, { metadata: { name: metadata.name, namespace: elsewhere } });
        await kube.apply(ClusterRole, { metadata: { name: `${role}-${metadata.name}` } });
      },
      { owns },
    );

  test("are repaired, and removed with their owner, also if that went while no controller ran", async () => {
    const world = await createWorld();
    const [elsewhere, role] = [await world.addNamespace(), unique("role")];
    const first = await world.start(spreading(elsewhere, role), everywhere);
    for (const name of ["now", "later", "stays"]) {
      await world.create(own.Widget, name, { metadata: { labels: { elsewhere } } });
      await world.untilPhase(own.Widget, name, "Ready");
    }
    const { metadata } = await world.get(ConfigMap, "now", elsewhere);
    expect(metadata.ownerReferences).toBeUndefined();
    await world.delete(ConfigMap, "now", elsewhere);
    await expect.poll(() => world.get(ConfigMap, "now", elsewhere)).toBeDefined();

    await world.delete(own.Widget, "now");
    await world.untilGone(ConfigMap, "now", elsewhere);
    await world.untilGone(ClusterRole, `${role}-now`);
    await first.stop();
    await world.delete(own.Widget, "later");
    await world.start(spreading(elsewhere, role), everywhere);
    await world.untilGone(ConfigMap, "later", elsewhere);
    await world.untilGone(ClusterRole, `${role}-later`);
    await world.settled();
    expect(await world.get(ConfigMap, "stays", elsewhere)).toBeDefined();
  });

  test("are refused unless the controller owns their kind, since nothing could remove them", async () => {
    const world = await createWorld();
    const elsewhere = await world.addNamespace();
    await world.start(spreading(elsewhere, "unused", []));
    await world.create(own.Widget, "a", { metadata: { labels: { elsewhere } } });
    await world.untilCondition(own.Widget, "a", "Stalled", {
      message: expect.stringContaining("Add ConfigMap to the controller's owns"),
    });
  });
});

test("a cluster-scoped resource owns children in any namespace", async () => {
  const world = await createWorld();
  const wide = defineWidget({ scope: "Cluster" });
  const work = ({ kube }: any) => kube.apply(ConfigMap, { metadata: { name: "child", namespace: world.namespace } });
  await world.start(wide.looping(work, { owns: [ConfigMap] }), { scope: {} });
  await world.create(wide.Widget, "a");
  await world.untilPhase(wide.Widget, "a", "Ready");
  await world.delete(ConfigMap, "child");
  await world.until(ConfigMap, "child", { metadata: { ownerReferences: [{ name: "a" }] } });
});

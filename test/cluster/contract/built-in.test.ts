import { expect, test } from "vitest";
import { toApiPath } from "../../../src/kube/client/discovery.ts";
import { BUILT_IN } from "../../../src/testing/memory-server/kinds/built-in-kinds.ts";
import { faultyFields, ok, onBothServers, ownersOf, refusal, unique } from "./servers.ts";

const labels = { app: "a" };
const container = { name: "main", image: "one" };
const template = (spec = {}) => ({ metadata: { labels }, spec: { containers: [container], ...spec } });
const workload = { selector: { matchLabels: labels }, template: template() };
const job = { template: template({ restartPolicy: "Never" }) };

onBothServers((server) => {
  test("discovery agrees on where each built-in kind lives, and whether it has a status", async () => {
    for (const { apiVersion, kind, plural, singular, namespaced, shortNames, hasStatus } of BUILT_IN) {
      const { resources } = ok(await server.send("GET", toApiPath(apiVersion)));
      const named = (name: string) => resources.find((resource: any) => resource.name === name);
      expect(named(plural)).toMatchObject({ kind, namespaced, singularName: singular });
      expect([kind, named(plural).shortNames, Boolean(named(`${plural}/status`))]).toEqual([
        kind,
        shortNames,
        hasStatus,
      ]);
    }
  });

  test.each([
    ["apps/v1", "Deployment", { spec: workload }, { spec: { replicas: 2 } }, [1, 2, 3]],
    ["apps/v1", "StatefulSet", { spec: workload }, { spec: { replicas: 2 } }, [1, 2, 2]],
    ["apps/v1", "DaemonSet", { spec: workload }, { spec: { minReadySeconds: 2 } }, [1, 2, 2]],
    ["batch/v1", "Job", { spec: job }, { spec: { suspend: true } }, [1, 2, 2]],
    [
      "batch/v1",
      "CronJob",
      { spec: { schedule: "@daily", jobTemplate: { spec: job } } },
      { spec: { suspend: true } },
      [1, 2, 2],
    ],
    ["policy/v1", "PodDisruptionBudget", { spec: { minAvailable: 1 } }, { spec: { minAvailable: 2 } }, [1, 2, 2]],
    [
      "discovery.k8s.io/v1",
      "EndpointSlice",
      { addressType: "IPv4" },
      { endpoints: [{ addresses: ["10.1.1.1"] }] },
      [1, 2, 2],
    ],
    ["v1", "Service", { spec: { ports: [{ port: 80 }] } }, { spec: { selector: labels } }, []],
    ["v1", "ServiceAccount", {}, { imagePullSecrets: [{ name: "a" }] }, []],
    ["coordination.k8s.io/v1", "Lease", {}, { spec: { holderIdentity: "a" } }, []],
  ])("%s %s counts generations as its kind does", async (apiVersion, kind, content, change, expected) => {
    const objects = (await server.fresh()).of(apiVersion, kind);
    const versions = [
      ok(await objects.create("a", content)),
      ok(await objects.merge("a", change)),
      ok(await objects.merge("a", { metadata: { annotations: { a: "b" } } })),
    ];
    expect(versions.flatMap(({ metadata }) => metadata.generation ?? [])).toEqual(expected);
  });

  test("a built-in kind's status starts empty, and has its own subresource", async () => {
    const deployments = (await server.fresh()).of("apps/v1", "Deployment");
    expect(ok(await deployments.create("a", { spec: workload, status: { replicas: 1 } })).status).toEqual({});
    const written = ok(await deployments.merge("a/status", { status: { replicas: 2 } }));
    expect([written.status, written.metadata.generation]).toEqual([{ replicas: 2 }, 1]);
    expect(ok(await deployments.merge("a", { status: { replicas: 3 } })).status).toEqual({ replicas: 2 });
  });

  test("the fields that controllers most often trip over are immutable", async () => {
    const { of } = await server.fresh();
    const edit = async (apiVersion: string, kind: string, content: object, change: object) => {
      ok(await of(apiVersion, kind).create("a", content));
      return refusal(await of(apiVersion, kind).merge("a", change));
    };
    const more = { more: "b" };
    const selector = { spec: { selector: { matchLabels: more }, template: { metadata: { labels: more } } } };
    expect(await edit("apps/v1", "Deployment", { spec: workload }, selector)).toMatch(
      /^422 .*spec.selector: .*immutable$/,
    );
    expect(await edit("apps/v1", "StatefulSet", { spec: workload }, { spec: { serviceName: "b" } })).toMatch(
      /^422 .*spec: Forbidden: updates to statefulset spec/,
    );
    const image = { spec: { template: { spec: { containers: [{ ...container, image: "two" }] } } } };
    expect(await edit("batch/v1", "Job", { spec: job }, image)).toMatch(/^422 .*spec.template: .*immutable$/);
    expect(
      await edit("discovery.k8s.io/v1", "EndpointSlice", { addressType: "IPv4" }, { addressType: "IPv6" }),
    ).toMatch(/^422 .*addressType: .*immutable$/);
    expect(
      await edit(
        "v1",
        "Service",
        { spec: { ports: [{ port: 80 }] } },
        { spec: { clusterIP: "None", clusterIPs: ["None"] } },
      ),
    ).toMatch(/^422 .*may not change once set/);
    const roleRef = { apiGroup: "rbac.authorization.k8s.io", kind: "Role", name: "a" };
    expect(await edit("rbac.authorization.k8s.io/v1", "RoleBinding", { roleRef }, { roleRef: { name: "b" } })).toMatch(
      /^422 .*cannot change roleRef/,
    );
  });

  test("a Secret's stringData goes into its data, and its type is fixed", async () => {
    const { secrets } = await server.fresh();
    const stored = ok(await secrets.create("a", { data: { a: "YQ==", b: "YQ==" }, stringData: { b: "b" } }));
    expect([stored.type, stored.data, stored.stringData]).toEqual(["Opaque", { a: "YQ==", b: "Yg==" }, undefined]);
    expect(refusal(await secrets.merge("a", { type: "other" }))).toBe(
      '422 Invalid: Secret "a" is invalid: type: Invalid value: "other": field is immutable',
    );
    expect((await secrets.create("b", { data: { a: "not base64" } })).code).toBe(400);
    expect(faultyFields(await secrets.create("b", { stringData: { "a b": "c" } }))).toEqual(["data[a b]"]);
  });

  test.each([
    ["tls", ["data[tls.crt]", "data[tls.key]"]],
    ["ssh-auth", ["data[ssh-privatekey]"]],
    ["basic-auth", ["data[username]", "data[password]"]],
    ["dockerconfigjson", ["data[.dockerconfigjson]"]],
    ["service-account-token", ["metadata.annotations[kubernetes.io/service-account.name]"]],
  ])("a Secret of type %s needs its keys", async (type, fields) => {
    const { secrets } = server.within("default");
    expect(faultyFields(await secrets.create(unique("a"), { type: `kubernetes.io/${type}` }))).toEqual(fields);
  });

  test.each(["maps", "secrets"] as const)("immutable %s change only in their metadata", async (kind) => {
    const objects = (await server.fresh())[kind];
    ok(await objects.create("a", { immutable: true, data: { a: "YQ==" } }));
    expect(refusal(await objects.merge("a", { data: { a: "Yg==" } }))).toMatch(
      /^422 .*data: Forbidden: field is immutable when `immutable` is set$/,
    );
    expect(faultyFields(await objects.merge("a", { immutable: false }))).toEqual(["immutable"]);
    ok(await objects.merge("a", { metadata: { labels } }));
  });

  test("a namespace is active, and labelled with its name", async () => {
    const name = unique("contract");
    ok(await server.namespaces.create(name, { metadata: { labels } }));
    expect(ok(await server.namespaces.merge(name, { metadata: { labels: null } }))).toMatchObject({
      metadata: { labels: { "kubernetes.io/metadata.name": name } },
      spec: { finalizers: ["kubernetes"] },
      status: { phase: "Active" },
    });
    expect(ok(await server.namespaces.get("default")).status.phase).toBe("Active");
  });

  test("an update creates a Lease, and must then name its version", async () => {
    const leases = (await server.fresh()).of("coordination.k8s.io/v1", "Lease");
    expect((await leases.put("a", { spec: { holderIdentity: "a" } })).code).toBe(201);
    expect(faultyFields(await leases.put("a", { spec: { holderIdentity: "b" } }))).toEqual([
      "metadata.resourceVersion",
    ]);
  });

  test("Events are counted, and found by their object", async () => {
    const { of, namespace } = await server.fresh();
    const events = of("v1", "Event");
    for (const name of ["a", "b"]) {
      const involvedObject = { kind: "Thing", name, namespace };
      ok(
        await events.create(`${name}.1`, {
          apiVersion: undefined,
          kind: undefined,
          involvedObject,
          reason: "Made",
          count: 1,
        }),
      );
    }
    ok(await events.merge("b.1", { count: 2 }));
    expect(ok(await events.list({ fieldSelector: "involvedObject.name=b" })).items).toMatchObject([{ count: 2 }]);
  });

  test("an apply owns the items of built-in lists by their keys", async () => {
    const { of } = await server.fresh();
    const env = [{ name: "A", valueFrom: { secretKeyRef: { name: "a", key: "b" } } }];
    const main = {
      ...container,
      args: ["a"],
      env,
      ports: [{ containerPort: 80 }],
      volumeMounts: [{ name: "v", mountPath: "/v" }],
    };
    const spec = { ...workload, template: template({ containers: [main], volumes: [{ name: "v", emptyDir: {} }] }) };
    const deployments = of("apps/v1", "Deployment");
    expect(ownersOf(ok(await deployments.apply("a", { spec })))["test Apply"]["f:spec"]).toEqual({
      "f:selector": {},
      "f:template": {
        "f:metadata": { "f:labels": { "f:app": {} } },
        "f:spec": {
          "f:containers": {
            'k:{"name":"main"}': {
              ".": {},
              "f:args": {},
              "f:env": { 'k:{"name":"A"}': { ".": {}, "f:name": {}, "f:valueFrom": { "f:secretKeyRef": {} } } },
              "f:image": {},
              "f:name": {},
              "f:ports": { 'k:{"containerPort":80,"protocol":"TCP"}': { ".": {}, "f:containerPort": {} } },
              "f:volumeMounts": { 'k:{"mountPath":"/v"}': { ".": {}, "f:mountPath": {}, "f:name": {} } },
            },
          },
          "f:volumes": { 'k:{"name":"v"}': { ".": {}, "f:emptyDir": {}, "f:name": {} } },
        },
      },
    });
    const sidecar = { spec: { template: { spec: { containers: [{ name: "side", image: "two" }] } } } };
    const { containers } = ok(await deployments.apply("a", sidecar, { fieldManager: "other" })).spec.template.spec;
    expect(containers.map(({ name }: any) => name)).toEqual(["main", "side"]);

    const service = { spec: { clusterIP: "None", selector: labels, ports: [{ port: 80 }] } };
    expect(ownersOf(ok(await of("v1", "Service").apply("a", service)))["test Apply"]["f:spec"]).toEqual({
      "f:clusterIP": {},
      "f:selector": {},
      "f:ports": { 'k:{"port":80,"protocol":"TCP"}': { ".": {}, "f:port": {} } },
    });
    const subsets = [{ addresses: [{ ip: "10.1.1.1" }], ports: [{ port: 80 }] }];
    expect(ownersOf(ok(await of("v1", "Endpoints", "endpoints").apply("a", { subsets })))).toEqual({
      "test Apply": { "f:subsets": {} },
    });
  });
});

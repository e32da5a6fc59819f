import { writeFileSync } from "node:fs";
import http from "node:http";
import { join } from "node:path";
import { EndpointSlice, Endpoints, Service } from "kubactor";
import { expect, test } from "vitest";
import { ClusterEndpoint } from "../../../machines/endpoints/resource.ts";
import { ROOT, runCli, startCli } from "../../support/cli.ts";
import { listen } from "../../unit/endpoints/servers.ts";
import { setUp } from "./operator.ts";

const [A, B] = ["192.0.2.1", "192.0.2.2"];
const SQL = { name: "sql", port: 5432, targetPort: 15_432 };
const subset = (ip: string, port = 15_432) => ({ addresses: [{ ip }], ports: [{ name: "sql", port }] });

test("what endpoints-operator made is adopted, with no gap in traffic, and its finalizer is removed", async () => {
  const silent = await listen(http.createServer(() => {}));
  const { world, launch, untilPublished } = await setUp({ [A]: silent, [B]: silent });
  const finalizers = ["sealos.io/cluster-endpoints.finalizers"];
  const { apiVersion, kind, metadata } = await world.create(ClusterEndpoint, "db", {
    metadata: { finalizers, labels: { team: "data" } },
    spec: { periodSeconds: 10, hosts: [A, B], ports: [{ ...SQL, httpGet: {}, timeoutSeconds: 300 }] },
  });
  const time = "2023-01-01T00:00:00Z";
  const conditions = [{ type: "Initialized", status: "True", lastHeartbeatTime: time, lastTransitionTime: time }];
  await world.patchStatus(ClusterEndpoint, "db", { phase: "UnHealthy", conditions });
  const ownerReferences = [{ apiVersion, kind, name: "db", uid: metadata.uid, controller: true }];
  const annotations = { "kubectl.kubernetes.io/last-applied-configuration": "{}" };
  const service = await world.create(Service, "db", {
    metadata: { ownerReferences, labels: { team: "data" }, annotations },
    spec: { ports: [{ ...SQL, targetPort: "sql" }] },
  });
  await world.create(Endpoints, "db", { metadata: { ownerReferences }, subsets: [subset(A)] });
  await world.create(ClusterEndpoint, "leaving", { metadata: { finalizers } });
  await world.delete(ClusterEndpoint, "leaving");

  await launch();
  await world.untilGone(ClusterEndpoint, "leaving");
  const adopted = await world.until(ClusterEndpoint, "db", {
    status: { hosts: [{ health: "Healthy" }, { health: "Pending" }] },
  });
  expect(adopted.metadata.finalizers).toBeUndefined();
  expect(adopted.status.conditions[0]).toMatchObject({ type: "Initialized", lastTransitionTime: time });
  await untilPublished([`sql ${A} 15432/TCP`]);
  const publishing = world.proxy.writes().filter(({ url }) => /\/endpoint(s|slices)\//.test(url));
  expect(publishing.map(({ body }) => [JSON.parse(body).kind, body.includes(A)])).toEqual([
    ["EndpointSlice", true],
    ["Endpoints", true],
  ]);

  await world.patch(ClusterEndpoint, "db", {
    metadata: { labels: { team: null } },
    spec: { ports: [{ ...SQL, port: 1 }] },
  });
  const after = await world.until(Service, "db", { spec: { ports: [{ port: 1, targetPort: 15_432 }] } });
  await expect.poll(async () => (await world.get(Service, "db")).metadata.labels.team).toBeUndefined();
  expect([after.metadata.uid, after.spec.clusterIP]).toEqual([service.metadata.uid, service.spec.clusterIP]);
  expect(Object.keys(after.metadata.annotations).filter((key) => key.startsWith("kubectl"))).toEqual([]);
});

test("a stranger's Service is left alone, also one that takes the place of ours", async () => {
  const { world, launch, untilPublished } = await setUp();
  const theirs = {
    metadata: { annotations: { "kubactor.dev/adopt": "true" } },
    spec: { selector: { app: "db" }, ports: [{ port: 1 }] },
  };
  const blocked = { status: "False", message: expect.stringContaining("Service db is someone else's") };
  const first = await launch();
  await world.create(ClusterEndpoint, "db", { spec: { hosts: [A], ports: [SQL] } });
  await world.untilPhase(ClusterEndpoint, "db", "Healthy");
  await first.stop();
  await world.delete(Service, "db");
  const service = await world.create(Service, "db", theirs);
  await launch();
  await world.untilCondition(ClusterEndpoint, "db", "SyncServiceReady", blocked);
  await untilPublished([]);
  expect(await world.get(Service, "db")).toEqual(service);

  await world.delete(Service, "db");
  await untilPublished([`sql ${A} 15432/TCP`]);
});

test("a LoadBalancer is not taken over, which would end its outside access", async () => {
  const { world, launch } = await setUp();
  const service = await world.create(Service, "db", {
    metadata: { annotations: { "kubactor.dev/adopt": "true" } },
    spec: { type: "LoadBalancer", ports: [SQL] },
  });
  await launch();
  await world.create(ClusterEndpoint, "db", { spec: { hosts: [A], ports: [SQL] } });
  const blocked = { status: "False", message: expect.stringContaining("load balancer") };
  await world.untilCondition(ClusterEndpoint, "db", "SyncServiceReady", blocked);
  expect(await world.get(Service, "db")).toEqual(service);
});

test("`generate` describes a Service, which `run` takes over only once it is handed over", async () => {
  const { world, untilPublished } = await setUp();
  const env = { KUBECONFIG: world.kubeconfigFor() };
  const dns = { name: "dns", port: 53, protocol: "UDP" };
  const service = await world.create(Service, "db", { spec: { ports: [SQL, dns] } });
  const endpoints = await world.create(Endpoints, "db", { subsets: [subset(B, 6000), subset(A)] });
  const printed = await runCli(["generate", "endpoints", "--service-name", "db"], env);
  expect(printed).toMatchObject({ code: 0, stderr: "" });
  writeFileSync(join(world.folder, "db.yaml"), printed.stdout);
  await world.kubectl("apply", "-f", join(world.folder, "db.yaml"), "-f", `${ROOT}machines/endpoints/examples`);
  expect((await world.get(ClusterEndpoint, "db")).spec).toMatchObject({
    periodSeconds: 10,
    ports: [
      { ...SQL, targetPort: 6000, hosts: [B], tcpSocket: { enable: false } },
      { ...SQL, hosts: [A] },
      { ...dns, targetPort: 53, hosts: [] },
    ],
  });

  // No port has a probe, so this process sends nothing to the hosts.
  const flags = ["--deny", "192.0.2.11", "--metrics-bind-address", ":0"];
  const run = startCli(["run", "endpoints", "-n", world.namespace, ...flags], env);
  await untilPublished(["sql 192.0.2.10 5432/TCP", "sql 2001:db8::10 5432/TCP"], "database");
  await world.untilCondition(ClusterEndpoint, "db", "SyncServiceReady", { status: "False" });
  expect([await world.get(Service, "db"), await world.get(Endpoints, "db")]).toEqual([service, endpoints]);
  await world.patch(Service, "db", { metadata: { annotations: { "kubactor.dev/adopt": "true" } } });
  await world.untilPhase(ClusterEndpoint, "db", "Healthy");
  await untilPublished([`sql ${A} 15432/TCP`, `sql ${B} 6000/TCP`]);
  expect((await world.get(Service, "db")).spec.clusterIP).toBe(service.spec.clusterIP);
  const [, port] = /"port":(\d+)/.exec(run.output.stderr)!;
  expect(await (await fetch(`http://127.0.0.1:${port}/metrics`)).text()).toContain("cep_num_cpes 2");
});

test("`generate` reads slices where there are no Endpoints, prints JSON, and names what is missing", async () => {
  const { world } = await setUp();
  const generate = (...args: string[]) =>
    runCli(["generate", "endpoints", "-n", world.namespace, ...args], { KUBECONFIG: world.cluster.kubeconfig });
  await world.create(Service, "db", { spec: { clusterIP: "None", ports: [SQL] } });
  await world.create(EndpointSlice, "db-1", {
    metadata: { labels: { "kubernetes.io/service-name": "db" } },
    addressType: "IPv4",
    ports: [{ name: "sql", port: 7000 }],
    endpoints: [{ addresses: [A] }, { addresses: [B], conditions: { ready: false } }],
  });
  expect(JSON.parse((await generate("--service-name", "db", "--probe", "-o", "json")).stdout)).toMatchObject({
    apiVersion: "sealos.io/v1beta1",
    kind: "ClusterEndpoint",
    metadata: { name: "db", namespace: world.namespace },
    spec: { clusterIP: "None", ports: [{ port: 5432, targetPort: 7000, hosts: [A], tcpSocket: { enable: true } }] },
  });
  expect(await generate("--service-name", "other")).toMatchObject({
    code: 1,
    stdout: "",
    stderr: expect.stringContaining(`There is no Service other in ${world.namespace}.`),
  });
});

test("the CRD keeps every field of both generations, whatever its value", async () => {
  const { world } = await setUp();
  const port = {
    name: "Not A Label",
    protocol: "other",
    port: -1,
    targetPort: 2 ** 31 - 1,
    hosts: ["a name"],
    timeoutSeconds: -1,
    successThreshold: 0,
    failureThreshold: 2 ** 31 - 1,
    httpGet: { path: "", scheme: "any", httpHeaders: [{ name: "", value: "\n" }] },
    tcpSocket: { enable: false },
    udpSocket: { enable: true, data: [-1, 256] },
    grpc: { enable: true, service: "" },
  };
  const spec = { clusterIP: "any", periodSeconds: -1, hosts: [""], ports: [port, port] };
  const condition = { type: "Twice", status: "any", lastHeartbeatTime: "2023-01-01T00:00:00Z" };
  const status = { phase: "any", conditions: [condition, condition] };
  expect((await world.create(ClusterEndpoint, "db", { spec })).spec).toEqual(spec);
  expect((await world.patchStatus(ClusterEndpoint, "db", status)).status).toMatchObject(status);
});

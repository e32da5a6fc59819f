import http from "node:http";
import net from "node:net";
import { EndpointSlice, Endpoints, Service } from "kubactor";
import { expect, test } from "vitest";
import { ClusterEndpoint } from "../../../machines/endpoints/resource.ts";
import { conditionOf } from "../../support/world.ts";
import { grpcServer, listen, udpServer } from "../../unit/endpoints/servers.ts";
import { setUp } from "./operator.ts";

const [A, B, C, D, V6] = ["192.0.2.1", "192.0.2.2", "192.0.2.3", "192.0.2.4", "2001:db8::1"];
const SQL = { name: "sql", port: 5432, targetPort: 15_432, hosts: [A] };
const SERVED = [`sql ${A} 15432/TCP`];

test("a backend of each kind leaves and returns, and neither probing nor a restart writes anything", async () => {
  let isUp = true;
  let requests = 0;
  const web = await listen(
    http.createServer((_, response) => (requests++, response.writeHead(isUp ? 200 : 503).end())),
  );
  const tcp = await listen(net.createServer());
  const udp = await udpServer(() => (isUp ? "pong" : undefined));
  const grpc = await grpcServer({ "": "SERVING" });
  const steady = await listen(http.createServer((_, response) => response.end()));
  const { world, launch, untilPublished, slices } = await setUp({
    [A]: web,
    [B]: tcp,
    [C]: udp,
    [D]: grpc,
    [V6]: steady,
  });
  const first = await launch();
  const httpGet = { httpHeaders: [{ name: "Authorization", value: "Bearer hunter2" }] };
  const ports = [
    { name: "web", port: 80, hosts: [A, V6], httpGet },
    { name: "tcp", port: 81, hosts: [B], tcpSocket: { enable: true } },
    { name: "udp", port: 81, protocol: "UDP", hosts: [C], udpSocket: { enable: true, data: "ping" } },
    { name: "rpc", port: 82, hosts: [D], grpc: { enable: true } },
  ].map((port) => ({ ...port, targetPort: 9000, failureThreshold: 2, timeoutSeconds: port.udpSocket ? 1 : 30 }));
  await world.create(ClusterEndpoint, "db", { spec: { periodSeconds: 1, ports } });
  const all = [
    `rpc ${D} 9000/TCP`,
    `tcp ${B} 9000/TCP`,
    `udp ${C} 9000/UDP`,
    `web ${A} 9000/TCP`,
    `web ${V6} 9000/TCP`,
  ];
  await untilPublished(all);
  const { status } = await world.untilPhase(ClusterEndpoint, "db", "Healthy");
  expect(status.observedGeneration).toBe(1);
  expect(status.conditions).toEqual(
    [
      ["Initialized", "cluster endpoints has been initialized"],
      ["SyncServiceReady", "sync service successfully"],
      ["SyncEndpointReady", "sync endpoint successfully"],
      ["Ready", "ClusterEndpoint is available now"],
    ].map(([type, message]) => ({
      type,
      status: "True",
      reason: type,
      message,
      lastTransitionTime: expect.any(String),
    })),
  );
  expect((await slices()).filter(({ addressType }) => addressType === "IPv6")).toMatchObject([
    { endpoints: [{ addresses: [V6], conditions: { ready: true } }] },
  ]);
  expect((await world.get(Endpoints, "db")).metadata.labels["endpointslice.kubernetes.io/skip-mirror"]).toBe("true");

  isUp = false;
  tcp.stop();
  grpc.health.setStatus("", "NOT_SERVING");
  await untilPublished([`web ${V6} 9000/TCP`]);
  await world.untilCondition(ClusterEndpoint, "db", "SyncEndpointReady", {
    status: "False",
    reason: "EndpointSyncPortError",
    message: `[${A}:9000: HTTP probe failed with statuscode: 503, ${B}:9000: connection refused, ${C}:9000: no answer within 1s, ${D}:9000: service unhealthy (responded with "NOT_SERVING")]`,
  });
  const failing = await world.untilPhase(ClusterEndpoint, "db", "UnHealthy");
  expect(conditionOf(failing, "Ready")).toMatchObject({ status: "False", reason: "NotReady" });
  expect(JSON.stringify([failing.status, world.logs, await world.events()])).not.toContain("hunter2");

  isUp = true;
  await tcp.resume();
  grpc.health.setStatus("", "SERVING");
  await untilPublished(all);
  await world.untilPhase(ClusterEndpoint, "db", "Healthy");
  await world.settled();
  world.proxy.requests.length = 0;
  await first.stop();
  await launch();
  const before = requests;
  await expect.poll(() => requests).toBeGreaterThan(before + 1);
  expect(world.proxy.requests.filter(({ method }) => method !== "GET")).toEqual([]);
});

test("whatever is edited or deleted is repaired, also with no period and after refused writes", async () => {
  const { world, launch, untilPublished, slices } = await setUp();
  await launch();
  const allow = world.proxy.intercept(
    ({ method, url }) => method === "PATCH" && /\/(services|endpoints)\//.test(url),
    (exchange) => exchange.answer(403),
  );
  await world.create(ClusterEndpoint, "db", { spec: { ports: [SQL] } });
  const refused = (reason: string) => ({ status: "False", reason, message: "injected 403" });
  await world.untilCondition(ClusterEndpoint, "db", "SyncServiceReady", refused("ServiceSyncError"));
  await world.untilCondition(ClusterEndpoint, "db", "SyncEndpointReady", refused("EndpointSyncError"));
  allow();
  await world.untilPhase(ClusterEndpoint, "db", "Healthy");
  const { spec } = await world.get(Service, "db");
  expect(spec).toMatchObject({ type: "ClusterIP", ports: [{ name: "sql", port: 5432, targetPort: 15_432 }] });

  await world.patch(Service, "db", {
    spec: {
      type: "NodePort",
      selector: { app: "other" },
      ports: [
        { name: "sql", port: 1 },
        { name: "x", port: 2 },
      ],
    },
  });
  await expect.poll(async () => (await world.get(Service, "db")).spec).toEqual(spec);

  const foreign = { subsets: [{ addresses: [{ ip: B }], ports: [{ port: 1 }] }] };
  const slice = (await slices())[0].metadata.name;
  for (const damage of [
    () => world.patch(Endpoints, "db", foreign),
    () => world.delete(Endpoints, "db"),
    () => world.patch(EndpointSlice, slice, { endpoints: [{ addresses: [B] }] }),
    () => world.delete(EndpointSlice, slice),
    () => world.delete(Service, "db"),
  ]) {
    await damage();
    await untilPublished(SERVED);
  }
  await world.until(Service, "db", { spec: { ports: spec.ports } });

  await world.patch(ClusterEndpoint, "db", { spec: { ports: [{ ...SQL, hosts: [] }] } });
  await world.until(ClusterEndpoint, "db", { status: { phase: "Healthy", observedGeneration: 2 } });
  await world.patch(Endpoints, "db", foreign);
  await untilPublished([]);
});

test("labels and annotations follow the resource's, except kubectl's own", async () => {
  const { world, launch } = await setUp();
  await launch();
  const annotations = { note: "kept", "kubectl.kubernetes.io/last-applied-configuration": "{}" };
  await world.create(ClusterEndpoint, "db", { metadata: { labels: { a: "1" }, annotations }, spec: { ports: [SQL] } });
  const { metadata } = await world.until(Service, "db", { metadata: { labels: { a: "1" } } });
  expect(Object.keys(metadata.annotations).filter((key) => !key.startsWith("kubactor.dev/"))).toEqual(["note"]);
  await world.patch(ClusterEndpoint, "db", { metadata: { labels: { a: null, b: "2" } } });
  expect((await world.until(Service, "db", { metadata: { labels: { b: "2" } } })).metadata.labels.a).toBeUndefined();
});

test("bad fields are named together, and the valid hosts serve under a long port name", async () => {
  const { world, launch, untilPublished } = await setUp();
  await launch();
  const name = "a-name-of-more-than-fifteen-letters";
  const ports = [
    { name, port: 80, targetPort: 80 },
    { ...SQL, targetPort: 70_000 },
    { ...SQL, name: "x".repeat(64) },
  ];
  await world.create(ClusterEndpoint, "db", { spec: { hosts: ["db.example.com", A], ports } });
  await untilPublished([`${name} ${A} 80/TCP`]);
  await world.untilCondition(ClusterEndpoint, "db", "SyncEndpointReady", {
    message:
      "[spec.hosts[0]: must be a plain IP address, spec.ports[1].targetPort: must be from 1 to 65535, spec.ports[2].name: must be at most 63 small letters, digits and hyphens]",
  });

  await world.create(ClusterEndpoint, "n".repeat(64), { spec: { ports: [SQL] } });
  await world.untilCondition(ClusterEndpoint, "n".repeat(64), "SyncServiceReady", {
    message: expect.stringMatching(/^metadata.name: must be at most 63/),
  });
  await world.create(ClusterEndpoint, "bare");
  await world.untilCondition(ClusterEndpoint, "bare", "SyncServiceReady", {
    message: "spec.ports: a Service needs at least one valid port",
  });
});

test("a Service is headless if asked, and a change of that waits for the Service to be deleted", async () => {
  const { world, launch } = await setUp();
  await launch();
  await world.create(ClusterEndpoint, "db", { spec: { clusterIP: "None", ports: [SQL] } });
  await world.until(Service, "db", { spec: { clusterIP: "None" } });
  await world.patch(ClusterEndpoint, "db", { spec: { clusterIP: null, ports: [{ ...SQL, port: 1 }] } });
  await world.untilCondition(ClusterEndpoint, "db", "SyncServiceReady", {
    message: expect.stringMatching(/^spec.clusterIP: .* Delete it/),
  });
  expect((await world.get(Service, "db")).spec).toMatchObject({ clusterIP: "None", ports: [{ port: 1 }] });
  await world.delete(Service, "db");
  await world.untilPhase(ClusterEndpoint, "db", "Healthy");
  expect((await world.get(Service, "db")).spec.clusterIP).toMatch(/^10\./);
});

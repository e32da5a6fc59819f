import { Endpoints, Service } from "kubactor";
import { pino } from "pino";
import { Registry } from "prom-client";
import { VirtualTimeScheduler } from "rxjs";
import { expect, onTestFinished, test, vi } from "vitest";
import { createPlanner } from "../../../machines/endpoints/plan/plan.ts";
import { createPolicy } from "../../../machines/endpoints/plan/policy.ts";
import { MONOTONIC_CLOCK } from "../../../machines/endpoints/probing/clock.ts";
import { ProbeQueue } from "../../../machines/endpoints/probing/probe-queue.ts";
import { registerMetrics } from "../../../machines/endpoints/probing/metrics.ts";
import { Prober } from "../../../machines/endpoints/probing/prober.ts";
import { ClusterEndpoint } from "../../../machines/endpoints/resource.ts";
import { A, addressesIn, B, C, hostsFrom, listed, portsOf, ScriptedHosts, start } from "./scripted-hosts.ts";

test("thresholds count across periods, and a success in between starts the count again", async () => {
  const { cluster, script, create, status } = await start();
  await create([A, B], { successThreshold: 2 });
  expect([(await status()).phase, await listed(cluster)]).toEqual(["Pending", []]);
  await cluster.until(ClusterEndpoint, "db", "Healthy");

  script.set(A, "refused", "refused", "up");
  await cluster.advance(9000);
  expect(await cluster.events(ClusterEndpoint, "db")).toEqual([]);
  script.set(A, "refused");
  await cluster.advance(2000);
  expect(await listed(cluster)).toEqual([A, B]);
  await cluster.advance(1050);
  expect([(await status()).phase, await listed(cluster)]).toEqual(["UnHealthy", [B]]);

  script.set(A, "up", "refused");
  await cluster.advance(6000);
  expect(await listed(cluster)).toEqual([B]);
  script.set(A, "up");
  await cluster.advance(2050);
  expect(await status()).toMatchObject({
    phase: "Healthy",
    hosts: [{ host: A, portName: "sql", targetPort: 15_432, health: "Healthy", lastFailure: "refused" }, { host: B }],
  });
  expect(await cluster.events(ClusterEndpoint, "db")).toMatchObject([
    { type: "Warning", reason: "HostUnHealthy", message: `${A}:15432: refused` },
    { type: "Normal", reason: "HostRecovered", message: `${A}:15432` },
  ]);
});

test("with no period, thresholds count within one round of probes, and each change starts another", async () => {
  const { cluster, script, create } = await start();
  script.set(A, "refused", "refused", "up");
  script.set(B, "refused");
  await create([A, B, C], {}, 0);
  await cluster.advance(3_600_000);
  expect([A, B, C].map((host) => script.times(host).length)).toEqual([3, 3, 1]);
  expect(await listed(cluster)).toEqual([A, C]);

  script.set(B, "up");
  await cluster.edit(ClusterEndpoint, "db", { metadata: { annotations: { again: "1" } } });
  await cluster.advance(1000);
  expect(await listed(cluster)).toEqual([A, B, C]);
});

test.for([0, 1])("a new host that alternates does not stay pending, with a period of %i", async (period) => {
  const { cluster, script, create, status } = await start();
  script.set(A, "up", "refused");
  await create([A], { successThreshold: 2 }, period);
  await cluster.advance(7000);
  expect((await status()).hosts).toMatchObject([{ health: "UnHealthy" }]);
});

test.for([1, 5])("a silent host is out after its threshold of periods and one timeout of %i s", async (timeout) => {
  const { cluster, script, create } = await start();
  await create([A], { timeoutSeconds: timeout });
  await cluster.advance(5000);
  script.set(A, "silent");
  const answered = script.times().at(-1)!;
  await cluster.until(Endpoints, "db", ({ subsets }) => !subsets?.length);
  expect(cluster.now() - answered).toBeGreaterThanOrEqual(3000 + timeout * 1000);
  expect(cluster.now() - answered).toBeLessThan(3000 + timeout * 1000 + 50);

  script.set(A, "up");
  await cluster.until(ClusterEndpoint, "db", "Healthy");
  await cluster.advance(10_000);
  expect((await cluster.events(ClusterEndpoint, "db")).map(({ reason }) => reason)).toEqual([
    "HostUnHealthy",
    "HostRecovered",
  ]);
});

test("probes are spread over the period, and keep their places across an edit and a restart", async () => {
  const { cluster, script, create } = await start();
  await create(hostsFrom(100), {}, 10);
  await cluster.advance(10_000);
  const from = script.times().length;
  await cluster.advance(3000);
  await cluster.edit(ClusterEndpoint, "db", { metadata: { labels: { a: "b" } } });
  await cluster.advance(3000);
  await cluster.restart();
  await cluster.advance(4000);
  const seconds = script
    .times()
    .slice(from)
    .map((at) => Math.floor(at / 1000) % 10);
  expect(seconds).toHaveLength(100);
  const busiest = Math.max(...seconds.map((second) => seconds.filter((other) => other === second).length));
  expect(busiest).toBeLessThan(20);
});

test.for([-3_600_300, 3_600_300])("probes keep their period when the wall clock steps by %i ms", (step) => {
  vi.useFakeTimers({ toFake: ["setInterval", "clearInterval", "Date", "performance"] });
  onTestFinished(() => void vi.useRealTimers());
  const times: number[] = [];
  const transport = () => (end: () => void) => {
    times.push(performance.now());
    const reply = MONOTONIC_CLOCK.schedule(() => end(), 1);
    return () => reply.unsubscribe();
  };
  const resource: any = {
    metadata: { name: "db", namespace: "shop", uid: "1" },
    spec: ClusterEndpoint.definition!.spec.parse({ periodSeconds: 1, ports: portsOf([A]) }),
  };
  const plan = createPlanner(createPolicy())(resource);
  const known = { [plan.targets[0]!.id]: { healthy: true } };
  const prober = new Prober({ transport, clock: MONOTONIC_CLOCK, limit: 100 });
  const probing = prober.watchHealth(resource.metadata, plan, known, pino({ enabled: false })).subscribe();

  vi.advanceTimersByTime(3000);
  vi.setSystemTime(Date.now() + step);
  vi.advanceTimersByTime(5000);
  probing.unsubscribe();
  const gaps = times.slice(1).map((time, index) => time - times[index]!);
  expect(gaps.length).toBeGreaterThanOrEqual(6);
  expect(gaps.filter((gap) => Math.abs(gap - 1000) > 1)).toEqual([]);
});

test("silent hosts stay under the limit, and delay no host that answers", async () => {
  const { cluster, script, create } = await start({ maxConcurrentProbes: 4 });
  for (const host of hostsFrom(20)) script.set(host, "silent");
  await create(hostsFrom(20), {}, 1, "silent");
  await create([A]);
  await cluster.advance(15_000);
  const from = script.times(A).length;
  await cluster.advance(10_000);
  const times = script.times(A).slice(from - 1);
  expect(times.slice(1).map((at, index) => at - times[index]!)).toEqual(Array(10).fill(1000));
  expect(script.sockets().most).toBe(4);

  await cluster.delete(ClusterEndpoint, "silent");
  await cluster.delete(ClusterEndpoint, "db");
  const sent = script.times().length;
  await cluster.advance(5000);
  expect([script.times().length, script.sockets().open]).toEqual([sent, 0]);
});

test("probing writes nothing, nor does a restart, and failures are listed in one order", async () => {
  const { cluster, script, create, writes, condition } = await start();
  script.set(B, "silent");
  script.set(C, "refused");
  await create([C, B, A]);
  await cluster.advance(10_000);
  const before = writes();
  expect(before).toBeGreaterThan(0);
  await cluster.advance(300_000);
  await cluster.crash();
  await cluster.advance(300_000);
  expect(writes()).toBe(before);
  expect(await condition("SyncEndpointReady")).toMatchObject({
    status: "False",
    reason: "EndpointSyncPortError",
    message: `[${B}:15432: no answer within 1s, ${C}:15432: refused]`,
  });
});

test("waiting for a stranger's Service to go writes nothing, and ends within 30 s of it", async () => {
  const { cluster, create, writes } = await start();
  await cluster.create(Service, { metadata: { name: "db" }, spec: { ports: [{ port: 1 }] } });
  await create([A], {}, 60);
  await cluster.advance(1000);
  const before = writes();
  await cluster.advance(120_000);
  await cluster.restart();
  await cluster.advance(60_000);
  expect([writes(), await listed(cluster)]).toEqual([before, []]);
  await cluster.delete(Service, "db");
  await cluster.until(ClusterEndpoint, "db", "Healthy", { within: 30_000 });
  expect(await listed(cluster)).toEqual([A]);
});

test("a host whose failure keeps changing has it rewritten once a minute", async () => {
  const { cluster, script, create, writes } = await start();
  script.set(A, "status 500", "status 503");
  await create([A]);
  await cluster.advance(10_000);
  const before = writes();
  await cluster.advance(180_000);
  expect(writes() - before).toBeOneOf([2, 3]);
});

test("a host keeps serving through a restart, lost status, a new name, a wrong probe and a new probe", async () => {
  const { cluster, script, create, condition } = await start();
  await create([A], { tcpSocket: { enable: false } }, 60);
  script.set(A, "silent");
  cluster.invariant("the host serves", ({ get }) => addressesIn(get(Endpoints, "db")).includes(A));
  const edit = (fields: object) => cluster.edit(ClusterEndpoint, "db", { spec: { ports: portsOf([A], fields) } });
  await edit({});
  await cluster.restart();
  await cluster.edit(ClusterEndpoint, "db", { status: { machine: null } } as any);
  await edit({ name: "renamed" });
  await cluster.advance(61_000);
  expect(script.times()).toHaveLength(1);
  await edit({ httpGet: { scheme: "FTP" } });
  await cluster.advance(600_000);
  expect(await condition("SyncEndpointReady")).toMatchObject({
    message: "spec.ports[0].httpGet.scheme: must be HTTP or HTTPS",
  });
});

test("an edit has a host that is out probed at once", async () => {
  const { cluster, script, create } = await start();
  script.set(A, "refused", "up");
  await create([A], { failureThreshold: 1 }, 86_400);
  await cluster.until(ClusterEndpoint, "db", "UnHealthy");
  await cluster.edit(ClusterEndpoint, "db", { spec: { ports: portsOf([A], { httpGet: {} }) } });
  await cluster.advance(300);
  expect(await listed(cluster)).toEqual([A]);
});

test("a burst of probes lets other work in between", () => {
  const clock = new VirtualTimeScheduler();
  const queue = new ProbeQueue(1000, clock);
  let started = 0;
  for (let count = 0; count < 200; count++) queue.enqueue(() => started++);
  expect(started).toBe(64);
  clock.flush();
  expect(started).toBe(200);
});

test("frequent edits do not keep a dead host in", async () => {
  const { cluster, script, create } = await start();
  await create([A]);
  await cluster.until(ClusterEndpoint, "db", "Healthy");
  script.set(A, "refused");
  for (let edit = 0; edit < 5; edit++) {
    await cluster.edit(ClusterEndpoint, "db", { metadata: { annotations: { edit: String(edit) } } });
    await cluster.advance(700);
  }
  expect(await listed(cluster)).toEqual([]);
});

test("a change of health that comes during a write is published after it, and a failed write repeats no probe", async () => {
  const { cluster, script, create, condition } = await start();
  await create([A, B], { failureThreshold: 1 }, 10);
  await cluster.advance(10_000);
  const [from, published] = [script.times().length, [] as number[]];
  cluster.replace(ClusterEndpoint, "syncEndpoints", async ({ sleep }, { health }: any) => {
    await sleep(10_000);
    published.push(Object.values(health).filter(({ healthy }: any) => healthy).length);
    if (published.length === 2) throw new Error("Conflict");
  });
  script.set(A, "refused");
  await cluster.edit(Endpoints, "db", { metadata: { labels: { a: "b" } } });
  await cluster.advance(20_100);
  expect(await condition("SyncEndpointReady")).toMatchObject({ reason: "EndpointSyncError", message: "Conflict" });
  await cluster.advance(19_900);
  expect([published, script.times().length - from]).toEqual([[2, 1, 1], 8]);
  expect(await condition("SyncEndpointReady")).toMatchObject({ reason: "EndpointSyncPortError" });
});

test("hosts keep their health while the operator has no sockets", async () => {
  const { cluster, script, create } = await start();
  await create([A]);
  await cluster.until(ClusterEndpoint, "db", "Healthy");
  script.set(A, Object.assign(new Error(), { code: "EMFILE" }));
  await cluster.advance(30_000);
  expect(await listed(cluster)).toEqual([A]);
  expect(cluster.trace().match(/Probes cannot be sent \(too many open files\)/g)).toHaveLength(1);
});

test("the most hosts, all with the longest failure, fit; one more is refused and changes nothing", async () => {
  const { cluster, script, create, status, condition } = await start(undefined, { webhooks: false });
  const hosts = hostsFrom(1000);
  for (const host of hosts.slice(1)) script.set(host, "x".repeat(500));
  await create(hosts, { failureThreshold: 1 }, 0);
  await cluster.advance(1000);
  expect((await status()).hosts?.filter(({ health }) => health === "UnHealthy")).toHaveLength(999);
  expect((await condition("SyncEndpointReady"))?.message).toMatch(/, and 989 more\]$/);

  await cluster.edit(ClusterEndpoint, "db", { spec: { ports: portsOf([A, ...hosts]) } });
  expect(await condition("Stalled")).toMatchObject({
    reason: "InvalidSpec",
    message: "spec.ports: must have at most 1000 pairs of port and host. Split the resource",
  });
  expect([(await status()).phase, await listed(cluster)]).toEqual(["UnHealthy", [hosts[0]]]);
});

test("the metrics count each probe, and go with their resource", async () => {
  const [registry, script, clock] = [new Registry(), new ScriptedHosts(), new VirtualTimeScheduler(undefined, 3240)];
  const onProbe = registerMetrics(registry, () => prober.resources);
  const prober: Prober = new Prober({ transport: script.transport(clock), clock, limit: 100, onProbe });
  const ports = [...portsOf([A, B]), ...portsOf([C], { tcpSocket: undefined })];
  const resource: any = {
    metadata: { name: "db", namespace: "shop", uid: "1" },
    spec: ClusterEndpoint.definition!.spec.parse({ periodSeconds: 1, ports }),
  };
  script.set(B, "refused");
  const plan = createPlanner(createPolicy())(resource);
  const probing = prober.watchHealth(resource.metadata, plan, {}, pino({ enabled: false })).subscribe();
  clock.flush();

  const lines = async () => (await registry.metrics()).split("\n").filter((line) => line.startsWith("cep_num"));
  const series = (name: string, host: string, probe: string, value: number | string) =>
    `cep_num_${name}{name="db",namespaces="shop",instance="${host}:15432",probe="${probe}"} ${value}`;
  const [a, b] = [script.times(A).length, script.times(B).length];
  expect(Math.min(a, b)).toBeGreaterThan(2);
  expect(await lines()).toEqual([
    series("checked", A, "tcp", a),
    series("checked", B, "tcp", b),
    series("check_successful", A, "tcp", a),
    series("check_successful", B, "tcp", 0),
    expect.stringMatching(series("check_successful", C, "", "[34]")),
    series("check_failed", A, "tcp", 0),
    series("check_failed", B, "tcp", b),
    "cep_num_cpes 1",
  ]);
  expect(await registry.metrics()).toContain(`cep_check_duration_seconds_count{probe="tcp"} ${a + b}`);
  probing.unsubscribe();
  expect(await lines()).toEqual(["cep_num_cpes 0"]);
});

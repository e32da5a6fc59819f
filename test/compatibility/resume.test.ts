import { ConfigMap, Lease, Secret } from "kubactor";
import { describe, expect, test, vi } from "vitest";
import secretgen from "../../machines/secretgen/index.ts";
import { parseCheckpoint } from "../../src/core/checkpoint/checkpoint.ts";
import { readTimeline } from "../../src/core/checkpoint/history.ts";
import { formatLeaseName, readHolders, readLimit, readPoolName } from "../../src/kube/client/permit-lease.ts";
import { readMailbox } from "../../src/resource/mailbox.ts";
import { startTracing } from "../../src/runtime/tracing/start.ts";
import { composeIn } from "../fixtures/composed.ts";
import { defineTraced } from "../fixtures/traced.ts";
import { startCollector } from "../support/collector.ts";
import { createCluster } from "../unit/runtime/in-memory.ts";
import { Server, servers } from "./servers.ts";
import { putStored, readStored, simulateStored } from "./stored.ts";

// Today's runtime goes on from what a release stored.

test("a stored Order goes on with its child machines, and each message in a stored mailbox is booked once", async () => {
  const { Ledger, Order, ledgers, orders } = composeIn("example.com");
  const [ledger, order] = readStored("0.2/composed.jsonl");
  expect(order.status.machine.format).toBe(2);
  expect(readMailbox(ledger).map(({ data, outcome }) => [data, outcome])).toEqual([
    ["jam", "accepted"],
    ["tea", undefined],
  ]);
  const cluster = await simulateStored([ledgers, orders], [ledger, order]);
  await cluster.edit(ConfigMap, "oil", { data: { approved: "yes" } });
  await cluster.until(Order, "a", "Done");
  const { status }: any = await cluster.get(Ledger, "main");
  expect([status.booked, status.mailbox]).toEqual([["egg", "ham", "jam", "oil", "tea"], undefined]);
});

describe("stored Servers", () => {
  const objects = readStored("0.2/servers.jsonl");
  const [holder, idle, , , lease] = objects;

  async function resume() {
    const cluster = await simulateStored(servers, objects);
    const machineOf = async (name: string): Promise<any> => (await cluster.get(Server, name))!.status!.machine;
    return { cluster, machineOf };
  }

  test("the Lease of a pool names the run that holds the permit", () => {
    const pool = { name: "backups", key: "east" };
    expect([readPoolName(lease), readLimit(lease), formatLeaseName(pool)]).toEqual([pool, 1, lease.metadata.name]);
    const { runId } = holder.status.machine.tasks["Backup.Working/turn"];
    expect(readHolders(lease)).toMatchObject([{ name: "holder", uid: holder.metadata.uid, runId, rank: 1 }]);
  });

  test("the holder keeps its permit and its child until the copy is done, and then the waiter gets its turn", async () => {
    const { cluster, machineOf } = await resume();
    const listHolders = async () => (await cluster.list(Lease)).flatMap(readHolders).map(({ name }) => name);
    const listCopies = async () => (await cluster.list(ConfigMap)).map(({ metadata }) => metadata.name);
    expect([await listHolders(), await listCopies()]).toEqual([["holder"], ["holder"]]);
    expect((await machineOf("holder")).tasks).toEqual(holder.status.machine.tasks);
    expect((await machineOf("waiter")).state.Backup).toEqual({ Working: "Queued" });

    await cluster.edit(ConfigMap, "holder", { data: { copied: "yes" } });
    expect([await listHolders(), await listCopies()]).toEqual([["waiter"], ["waiter"]]);
  });

  test("a change that one region has taken goes only to the other, and an unchanged spec raises none", async () => {
    const { cluster, machineOf } = await resume();
    await cluster.edit(ConfigMap, "holder", { data: { copied: "yes" } });
    expect((await machineOf("holder")).context.takenBy).toEqual(["Serving", "Backup"]);
    expect((await machineOf("idle")).context.takenBy).toEqual([]);
  });

  test("a schedule is due at its stored deadline", async () => {
    const { cluster } = await resume();
    await cluster.until(Server, "idle", "Copying", { within: 86_400_000 });
    expect(new Date(cluster.now()).toISOString()).toBe("2030-01-01T02:00:00.000Z");
  });

  test("the timeline has the packed steps in their places, with senders and a refusal", () => {
    const checkpoint = parseCheckpoint(idle.status.machine);
    const timeline = readTimeline(checkpoint);
    expect(timeline.map(({ at, event, by, outcome }) => [at.slice(17), event, by, outcome].join(" ").trim())).toEqual([
      "00.000Z start",
      "01.000Z BackUp ada accepted",
      "01.000Z turn.done",
      "01.000Z copy.done",
      "02.000Z BackUp bob accepted",
      "02.000Z turn.done",
      "02.000Z BackUp eve refused",
      "02.000Z copy.done",
      "03.000Z BackUp ada accepted",
      "03.000Z turn.done",
      "03.000Z copy.done",
    ]);
    expect(timeline[1]).toMatchObject({ from: "Serving, Backup.Idle", to: "Serving, Backup.Working.Queued" });
    expect(timeline[6]).toMatchObject({ stayed: true, reason: expect.stringContaining("does not accept BackUp") });
    expect(timeline.filter(({ afterGap }) => afterGap)).toEqual([]);
    expect(checkpoint.lastCommand).toMatchObject({ type: "BackUp", by: "ada", outcome: "accepted" });
  });
});

describe("a stored Password with the hash of its dependents", () => {
  const [password, secret] = readStored("0.2/secretgen-password.jsonl");

  test("keeps its value", async () => {
    const cluster = await simulateStored(secretgen, [password, secret]);
    expect((await cluster.get(Secret, "admin"))?.data).toEqual(secret.data);
  });

  test("notices that its Secret was deleted meanwhile", async () => {
    expect(password.status.machine.dependentsHash).toBeDefined();
    const cluster = await simulateStored(secretgen, [password]);
    expect(atob((await cluster.get(Secret, "admin"))!.data!.password!)).toHaveLength(12);
  });
});

test("the spans of a stored trace are ended, and a stored message continues that trace", async () => {
  const { App, Registry, controllers } = defineTraced("example.com");
  const objects = readStored("0.2/traced.jsonl");
  const { root, states } = objects[0].status.machine.trace;
  const [, traceId, spanId] = root.traceparent.split("-");
  const collector = await startCollector();
  for (const [name, value] of Object.entries(collector.env)) vi.stubEnv(name, value);
  const cluster = createCluster(controllers);
  // A trace that has lasted an hour would be cut short.
  cluster.clock.offset = root.since + 60_000 - Date.now();
  await putStored(objects, {
    create: (kind, object) => cluster.create(kind, object.metadata.name, object),
    writeStatus: (kind, name, status) => cluster.patch(kind, name, { status }, "status"),
  });
  await cluster.patch(Registry, "main", { metadata: { annotations: null } });
  const tracing = await startTracing(cluster.log);
  const runtime = cluster.start({ tracing });
  await cluster.until(App, "a", "Ready");
  await runtime.stop(5000);
  await tracing?.shutDown();

  expect(collector.named("App start")).toMatchObject([{ traceId, spanId, start: root.since }]);
  expect(["Installing", "Installing.Announcing", "news>Sending"].flatMap(collector.named)).toMatchObject(
    states.map(({ id, parentId, since }: any) => ({ traceId, spanId: id, parentSpanId: parentId, start: since })),
  );
  const [, , sender] = objects[2].status.mailbox[0].traceparent.split("-");
  expect(collector.named("command Add")).toMatchObject([{ traceId, parentSpanId: sender }]);
});

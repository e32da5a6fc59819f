import { fileURLToPath } from "node:url";
import { statusOf } from "../src/core/step/observe.ts";
import type { Kind, KubeObject } from "../src/resource/object.ts";
import { type Benchmark, type Cluster, type Figures, inParallel, percentile, seconds } from "./harness.ts";
import type { Running } from "./process.ts";

const MODULE = fileURLToPath(new URL("composition-operator.ts", import.meta.url));
const kindOf = (kind: string): Kind => ({ apiVersion: "bench.example.com/v1", kind });
const [COUNTER, SENDER, BATCH] = [kindOf("Counter"), kindOf("Sender"), kindOf("Batch")];
/** Fewer than the Events that one object may have at once, so that none is dropped. */
const SINGLE_MESSAGES = 20;
const SENDERS = 20;
const EDITS = 20;

/** Messages between two processes, and one resource with many child machines. */
export const composition: Benchmark = {
  name: "composition",
  async run(cluster, size) {
    await cluster.install(MODULE);
    const pair = [await start(cluster, "counters"), await start(cluster, "senders")];
    const messages = { ...(await sendOneByOne(cluster, pair)), ...(await sendAtOnce(cluster, pair, size)) };
    for (const running of pair) await running.finish();
    return { ...messages, ...(await runChildren(cluster, 20)), ...(await runChildren(cluster, 200)) };
  },
};

/**
 * A message is timed from the edit that makes its sender send it, until that sender has stored the outcome. The machines'
 * own writes are the sender's two, before and after its task, and the one in which the receiver takes the command.
 */
async function sendOneByOne(cluster: Cluster, pair: Running[]): Promise<Figures> {
  await cluster.create(COUNTER, "single", { spec: {} });
  await cluster.create(SENDER, "single", { spec: { counter: "single", messages: 0 } });
  await idle(pair);
  const count = (): Promise<number[]> =>
    Promise.all(["senders", "counters", "events"].map((resource) => cluster.writes(resource)));
  const before = await count();
  const times: number[] = [];
  for (let messages = 1; messages <= SINGLE_MESSAGES; messages++) {
    const isSent = ({ phase, observedGeneration }: Record<string, unknown>): boolean =>
      phase === "Sent" && observedGeneration === messages + 1;
    const { seen } = await cluster.expect({ kind: SENDER }, 1, isSent);
    times.push(await seconds(() => Promise.all([edit(cluster, SENDER, "single", { messages }), seen])));
    // Otherwise the removal of this message could share a write with the next one.
    while (statusOf(await read(cluster, COUNTER, "single")).mailbox);
  }
  await idle(pair);
  const [sender = 0, receiver = 0, events = 0] = (await count()).map(
    (after, index) => (after - Number(before[index])) / SINGLE_MESSAGES,
  );
  return {
    "one message: median time (ms)": percentile(times, 50) * 1000,
    // Less the benchmark's own edit.
    "one message: writes of the sender's status": sender - 1,
    "one message: writes of the receiver's status": receiver,
    "one message: writes of Events": events,
    "one message: writes beyond the machines' own three, with Events": sender - 1 + receiver + events - 3,
  };
}

/** Writes that end in a conflict count too. */
async function sendAtOnce(cluster: Cluster, pair: Running[], size: number): Promise<Figures> {
  const messages = Math.ceil(size / SENDERS);
  const total = messages * SENDERS;
  await cluster.create(COUNTER, "shared", { spec: {} });
  const [cpu, writes] = [await idle(pair), await cluster.writes("counters", "events")];
  const { seen } = await cluster.expect({ kind: SENDER }, SENDERS, ({ phase }) => phase === "Sent");
  const create = (index: number): Promise<unknown> =>
    cluster.create(SENDER, `sender-${index}`, { spec: { counter: "shared", messages } });
  const time = await seconds(() => Promise.all([inParallel(SENDERS, create), seen]));
  const title = `${SENDERS} senders to one receiver`;
  return {
    [`${title}: messages per second`]: total / time,
    [`${title}: CPU of both processes per message (ms)`]: (((await idle(pair)) - cpu) * 1000) / total,
    [`${title}: writes of the receiver and of Events per message`]:
      ((await cluster.writes("counters", "events")) - writes) / total,
  };
}

/** Each child runs a task and a timer, rests while the spec is edited, and then runs another task and finishes. */
async function runChildren(cluster: Cluster, items: number): Promise<Figures> {
  const name = `batch-${items}`;
  const running = await start(cluster, "batches");
  const [started, writes] = [await idle([running]), await cluster.writes("batches", "events")];
  const expect = (test: (status: Record<string, unknown>) => boolean): Promise<{ seen: Promise<unknown> }> =>
    cluster.expect({ kind: BATCH, name, namespace: "default" }, 1, test);

  const held = await expect(({ machine }) => JSON.stringify(machine ?? {}).split('"Held"').length > items);
  await Promise.all([cluster.create(BATCH, name, { spec: { items, hold: true } }), held.seen]);
  const resting = await idle([running]);
  const bytes = Buffer.byteLength(JSON.stringify(statusOf(await read(cluster, BATCH, name)).machine));

  for (let round = 1; round <= EDITS; round++) {
    const { seen } = await expect(({ observedGeneration }) => observedGeneration === round + 1);
    await Promise.all([edit(cluster, BATCH, name, { round }), seen]);
  }
  const edited = await idle([running]);

  const finished = await expect(({ phase }) => phase === "Finished");
  await Promise.all([edit(cluster, BATCH, name, { hold: false }), finished.seen]);
  const ended = await idle([running]);
  // Less the benchmark's own creation and edits, and the one status that answers each edit at rest.
  const written = (await cluster.writes("batches", "events")) - writes - 2 - 2 * EDITS;
  await running.finish();
  await cluster.client.request(BATCH, { name, namespace: "default" }, { method: "DELETE" });
  return {
    [`${items} children: CPU from start to finish (ms)`]: (resting - started + ended - edited) * 1000,
    [`${items} children: writes from start to finish`]: written,
    [`${items} children: CPU per edit at rest (ms)`]: ((edited - resting) * 1000) / EDITS,
    [`${items} children: checkpoint at rest (KiB)`]: bytes / 1024,
  };
}

async function start(cluster: Cluster, controller: string): Promise<Running> {
  const running = cluster.kubactor("run", MODULE, `--only=${controller}`);
  await running.watching;
  return running;
}

/** Resolves to the CPU seconds that the processes have used, once they are idle. */
async function idle(processes: Running[]): Promise<number> {
  const usages = await Promise.all(processes.map((running) => running.idle()));
  return usages.reduce((sum, { cpuSeconds }) => sum + cpuSeconds, 0);
}

function read({ client }: Cluster, kind: Kind, name: string): Promise<KubeObject> {
  return client.request(kind, { name, namespace: "default" }, { method: "GET" });
}

function edit({ client }: Cluster, kind: Kind, name: string, spec: object): Promise<unknown> {
  return client.request(kind, { name, namespace: "default" }, { method: "PATCH", patch: "merge", body: { spec } });
}

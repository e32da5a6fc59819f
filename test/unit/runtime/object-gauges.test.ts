import { ConfigMap, defineController, defineResource } from "kubactor";
import { expect, test } from "vitest";
import { setup } from "xstate";
import { z } from "zod";
import etcdControllers from "../../../examples/etcd/index.ts";
import { getCompiled } from "../../../src/core/controller.ts";
import { createMetrics } from "../../../src/runtime/observability/metrics.ts";
import { MAX_GAUGE_SERIES, ObjectGauges } from "../../../src/runtime/observability/object-gauges.ts";
import { createCluster } from "./in-memory.ts";
import { createVirtualTime } from "./support.ts";

const Disk = defineResource({
  group: "gauges.test",
  version: "v1",
  kind: "Disk",
  spec: z.object({ size: z.int().default(5) }).refine(({ size }) => size !== 13, "is unlucky"),
});
const machine = setup({ types: Disk.types<{ used: number }>() }).createMachine({
  context: ({ input }) => ({ ...input, used: 2 }),
  initial: "Ready",
  states: { Ready: { tags: "ready", on: { "resource.changed": {} } } },
});
const withGauges = (gauges: any, name?: string) => defineController({ resource: Disk, machine, gauges, name });

async function serve(controller: ReturnType<typeof withGauges>) {
  const [cluster, metrics] = [createCluster([controller]), await createMetrics()];
  const start = () => {
    const runtime = cluster.start({ metrics });
    return async (pattern = /^disk_/) => {
      runtime.updateGauges();
      return (await metrics.registry.metrics()).split("\n").filter((line) => pattern.test(line));
    };
  };
  return { cluster, scrape: start() };
}

test("each object has a series, which follows the cache and goes with the object", async () => {
  const { cluster, scrape } = await serve(
    defineController({
      resource: Disk,
      machine,
      selector: { matchExpressions: [{ key: "elsewhere", operator: "DoesNotExist" }] },
      watches: [{ resource: ConfigMap, name: "alarm" }],
      gauges: {
        disk_free: { help: "Free space.", value: ({ resource, used }) => resource.spec.size - used },
        disk_alarm: { help: "Alarm.", value: ({ dependents }) => dependents.get(ConfigMap, "alarm") && true },
      },
    }),
  );
  const series = (gauge: string, name: string, value: number) =>
    `${gauge}{namespace="default",name="${name}"} ${value}`;
  await cluster.create(Disk, "a", { spec: {} });
  await cluster.create(Disk, "b", { spec: { size: 2 } });
  await expect.poll(scrape).toEqual([series("disk_free", "a", 3), series("disk_free", "b", 0)]);
  expect(await scrape(/HELP disk_free/)).toEqual(["# HELP disk_free Free space."]);

  await cluster.patch(Disk, "a", { spec: { size: 9 } });
  await cluster.delete(Disk, "b");
  await cluster.create(ConfigMap, "alarm");
  await expect.poll(scrape).toEqual([series("disk_free", "a", 7), series("disk_alarm", "a", 1)]);
  await cluster.patch(Disk, "a", { metadata: { labels: { elsewhere: "yes" } } });
  await expect.poll(scrape).toEqual([]);
});

test("a value that is not a number costs only its own series, and is counted and logged once", async () => {
  const results = [
    () => 1,
    () => undefined,
    () => Number.NaN,
    () => "7",
    () => Promise.reject(new Error("late")),
    () => expect.unreachable("broken"),
  ];
  const { cluster, scrape } = await serve(
    withGauges({
      disk_odd: { help: "Odd.", value: ({ resource }: any) => results[resource.spec.size]!() },
      disk_sound: { help: "Sound.", value: () => 1 },
    }),
  );
  for (const size of [...results.keys(), 13]) await cluster.create(Disk, `d${size}`, { spec: { size } });
  await expect.poll(() => scrape(/^disk_sound/)).toHaveLength(results.length);
  expect(await scrape(/^disk_odd/)).toEqual(['disk_odd{namespace="default",name="d0"} 1']);
  const omitted = async () =>
    (await scrape(/^kubactor_gauge_omitted.*disk_odd/)).map((line) => line.split("reason=")[1]);
  await expect.poll(omitted).toEqual(['"error"} 4', '"limit"} 0', '"no_context"} 1']);
  expect(cluster.lines.filter(({ msg }) => msg.includes("The gauge"))).toMatchObject([
    {
      object: "default/d2",
      msg: expect.stringContaining("disk_odd failed, so the object has no series: its value is NaN"),
    },
  ]);
});

test("a gauge stops at its limit, and says how many objects are left out", async () => {
  const { dedupLog, log, lines } = createVirtualTime();
  const metrics = await createMetrics();
  const controller = getCompiled(withGauges({ disk_one: { help: "One.", value: () => 1 } }));
  const sources = Array.from({ length: MAX_GAUGE_SERIES + 3 }, (_, index) => ({
    object: (): any => ({ metadata: { name: `d${index}` } }),
    readContext: () => ({}),
    logger: () => log,
  }));
  new ObjectGauges(metrics, [controller], dedupLog).update([{ controller, listServed: () => sources }]);
  const text = await metrics.registry.metrics();
  expect(text.match(/^disk_one/gm)).toHaveLength(10_000);
  expect(text).toContain('gauge="disk_one",reason="limit"} 3');
  expect(lines).toEqual([expect.stringContaining("limit of 10000 series, so 3 objects have none")]);
});

test("only controllers of one kind may share the name of a gauge", async () => {
  const gauge = { help: "One.", value: () => 1 };
  const register = async (...controllers: ReturnType<typeof getCompiled>[]) =>
    new ObjectGauges(await createMetrics(), controllers, createVirtualTime().dedupLog);
  const [a, b] = [getCompiled(withGauges({ one: gauge }, "a")), getCompiled(withGauges({ one: gauge }, "b"))];
  await expect(register(a, b)).resolves.toBeDefined();
  await expect(register(a, { ...b, resource: ConfigMap })).rejects.toThrow("controller b has the name of a gauge of a");
  await expect(register(getCompiled(withGauges({ workqueue_depth: gauge })))).rejects.toThrow("of another metric");
});

test("the etcd example dates a cluster's last backup, or its creation, if it is to have backups", () => {
  const { value } = getCompiled(etcdControllers[0]!).options.gauges!.etcdcluster_last_backup_timestamp_seconds!;
  const resource = {
    metadata: { creationTimestamp: "1970-01-01T00:01:00Z" },
    spec: { backups: { cron: "0 3 * * *" } },
  };
  expect(value({ resource, lastBackupAt: 90_000 })).toBe(90);
  expect(value({ resource })).toBe(60);
  expect(value({ resource: { ...resource, spec: {} } })).toBeUndefined();
});

test.for([
  [{ "last-backup": { help: "A.", value: () => 1 } }, 'unlike "last-backup"'],
  [{ kubactor_x: { help: "A.", value: () => 1 } }, "the runtime's own prefix"],
  [{ a: { value: () => 1 } }, "needs a help text and a value function"],
  [{ a: { help: "A.", value: 1 } }, "needs a help text and a value function"],
  [{ a: { help: "A.", value: () => 1, labels: [] } }, "labels"],
  [[], "gauges must be an object"],
] as const)("the gauges %j are refused", ([gauges, message]) => {
  expect(() => withGauges(gauges)).toThrow(message);
});

import { ChildFailed, ConfigMap, Deployment, defineController, Job, Pod } from "kubactor";
import { expect, test } from "vitest";
import { assign, setup } from "xstate";
import { Farm, startFarm } from "./support.ts";

const template = { metadata: { labels: { a: "b" } }, spec: { containers: [{ name: "a", image: "a" }] } };
const metadata = { name: "web" };

function controllerOf(child: unknown, invoke: object = {}, options: object = {}) {
  const machine = setup({ types: Farm.types<any>(), actors: { child: child as any } }).createMachine({
    context: ({ input }) => input,
    initial: "Starting",
    on: { Stop: ".Stopped", Go: { target: ".Starting", reenter: true } },
    states: {
      Starting: {
        invoke: {
          src: "child",
          onDone: { target: "Ready", actions: assign({ name: ({ event }: any) => event.output.metadata.name }) },
          ...invoke,
        },
      },
      Ready: { tags: "ready", on: { "resource.changed": "Starting" } },
      Stopped: {},
    },
  });
  return defineController({ resource: Farm, machine, ...options });
}

let builds = 0;
const web = Farm.child(Deployment, ({ resource }) => {
  builds++;
  return { metadata, spec: { replicas: resource.spec.size, selector: { matchLabels: { a: "b" } }, template } };
});
const job = (options?: object) => Farm.child(Job, () => ({ metadata, spec: { template } }), options);
const available = (observedGeneration: number, count: number) => ({
  status: { observedGeneration, replicas: count, updatedReplicas: count, availableReplicas: count },
});
const ended = (type: string, rest: object = {}) => ({ status: { conditions: [{ type, status: "True", ...rest }] } });

test("it is done once the child is ready for the generation that was just applied, and does not poll meanwhile", async () => {
  const { cluster, status, condition } = await startFarm(controllerOf(web));
  await cluster.edit(Deployment, "web", available(1, 0));
  expect((await condition()).message).toBe("Deployment web has 0 of 1 replicas updated.");
  const before = builds;
  await cluster.advance(86_400_000);
  expect(builds).toBe(before);
  await cluster.edit(Deployment, "web", available(1, 1));
  expect(await status()).toMatchObject({ phase: "Ready", machine: { format: 1, context: { name: "web" } } });

  await cluster.edit(Farm, "a", { spec: { size: 0 } });
  expect((await condition()).message).toBe("Deployment web has a change that its controller has not seen yet.");
  await cluster.crash(() => cluster.edit(Deployment, "web", available(2, 0)));
  expect((await status()).phase).toBe("Ready");
});

test("a restart writes nothing, a deleted child is applied again, and a waiting task takes no slot", async () => {
  const options = { concurrency: 1, owns: [{ resource: ConfigMap, when: () => false }] };
  const named = Farm.child(ConfigMap, ({ resource }) => ({ metadata: { name: resource.metadata.name } }), {
    ready: ({ data }) => data?.go === "yes" || "it has no go",
  });
  const { cluster, condition, countWrites } = await startFarm(controllerOf(named, {}, options));
  expect((await condition()).message).toBe("ConfigMap a is not ready: it has no go.");
  expect(await countWrites(() => cluster.restart())).toBe(0);
  await cluster.delete(ConfigMap, "a");
  expect(await cluster.get(ConfigMap, "a")).toBeDefined();
  await cluster.create(Farm, { metadata: { name: "b" }, spec: {} });
  await cluster.edit(ConfigMap, "b", { data: { go: "yes" } });
  await cluster.until(Farm, "b", "Ready");
});

test("a failed Job gives ChildFailed with the Job's own reason", async () => {
  const errors: unknown[] = [];
  const onError = { target: "Stopped", actions: ({ event }: any) => errors.push(event.error) };
  const { cluster } = await startFarm(controllerOf(job(), { onError }));
  await cluster.edit(Job, "web", ended("Failed", { reason: "BackoffLimitExceeded", message: "Too many tries" }));
  expect(errors).toEqual([expect.any(ChildFailed)]);
  expect(errors[0]).toMatchObject({ reason: "BackoffLimitExceeded", message: "Job web has failed: Too many tries." });
});

test("with no onError the object stalls, and goes on once the child recovers", async () => {
  const { cluster, status, condition } = await startFarm(controllerOf(job()));
  await cluster.edit(Job, "web", ended("Failed"));
  expect((await condition("Stalled")).message).toBe("Job web has failed.");
  await cluster.delete(Job, "web");
  await cluster.advance(5000);
  await cluster.edit(Job, "web", ended("Complete"));
  expect((await status()).phase).toBe("Ready");
});

test("the child stays when its state is left, unless onExit is delete", async () => {
  for (const onExit of [undefined, "delete"]) {
    const { cluster } = await startFarm(controllerOf(job({ onExit })));
    await cluster.restart();
    expect(await cluster.get(Job, "web")).toBeDefined();
    await cluster.edit(Job, "web", ended("Complete"));
    expect((await cluster.get(Job, "web")) === undefined).toBe(onExit === "delete");
  }
});

test("with onExit: delete, a state that is entered again waits for the old child to go, and gets a new one", async () => {
  const { cluster, status, condition } = await startFarm(controllerOf(job({ onExit: "delete" })));
  await cluster.edit(Job, "web", { metadata: { finalizers: ["example.com/slow"] } });
  const first = await cluster.get(Job, "web");
  await cluster.send(Farm, "a", "Go");
  await cluster.edit(Job, "web", ended("Complete"));
  expect((await condition()).message).toContain("is being deleted");
  await cluster.edit(Job, "web", { metadata: { finalizers: null } });
  expect((await cluster.get(Job, "web"))!.metadata.uid).not.toBe(first!.metadata.uid);
  expect((await status()).phase).toBe("Starting");
});

test("a cache that would hide the child's status is refused", () => {
  const owns = [{ resource: Job, metadataOnly: true }];
  expect(() => controllerOf(job(), {}, { owns })).toThrow("cannot have metadataOnly, trim or filter");
});

test('with spec: "taken", an edit that the machine has not taken is not applied', async () => {
  const sized = Farm.child(ConfigMap, ({ resource }) => ({ metadata, data: { size: `${resource.spec.size}` } }), {
    ready: () => false,
    spec: "taken",
  });
  const { cluster, status } = await startFarm(controllerOf(sized, { onError: "Stopped" }));
  await cluster.edit(Farm, "a", { spec: { size: 2 } });
  expect([(await status()).phase, (await cluster.get(ConfigMap, "web"))?.data]).toEqual(["Stopped", { size: "1" }]);
});

test.for([
  ["image", (size: number) => ({ image: `a:${size}` })],
  ["command", (size: number) => ({ image: "a", command: [`${size}`] })],
] as const)("with recreate, a Pod whose %s changes is made anew, and that is no failure", async ([, build]) => {
  const pod = Farm.child(
    Pod,
    ({ resource }) => ({ metadata, spec: { containers: [{ name: "a", ...build(resource.spec.size) }] } }),
    { recreate: true },
  );
  const { cluster, status, condition } = await startFarm(controllerOf(pod));
  await cluster.edit(Pod, "web", { metadata: { finalizers: ["example.com/slow"] }, ...ended("Ready") });
  expect((await status()).phase).toBe("Ready");
  await cluster.edit(Farm, "a", { spec: { size: 2 } });
  expect(await condition()).toMatchObject({ reason: "Starting", message: expect.stringContaining("is being deleted") });
  await cluster.edit(Pod, "web", { metadata: { finalizers: null } });
  expect((await cluster.get(Pod, "web"))!.spec!.containers).toMatchObject([build(2)]);
  expect((await status()).phase).toBe("Starting");
});

test.for(["Failed", "Succeeded"])(
  "a Pod that restarts Always and has %s is not ready, and recreate replaces it",
  async (phase) => {
    for (const recreate of [false, true]) {
      const pod = Farm.child(Pod, () => ({ metadata, spec: template.spec }), { recreate });
      const { cluster, status, condition } = await startFarm(controllerOf(pod));
      await cluster.edit(Pod, "web", { status: { phase } });
      expect((await status()).phase).toBe("Starting");
      expect((await condition("Stalled"))?.status).toBe(recreate ? undefined : "True");
      expect((await cluster.get(Pod, "web"))!.status?.phase === phase).toBe(!recreate);
    }
  },
);

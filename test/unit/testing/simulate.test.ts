import { createHook } from "node:async_hooks";
import { pbkdf2 } from "node:crypto";
import { promisify } from "node:util";
import {
  again,
  ConfigMap,
  defineController,
  defineOperator,
  defineResource,
  externalResource,
  Secret,
  TerminalError,
} from "kubactor";
import { simulate } from "kubactor/testing";
import { interval, map } from "rxjs";
import { describe, expect, test, vi } from "vitest";
import { assign, createMachine, setup } from "xstate";
import { z } from "zod";
import { addOven, bake, DAY, everyVerb, heat, Oven, oven } from "./oven.ts";

const hash = (rounds: number) => promisify(pbkdf2)("a", "b", rounds, 8, "sha256");
const bread = { dish: "bread" };

test("every method resolves once the controller has settled", async () => {
  await (await simulate(oven)).play(everyVerb);
});

test("a simulation sets no real timer, and works under a test runner's fake ones", async () => {
  const made = new Set<string>();
  const hook = createHook({ init: (_, type) => void made.add(type) }).enable();
  await simulate(oven)
    .then(everyVerb)
    .finally(() => hook.disable());
  expect([...made].filter((type) => !["PROMISE", "TickObject", "Microtask"].includes(type))).toEqual([]);

  vi.useFakeTimers();
  await simulate(oven)
    .then(everyVerb)
    .finally(() => vi.useRealTimers());
});

describe("real work", () => {
  test("is waited for with no time passing, and ends in the order in which it began", async () => {
    const cluster = await simulate(oven);
    const order: string[] = [];
    cluster.replace(Oven, heat, async ({ resource: { metadata }, kube }) => {
      await hash(metadata.name === "a" ? 200_000 : 1);
      await kube.apply(ConfigMap, { metadata: { name: metadata.name } });
      order.push(metadata.name);
    });
    const start = cluster.now();
    await cluster.crash(() => addOven(cluster, "a").then(() => addOven(cluster, "b")));
    expect(order).toEqual(["a", "b"]);
    expect(cluster.now()).toBe(start);
  });

  test("may wait for a later task's, as for a lock", async () => {
    const cluster = await simulate(oven, { patience: 400 });
    let unlock: () => void;
    const unlocked = new Promise<void>((resolve) => (unlock = resolve));
    cluster.replace(Oven, heat, async ({ resource, kube }) => {
      if (resource.metadata.name === "a") return unlocked;
      await new Promise((resolve) => setImmediate(resolve));
      await kube.get(Secret, "none");
      unlock();
    });
    await cluster.crash(() => addOven(cluster, "a").then(() => addOven(cluster, "b")));
    expect((await cluster.list(Oven)).map(({ status }) => status?.phase)).toEqual(["Hot", "Hot"]);
  });

  test("that never ends is named, with what to do", async () => {
    const cluster = await simulate(oven, { patience: 20 });
    cluster.replace(Oven, "heat", () => new Promise(() => {}));
    await expect(addOven(cluster)).rejects.toThrow(
      /the task heat of Oven a in 0.02 s of real time.*hold or replace it/,
    );
  });
});

describe("a held task", () => {
  test("shows its unstored state, and is finished by the test", async () => {
    const cluster = await simulate(oven);
    const heating = cluster.hold(Oven, heat);
    await addOven(cluster);
    expect((await cluster.until(Oven, "a", "Heating")).status?.phase).toBeUndefined();
    await heating.finish();
    expect((await cluster.get(Oven, "a"))?.status?.phase).toBe("Hot");
    expect(await cluster.list(ConfigMap)).toEqual([]);
    await expect(heating.release()).rejects.toThrow("The hold on the task heat has ended already.");
  });

  test("fails as told, times out, and is held again in the next process", async () => {
    const cluster = await simulate(oven);
    const message = async () => (await cluster.get(Oven, "a"))?.status?.conditions?.[0]?.message;
    const baking = cluster.hold(Oven, "Baking/bake");
    await addOven(cluster);
    await expect(baking.reached({ within: 1000 })).rejects.toThrow("No Oven has begun the task bake within 1 s.");
    await cluster.send(Oven, "a", "Bake", bread);
    await cluster.advance(600_000);
    expect(await message()).toBe("The task bake did not finish within 600 s.");
    await cluster.crash();
    await baking.reached({ within: 0 });
    await baking.fail(new TerminalError("It has burnt."));
    expect(await message()).toBe("It has burnt.");
  });
});

test("a crashed process is told nothing and does nothing more, where a restart aborts its tasks", async () => {
  const cluster = await simulate(oven);
  const observed: string[] = [];
  const leftovers: (() => void)[] = [];
  cluster.replace(Oven, bake, async ({ kube, signal, sleep }) => {
    const life = leftovers.push(
      () => void kube.create(Secret, { metadata: { name: "late" } }).finally(() => observed.push("answer")),
    );
    signal.addEventListener("abort", () => observed.push(`abort ${life}`));
    await sleep(1000).finally(() => observed.push(`woken ${life}`));
    return `life ${life}`;
  });
  await addOven(cluster);
  await cluster.send(Oven, "a", "Bake", bread);
  await cluster.crash(async () => leftovers[0]?.());
  await cluster.restart();
  expect((await cluster.until(Oven, "a", "Hot")).status?.dish).toBe("life 3");
  expect(await cluster.list(Secret)).toEqual([]);
  expect(observed.filter((what) => !what.endsWith("3"))).toEqual(["abort 2", "woken 2"]);
  await cluster.stop();
  expect(observed).toContain("abort 1");
});

test("callbacks and observables run on the test's clock, can be replaced, and end with their process", async () => {
  let open = 0;
  const cluster = await simulate(({ clock }) => {
    const probe = Oven.callback(({ sendBack }) => {
      open++;
      const timer = interval(1000, clock).subscribe(() => sendBack({ type: "probed" }));
      timer.add(() => open--);
      return () => timer.unsubscribe();
    });
    const gauge = Oven.observable(() => interval(2500, clock).pipe(map(String)));
    const machine = setup({ types: Oven.types<any, { type: "probed" }>(), actors: { probe, gauge } }).createMachine({
      context: { probes: 0 },
      invoke: [
        { src: "probe" },
        { src: "gauge", onSnapshot: { actions: assign({ dish: ({ event }) => event.snapshot.context }) } },
      ],
      on: { probed: { actions: assign({ probes: ({ context }) => context.probes + 1 }) } },
    });
    return defineController({ resource: Oven, machine, status: ({ probes, dish }) => ({ note: `${probes}`, dish }) });
  });
  await addOven(cluster);
  await cluster.advance(5000);
  expect((await cluster.get(Oven, "a"))?.status).toMatchObject({ note: "5", dish: "1" });
  expect(() => cluster.hold(Oven, "probe")).toThrow("cannot be held. Replace it instead.");

  cluster.replace(Oven, "probe", async ({ sleep, sendBack }) => {
    for (;;) {
      await sleep(100)
        .then(() => hash(1))
        .then(() => sendBack({ type: "probed" }));
    }
  });
  expect(open).toBe(1);
  await cluster.crash();
  expect(open).toBe(0);
  await cluster.advance(300);
  expect((await cluster.get(Oven, "a"))?.status?.note).toBe("8");
});

test("an operator gets its options, is made anew for each process, and runs all its controllers", async () => {
  const Timer = defineResource({
    group: "testing.example.com",
    version: "v1",
    kind: "Timer",
    scope: "Cluster",
    spec: z.object({}),
  });
  const signals: AbortSignal[] = [];
  const operator = defineOperator({
    options: z.object({ state: z.string() }),
    controllers({ options: { state }, signal }) {
      signals.push(signal);
      return [
        oven,
        defineController({ resource: Timer, machine: createMachine({ initial: state, states: { [state]: {} } }) }),
      ];
    },
  });
  await expect(simulate(operator)).rejects.toThrow("The operator refuses its options. options.state:");
  await expect(simulate(operator, { options: { state: "A", stat: "A" } })).rejects.toThrow('Unrecognized key: "stat"');
  const cluster = await simulate(operator, { options: { state: "Ticking" } });
  await cluster.create(Timer, { metadata: { name: "a" }, spec: {} });
  await addOven(cluster);
  await cluster.restart();
  expect([await cluster.path(Timer, "a"), await cluster.path(Oven, "a")]).toEqual([
    ["Ticking"],
    ["Heating", "Hot", "Heating", "Hot"],
  ]);
  expect(signals.map(({ aborted }) => aborted)).toEqual([true, false]);
});

test("a kind that others define needs its CRD", async () => {
  const Tray = defineResource({ group: "other.example.com", version: "v1", kind: "Tray", spec: z.object({}) });
  const external = externalResource("other.example.com/v1", "Tray");
  const controller = defineController({
    resource: Oven,
    machine: createMachine({}),
    watches: [{ resource: external, map: () => [] }],
  });
  await expect(simulate(controller)).rejects.toThrow(/install it with the option crds[^]*no CRD for Tray/);
  await expect(simulate(controller, { crds: [external] })).rejects.toThrow("The option crds cannot install Tray.");
  const cluster = await simulate(controller, { crds: [Tray] });
  await cluster.create(external, { metadata: { name: "a" } });
  expect(await cluster.list(Tray)).toHaveLength(1);
});

describe("a failure", () => {
  test("of a wait says where the object is and how it got there, with each round shown once", async () => {
    const cluster = await simulate(oven);
    cluster.replace(Oven, "bake", () => Promise.reject(new Error("The door is open.")));
    await addOven(cluster);
    await cluster.send(Oven, "a", "Bake", bread);
    const error = await cluster.until(Oven, "a", "Hot", { within: 10_000 }).catch((thrown) => thrown);
    expect(`\n${error.message}`).toMatchInlineSnapshot(`
      "
      Oven a has not reached Hot within 10 s. It is in Baking. Its status says: The door is open.

      The path that led there:
            0 s > create Oven a
            0 s   patch ovens/a (finalizers: kubactor.dev/oven.testing.example.com)
            0 s   Oven a: starts in Heating
            0 s   the task heat of Oven a runs
            0 s   apply configmaps/a
            0 s   write ovens/a/status (Hot)
            0 s   Oven a: Heating → Hot (heat.done)
            0 s > send Bake to Oven a
            0 s   write ovens/a/status (Baking)
            0 s   Oven a: Hot → Baking (Bake)
            0 s   the task bake of Oven a runs
            0 s   log of default/a: The task bake failed: The door is open.
            0 s   write ovens/a/status (Baking)
            0 s > wait for Hot in Oven a
        0.398 s   the task bake of Oven a runs
        0.398 s   log of default/a: The task bake failed: The door is open.
                  … the last 2 lines, 3 more times"
    `);
  });

  test("of the scenario's own assertion keeps its class and gains the path", async () => {
    const cluster = await simulate(oven);
    const error = await cluster.play((it) => addOven(it).then(() => expect(1).toBe(2))).catch((thrown) => thrown);
    expect(error).toMatchObject({ name: "AssertionError", actual: 1, expected: 2 });
    expect(error.message).toMatch(
      /^expected 1 to be 2[^]*The path that led there:[^]*Oven a: Heating → Hot \(heat.done\)/,
    );
  });

  test("of an invariant is caught at the write that breaks it, even if the next one mends it", async () => {
    const cluster = await simulate(oven);
    cluster.invariant("no Secret exists", ({ list }) => expect(list(Secret)).toHaveLength(0));
    cluster.replace(Oven, heat, async ({ kube }) => {
      await kube.create(Secret, { metadata: { name: "brief" } });
      await kube.delete(Secret, "brief");
    });
    await expect(addOven(cluster)).rejects.toThrow('The invariant "no Secret exists" does not hold: expected');
  });

  test("to settle is reported, not waited out", async () => {
    const cluster = await simulate(oven);
    cluster.replace(Oven, heat, () => again(0));
    await expect(addOven(cluster)).rejects.toThrow("The controllers never settle");
  });

  test("in the test itself names the mistake", async () => {
    const cluster = await simulate(oven);
    expect(() => cluster.replace(Oven, "fry", () => {})).toThrow(
      'No controller of Oven has a task "fry". The tasks of Oven are: heat, bake, cool.',
    );
    await expect(cluster.until(Oven, "a", "Warm")).rejects.toThrow(
      'Oven has no state "Warm". Its states are: Heating, Hot,',
    );
    await expect(cluster.send(Oven, "a", "Bake", bread)).rejects.toThrow("Oven a does not exist");
    await expect(cluster.advance(-DAY)).rejects.toThrow("cannot be advanced by");
    await expect(cluster.create(Oven, { metadata: { name: "a" }, spec: { degree: 1 } as any })).rejects.toThrow(
      "spec.degree",
    );
    await expect(simulate({} as any)).rejects.toThrow("There is no controller to test.");
    const unawaited = addOven(cluster);
    await expect(cluster.get(Oven, "a")).rejects.toThrow(
      "The previous call on the cluster has not finished (create Oven a).",
    );
    await unawaited;
    cluster.invariant("later", (async () => true) as any);
    await expect(cluster.get(Oven, "a")).rejects.toThrow('The invariant "later" is async.');
  });
});

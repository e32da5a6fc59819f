import { defineChildMachine, defineController, Lease } from "kubactor";
import { expect, test } from "vitest";
import { setup } from "xstate";
import { Host, startHosts } from "./support.ts";

// Permits in charts of other shapes than the usual one, and in charts that change.

const machineOf = (actors: object, states: object): any =>
  setup({ types: Host.types<any, any>(), actors: actors as any }).createMachine({
    context: ({ input }: any) => input,
    initial: "Busy",
    states,
  } as any);
const controllerOf = (actors: object, invoke: object[]) =>
  defineController({
    resource: Host,
    machine: machineOf(actors, { Busy: { invoke, on: { Finish: "Done" } }, Done: { tags: "ready" } }),
  });
const childOf = (actors: object, invoke: object[]) =>
  defineChildMachine(machineOf(actors, { Busy: { invoke, after: { 60000: "Over" } }, Over: { type: "final" } }));
const permit = (name: string, options: object = {}) => Host.permit({ name, limit: 1, ...options });
const noting = (runs: string[], options: object = {}) =>
  Host.task(({ resource }) => void runs.push(resource.metadata.name), options);
const NIGHT = { window: { cron: "0 3 * * *", duration: "1h" } };
const nightly = { window: ({ spec }: any) => spec.window };

test("a child machine holds a permit until it finishes, or its parent stops it", async () => {
  const runs: string[] = [];
  const child = childOf({ turn: permit("turns"), work: noting(runs) }, [{ src: "turn" }, { src: "work" }]);
  const { cluster } = await startHosts(controllerOf({ child }, [{ src: "child" }]), { a: {}, b: {}, c: {} });
  await cluster.crash();
  expect(runs).toEqual(["a"]);
  await cluster.send(Host, "b", "Finish");
  await cluster.advance(57_500);
  expect(runs).toEqual(["a", "c"]);
});

test("a child machine asks for its permit only once its parent has been granted the one around it", async () => {
  const runs: string[] = [];
  const child = childOf({ inner: permit("inner"), work: noting(runs) }, [{ src: "inner" }, { src: "work" }]);
  const controller = controllerOf({ child, outer: permit("outer", nightly) }, [{ src: "outer" }, { src: "child" }]);
  const { cluster, add } = await startHosts(controller, { a: NIGHT });
  const waiting = await cluster.get(Host, "a");
  await add("b");
  await cluster.restart();
  expect([runs, await cluster.get(Host, "a")]).toEqual([["b"], waiting]);
  await cluster.edit(Host, "a", { spec: { window: null } });
  await cluster.send(Host, "b", "Finish");
  expect(runs).toEqual(["b", "a"]);
});

test("two objects never hold one each of the two permits of a state", async () => {
  const runs: string[] = [];
  const actors = { first: permit("first", nightly), second: permit("second"), work: noting(runs) };
  const controller = controllerOf(actors, [{ src: "second" }, { src: "first" }, { src: "work" }]);
  const { cluster } = await startHosts(controller, { a: NIGHT, b: {} });
  await cluster.edit(Host, "a", { spec: { window: null } });
  await cluster.send(Host, "b", "Finish");
  expect(runs).toEqual(["b", "a"]);
});

test.for(["its own", "a child"])(
  'a task with resume: "fail" in %s machine is not interrupted by a restart while it waits for the permit',
  async (where) => {
    const runs: string[] = [];
    const work = noting(runs, { resume: "fail" });
    const invoke = { src: "work", onError: { actions: () => void runs.push("interrupted") } };
    const actors = { turn: permit("turns"), work: where === "a child" ? childOf({ work }, [invoke]) : work };
    const { cluster } = await startHosts(controllerOf(actors, [{ src: "turn" }, invoke]), { a: {}, b: {} });
    await cluster.crash();
    await cluster.send(Host, "a", "Finish");
    expect(runs).toEqual(["a", "b"]);
  },
);

/** With no name, the chart has no permit. */
const createRelease = (name: string | undefined) =>
  controllerOf({ work: noting([]), ...(name && { turn: permit(name) }) }, [
    { src: "work" },
    ...(name ? [{ src: "turn" }] : []),
  ]);

/** The task never ends, so it runs again after each restart. */
async function startReleases(first: string) {
  const runs: string[] = [];
  let name: string | undefined = first;
  const { cluster, add } = await startHosts(() => createRelease(name), {});
  cluster.replace(Host, "work", ({ resource, sleep }) => (runs.push(resource.metadata.name), sleep(1e9)));
  for (const host of ["a", "b"]) await add(host);
  /** Resolves to the objects whose task runs in the new release. */
  const release = async (next: string | undefined) => {
    name = next;
    runs.length = 0;
    await cluster.restart();
    return runs.toSorted();
  };
  return { cluster, release };
}

test("the holder of a permit that the chart has renamed queues for the new one", async () => {
  const { release } = await startReleases("old");
  expect(await release("new")).toEqual(["a"]);
});

test("a release with no permits opens the checkpoints, and the limit holds again in the next one", async () => {
  const { cluster, release } = await startReleases("turns");
  expect((await cluster.list(Host)).map(({ status }: any) => status.machine.format)).toEqual([1, 1]);
  expect(await release(undefined)).toEqual(["a", "b"]);
  await cluster.send(Host, "a", "Finish");
  expect(await release("turns")).toEqual(["b"]);
  expect(JSON.stringify(await cluster.list(Lease))).not.toContain((await cluster.get(Host, "a"))!.metadata.uid);
});

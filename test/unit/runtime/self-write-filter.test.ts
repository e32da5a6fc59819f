import { ConfigMap, Secret } from "kubactor";
import { expect, test } from "vitest";
import { after } from "../../../src/kube/time.ts";
import { SelfWriteFilter } from "../../../src/runtime/dependents/self-write-filter.ts";
import { createVirtualTime } from "./support.ts";

/** Watch events and the answers to writes are scheduled on virtual time. `delivered` has "version@time" for each change. */
function createFilter() {
  const { environment, advance } = createVirtualTime();
  const { clock } = environment;
  const delivered: string[] = [];
  const filter = new SelfWriteFilter(
    { dependentChanged: ({ change }) => delivered.push(`${change.object.metadata.resourceVersion}@${clock.now()}`) },
    new AbortController().signal,
  );
  const writer = filter.createWriter(new AbortController().signal);
  return {
    delivered,
    advance,
    watchEventAt: (time: number, resourceVersion: string, name = "a", { apiVersion, kind }: any = ConfigMap) => {
      const object = { apiVersion, kind, metadata: { name, namespace: "default", resourceVersion } } as any;
      const change = { previous: undefined, current: object, object };
      after(clock, time, () => filter.receive({ change, raisesEvent: true }));
    },
    /** Starts a write of the ConfigMap `a`. With no version, the write fails. */
    writeAnsweredAt: (time: number, version?: string) => {
      const finish = writer.writing(ConfigMap, { name: "a", namespace: "default" });
      after(clock, time, () => finish(({ object }) => object.metadata.resourceVersion === version));
    },
  };
}

test("the watch event of the actor's own write is dropped, although it arrives before the answer", async () => {
  const { writeAnsweredAt, watchEventAt, advance, delivered } = createFilter();
  writeAnsweredAt(20, "2");
  watchEventAt(10, "2");
  watchEventAt(30, "3");
  await advance(100);
  expect(delivered).toEqual(["3@30"]);
});

test("another writer's changes wait for the answer, and keep their order", async () => {
  const { writeAnsweredAt, watchEventAt, advance, delivered } = createFilter();
  writeAnsweredAt(40, "2");
  for (const version of [1, 2, 3]) watchEventAt(version * 10, String(version));
  await advance(100);
  expect(delivered).toEqual(["1@40", "3@40"]);
});

test("a write that fails drops nothing", async () => {
  const { writeAnsweredAt, watchEventAt, advance, delivered } = createFilter();
  writeAnsweredAt(20);
  watchEventAt(10, "2");
  await advance(100);
  expect(delivered).toEqual(["2@20"]);
});

test("changes of another name or kind do not wait", async () => {
  const { writeAnsweredAt, watchEventAt, advance, delivered } = createFilter();
  writeAnsweredAt(50, "2");
  watchEventAt(10, "2", "b");
  watchEventAt(20, "2", "a", Secret);
  await advance(100);
  expect(delivered).toEqual(["2@10", "2@20"]);
});

test("with two writes of one object under way, a change waits for both answers", async () => {
  const { writeAnsweredAt, watchEventAt, advance, delivered } = createFilter();
  writeAnsweredAt(40, "2");
  writeAnsweredAt(50, "3");
  for (const version of [1, 2, 3]) watchEventAt(version * 10, String(version));
  await advance(100);
  expect(delivered).toEqual(["1@50"]);
});

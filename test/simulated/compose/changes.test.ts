import { type Change, ConfigMap, defineController, externalResource, Secret, type TaskArgs } from "kubactor";
import { filter, firstValueFrom, map, merge, type Observable, scan, tap } from "rxjs";
import { expect, test } from "vitest";
import { assign, createMachine } from "xstate";
import { compile, projectWith } from "../../support/compile.ts";
import { Farm, startFarm } from "./support.ts";

const describeChange = ({ previous, current, object }: Change<ConfigMap>) =>
  `${object.metadata.name}: ${previous?.data?.v ?? "-"} to ${current?.data?.v ?? "-"}`;
const draft = (name: string, v: string, labels = {}) => ({ metadata: { name, labels }, data: { v } });

/** A Farm that runs `src` between the commands Go and Stop. */
const running = (src: unknown, invoke: object = {}, on: object = {}) =>
  defineController({
    resource: Farm,
    machine: createMachine({
      context: ({ input }: any) => input,
      initial: "Idle",
      states: {
        Idle: { on: { Go: "Following" } },
        Following: { invoke: { src, onDone: "Idle", ...invoke }, on: { Stop: "Idle", ...on } },
      },
    } as any),
  });
const following = (stream: (args: TaskArgs<any>) => Observable<unknown>) =>
  running(Farm.observable(stream), {
    onSnapshot: { actions: assign({ last: ({ event }: any) => event.snapshot.context }) },
  });

test("the machine gets the existing objects and then each change, through the user's own operators", async () => {
  const selector = { matchLabels: { farm: "a" } };
  const { cluster, status } = await startFarm(
    following(({ kube }) =>
      merge(kube.changes(ConfigMap, { selector }).pipe(map(describeChange))).pipe(
        scan((all: string[], one) => [...all, one], []),
      ),
    ),
  );
  await cluster.create(ConfigMap, draft("old", "1", selector.matchLabels));
  await cluster.create(ConfigMap, draft("other", "1"));
  await cluster.send(Farm, "a", "Go");
  await cluster.create(ConfigMap, draft("new", "1", selector.matchLabels));
  await cluster.edit(ConfigMap, "old", { data: { v: "2" } });
  await cluster.delete(ConfigMap, "new");
  expect((await status()).machine.context.last).toEqual(["old: - to 1", "new: - to 1", "old: 1 to 2", "new: 1 to -"]);
  await cluster.crash();
  expect((await status()).machine.context.last).toEqual(["old: - to 2"]);
});

test("subscribers share one cache, which is closed with the last of them", async () => {
  const seen: string[] = [];
  const { cluster } = await startFarm(
    following(({ kube, resource }) =>
      kube.changes(ConfigMap).pipe(map(({ object }) => seen.push(`${resource.metadata.name} ${object.metadata.name}`))),
    ),
  );
  const countCaches = () =>
    (cluster as any).harness.process.caches.filter(({ spec }: any) => spec.kind.kind === "ConfigMap").length;
  await cluster.create(Farm, { metadata: { name: "b" }, spec: {} });
  await cluster.create(ConfigMap, draft("x", "1"));
  for (const name of ["a", "b"]) await cluster.send(Farm, name, "Go");
  expect(countCaches()).toBe(1);
  await cluster.send(Farm, "a", "Stop");
  await cluster.create(ConfigMap, draft("y", "1"));
  await cluster.send(Farm, "b", "Stop");
  expect([seen, countCaches()]).toEqual([["a x", "b x", "b y"], 0]);
});

test("a change raises no dependents.changed, and a subscription that a task leaves open completes with it", async () => {
  const seen: string[] = [];
  const observer = {
    next: (change: Change<ConfigMap>) => seen.push(describeChange(change)),
    complete: () => seen.push("complete"),
  };
  const callback = Farm.callback(({ kube }) => void kube.changes(ConfigMap).subscribe(observer));
  const { cluster } = await startFarm(
    running(callback, {}, { "dependents.changed": { actions: () => seen.push("woken") } }),
  );
  await cluster.send(Farm, "a", "Go");
  await cluster.create(ConfigMap, draft("x", "1"));
  await cluster.send(Farm, "a", "Stop");
  await cluster.create(ConfigMap, draft("y", "1"));
  expect(seen).toEqual(["x: - to 1", "complete"]);
});

test("a task may wait for a change, and one in a crashed process never sees it", async () => {
  const seen: unknown[] = [];
  const task = Farm.task(async ({ kube, resumed }) => {
    await firstValueFrom(
      kube.changes(ConfigMap, { name: "x" }).pipe(filter(({ current }) => current?.data?.v === "2")),
    );
    seen.push({ resumed });
  });
  const { cluster, status } = await startFarm(running(task));
  await cluster.send(Farm, "a", "Go");
  await cluster.create(ConfigMap, draft("x", "1"));
  await cluster.crash();
  expect((await status()).phase).toBe("Following");
  await cluster.edit(ConfigMap, "x", { data: { v: "2" } });
  expect([seen, (await status()).phase]).toEqual([[{ resumed: true }], "Idle"]);
});

test("each subscriber gets copies, which it may change", async () => {
  const { cluster, status } = await startFarm(
    following(({ kube }) => {
      const changes = kube.changes(ConfigMap).pipe(map(({ object }) => (object.data!.v += "!")));
      return merge(changes, changes);
    }),
  );
  await cluster.create(ConfigMap, draft("x", "1"));
  await cluster.send(Farm, "a", "Go");
  expect((await status()).machine.context.last).toBe("1!");
});

test("the values of a Secret are hidden in messages", async () => {
  const fail = ({ object }: Change<Secret>) => {
    throw new Error(`Bad password ${atob(object.data!.password!)}.`);
  };
  const { cluster, condition } = await startFarm(following(({ kube }) => kube.changes(Secret).pipe(tap(fail))));
  await cluster.create(Secret, { metadata: { name: "s" }, stringData: { password: "hunter22" } });
  await cluster.send(Farm, "a", "Go");
  expect((await condition()).message).toBe("Bad password [hidden].");
});

test.each([
  [
    externalResource("example.org/v1", "Ghost", { plural: "ghosts" }),
    {},
    /^kube.changes cannot watch Ghost objects in the namespace default: .*CRD/,
  ],
  [externalResource("example.org/v1", "Ghost"), {}, /^The cluster has no kind Ghost/],
  [ConfigMap, { labels: {} }, /^"labels" is not an option of kube.changes/],
])("a stream that cannot start fails its task with the cause (%#)", async (kind: any, options: any, message) => {
  const { cluster, condition } = await startFarm(following(({ kube }) => kube.changes(kind, options)));
  await cluster.send(Farm, "a", "Go");
  expect(await condition()).toMatchObject({ reason: "TaskFailed", message: expect.stringMatching(message) });
});

test("the package's declarations give the types of RxJS and of the official client", async () => {
  const source = `import { CoreV1Api } from "@kubernetes/client-node";
    import { ConfigMap } from "kubactor";
    import { map, type Observable } from "rxjs";
    ConfigMap.task(async ({ kube }) => {
      const names: Observable<string> = kube.changes(ConfigMap).pipe(map(({ object }) => object.metadata.name));
      // @ts-expect-error: a name is text
      const counts: Observable<number> = kube.changes(ConfigMap).pipe(map(({ object }) => object.metadata.name));
      // @ts-expect-error: the API has no such method
      (await kube.clientConfig()).makeApiClient(CoreV1Api).evict();
      return [names, counts];
    });`;
  expect(await compile(projectWith({ "index.ts": source }))).toBe("");
});

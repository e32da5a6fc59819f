import {
  AnyKind,
  type Change,
  ConfigMap,
  Deployment,
  defineChildMachine,
  defineController,
  defineResource,
  type KubeObject,
  type ObjectOf,
  type Resource,
} from "kubactor";
import type { Cluster as TestCluster } from "kubactor/testing";
import { expectTypeOf } from "vitest";
import { type AnyEventObject, assign, enqueueActions, type InputFrom, sendTo, setup, spawnChild } from "xstate";
import { z } from "zod";
import { Bare, Database } from "./shared.ts";

// Child machines.

const copy = defineChildMachine(
  setup({
    types: AnyKind.types<
      { target: string },
      { type: "Hurry"; by: number },
      { target: string; tries?: number },
      { bytes: number }
    >(),
    actors: { run: AnyKind.task(({ resource }) => expectTypeOf(resource).toEqualTypeOf<KubeObject>()) },
  }).createMachine({
    context: ({ input }) => {
      expectTypeOf(input.tries).toEqualTypeOf<number | undefined>();
      expectTypeOf(input.now).toEqualTypeOf<number>();
      return input;
    },
    on: { Hurry: { actions: ({ event }) => expectTypeOf(event.by).toEqualTypeOf<number>() } },
    output: ({ context }) => ({ bytes: context.target.length }),
  }),
);
const plain = defineChildMachine(setup({ types: Database.types() }).createMachine({ context: ({ input }) => input }));
const lenient = defineChildMachine(
  setup({ types: AnyKind.types<object, never, { note?: string }>() }).createMachine({ context: ({ input }) => input }),
);
const either = defineChildMachine(
  setup({
    types: AnyKind.types<object, never, { to: "disk"; path: string } | { to: "bucket"; url: string }>(),
  }).createMachine({ context: ({ input }) => input }),
);
const counting = setup({ types: AnyKind.types<object, never, never, number>() });
// @ts-expect-error: the output is a number
counting.createMachine({ context: ({ input }) => input, output: () => "one" });

expectTypeOf<InputFrom<typeof copy>>().toEqualTypeOf<{ target: string; tries?: number }>();

const parent = setup({ types: Database.types<{ bytes: number }>(), actors: { copy, plain, lenient, either } });
parent.createStateConfig({
  invoke: [
    {
      src: "copy",
      input: ({ context }) => ({ target: context.resource.spec.engine }),
      onDone: {
        actions: [
          ({ event }) => expectTypeOf(event.output).toEqualTypeOf<{ bytes: number }>(),
          assign({ bytes: ({ event }) => event.output.bytes }),
        ],
      },
    },
    { src: "plain" },
    { src: "lenient" },
    { src: "lenient", input: { note: "a" } },
    { src: "either", input: { to: "disk", path: "/" } },
  ],
  entry: [
    spawnChild("copy", { id: "a", input: { target: "tape", tries: 2 } }),
    spawnChild("plain", { id: "b" }),
    enqueueActions(({ enqueue }) => {
      enqueue.spawnChild("copy", { id: "c", input: { target: "tape" } });
      // @ts-expect-error: a target is text
      enqueue.spawnChild("copy", { id: "c", input: { target: 1 } });
      // @ts-expect-error: the child needs its input
      enqueue.spawnChild("copy", { id: "c" });
    }),
    sendTo("a", copy.event({ type: "Hurry", by: 1 })),
  ],
});
// @ts-expect-error: the child needs its input
parent.createStateConfig({ invoke: { src: "copy" } });
// @ts-expect-error: the input lacks its target
parent.createStateConfig({ invoke: { src: "copy", input: { tries: 1 } } });
// @ts-expect-error: a target is text
parent.createStateConfig({ invoke: { src: "copy", input: () => ({ target: 1 }) } });
// @ts-expect-error: this child takes no input
parent.createStateConfig({ invoke: { src: "plain", input: { target: "tape" } } });
// @ts-expect-error: a disk needs a path
parent.createStateConfig({ invoke: { src: "either", input: { to: "disk" } } });
// @ts-expect-error: the child needs its input
parent.createStateConfig({ entry: spawnChild("copy", { id: "a" }) });
// @ts-expect-error: the input lacks its target
parent.createStateConfig({ entry: spawnChild("copy", { id: "a", input: { tries: 1 } }) });
// @ts-expect-error: a target is text
parent.createStateConfig({ entry: spawnChild("copy", { id: "a", input: { target: 1 } }) });
// @ts-expect-error: there is no such actor
parent.createStateConfig({ entry: spawnChild("cpy", { id: "a" }) });
// @ts-expect-error: the child has no such event
copy.event({ type: "Dawdle" });
// @ts-expect-error: the event lacks a field
copy.event({ type: "Hurry" });

// A machine that declares no output may still have one, or declare it beside `types`.

setup({ types: Database.types<{ size: number }>() }).createMachine({
  context: ({ input }) => ({ ...input, size: 1 }),
  output: ({ context }) => expectTypeOf(context.size).toEqualTypeOf<number>(),
});
setup({ types: { output: {} as number, ...Database.types() } }).createMachine({
  context: ({ input }) => input,
  output: 1,
});

// Child resources.

const metadata = { name: "child" };
const owner = setup({
  types: Bare.types(),
  actors: {
    database: Bare.child(Database, (_, replicas: number) => ({ metadata, spec: { engine: "mysql", replicas } }), {
      ready: ({ spec, status }) => status?.size === spec.replicas || "it is being resized",
    }),
    config: Bare.child(ConfigMap, async ({ resource }) => ({ metadata, data: { of: resource.metadata.name } })),
  },
});
owner.createStateConfig({
  invoke: [
    {
      src: "database",
      input: 3,
      onDone: { actions: ({ event }) => expectTypeOf(event.output).toEqualTypeOf<ObjectOf<typeof Database>>() },
    },
    { src: "config", onDone: { actions: ({ event }) => expectTypeOf(event.output).toEqualTypeOf<ConfigMap>() } },
  ],
});
// @ts-expect-error: the child needs its input
owner.createStateConfig({ invoke: { src: "database" } });
// @ts-expect-error: the input is a number
owner.createStateConfig({ invoke: { src: "database", input: "3" } });
// @ts-expect-error: there is no such engine
Bare.child(Database, () => ({ metadata, spec: { engine: "oracle" } }));
// @ts-expect-error: a child needs a name
Bare.child(ConfigMap, () => ({ metadata: {} }));
// @ts-expect-error: a ConfigMap has no status
Bare.child(ConfigMap, () => ({ metadata }), { ready: ({ status }) => status.ready });
// @ts-expect-error: a count does not say whether it is ready
Bare.child(Deployment, () => ({ metadata }), { ready: ({ status }) => status?.readyReplicas ?? 0 });
// @ts-expect-error: a child is kept or deleted
Bare.child(ConfigMap, () => ({ metadata }), { onExit: "orphan" });

// Messages.

const Member = defineResource({
  group: "example.com",
  version: "v1",
  kind: "Member",
  spec: z.object({ version: z.string() }),
  commands: {
    Promote: z.undefined(),
    Drain: z.object({ seconds: z.int().default(30), until: z.iso.datetime().transform(Date.parse) }),
  },
});
const until = "2030-01-01T00:00:00Z";
setup({ types: Member.types() }).createStateConfig({
  on: {
    Drain: { actions: ({ event }) => expectTypeOf(event.data).toEqualTypeOf<{ seconds: number; until: number }>() },
  },
});
const Annotated: Resource<
  ObjectOf<typeof Member>,
  { type: "Promote"; data: undefined } | { type: "Drain"; data: { seconds: number; until: number } }
> = Member;

Bare.task(async ({ kube }) => {
  expectTypeOf((await kube.send(Member, "a", "Promote")).outcome).toEqualTypeOf<"accepted" | "refused">();
  await kube.send(Member, "a", "Promote", undefined, { namespace: "b", key: "first" });
  await kube.send(Member, "a", "Drain", { until });
  await kube.send(Annotated, "a", "Drain", { until });
  // @ts-expect-error: the data is given as its schema takes it
  await kube.send(Member, "a", "Drain", { until: 0 });
  // @ts-expect-error: the data is missing
  await kube.send(Member, "a", "Drain");
  // @ts-expect-error: the data has no such field
  await kube.send(Member, "a", "Drain", { until, second: 1 });
  // @ts-expect-error: the options come after the data
  await kube.send(Member, "a", "Promote", { key: "first" });
  // @ts-expect-error: not a command
  await kube.send(Member, "a", "Demote");
  // @ts-expect-error: it has no commands
  await kube.send(Bare, "a", "Promote");
  // @ts-expect-error: a built-in kind has no commands
  await kube.send(ConfigMap, "a", "Promote");
});

// Streams.

const following = setup({
  types: Bare.types(),
  actors: {
    maps: Bare.observable(({ kube }) => kube.changes(ConfigMap, { filter: ({ data }) => data !== undefined })),
  },
});
following.createStateConfig({
  invoke: {
    src: "maps",
    onSnapshot: {
      actions: ({ event }) => expectTypeOf(event.snapshot.context).toEqualTypeOf<Change<ConfigMap> | undefined>(),
    },
  },
});
// @ts-expect-error: a stream wakes nothing, so use an operator to filter it
Bare.observable(({ kube }) => kube.changes(ConfigMap, { concerns: () => true }));

// All three in one machine.

const Cluster = defineResource({
  group: "example.com",
  version: "v1",
  kind: "Cluster",
  spec: z.object({ version: z.string() }),
});
const backupMachine = defineChildMachine(
  setup({ types: AnyKind.types() }).createMachine({ context: ({ input }) => input }),
);

const machine = setup({
  types: Cluster.types<{ next: number }>(),
  actors: {
    member: Cluster.child(Member, ({ resource }, index: number) => ({
      metadata: { name: `${resource.metadata.name}-${index}` },
      spec: { version: resource.spec.version },
    })),
    handOver: Cluster.task(({ resource, kube }) => kube.send(Member, `${resource.metadata.name}-1`, "Promote")),
    backup: backupMachine,
  },
  guards: {
    accepted: ({ event }: { event: AnyEventObject }) => event.output?.outcome === "accepted",
  },
}).createMachine({
  context: ({ input }) => ({ ...input, next: 0 }),
  initial: "Running",
  states: {
    Running: { tags: "ready", on: { "resource.changed": "Upgrading" } },
    BackingUp: { invoke: { src: "backup", onDone: "Running" } },
    Upgrading: {
      initial: "Queued",
      states: {
        Queued: {},
        HandingOver: {
          invoke: { src: "handOver", onDone: [{ guard: "accepted", target: "Rolling" }, { target: "Halted" }] },
        },
        Rolling: { invoke: { src: "member", input: ({ context }) => context.next, onDone: "Next", onError: "Halted" } },
        Next: {},
        Halted: { tags: "stalled", on: { "resource.changed": "HandingOver" } },
      },
    },
  },
});

export default defineController({ resource: Cluster, machine, sends: [Member] });

// Tests can read what the runtime stores, and a controller cannot write it.

declare const cluster: TestCluster;
await cluster.send(Member, "a", "Drain", { until });
const stored = await cluster.until(Database, "a", ({ status }) => status?.machine?.children?.copy?.done);
expectTypeOf(stored.status?.host).toEqualTypeOf<string | undefined>();
expectTypeOf(stored.status?.machine?.format).toEqualTypeOf<number | undefined>();
expectTypeOf(stored.status?.machine?.tasks?.copy?.runId).toEqualTypeOf<string | undefined>();
expectTypeOf((await cluster.get(Member, "a"))?.status?.mailbox?.[0]?.from.name).toEqualTypeOf<string | undefined>();
expectTypeOf((await cluster.list(Member))[0]?.status?.machine?.history?.[0]?.by).toEqualTypeOf<string | undefined>();
stored satisfies ObjectOf<typeof Database>;
// @ts-expect-error: an empty context is not stored
stored.status?.machine?.context.size satisfies unknown;
// @ts-expect-error: a checkpoint has no such field
stored.status?.machine?.stat satisfies unknown;

const idle = setup({ types: Database.types() }).createMachine({ context: ({ input }) => input });
// @ts-expect-error: the runtime writes the checkpoint
defineController({ resource: Database, machine: idle, status: () => ({ host: "h", machine: stored.status?.machine }) });
// @ts-expect-error: the runtime writes the mailbox
defineController({ resource: Database, machine: idle, status: () => ({ host: "h", mailbox: [] }) });

// An input that may be undefined stays so.
const optional = Bare.child(ConfigMap, (_, name: string | undefined) => ({ metadata: { name: name ?? "a" } }));
setup({ types: Bare.types(), actors: { optional } }).createMachine({
  context: ({ input }) => input,
  invoke: { src: "optional", input: (): string | undefined => undefined },
});

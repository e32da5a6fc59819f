import { ConfigMap, Deployment, defineController, Secret, TerminalError } from "kubactor";
import { fuzz, type Simulation } from "kubactor/testing";
import { expect, test } from "vitest";
import { assign, setup } from "xstate";
import { createShop, examples, Shop } from "../../fixtures/fuzz/planted-bugs.ts";
import { breadth, LIMITS, SEEDS } from "./breadth.ts";

// Controllers that are correct, in ways that could be taken for a fault.

const CHANGES = { "resource.changed": "Publishing", "dependents.changed": "Publishing" };
const live = (more: { on?: object; [key: string]: unknown }) => ({
  tags: "ready",
  ...more,
  on: { ...CHANGES, ...more.on },
});
const parts = setup({ types: Shop.types<any>() });

function createController(actors: Record<string, any>, chart: object, options: object = {}) {
  const machine = setup({ types: Shop.types<any>(), actors }).createMachine({
    context: ({ input }: any) => input,
    ...chart,
  } as any);
  return defineController({ resource: Shop, machine, clusterOnly: true, ...options });
}

const publish = Shop.task(({ resource: { metadata, spec }, kube }) =>
  kube.apply(ConfigMap, { metadata: { name: metadata.name }, data: { title: spec.title } }),
);

const CORRECT = {
  "polls, and writes its status each time": () =>
    createShop({
      states: {
        Live: live({ after: { 5000: "Checking" } }),
        Checking: {
          invoke: {
            src: "publish",
            onDone: { target: "Live", actions: assign({ at: ({ context }: any) => context.now }) },
          },
        },
      },
    }),

  "repairs its child only at its next poll": () =>
    createShop({
      states: {
        Live: { tags: "ready", after: { 36_000_000: "Publishing" }, on: { "resource.changed": "Publishing" } },
      },
    }),

  "makes a backup at a command and on a schedule, and keeps those": () =>
    createController(
      {
        publish,
        weekly: Shop.schedule(({ spec }) => (spec.tls ? { cron: "0 3 * * 0" } : undefined)),
        backUp: Shop.task(({ resource: { metadata, spec }, kube, runId }) =>
          kube.create(Secret, { metadata: { name: `${metadata.name}-${runId}` }, stringData: { title: spec.title } }),
        ),
      },
      {
        initial: "Publishing",
        states: {
          Publishing: { tags: "idempotent", invoke: { src: "publish", onDone: "Live" } },
          Live: live({ invoke: { src: "weekly", onDone: "BackingUp" }, on: { Resume: "BackingUp" } }),
          BackingUp: { invoke: { src: "backUp", onDone: "Live" } },
        },
      },
      { owns: [ConfigMap] },
    ),

  "lets a command decide what later edits publish": () =>
    createController(
      {
        publish: Shop.task(({ resource: { metadata, spec }, kube }, isClosed: boolean) =>
          kube.apply(ConfigMap, {
            metadata: { name: metadata.name },
            data: { title: isClosed ? "Closed" : spec.title },
          }),
        ),
      },
      {
        initial: "Publishing",
        states: {
          Publishing: { invoke: { src: "publish", input: ({ context }: any) => context.isClosed, onDone: "Live" } },
          Live: live({ on: { Suspend: { actions: assign({ isClosed: true }) } } }),
        },
      },
      { owns: [ConfigMap] },
    ),

  "publishes only with a permit, in a window, in a child machine": () =>
    createController(
      {
        turn: Shop.permit({ name: "turns", limit: 1, window: () => ({ cron: "0 2 * * *", duration: "1h" }) }),
        publisher: parts.createMachine({
          context: ({ input }) => input,
          initial: "Writing",
          states: { Writing: { invoke: { src: publish as any, onDone: "Written" } }, Written: { type: "final" } },
        }),
      },
      {
        initial: "Publishing",
        states: {
          Publishing: {
            invoke: { src: "turn", onDone: ".Running" },
            initial: "Queued",
            states: { Queued: {}, Running: { invoke: { src: "publisher", onDone: "Done" } }, Done: { type: "final" } },
            onDone: "Live",
          },
          Live: live({}),
        },
      },
      { owns: [ConfigMap] },
    ),

  "stalls on some specs, and refuses some edits": () =>
    createShop(
      {},
      {
        publish({ resource: { metadata, spec }, kube }) {
          if (spec.replicas === 0) throw new TerminalError("It needs a replica.");
          return kube.apply(ConfigMap, { metadata: { name: metadata.name }, data: { title: spec.title } });
        },
      },
      {
        clusterOnly: true,
        validate: ({ resource, previous }: any) =>
          previous && previous.spec.title !== resource.spec.title ? "The title cannot change." : undefined,
      },
    ),

  "makes a password once, and a child that is named after its generation": () =>
    createShop(
      {},
      {
        async publish({ resource: { metadata }, kube }) {
          await kube.create(Secret, {
            metadata: { name: metadata.name },
            stringData: { password: crypto.randomUUID() },
          });
          const name = `${metadata.name}-${metadata.generation}`;
          await kube.apply(ConfigMap, { metadata: { name } });
          await kube.prune(ConfigMap, { keep: [name] });
        },
      },
      { owns: [ConfigMap, Secret] },
    ),

  "waits for a Deployment, and keeps its data for a week after a deletion": () =>
    createController(
      {
        deploy: Shop.child(Deployment, ({ resource: { metadata, spec } }) => {
          const labels = { app: metadata.name };
          const template = { metadata: { labels }, spec: { containers: [{ name: "web", image: "web" }] } };
          return {
            metadata: { name: metadata.name },
            spec: { replicas: spec.replicas, selector: { matchLabels: labels }, template },
          };
        }),
      },
      {
        initial: "Deploying",
        on: { "resource.deleting": ".Retaining" },
        states: {
          Deploying: { invoke: { src: "deploy", onDone: "Live" } },
          Live: { tags: "ready", on: { "resource.changed": "Deploying" } },
          Retaining: { after: { 604_800_000: "Gone" } },
          Gone: { type: "final" },
        },
      },
    ),
};

const cases = SEEDS.flatMap((seed) => Object.entries(CORRECT).map(([name, create]) => [name, seed, create] as const));

test.for(cases)("a controller passes that %s (seed %i)", LIMITS, async ([name, seed, create]) => {
  const { compared } = await fuzz(create(), { examples, workloads: name.includes("Deployment"), ...breadth(seed, 5) });
  expect(compared).toBeGreaterThan(0);
});

const [books] = examples as [(typeof examples)[0]];
const suspend = async (cluster: Simulation) => {
  await cluster.create(Shop, books);
  await cluster.send(Shop, "books", "Suspend");
};

test.for([
  ["a waiver", { meta: { waive: { "deletion-can-wait": "A suspended Shop is evidence." } } }],
  ["a stalled clean-up state with a message", { on: { "resource.deleting": "Protected" } }],
] as const)("a deletion may wait if the chart says why, by %s", async ([, Suspended]) => {
  const controller = createShop({
    states: {
      Live: live({ on: { Suspend: "Suspended", "resource.deleting": "Gone" } }),
      Suspended,
      Protected: { tags: "stalled", meta: { message: "Resume it first." }, on: { Resume: "Gone" } },
      Gone: { type: "final" },
    },
  });
  expect(await fuzz(controller, { examples, replay: suspend })).toMatchObject({ runs: 1, compared: 0 });
});

test("a pause is ended before the checks", async () => {
  const replay = async (cluster: Simulation) => {
    await cluster.create(Shop, books);
    await cluster.edit(Shop, "books", {
      metadata: { annotations: { "kubactor.dev/paused": "true" } },
      spec: { title: "New" },
    });
  };
  expect(await fuzz(createShop(), { examples, replay })).toHaveProperty("compared", 1);
});

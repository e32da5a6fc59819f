import { randomBytes } from "node:crypto";
import { ConfigMap, defineController, defineResource, StoredReview, storeReview } from "kubactor";
import { simulate } from "kubactor/testing";
import { expect, onTestFinished, test } from "vitest";
import { assign, setup } from "xstate";
import { z } from "zod";
import { loadReview } from "../../src/resource/review.ts";

// A controller that is not Terraform's. It takes Publish in every state, and has no guard.

const pinned = z.string().optional().meta({ pin: "status.review.sha256", review: "status.review" });
const Draft = defineResource({
  group: "example.com",
  version: "v1",
  kind: "Draft",
  spec: z.object({ appearsAt: z.int().optional() }),
  status: z.object({ review: StoredReview.optional(), published: z.string().optional() }),
  commands: {
    Write: z.undefined(),
    Publish: z.object({ seen: pinned, by: z.object({ name: z.string(), seen: pinned }).optional() }).optional(),
  },
});

const FIXED = { namespace: "default", configMap: "fixed", parts: 1, bytes: 0, sha256: "0" };

async function start(texts: string[]) {
  const machine = setup({
    types: Draft.types<{ review?: StoredReview; published?: string }>(),
    actors: { write: Draft.task((args) => storeReview(args, texts.shift()!)) },
  }).createMachine({
    context: ({ input }) => input,
    initial: "Idle",
    on: { Publish: { actions: assign({ published: ({ event }) => JSON.stringify(event.data ?? "nothing") }) } },
    states: {
      Idle: {
        on: { Write: "Writing", "resource.changed": "Idle" },
        always: {
          guard: ({ context }) => !context.review && context.now > (context.resource.spec.appearsAt ?? Infinity),
          actions: assign({ review: FIXED }),
        },
      },
      Writing: {
        invoke: { src: "write", onDone: { target: "Idle", actions: assign({ review: ({ event }) => event.output }) } },
      },
    },
  });
  const cluster = await simulate(
    defineController({
      resource: Draft,
      machine,
      rights: [{ resource: ConfigMap, verbs: ["get", "create", "patch", "delete"] }],
      status: ({ review, published }) => ({ review, published }),
    }),
  );
  onTestFinished(() => cluster.stop());
  await cluster.create(Draft, { metadata: { name: "draft" }, spec: {} });
  return { cluster, status: async () => (await cluster.get(Draft, "draft"))!.status! };
}

test("a pin that was seen absent is checked as absent, and does not reach the machine", async () => {
  const { cluster, status } = await start(["text"]);
  const publish = () => cluster.send(Draft, "draft", "Publish", { seen: null, by: { seen: null } } as any);
  expect(await publish()).toMatchObject({ outcome: "accepted" });
  expect((await status()).published).toBe('"nothing"');
  await cluster.send(Draft, "draft", "Write");
  expect(await publish()).toMatchObject({
    outcome: "refused",
    reason: expect.stringContaining("when status.review.sha256 had no value, and it has one now"),
  });
});

test("so it is if the value comes in the same step as the command, before status has it", async () => {
  const { cluster } = await start([]);
  await cluster.edit(Draft, "draft", { spec: { appearsAt: cluster.now() + 1000 } });
  // No timer wakes the machine, so it notices the time only when the command comes.
  await cluster.advance(2000);
  expect(await cluster.send(Draft, "draft", "Publish", { seen: null } as any)).toMatchObject({
    outcome: "refused",
    reason: expect.stringContaining("has moved on since"),
  });
});

test("a long text is stored in parts and read back whole, and a shorter one leaves no part behind", async () => {
  const long = randomBytes(2_500_000).toString("base64");
  const { cluster, status } = await start([long, "short"]);
  const load = async (review: StoredReview) => loadReview(review, (name) => cluster.get(ConfigMap, name));
  await cluster.send(Draft, "draft", "Write");
  const first = (await status()).review!;
  expect([first.parts, (await load(first)) === long]).toEqual([3, true]);

  await cluster.send(Draft, "draft", "Write");
  expect([await load((await status()).review!), (await cluster.list(ConfigMap)).length]).toEqual(["short", 1]);
  await expect(load({ ...first, parts: 1 })).rejects.toThrow("holds another text");
});

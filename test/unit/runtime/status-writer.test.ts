import { defineController, defineResource } from "kubactor";
import { expect, test } from "vitest";
import { setup } from "xstate";
import { z } from "zod";
import { getCompiled } from "../../../src/core/controller.ts";
import { observe } from "../../../src/core/step/observe.ts";
import { step } from "../../../src/core/step/step.ts";
import { CachingClient } from "../../../src/kube/cache/caching-client.ts";
import { Client } from "../../../src/kube/client/client.ts";
import { installCrd } from "../../../src/kube/client/install.ts";
import type { Connection } from "../../../src/kube/transport/connection.ts";
import { toCrd } from "../../../src/resource/crd/crd.ts";
import { ActorCheckpoint } from "../../../src/runtime/status/actor-checkpoint.ts";
import { MemoryCheckpointStore, StatusCheckpointStore } from "../../../src/runtime/status/checkpoint-store.ts";
import { StatusWriter } from "../../../src/runtime/status/status-writer.ts";
import { MemoryServer } from "../../../src/testing/memory-server/server.ts";
import { createVirtualTime } from "./support.ts";

const Lamp = defineResource({
  group: "example.com",
  version: "v1",
  kind: "Lamp",
  spec: z.object({ colour: z.string() }),
  status: z.object({ colour: z.string().max(5).optional() }),
});
const machine = setup({ types: Lamp.types() }).createMachine({
  context: ({ input }) => input,
  initial: "On",
  states: { On: { tags: "ready" } },
});
const lamps = getCompiled(
  defineController({ resource: Lamp, machine, status: ({ resource }) => ({ colour: resource.spec.colour }) }),
);
const NAME = { name: "a", namespace: "default" };

/** A Lamp on the in-memory server, and the parts of its actor that write status. */
async function createWriter({ colour = "red", inMemory = false } = {}) {
  const time = createVirtualTime();
  const { environment, dedupLog } = time;
  const server = new MemoryServer(environment);
  const admin = new Client(server.connect(), environment);
  await installCrd(admin, toCrd(Lamp));
  const body = { apiVersion: Lamp.apiVersion, kind: "Lamp", metadata: NAME, spec: { colour } };
  const created = await admin.request<any>(Lamp, NAME, { method: "POST", body });

  const seen = { writes: 0, restores: 0, losesAnswers: false };
  const direct = server.connect();
  const send: Connection["send"] = async (request) => {
    if (request.method !== "GET") seen.writes++;
    const response = await direct.send(request);
    if (seen.losesAnswers) throw new Error("connection reset");
    return response;
  };
  const client = new CachingClient(new Client({ ...direct, send }, environment));
  const context = { client, metrics: undefined, stopped: new AbortController().signal };
  const store = inMemory
    ? new MemoryCheckpointStore(context, lamps)
    : new StatusCheckpointStore(context, lamps, () => {});
  const checkpoint = new ActorCheckpoint<string>({ environment, preflight: { store } }, {});
  const writer = new StatusWriter({ environment, dedupLog }, checkpoint, {
    restoreStatus: (_, write) => (seen.restores++, write()),
  });
  checkpoint.adopt(created, false);

  const get = () => admin.get<any>(Lamp, NAME);
  /** Takes a step, writes it and commits it, as a reconcile does. */
  async function reconcile(given?: any, despiteEdits = false) {
    const object = given ?? (await get());
    const view = observe(store.controller, object);
    const observed = { resource: view.resource, dependents: {} as any, now: environment.wallTime() };
    const next = step(lamps, checkpoint.progress!, { ...view, observed, now: observed.now, newId: environment.newId });
    const wanted = { view, observed, checkpoint: next.progress.checkpoint, stall: undefined, clearsCommand: false };
    await writer.update(object, { ...wanted, changed: next.result === "changed", despiteEdits }, "the step");
    checkpoint.commit(next.progress);
  }
  const patch = (body: object, subresource?: "status") =>
    admin.request(Lamp, NAME, { method: "PATCH", patch: "merge", body, subresource });
  return { ...time, created, seen, checkpoint, get, patch, reconcile };
}

test("the checkpoint and the status go in one write, and time alone causes no other", async () => {
  const { reconcile, get, seen, advance, checkpoint } = await createWriter();
  await reconcile();
  const written = await get();
  expect(written.status).toMatchObject({ phase: "On", colour: "red", machine: { state: "On" } });
  await advance(3_600_000);
  await reconcile();
  expect([seen.writes, await get(), checkpoint.identify(written)]).toEqual([1, written, "own"]);
});

test("a field that someone has changed is put back, and that is reported as a restore", async () => {
  const { reconcile, get, patch, seen } = await createWriter();
  await reconcile();
  await patch({ status: { colour: "blue" } }, "status");
  await reconcile();
  expect([(await get()).status.colour, seen.restores]).toEqual(["red", 1]);
});

test("a field that the server refuses does not keep the checkpoint from being stored, and is not sent again", async () => {
  const { reconcile, get, seen, lines } = await createWriter({ colour: "turquoise" });
  await reconcile();
  const { status } = await get();
  expect([status.machine.state, status.colour]).toEqual(["On", undefined]);
  expect(status.conditions).toContainEqual(expect.objectContaining({ type: "Stalled", reason: "StatusRefused" }));
  await reconcile();
  expect([seen.writes, lines.length]).toEqual([2, 1]);
});

test("a write whose answer is lost leaves the actor where it was, and is recognised when it is read", async () => {
  const { reconcile, get, seen, checkpoint } = await createWriter();
  seen.losesAnswers = true;
  await expect(reconcile()).rejects.toThrow();
  expect(checkpoint.current).toBeUndefined();
  expect(checkpoint.identify(await get())).toEqual({ stored: "the step" });
});

test("a checkpoint that a person has edited is someone else's, although its writeId is ours", async () => {
  const { reconcile, get, patch, checkpoint } = await createWriter();
  await reconcile();
  await patch({ status: { machine: { context: { edited: true } } } }, "status");
  expect(checkpoint.identify(await get())).toBe("foreign");
});

test("a write that is based on a stale object is a conflict, unless it is made despite edits", async () => {
  const { reconcile, created, get, patch } = await createWriter();
  await patch({ spec: { colour: "blue" } });
  await expect(reconcile(created)).rejects.toMatchObject({ status: 409 });
  await reconcile(created, true);
  expect(await get()).toMatchObject({ spec: { colour: "blue" }, status: { machine: { state: "On" } } });
});

test("the memory store writes the status without the checkpoint", async () => {
  const { reconcile, get, checkpoint } = await createWriter({ inMemory: true });
  await reconcile();
  const { status } = await get();
  expect([status.phase, status.machine, checkpoint.current?.state]).toEqual(["On", undefined, "On"]);
});

import { ConfigMap, Secret } from "kubactor";
import { expect, test } from "vitest";
import { assign, emit } from "xstate";
import { SecretTemplate } from "../../../machines/secretgen/template/resource.ts";
import { createControllers } from "../../../machines/secretgen/controllers.ts";
import { defineWidget } from "../../support/widget.ts";
import { createWorld, type World } from "../../support/world.ts";

const { Widget, controllerOf, looping } = defineWidget();
const TOKEN = "first-half-7f3a\nsecond-half-91bc";
const PIECES = /first-half|second-half|Zmlyc3QtaGFsZi|c2Vjb25kLWhhbGY/;
const tokenOf = (secret: any) => Buffer.from(secret.data.token, "base64").toString();

/** All that other people can read about an object, once it has an Event. */
async function shownOf(world: World, kind = Widget as any) {
  await expect.poll(() => world.events()).not.toEqual([]);
  return JSON.stringify([(await world.get(kind, "a")).status, await world.events(), world.logs]);
}

test("a value that Node quotes in its own error reaches neither status, nor an Event, nor the log", async () => {
  const world = await createWorld();
  await world.create(Secret, "login", { stringData: { token: TOKEN } });
  await world.start(
    looping(async ({ kube, log }) => {
      const secret = await kube.get(Secret, "login");
      log.child({ token: tokenOf(secret) }).info({ secret, bytes: Buffer.from(TOKEN) }, "Logging in with %s", TOKEN);
      kube.event({ reason: "LoggingIn", message: `With ${encodeURIComponent(TOKEN)}` });
      return new Headers({ authorization: `Bearer ${tokenOf(secret)}` });
    }),
  );
  await world.create(Widget, "a");
  const { message } = await world.untilCondition(Widget, "a", "Reconciling", { reason: "TaskFailed" });
  expect(message).toContain('"Bearer [hidden]" is an invalid header value');
  expect(await shownOf(world)).not.toMatch(PIECES);
});

test("onError receives the same error with the same fields, but without the values, also those that a task has named", async () => {
  class LoginError extends Error {
    readonly #code = 401;
    readonly request: object;
    constructor(message: string, request: object) {
      super(message, { cause: new Error(message) });
      this.request = request;
    }
    get code() {
      return this.#code;
    }
  }
  const world = await createWorld();
  let received: any;
  const work = Widget.task(async (args) => {
    await args.kube.create(Secret, { metadata: { name: "made" }, stringData: { token: TOKEN, user: "bob" } });
    args.secrets.add("from-the-vault");
    throw new LoginError(`bob may not use from-the-vault or ${TOKEN}`, { headers: [btoa(`bob:${TOKEN}`)], tries: 2 });
  });
  const onError = { target: "Failed", actions: assign({ why: ({ event }: any) => (received = event.error).message }) };
  await world.start(
    controllerOf({ initial: "Working", states: { Working: { invoke: { src: work, onError } }, Failed: {} } }),
  );
  await world.create(Widget, "a");
  await world.untilPhase(Widget, "a", "Failed");
  expect(received).toBeInstanceOf(LoginError);
  const message = "bob may not use [hidden] or [hidden]";
  expect([received.message, received.cause.message, received.code]).toEqual([message, message, 401]);
  expect(received.request).toEqual({ headers: [expect.stringMatching(/^Ym9iO.{0,2}\[hidden\]/)], tries: 2 });
  expect(received.stack).not.toMatch(PIECES);
});

test("a value that a guard, a message or an action has read from the dependents is hidden too", async () => {
  const world = await createWorld();
  await world.create(Secret, "login", { stringData: { token: TOKEN } });
  const read = ({ dependents }: any) => tokenOf(dependents.get(Secret, "login"));
  const fail = ({ context }: any) => new Headers({ authorization: read(context) });
  const waiting = {
    meta: { message: read },
    entry: emit(({ context }: any) => ({ type: "Read", message: read(context) })),
    on: { Go: { guard: fail, target: "Done" }, "resource.changed": { guard: fail, target: "Done" } },
  };
  await world.start(
    controllerOf(
      { initial: "Waiting", states: { Waiting: waiting, Done: {} } },
      { watches: [{ resource: Secret, name: "login" }] },
    ),
  );
  await world.create(Widget, "a");
  await world.untilCondition(Widget, "a", "Ready", { message: "[hidden]" });
  expect((await world.command(Widget, "a", "Go")).reason).toContain("[hidden]");
  await world.patch(Widget, "a", { spec: { size: 2 } });
  await world.untilCondition(Widget, "a", "Stalled", { message: expect.stringContaining("[hidden]") });
  expect(await shownOf(world)).not.toMatch(PIECES);
});

test("a SecretTemplate that names an input after a long value shows none of it", async () => {
  const world = await createWorld();
  const pem = Array.from({ length: 40 }, (_, line) => `PRIVATE${line}`.padEnd(64, "k")).join("\n");
  await world.create(Secret, "keys", { stringData: { pem } });
  await world.start(
    createControllers({ requireAccountConsent: false }).filter(({ name }) => name.startsWith("secrettemplate")),
  );
  const input = (alias: string, name: string) => ({ name: alias, ref: { apiVersion: "v1", kind: "Secret", name } });
  const inputResources = [input("keys", "keys"), input("next", "$(.keys.stringData.pem)")];
  await world.create(SecretTemplate, "a", { spec: { inputResources, template: { stringData: { a: "b" } } } });
  const { message } = await world.untilCondition(SecretTemplate, "a", "ReconcileFailed");
  expect(message).toMatch(/^cannot fetch input resource \[hidden\]/);
  expect(await shownOf(world, SecretTemplate)).not.toContain("PRIVATE");
});

test("the annotations of an applied Secret do not depend on its values, and a changed value is still applied once", async () => {
  const world = await createWorld();
  await world.start(
    looping(
      async ({ kube, resource }) => {
        await kube.apply(Secret, { metadata: { name: "pin" }, stringData: { pin: String(resource.spec.size) } });
        await kube.apply(ConfigMap, { metadata: { name: "seen" }, data: { note: resource.spec.note ?? "" } });
      },
      { owns: [Secret, ConfigMap] },
    ),
  );
  await world.create(Widget, "a", { spec: { size: 1111 } });
  await world.untilPhase(Widget, "a", "Ready");
  const before = await world.get(Secret, "pin");
  await world.patch(Widget, "a", { spec: { size: 2222 } });
  const after = await world.until(Secret, "pin", { data: { pin: btoa("2222") } });
  expect(after.metadata.annotations).toEqual(before.metadata.annotations);

  await world.patch(Widget, "a", { spec: { note: "again" } });
  await world.until(ConfigMap, "seen", { data: { note: "again" } });
  expect(world.proxy.writes().filter(({ url }) => url.includes("/secrets/"))).toHaveLength(2);
});

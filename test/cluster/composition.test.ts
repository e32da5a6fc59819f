import { ConfigMap, defineController } from "kubactor";
import { expect, onTestFinished, test } from "vitest";
import { setup } from "xstate";
import { CONTROLLERS, Counter, Sender } from "../../bench/composition-operator.ts";
import { buildCrds } from "../../src/cli/commands/crds.ts";
import { installCrd } from "../../src/kube/client/install.ts";
import { connect } from "../../src/kube/transport/connect.ts";
import { composeIn } from "../fixtures/composed.ts";
import { startCli } from "../support/cli.ts";
import { deploy } from "../support/deploy.ts";
import { isStatusWrite, type Seen } from "../support/proxy.ts";
import { createWorld, gate, unique, untilAborted } from "../support/world.ts";

const approve = { data: { approved: "yes" } };

test("1,000 messages from 20 senders are each counted once, while the processes of both sides get kill -9", async () => {
  const world = await createWorld();
  await world.install(CONTROLLERS.counters, CONTROLLERS.senders);
  const names = Array.from({ length: 20 }, (_, index) => `sender-${index}`);
  await world.create(Counter, "shared", { spec: {} });
  for (const [index, name] of names.entries()) {
    const metadata = { labels: { half: `${index % 2}` } };
    await world.create(Sender, name, { metadata, spec: { counter: "shared", messages: 50 } });
  }

  // Labels divide the senders, since a killed shard would first have to wait for its Lease to expire.
  const roles = [["--only=counters"], ["--only=senders", "-l", "half=0"], ["--only=senders", "-l", "half=1"]];
  const start = (flags: string[]) =>
    startCli(["run", "bench/composition-operator.ts", "-n", world.namespace, ...flags], {
      KUBECONFIG: world.cluster.kubeconfig,
    });
  const status = async () => (await world.get(Counter, "shared")).status;
  const counts = async (): Promise<Record<string, number[]>> => (await status())?.machine?.context.counts ?? {};
  const total = async () => Object.values(await counts()).flat().length;

  const processes = roles.map(start);
  let killsWithMail = 0;
  for (let kill = 0; kill < 9; kill++) {
    // Each kill follows progress, and comes while its process is at work.
    const index = kill % roles.length;
    await processes[index]!.untilSays("Watching");
    await expect.poll(total, { interval: 10, timeout: 60_000 }).toBeGreaterThan(60 * (kill + 1));
    await processes[index]!.kill("SIGKILL");
    if ((await status()).mailbox) killsWithMail++;
    processes[index] = start(roles[index]!);
  }

  for (const name of names) await world.untilPhase(Sender, name, "Sent");
  await expect.poll(async () => (await status()).mailbox).toBeUndefined();
  expect(await counts()).toEqual(Object.fromEntries(names.map((name) => [name, Array(50).fill(1)])));
  expect(killsWithMail).toBeGreaterThan(2);
}, 240_000);

/** The right that a request needs, such as `patch ledgers/status`. */
function toRight({ method, url, watch, body }: Seen): string[] {
  const [, resource, name, subresource] = /\/namespaces\/[^/]+\/([^/?]+)(?:\/([^/?]+))?(\/\w+)?/.exec(url) ?? [];
  const read = watch ? "watch" : name ? "get" : "list";
  const verb = { GET: read, POST: "create", PUT: "update", PATCH: "patch", DELETE: "delete" }[method];
  // A server-side apply that makes the object needs both rights.
  const verbs = method === "PATCH" && body.includes('"ownerReferences"') ? [verb, "create"] : [verb];
  return resource ? verbs.map((one) => `${one} ${resource}${subresource ?? ""}`) : [];
}

test("sends and Resource.child work with the rights that manifests prints, and need them all", async () => {
  const world = await createWorld();
  const group = `${unique("composed")}.example.com`;
  const { Ledger, Order, ledgers } = composeIn(group);
  await world.install(ledgers);
  const flags = ["--group", group, "--watch-namespace", world.namespace];
  const { objects, startPod } = await deploy(world, ["test/fixtures/composed.ts", ...flags]);
  await world.create(Ledger, "main", { spec: {} });
  const pod = await startPod("orders");
  const connection = await connect({ kubeconfig: world.cluster.kubeconfig });
  onTestFinished(() => connection.close());
  // The receiver does not use the proxy, so that the proxy sees only the requests of the sender.
  const receiver = await world.launch(ledgers, { connection });
  await receiver.started;

  await world.create(Order, "a", { spec: { items: ["tea"] } });
  await world.until(ConfigMap, "tea", { metadata: { name: "tea" } });
  await world.patch(ConfigMap, "tea", approve);
  await world.untilPhase(Order, "a", "Done");
  await world.untilGone(ConfigMap, "tea");
  await expect.poll(async () => (await world.get(Ledger, "main")).status.mailbox).toBeUndefined();
  expect((await world.get(Ledger, "main")).status.booked).toEqual(["tea"]);
  await pod.expectContent();

  const granted: string[] = objects
    .flatMap(({ rules = [] }) => rules)
    .flatMap(({ resources, verbs }) =>
      resources.flatMap((one: string) => verbs.map((verb: string) => `${verb} ${one}`)),
    );
  // A command's verb is used by the write that carries the command.
  const sent = world.proxy.writes().filter(({ url }) => url.includes("/ledgers/main/status"));
  const commands = sent.flatMap(({ body }) => /"type":"(\w+)"/.exec(body)?.[1] ?? []);
  const used = [...world.proxy.requests.flatMap(toRight), ...commands.map((type) => `${type} ledgers/commands`)];
  const isComposed = (right: string) => / (ledgers|configmaps)/.test(right);
  expect(new Set(granted.filter(isComposed))).toEqual(new Set(used.filter(isComposed)));
  // Any controller with children has the rest, whether or not it composes.
  const markers = ["get", "create", "patch", "delete"].map((verb) => `${verb} controllerrevisions`);
  const own = ["get orders", "list orders", "watch orders", "update orders/status", "patch orders/status"];
  expect(new Set(granted.filter((right) => !isComposed(right) && !right.endsWith(" leases")))).toEqual(
    new Set([...own, "update orders/finalizers", ...markers, "create events", "patch events"]),
  );
});

test("a call whose write has no answer is withdrawn, although its task catches the error and goes on", async () => {
  const world = await createWorld();
  const { Ledger, Order, ledgers } = composeIn(`${unique("composed")}.example.com`);
  const failed = gate();
  const send = Order.task(async ({ kube, signal }) => {
    await kube.send(Ledger, "main", "Book", "tea").catch(() => failed.open());
    await untilAborted(signal);
  });
  const machine = setup({ types: Order.types(), actors: { send } }).createMachine({
    context: ({ input }) => input,
    initial: "Sending",
    states: { Sending: { invoke: { src: "send" } } },
  });
  await world.install(ledgers);
  await world.create(Ledger, "main", { spec: {} });
  await world.start(defineController({ resource: Order, machine, sends: [Ledger] }));
  const isMailboxWrite = (seen: Seen) => isStatusWrite(seen) && seen.url.includes("/ledgers/");
  world.proxy.intercept(isMailboxWrite, (request) => request.loseAnswer(), 1);
  await world.create(Order, "a", { spec: { items: [] } });
  await failed.passed;
  await expect.poll(async () => (await world.get(Ledger, "main")).status?.mailbox).toBeUndefined();
  expect(world.proxy.requests.filter(isMailboxWrite)).toHaveLength(2);
});

test("a receiver's CRD from before mailboxes is named as the cause, and the call goes through once that is applied", async () => {
  const world = await createWorld();
  const { Ledger, Order, ledgers, orders } = composeIn(`${unique("composed")}.example.com`);
  const [old]: any[] = structuredClone(buildCrds([ledgers]));
  delete old.spec.versions[0].schema.openAPIV3Schema.properties.status.properties.mailbox;
  await installCrd(world.admin, old);
  await world.install(orders);
  const first = await world.launch([ledgers, orders]);
  await first.started;
  await world.create(Ledger, "main", { spec: {} });
  await world.create(Order, "a", { spec: { items: ["tea"] } });
  await world.until(ConfigMap, "tea", { metadata: { name: "tea" } });
  await world.patch(ConfigMap, "tea", approve);
  await world.untilCondition(Order, "a", "Ready", {
    reason: "TaskFailed",
    message: "The CRD of Ledger has no status.mailbox. Apply the one that `kubactor crds` prints.",
  });

  // A watch from before the change would prune the mailbox for another second, so the controllers start anew.
  await first.stop();
  await world.install(ledgers);
  await expect.poll(async () => (await world.patchStatus(Ledger, "main", { mailbox: [] })).status.mailbox).toEqual([]);
  await world.launch([ledgers, orders]);
  await world.untilPhase(Order, "a", "Done");
  expect((await world.get(Ledger, "main")).status.booked).toEqual(["tea"]);
});

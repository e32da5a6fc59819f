import { Lease } from "kubactor";
import { expect, test } from "vitest";
import { routers, servers } from "../../fixtures/reboots.ts";
import { runCli, startCli } from "../../support/cli.ts";
import { deploy } from "../../support/deploy.ts";
import { createUser } from "../../support/user.ts";
import { createWorld } from "../../support/world.ts";

const FIXTURE = "test/fixtures/reboots.ts";
const [Server, Router] = [servers.resource, routers.resource];

/** Adds up the series of permits over these processes. */
async function sumPermitSeries(processes: { output: { stderr: string } }[]) {
  const sums: Record<string, number> = {};
  for (const { output } of processes) {
    const { port } = JSON.parse(output.stderr.split("\n").find((line) => line.includes("/metrics"))!);
    const text = await (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
    for (const [, name, status, value] of text.matchAll(/^kubactor_permit_(\w+)\{.*?(?:status="(\w+)")?\} (.*)/gm)) {
      sums[status ?? name!] = (sums[status ?? name!] ?? 0) + Number(value);
    }
  }
  return sums;
}

test("two kinds share a pool with the printed rights, in shards and with no election, and describe and metrics show it", async () => {
  const world = await createWorld();
  const { namespace } = world;
  const { objects, home, token, startPod } = await deploy(world, [
    FIXTURE,
    "--watch-namespace",
    namespace,
    "--shards",
    "2",
  ]);
  const onLeases = objects.flatMap(({ metadata, rules = [] }) =>
    rules.flatMap(({ resources, verbs }: any) =>
      resources.includes("leases") ? `${metadata.namespace}: ${verbs}` : [],
    ),
  );
  expect(onLeases).toEqual([`${home}: create,get,list,update,watch`]);

  const pods = await Promise.all([0, 1].map((ordinal) => startPod(`server-operator-${ordinal}`)));
  const untilIn = (kind: typeof Server, name: string, state: string) =>
    world.until(kind, name, { status: { machine: { state: { Rebooting: state } } } });
  for (const [kind, name] of [
    [Server, "a"],
    [Router, "b"],
  ] as const) {
    await world.create(kind, name, { spec: {} });
    await untilIn(kind, name, "Drained");
  }
  for (const [kind, name, rank] of [
    [Router, "c", 0],
    [Server, "d", 0],
    [Server, "e", 1],
  ] as const) {
    await world.create(kind, name, { spec: { rank } });
    await world.untilCondition(kind, name, "Ready", { message: expect.stringContaining("Waiting for the permit") });
  }
  expect(await world.get(Lease, "kubactor-permit-reboots", home)).toBeDefined();
  await world.command(Router, "b", "Halt");
  await world.patch(Server, "a", { metadata: { annotations: { "kubactor.dev/paused": "true" } } });
  const counts = { active: 0, paused: 1, stalled: 1, waiters: 3 };
  await expect.poll(() => sumPermitSeries(pods)).toMatchObject(counts);

  const describe = async (target: string, as?: string) =>
    (await runCli(["describe", target], { KUBECONFIG: world.kubeconfigFor(as) })).stdout.replaceAll(
      `${namespace}/`,
      "",
    );
  const user = await createUser(world);
  await user.grant("reboots.example.com", "servers", ["get"]);
  const [d, e, b] = await Promise.all([describe("server/d"), describe("server/e"), describe("router/b")]);
  expect(d).toContain(
    "Waiting for the permit reboots, which is held by Server a (paused) and Router b (stalled). This resource is number 2 in the queue.\n",
  );
  expect(e).toContain("Ranks below 1 go first: Server a and 3 more. This resource is number 3 in the queue.\n");
  expect(b).toMatch(/^Holds: +the permit reboots, for which 3 more wait$/m);
  await expect
    .poll(() => describe("server/d", user.token))
    .toMatch(/^Why: +Waiting for the permit reboots: 2 may hold it at once/m);
  await Promise.all(pods.map((pod) => pod.expectContent()));

  // The shards' Leases would expire in a moment, and describe would then say that no controller runs.
  for (const shard of [0, 1]) await world.delete(Lease, `server-operator-${shard}-of-2`, home);
  const alone = startCli(["run", FIXTURE, "-n", namespace, "--metrics-bind-address=:0"], {
    KUBECONFIG: world.kubeconfigFor(token, home),
  });
  await alone.untilSays("Watching");
  await expect.poll(() => sumPermitSeries([alone])).toMatchObject(counts);
  await world.command(Router, "b", "Resume");
  await untilIn(Router, "c", "Drained");
  const [moved, finished] = await Promise.all([describe("server/d"), describe("router/b")]);
  expect(moved).toContain("held by Server a (paused) and Router c. This resource is number 1 in the queue.");
  expect(finished).toMatch(/the schedule Running\/nightly \(0 3 \* \* \*\), due in \w+, at \S+T03:00:00Z/);
  expect(alone.output.stderr).not.toContain("forbidden");
});

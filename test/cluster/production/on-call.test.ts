import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { ConfigMap, ResourceQuota, Role } from "kubactor";
import { expect, test } from "vitest";
import { createMetrics } from "../../../src/runtime/observability/metrics.ts";
import { servers } from "../../fixtures/reboots.ts";
import { ROOT, runCli, startCli } from "../../support/cli.ts";
import { createUser } from "../../support/user.ts";
import { createTallyWorld, Tally } from "../../support/tallies.ts";
import { defineWidget } from "../../support/widget.ts";
import { createWorld, untilAborted } from "../../support/world.ts";

const { Widget, controllerOf, looping } = defineWidget();

function promtool(args: string[], input?: string) {
  const { status, stdout, stderr, error } = spawnSync("promtool", args, { cwd: ROOT, input, encoding: "utf8" });
  if (error) throw error;
  return { status, output: stdout + stderr };
}

test("metrics, Events and log lines tell of objects in trouble, and the quiet path has no Event", async () => {
  const world = await createWorld();
  const metrics = await createMetrics();
  const work = Widget.task(({ resource: { spec }, signal }) => {
    if (spec.note === "fails") throw new Error("It is down.");
    return spec.note === "hangs" ? untilAborted(signal) : undefined;
  });
  const states = {
    Working: { invoke: { id: "work", src: work, onDone: "Ready" } },
    Ready: {
      tags: "ready",
      always: { guard: ({ context }: any) => context.resource.spec.note === "stalls", target: "Blocked" },
    },
    Blocked: { tags: "stalled", meta: { message: "It needs a licence." } },
  };
  const controller = controllerOf({ initial: "Working", states }, { name: "widgets", concurrency: 1 });
  // The second controller has no objects. It has a permit, without which the series of permits do not exist.
  const { runtime } = await world.start([controller, servers.controller], { metrics });
  const scrape = () => (runtime.updateGauges(), metrics.registry.metrics());
  const add = (name: string, note?: string) => world.create(Widget, `object-${name}`, { spec: { note } });
  await Promise.all([add("a"), add("b"), add("c", "stalls"), add("d", "fails")]);
  await expect
    .poll(async () =>
      (await world.events())
        .map(({ involvedObject, reason, message }) => `${involvedObject.name} ${reason}: ${message}`)
        .sort(),
    )
    .toEqual(["object-c Blocked: It needs a licence.", "object-d TaskFailed: It is down."]);
  for (const name of ["a", "b"]) await world.untilPhase(Widget, `object-${name}`, "Ready");
  await add("e", "hangs");
  world.proxy.expire("/widgets");

  const of = 'controller="widgets"';
  const expected = [
    `kubactor_objects{${of},kind="Widget",state="Ready",health="ready"} 2`,
    `kubactor_objects{${of},kind="Widget",state="Blocked",health="stalled"} 1`,
    `kubactor_objects{${of},kind="Widget",state="Working",health="failing"} 1`,
    `kubactor_objects{${of},kind="Widget",state="Working",health="working"} 1`,
    `kubactor_transitions_total{${of},state="Ready"} 2`,
    `kubactor_state_duration_seconds_count{${of},state="Working"} 3`,
    `kubactor_task_duration_seconds_count{${of},task="Working/work",outcome="done"} 3`,
    `kubactor_status_writes_total{${of}} 9`,
    `workqueue_depth{name="widgets/tasks",${of}} 1`,
    `controller_runtime_active_workers{${of}} 1`,
    'kubactor_watch_restarts_total{kind="Widget",reason="relist"} 1',
    `rest_client_requests_total{code="201",method="POST",host="${new URL(world.proxy.url).host}"} 2`,
  ];
  await expect.poll(async () => (await scrape()).split("\n")).toEqual(expect.arrayContaining(expected));
  const text = await scrape();
  expect(text).toMatch(/^kubactor_task_failures_total\{.*task="Working\/work"\} [1-9]/m);
  expect(text).not.toContain("object-");
  // Those are prom-client's own.
  expect(promtool(["check", "metrics"], text.replace(/^(# \w+ )?nodejs_.*\n/gm, ""))).toEqual({
    status: 0,
    output: "",
  });
  const named = ["deploy/alerts.yaml", "docs/metrics.md"].flatMap(
    (file) =>
      readFileSync(ROOT + file, "utf8").match(
        /\b(kubactor|workqueue|controller_runtime|rest_client|leader_election)_\w+/g,
      ) ?? [],
  );
  // This process has no webhook. webhooks/deployed.test.ts reads these two from one that has.
  expect(named.filter((name) => !text.includes(`# TYPE ${name} `))).toEqual([
    "controller_runtime_webhook_latency_seconds",
    "controller_runtime_webhook_requests_total",
  ]);

  const about = world.logs.filter(({ object }) => object?.endsWith("object-d"));
  const { runId } = (await world.get(Widget, "object-d")).status.machine.tasks["Working/work"];
  expect(new Set(about.map((line) => `${line.state} ${line.runId}`))).toEqual(new Set([`Working ${runId}`]));
  expect(world.logs.find(({ msg }) => msg === "Working → Ready")).toHaveProperty("runId");
});

test("the alert rules fire when they should", () => {
  expect(promtool(["check", "rules", "deploy/alerts.yaml"])).toMatchObject({ status: 0 });
  expect(promtool(["test", "rules", "test/fixtures/alerts.yaml"])).toEqual({
    status: 0,
    output: expect.stringContaining("SUCCESS"),
  });
});

test("readiness names each missing right and a broken watch, until that is mended", async () => {
  const world = await createTallyWorld();
  const { token, grant } = await createUser(world);
  await world.create(Tally, "a");
  const flags = [
    "-n",
    world.namespace,
    "--leader-elect",
    "--leader-elect-retry-period=200ms",
    "--health-probe-bind-address",
    ":0",
  ];
  const running = startCli(["run", "bench/soak/operator.ts", "--journal", `${world.folder}/journal`, ...flags], {
    KUBECONFIG: world.kubeconfigFor(token),
  });
  await running.untilSays("/readyz");
  const ask = async (path: string) => {
    const answer = await fetch(`http://127.0.0.1:${JSON.parse(running.output.stderr.split("\n")[0]!).port}${path}`);
    return `${answer.status} ${await answer.text()}`;
  };
  const lacks = (verb: string, resource: string) =>
    expect.poll(() => ask("/readyz")).toMatch(new RegExp(`^503 .*cannot ${verb} resource "${resource}"`, "s"));

  await lacks("list", "tallies");
  expect([await ask("/healthz"), await ask("/other")]).toEqual(["200 ok", "404 Not found.\n"]);
  await grant("soak.example.com", "tallies", ["get", "list", "watch", "patch"]);
  await grant("", "configmaps", ["get", "list", "watch"]);
  await grant("", "events", ["create", "patch"]);
  await lacks("list", "leases");
  await grant("coordination.k8s.io", "leases", ["get", "list", "watch", "create", "update"]);
  await lacks("update", "tallies/status");
  await grant("soak.example.com", "tallies/status", ["update"]);
  await lacks("patch", "configmaps");
  await grant("", "configmaps", ["create", "patch"]);
  await world.untilPhase(Tally, "a", "Ready");
  await expect.poll(() => ask("/readyz")).toBe("200 ok");

  const mend = world.proxy.intercept(
    ({ url }) => url.includes("/configmaps?"),
    (exchange) => exchange.answer(500),
  );
  world.proxy.expire("/configmaps");
  await expect.poll(() => ask("/readyz")).toMatch(/^503 Cannot watch ConfigMap .*injected 500/);
  expect(running.output.stderr).toContain("Cannot watch ConfigMap");
  mend();
  await expect.poll(() => ask("/readyz")).toBe("200 ok");
});

test("a Role that grants more than the controller holds fails readiness, which names the right", async () => {
  const world = await createWorld();
  const { token, grant } = await createUser(world);
  await grant(Widget.apiVersion.split("/")[0]!, "*", ["*"]);
  await grant("", "configmaps", ["*"]);
  await grant("rbac.authorization.k8s.io", "roles", ["get", "create"]);
  const rules = [{ apiGroups: [""], resources: ["pods"], verbs: ["get"] }];
  const controller = looping(({ kube }) => kube.create(Role, { metadata: { name: "reader" }, rules }));
  const { runtime } = await world.start(controller, { token });
  await world.create(Widget, "a");
  await expect
    .poll(() => runtime.readinessFaults())
    .toContainEqual(expect.stringMatching(/^It is attempting to grant .*"pods".*"get"/));
});

test("a tenant's quota is no missing right, and leaves the process ready", async () => {
  const world = await createWorld();
  const hard = { configmaps: "0" };
  await world.create(ResourceQuota, "none", { spec: { hard } });
  await world.patchStatus(ResourceQuota, "none", { hard, used: hard });
  let count = 0;
  const { runtime } = await world.start(
    looping(async ({ kube }) => {
      for (;;) await kube.create(ConfigMap, { metadata: { name: `c${count++}` } });
    }),
  );
  await world.create(Widget, "a");
  await world.untilCondition(Widget, "a", "Reconciling", { message: expect.stringContaining("exceeded quota") });
  expect(runtime.readinessFaults()).toEqual([]);
});

test.for([
  ["--shard=3/3", "Of 3 shards, the last is 2"],
  ["--shard=-1/3", "Give I/N"],
  ["--namespace=a,B", '"B" is not the name of a namespace'],
  ["--selector=a b", "is not a label selector"],
  ["--health-probe-bind-address=8081", "Give an address such as :8080"],
  ["--leader-election-id=A", "small letters"],
  ["--leader-elect-renew-deadline=15s", "must be shorter than --leader-elect-lease-duration"],
  ["--leader-elect-retry-period=0", "must be above 0"],
])("%s fails at once, naming the flag", async ([flag, message]) => {
  const { code, stderr } = await runCli(["run", "website", "--leader-elect", flag!]);
  expect([code, stderr.includes(flag!.split("=")[0]!), stderr]).toEqual([1, true, expect.stringContaining(message!)]);
});

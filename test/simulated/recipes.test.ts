import { once } from "node:events";
import { existsSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { ConfigMap, Deployment, defineController, Job } from "kubactor";
import { type Cluster, explore, simulate } from "kubactor/testing";
import { expect, onTestFinished, test } from "vitest";
import { setup } from "xstate";
import { runCli } from "../support/cli.ts";
import { blocksOf, projectWith } from "../support/compile.ts";

const recipes = blocksOf("docs/recipes.md");
const examples = [...recipes, ...blocksOf("docs/composition.md"), ...blocksOf("docs/permits.md")];
const recipe = (kind: string) =>
  import(`${projectWith({ "index.ts": examples.find((text) => text.includes(`kind: "${kind}"`))! })}/index.ts`);
const metadata = { name: "a" };
const HOUR = 3_600_000;
const readMessage = async (cluster: Cluster, kind: any, name = "a") =>
  (await cluster.get<any>(kind, name)).status.conditions.find(({ type }: any) => type === "Ready").message;
const ended = (type: string) => ({ status: { conditions: [{ type, status: "True" }] } });

test("each recipe passes verify", async () => {
  const folder = projectWith(Object.fromEntries(recipes.map((text, index) => [`${index}.ts`, text])));
  const verified = await runCli(["verify", ...recipes.map((_, index) => `${folder}/${index}.ts`)]);
  expect(verified, verified.stdout).toMatchObject({ code: 0 });
});

test("waiting for a child: the deadline outlasts a restart and the child's changes, and a late child leads on", async () => {
  const { default: controller, App } = await recipe("App");
  await (await simulate(controller)).play(async (cluster) => {
    const phase = async () => (await cluster.get<any>(App, "a")).status.phase;
    await cluster.create(App, { metadata, spec: { image: "app:1" } });
    await cluster.advance(599_000);
    await cluster.restart();
    await cluster.edit(Deployment, "a", { status: { observedGeneration: 1, replicas: 1, updatedReplicas: 1 } });
    expect(await phase()).toBe("Starting");
    await cluster.advance(1000);
    expect(await phase()).toBe("Overdue");
    expect(await readMessage(cluster, App)).toBe("Deployment a has 0 of 1 replicas available.");
    await cluster.edit(Deployment, "a", { status: { readyReplicas: 1, availableReplicas: 1 } });
    const running = await cluster.get<any>(App, "a");
    expect(running.status.phase).toBe("Running");
    await cluster.restart();
    expect(await cluster.get(App, "a")).toEqual(running);
    await cluster.delete(Deployment, "a");
    expect([await phase(), (await cluster.list(Deployment)).length]).toEqual(["Starting", 1]);
  });
});

test("polling: a retry repeats its key, a check that finds nothing writes nothing, and an expired report is ordered anew", async () => {
  const keys: unknown[] = [];
  let state = "pending";
  const server = createServer(({ method, headers }, response) => {
    const isFirst = method === "POST" && keys.push(headers["idempotency-key"]) === 1;
    response.writeHead(isFirst ? 503 : 200).end(JSON.stringify({ id: "r", state }));
    if (state === "expired") state = "done";
  });
  onTestFinished(() => void server.close());
  await once(server.listen(0, "127.0.0.1"), "listening");
  const service = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const { default: controller, Report } = await recipe("Report");
  await (await simulate(controller)).play(async (cluster) => {
    await cluster.create(Report, { metadata, spec: { service } });
    await cluster.until(Report, "a", "Checking");
    await cluster.advance(30_000);
    state = "done";
    const fresh = await cluster.until(Report, "a", "Fresh");
    await cluster.advance(900_000);
    expect(await cluster.get(Report, "a")).toEqual(fresh);
    expect(keys).toEqual([keys[0], keys[0]]);
    state = "expired";
    await cluster.advance(300_000);
    expect(new Set(keys).size).toBe(2);
  });
});

test("approval: nothing is published that was not approved, under every fault", async () => {
  const { default: controller, Banner } = await recipe("Banner");
  await explore(
    controller,
    async (cluster) => {
      cluster.invariant("only the approved text", ({ get }) => get(ConfigMap, "a")?.data?.text !== "Unread");
      await cluster.create(Banner, { metadata, spec: { text: "Read" } });
      await cluster.send<any, any, any, string>(Banner, "a", "Approve", { by: "Grace" });
      await cluster.edit<any>(Banner, "a", { spec: { text: "Unread" } });
      await cluster.until(Banner, "a", "Proposed");
      expect((await cluster.get(ConfigMap, "a"))?.data).toEqual({ text: "Read" });
    },
    { combined: 5, skip: ["lost-status"] },
  );
});

test("a reusable approval: each stage counts its own approvers, over a crash, and an edit or a day ends it", async () => {
  const { default: controller, Release } = await recipe("Release");
  await (await simulate(controller)).play(async (cluster) => {
    const approve = (by: string) => cluster.send<any, any, any, string>(Release, "a", "Approve", { by });
    const published = async () => (await cluster.list(ConfigMap)).map((map) => [map.metadata.name, map.data?.version]);
    await cluster.create(Release, { metadata, spec: { version: "1" } });
    for (const by of ["Grace", "Grace", "Grace"]) expect(await approve(by)).toEqual({ outcome: "accepted" });
    await cluster.crash();
    expect(await readMessage(cluster, Release)).toBe("It has 1 of 2 approvals.");
    expect(await published()).toEqual([["a-staging", "1"]]);
    await approve("Ada");
    expect(await published()).toContainEqual(["a-production", "1"]);

    await cluster.edit<any>(Release, "a", { spec: { version: "2" } });
    await approve("Grace");
    await approve("Grace");
    await cluster.edit<any>(Release, "a", { spec: { version: "3" } });
    expect(await readMessage(cluster, Release)).toBe("It has 0 of 1 approvals.");
    await cluster.advance(86_400_000);
    expect((await approve("Ada")).reason).toBe("Expired does not accept Approve.");
    expect(await published()).toContainEqual(["a-production", "1"]);
  });
});

test("one child machine per item: a failed item is tried again alone, and the items follow the spec", async () => {
  const { default: controller, Backup } = await recipe("Backup");
  await (await simulate(controller)).play(async (cluster) => {
    const jobs = async () => (await cluster.list(Job)).map((job) => job.metadata.name).sort();
    const status = async () => (await cluster.get<any>(Backup, "a")).status;
    await cluster.create(Backup, { metadata, spec: { volumes: ["x", "y", "z"] } });
    await cluster.edit(Job, "a-x", ended("Complete"));
    await cluster.edit(Job, "a-y", ended("Failed"));
    expect(await jobs()).toEqual(["a-z"]);
    await cluster.crash(() => cluster.edit<any>(Backup, "a", { spec: { volumes: ["x", "y"] } }));
    expect([await jobs(), await readMessage(cluster, Backup)]).toEqual([[], "Job a-y has failed."]);
    await cluster.advance(60_000);
    await cluster.edit(Job, "a-y", ended("Complete"));
    expect(await status()).toMatchObject({ phase: "Complete", copied: ["x", "y"] });

    for (const volumes of [["y"], ["x", "y"]]) await cluster.edit<any>(Backup, "a", { spec: { volumes } });
    expect([await jobs(), await status()]).toMatchObject([["a-x"], { phase: "Copying", copied: ["y"] }]);
  });
});

test("a request between two kinds: a place is never granted twice, and passes on, under every fault", async () => {
  const { default: controllers, License, Seat } = await recipe("License");
  await explore(
    controllers,
    async (cluster) => {
      cluster.invariant("one seat", ({ list }) => {
        return list<any>(Seat).filter(({ status }) => status?.phase === "Seated").length <= 1;
      });
      await cluster.create(License, { metadata, spec: { seats: 1 } });
      await cluster.create(Seat, { metadata, spec: { license: "a" } });
      await cluster.until(Seat, "a", "Seated");
      await cluster.create(Seat, { metadata: { name: "b" }, spec: { license: "a" } });
      await cluster.until(Seat, "b", "Refused");
      expect(await readMessage(cluster, Seat, "b")).toBe("Open does not accept Take: all seats are taken.");
      await cluster.delete(Seat, "a");
      await cluster.until(Seat, "b", "Seated");
      expect((await cluster.get<any>(License, "a")).status.holders).toEqual(["b"]);
    },
    { combined: 5, skip: ["lost-status"] },
  );
});

test("a request between two kinds: clean-up waits for a paused receiver, and not for a deleted one", async () => {
  const { default: controllers, License, Seat } = await recipe("License");
  await (await simulate(controllers)).play(async (cluster) => {
    const pause = (value: string | null) =>
      cluster.edit<any>(License, "a", { metadata: { annotations: { "kubactor.dev/paused": value } } });
    await cluster.create(License, { metadata, spec: { seats: 2 } });
    for (const name of ["a", "b"]) await cluster.create(Seat, { metadata: { name }, spec: { license: "a" } });
    await pause("true");
    await cluster.delete(Seat, "a");
    await cluster.advance(120_000);
    expect((await cluster.get<any>(Seat, "a")).status.phase).toBe("Returning");
    await pause(null);
    await cluster.untilGone(Seat, "a");
    expect((await cluster.get<any>(License, "a")).status.holders).toEqual(["b"]);
    await cluster.delete(License, "a");
    await cluster.delete(Seat, "b");
    expect(await cluster.list(Seat)).toEqual([]);
  });
});

test("a deadline: an extension outlasts a restart, and a fault that moves it a little is no failure", async () => {
  const { default: controller, Loan } = await recipe("Loan");
  await explore(
    controller,
    async (cluster) => {
      await cluster.create(Loan, { metadata, spec: { seconds: 60 } });
      await cluster.until(Loan, "a", "Lent");
      await cluster.send<any, any, any, string>(Loan, "a", "Extend", { seconds: 30 });
      await cluster.restart();
      await cluster.advance(89_000);
      expect((await cluster.get<any>(Loan, "a")).status).toMatchObject({
        phase: "Lent",
        endsAt: expect.stringContaining("T00:01:30"),
      });
      await cluster.advance(2000);
      expect((await cluster.get<any>(Loan, "a")).status.phase).toBe("Ended");
    },
    { combined: 5, skip: ["lost-status"] },
  );
});

test("clean-up: the folder goes with a resource that was deleted while the controller was down", async () => {
  const { default: controller, Scratch } = await recipe("Scratch");
  await (await simulate(controller)).play(async (cluster) => {
    await cluster.create(Scratch, { metadata, spec: {} });
    const folder = `${tmpdir()}/scratch-${(await cluster.until(Scratch, "a", "Made")).metadata.uid}`;
    expect(existsSync(folder)).toBe(true);
    await cluster.crash(() => cluster.delete(Scratch, "a"));
    expect([existsSync(folder), await cluster.list(Scratch)]).toEqual([false, []]);
  });
});

test("migration: the state, the count and the deadline carry over", async () => {
  const { default: second, Lamp } = await recipe("Lamp");
  const machine = setup({ delays: { hold: 3_600_000 } }).createMachine({
    context: { count: 4 },
    initial: "Waiting",
    states: { Waiting: { after: { hold: "Lit" } }, Lit: {} },
  });
  let current = defineController({ resource: Lamp, machine });
  await (await simulate(() => current)).play(async (cluster) => {
    await cluster.create(Lamp, { metadata, spec: {} });
    await cluster.advance(3_599_000);
    current = second;
    await cluster.restart();
    await cluster.advance(1000);
    expect((await cluster.get<any>(Lamp, "a")).status).toMatchObject({ phase: "Lit", cycles: 5 });
  });
});

test("the example of a child machine: it shows its message, and ends by its timer or by a command", async () => {
  const { default: controller, Rollout } = await recipe("Rollout");
  await (await simulate(controller)).play(async (cluster) => {
    const phases = async () => (await cluster.list<any>(Rollout)).map(({ status }) => status.phase);
    for (const name of ["a", "b"]) await cluster.create(Rollout, { metadata: { name }, spec: {} });
    expect(await readMessage(cluster, Rollout)).toBe("Soaking canary.");
    await cluster.send<any, any, any, string>(Rollout, "a", "Promote", undefined);
    expect(await phases()).toEqual(["Promoted", "Canary"]);
    await cluster.advance(3_600_000);
    expect(await phases()).toEqual(["Promoted", "Promoted"]);
  });
});

test("the example of a child resource: a failure is shown, and an edit runs a new Job", async () => {
  const { default: controller, Migration } = await recipe("Migration");
  await (await simulate(controller)).play(async (cluster) => {
    await cluster.create(Migration, { metadata, spec: { image: "app:1" } });
    await cluster.edit(Job, "a", ended("Failed"));
    await cluster.until(Migration, "a", "Failed");
    expect(await readMessage(cluster, Migration)).toBe("Job a has failed.");
    await cluster.edit<any>(Migration, "a", { spec: { image: "app:2" } });
    expect(await readMessage(cluster, Migration)).toBe("Job a has not finished.");
    await cluster.edit(Job, "a", ended("Complete"));
    expect((await cluster.get<any>(Migration, "a")).status.phase).toBe("Migrated");
  });
});

test("the example of a message: a vote is counted once, under every fault", async () => {
  const { default: controllers, Poll, Vote } = await recipe("Poll");
  await explore(
    controllers,
    async (cluster) => {
      await cluster.create(Poll, { metadata, spec: {} });
      await cluster.create(Vote, { metadata, spec: { poll: "a" } });
      await cluster.until(Vote, "a", "Counted");
      expect((await cluster.get<any>(Poll, "a")).status.total).toBe(1);
    },
    { combined: 5, skip: ["lost-status"] },
  );
});

test("a staged roll-out: at night, canaries first, two at a time, and a failure halts it until it is corrected", async () => {
  const { default: controller, Site } = await recipe("Site");
  await (await simulate(controller)).play(async (cluster) => {
    const names = ["a", "b", "c", "d"];
    const phases = async () => (await cluster.list<any>(Site)).map(({ status }) => status.phase).join(" ");
    const images = async () =>
      (await cluster.list(Deployment)).map(({ spec }) => spec?.template.spec?.containers[0]?.image).join(" ");
    const report = async (name: string, status: object) => {
      const observedGeneration = (await cluster.get(Deployment, name))?.metadata.generation;
      await cluster.edit<any>(Deployment, name, { status: { observedGeneration, conditions: null, ...status } });
    };
    const comeUp = (name: string) => report(name, { replicas: 1, updatedReplicas: 1, availableReplicas: 1 });
    await cluster.advance(12 * HOUR);
    for (const name of names) {
      await cluster.create(Site, { metadata: { name }, spec: { image: "v1", canary: name === "d" } });
      await comeUp(name);
    }
    for (const image of ["typo", "v2"]) {
      for (const name of names) await cluster.edit<any>(Site, name, { spec: { image } });
    }
    await cluster.advance(13 * HOUR - 1000);
    expect([await phases(), await images()]).toEqual(["Queued Queued Queued Queued", "v1 v1 v1 v1"]);
    await cluster.advance(1000);
    expect(await images()).toBe("v1 v1 v1 v2");

    await report("d", { conditions: [{ type: "Progressing", status: "False", reason: "ProgressDeadlineExceeded" }] });
    await cluster.crash();
    await cluster.advance(30 * 24 * HOUR);
    expect(await phases()).toBe("Queued Queued Queued Halted");
    expect(await readMessage(cluster, Site)).toContain("Site default/d is stalled");

    for (const image of ["typo", "v3"]) {
      for (const name of names) await cluster.edit<any>(Site, name, { spec: { image } });
    }
    await comeUp("d");
    expect([await phases(), await images()]).toEqual(["Upgrading Upgrading Queued Running", "v3 v3 v1 v3"]);
    for (const name of ["a", "b", "c"]) await comeUp(name);
    expect([await phases(), await images()]).toEqual(["Running Running Running Running", "v3 v3 v3 v3"]);
  });
});

test("a nightly job: it runs after a failure too, once for all missed nights, and follows an edit", async () => {
  const { default: controller, Dump } = await recipe("Dump");
  await (await simulate(controller)).play(async (cluster) => {
    const runNext = async (outcome: string) => {
      await cluster.until(Dump, "a", "Dumping", { within: 25 * HOUR });
      await cluster.edit(Job, "a", ended(outcome));
      return new Date(cluster.now()).toISOString().slice(0, 16);
    };
    await cluster.create(Dump, { metadata, spec: {} });
    expect([await runNext("Failed"), await readMessage(cluster, Dump)]).toEqual([
      "2030-01-01T03:00",
      "Job a has failed.",
    ]);
    expect(await runNext("Complete")).toBe("2030-01-02T03:00");
    await cluster.crash(() => cluster.advance(73 * HOUR));
    expect([await runNext("Complete"), await runNext("Complete")]).toEqual(["2030-01-05T04:00", "2030-01-06T03:00"]);
    await cluster.edit<any>(Dump, "a", { spec: { timeZone: "Asia/Tokyo" } });
    expect(await runNext("Complete")).toBe("2030-01-06T18:00");
    expect([(await cluster.get<any>(Dump, "a")).status, await cluster.list(Job)]).toMatchObject([
      { phase: "Waiting", observedGeneration: 2, lastSuccess: "2030-01-06T18:00:00.000Z" },
      [],
    ]);
  });
});

test("the example of a permit: those who wait say what the page shows, and each gets its turn", async () => {
  const { default: controller, Host } = await recipe("Host");
  const [beforeWindow, inQueue] = blocksOf("docs/permits.md", "text")[0]!.split("\n");
  await (await simulate(controller)).play(async (cluster) => {
    const reboot = cluster.hold(Host, "reboot");
    for (const name of ["a", "b", "c"]) {
      await cluster.create(Host, {
        metadata: { name },
        spec: { kernel: "1", window: { cron: "0 3 * * *", duration: "1h" } },
      });
      await cluster.edit<any>(Host, name, { spec: { kernel: "2" } });
    }
    expect(await readMessage(cluster, Host, "c")).toBe(beforeWindow);
    await cluster.advance(3 * HOUR);
    expect(await readMessage(cluster, Host, "c")).toBe(inQueue);
    await reboot.release();
    expect((await cluster.list<any>(Host)).map(({ status }) => status.phase)).toEqual([
      "Running",
      "Running",
      "Running",
    ]);
  });
});

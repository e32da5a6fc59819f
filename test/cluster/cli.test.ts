import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { join } from "node:path";
import { Namespace } from "kubactor";
import { describe, expect, test } from "vitest";
import { runCli, startCli } from "../support/cli.ts";
import { createJournalWorld, Entry, GROUP, JOURNAL } from "../support/journal.ts";
import { createWorld } from "../support/world.ts";

const entry = (name: string) => `entry.${GROUP}/${name}`;

/** The command failed with one line, and so with no stack trace. */
function expectMessage(result: { code: number | null; stderr: string }, message: RegExp) {
  expect(result.stderr.trimEnd().split("\n")).toEqual([expect.stringMatching(message)]);
  expect(result.code).toBe(1);
}

async function withDoneEntry() {
  const world = await createJournalWorld("work", "finish");
  const controller = world.spawn();
  await world.create(Entry, "a");
  await world.untilPhase(Entry, "a", "Done");
  return { world, controller };
}

describe("send", () => {
  test("reports the outcome, pins the generation, and fails if the command is refused", async () => {
    const { world } = await withDoneEntry();
    expect(await world.cli("send", entry("a"), "Note", "--data", '{"text":"hello"}')).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/^Entry .*\/a accepted Note, and is in Done\.\n$/),
    });
    expect((await world.get(Entry, "a")).status.note).toBe("hello");
    expect(world.proxy.requests.some(({ body }) => body.includes('"ifGeneration":1'))).toBe(true);

    expectMessage(await world.cli("send", entry("a"), "Never"), /refused Never: Done does not accept Never/);
    expectMessage(
      await world.cli("send", entry("a"), "resource.deleting"),
      /no such command. The commands are: Note, Never/,
    );
    expectMessage(await world.cli("send", entry("a"), "Note", "--data", '{"text":1}'), /data\.text/);
    expectMessage(await world.cli("send", entry("a"), "Note", "--data", "{text"), /--data must be JSON/);
  });

  test("sends an integer beyond 2^53 unchanged, and describe reads an object that holds one", async () => {
    const { world, controller } = await withDoneEntry();
    await controller.kill("SIGKILL");
    const sending = world.cli("send", entry("a"), "Note", "--data", '{"id":9007199254740993}');
    const readData = () => world.kubectl("get", entry("a"), "-o", "jsonpath={.status.command.data}");
    await expect.poll(readData).toBe('{"id":9007199254740993}');
    expect(await world.cli("describe", entry("a"))).toMatchObject({ code: 0, stdout: expect.stringContaining("Note") });
    world.spawn();
    expectMessage(await sending, /refused Note: data\.text/);
  });

  test("withdraws a command that no controller decides, and never replaces a waiting one", async () => {
    const { world, controller } = await withDoneEntry();
    await controller.kill("SIGKILL");
    expectMessage(
      await world.cli("send", entry("a"), "Never", "--timeout", "200ms"),
      /withdrawn. Check that its controller is running/,
    );
    expect((await world.get(Entry, "a")).status.command).toBeUndefined();

    await world.patchStatus(Entry, "a", { command: { id: "theirs", type: "Note" } });
    expectMessage(await world.cli("send", entry("a"), "Never"), /has yet to decide the command Note/);
    await world.create(Entry, "unseen");
    expectMessage(await world.cli("send", entry("unseen"), "Never"), /cannot take a command yet/);
  });
});

describe("describe", () => {
  test("shows the state, what it waits for, the accepted commands and the timeline", async () => {
    const world = await createJournalWorld();
    world.spawn();
    await world.create(Entry, "a");
    await world.create(Entry, "slow", { spec: { wait: 3 * 3_600_000 } });
    await world.untilPhase(Entry, "a", "Working");
    expect((await world.cli("describe", entry("a"))).stdout).toMatch(
      /Why: +Waiting for the task Working\/work \(run \w+\)\.\nCommands: +none/,
    );

    world.allow("work");
    world.allow("finish");
    await world.untilPhase(Entry, "a", "Done");
    expect((await world.cli("describe", `en.${GROUP}/slow`)).stdout).toContain("the timer Waiting/wait, due in 3h");
    const { stdout } = await world.cli("describe", entry("a"));
    expect(stdout).toMatch(
      /State: +Done, for \d+s\nWhy: +The resource is ready\. Waiting for the command Note\.\nCommands: +Note \{text\}\n/,
    );
    expect(stdout).toMatch(
      /Timeline: .*Working {2}\(start\)\n.*Working → Waiting {2}\(work\.done\)\n.*\(after\.wait\)\n/,
    );
  });

  test("text from an object cannot drive the terminal", async () => {
    const world = await createJournalWorld();
    await world.create(Entry, "a");
    await world.patchStatus(Entry, "a", {
      machine: { state: 7 },
      conditions: [{ type: "Stalled", status: "True", message: "\u001b[2Jgotcha\nState: Fine" }],
    });
    const { stdout, code } = await world.cli("describe", entry("a"));
    expect([code, stdout.includes("\u001b"), stdout.match(/^State:/gm)?.length]).toEqual([0, false, 1]);
    expect(stdout).toContain("a controller that can read its checkpoint");
  });

  test("a wrong target gets one message", async () => {
    const world = await createJournalWorld();
    expectMessage(await world.cli("describe", "entry"), /as kind\/name/);
    expectMessage(await world.cli("describe", "nonsense/a"), /has no kind "nonsense"/);
    expectMessage(await world.cli("describe", entry("absent"), "-n", "default"), /There is no Entry default\/absent/);
  });
});

test("reset drops a checkpoint that cannot be read, and the machine starts afresh", async () => {
  const { world } = await withDoneEntry();
  await world.patchStatus(Entry, "a", { machine: { version: 9 } });
  await world.untilCondition(Entry, "a", "Stalled");
  expect((await world.cli("reset", entry("a"))).stdout).toContain("Dropped the checkpoint");
  await world.untilCondition(Entry, "a", "Ready");
  expect(world.journal().map(({ task }) => task)).toEqual(["work", "finish", "work", "finish"]);
});

test("reset takes a selector or --all, and a dry run changes nothing", async () => {
  const world = await createJournalWorld("work", "finish");
  for (const name of ["a", "b"]) {
    await world.create(Entry, name);
    await world.patchStatus(Entry, name, { machine: { version: 9 } });
  }
  await world.kubectl("label", entry("b"), "tier=gold");
  const reset = async (...flags: string[]) => (await world.cli("reset", `entry.${GROUP}`, ...flags)).stdout;
  expect(await reset("--all", "--dry-run")).toContain("Would drop the checkpoints of 2 of 2 objects");
  expect(await reset("-l", "tier=gold")).toMatch(/^Dropped the checkpoint of Entry \S+\/b\.\n.* 1 of 1 objects/);
  expect(await reset("--all")).toMatch(/^Dropped the checkpoint of Entry \S+\/a\.\n.* 1 of 2 objects/);
  expect((await world.get(Entry, "a")).status.machine).toBeUndefined();
  expectMessage(await world.cli("reset", `entry.${GROUP}`, "-l", ""), /selector/);
});

test("release frees a namespace that hangs on the finalizers of an uninstalled controller, and touches no other finalizer", async () => {
  const { world, controller } = await withDoneEntry();
  await world.create(Entry, "b");
  await world.create(Entry, "shared", { metadata: { finalizers: ["example.com/theirs"] } });
  for (const name of ["b", "shared"]) await world.untilPhase(Entry, name, "Done");
  await controller.kill("SIGKILL");
  await world.delete(Namespace, world.namespace);
  // What the namespace controller does, where there is one.
  for (const name of ["a", "b", "shared"]) await world.delete(Entry, name);

  expect((await world.cli("release", entry("a"))).stdout).toContain("Its clean-up will not run");
  expect(await world.get(Entry, "a")).toBeUndefined();
  expect((await world.cli("release", `entries.${GROUP}`, "--all")).stdout.trim().split("\n")).toHaveLength(2);
  expect((await world.cli("release", entry("shared"))).stdout).toContain("--finalizer: example.com/theirs");
  await world.cli("release", entry("shared"), "--finalizer", "example.com/theirs");
  expect(await world.admin.list({ kind: Entry, namespace: world.namespace })).toEqual([]);
});

describe("run", () => {
  test("an operator's options are flags, logs are JSON, and metrics are served on loopback when asked for", async () => {
    const world = await createJournalWorld();
    const process = world.spawn("--loud", "--tag", "a", "--tag=b", "--poll-every", "7", "--metrics-bind-address", ":0");
    await process.untilSays("Watching Entry");
    const lines = process.output.stderr
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
    expect(lines).toMatchObject([
      { address: "127.0.0.1" },
      { level: "info", tag: ["a", "b"], pollEvery: 7 },
      { controller: `entry.${GROUP}` },
    ]);
    expect(await (await fetch(`http://127.0.0.1:${lines[0].port}/metrics`)).text()).toContain(
      "kubactor_transitions_total",
    );

    expectMessage(
      await world.spawn("--metrics-bind-address", `:${lines[0].port}`).ended,
      /Cannot listen on --metrics-bind-address/,
    );
    expectMessage(await world.spawn("--poll-every", "0").ended, /--poll-every: Too small/);
    expectMessage(await world.cli("run", JOURNAL), /--group is required. Add --help/);
    expect((await world.cli("run", JOURNAL, "--help")).stdout).toMatch(/--group <value> +The API group of the kind/);
  });

  test("with no cluster, one that does not answer, or a wrong login, it fails with one message", async () => {
    const world = await createWorld();
    expectMessage(await runCli(["run", "website"]), /kubactor dev/);
    expectMessage(
      await runCli(["run", "website", "--kubeconfig", world.kubeconfigFor("wrong")]),
      /does not accept the credentials/,
    );

    const mute = createServer((socket) => socket.destroy());
    await once(mute.listen(0, "127.0.0.1"), "listening");
    const file = join(world.folder, "mute");
    const server = `http://127.0.0.1:${(mute.address() as AddressInfo).port}`;
    writeFileSync(
      file,
      JSON.stringify({
        clusters: [{ name: "c", cluster: { server } }],
        users: [{ name: "u", user: {} }],
        contexts: [{ name: "x", context: { cluster: "c", user: "u" } }],
      }),
    );
    expectMessage(
      await runCli(["run", "website", "--kubeconfig", file, "--context", "x"]),
      /No answer from the API server at .* Check that the cluster is running/,
    );
    mute.close();
  });

  test("a missing CRD gets one message with the command that installs it, and SIGTERM still ends the process", async () => {
    const world = await createWorld();
    const process = startCli(["run", JOURNAL, "--group", "absent.example.com"], { KUBECONFIG: world.kubeconfigFor() });
    await expect.poll(() => world.proxy.requests.length).toBeGreaterThan(3);
    const { code, stderr } = await process.kill("SIGTERM");
    expect(
      stderr
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line).msg),
    ).toEqual([expect.stringContaining(`kubactor crds ${JOURNAL} | kubectl apply -f -`), "Shutting down."]);
    expect(code).toBe(0);
  });
});

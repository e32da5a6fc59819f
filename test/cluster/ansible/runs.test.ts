import { spawnSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Secret } from "kubactor";
import { expect, test } from "vitest";
import { createProject, FIXTURES, RESTING } from "./project.ts";

const linesOf = (file: string) => (existsSync(file) ? readFileSync(file, "utf8").trim().split("\n") : []);
/** A zombie counts as dead. */
const isAlive = (pid: string) => /^[^Z]/.test(spawnSync("ps", ["-o", "stat=", "-p", pid]).stdout.toString().trim());

test("a run dies with a killed operator before the next begins, and leaves no files", async () => {
  const { world, Chore, start, leftovers } = await createProject();
  const [pids, overlaps] = [join(world.folder, "pids"), join(world.folder, "overlaps")];
  // The first run ignores SIGTERM. The second notes whether that one still lives.
  const script = `if [ -e ${pids} ]; then ps -o stat= -p "$(cat ${pids})" | grep -v Z > ${overlaps}; exit 0; fi
    trap '' TERM; echo $$ > ${pids}; sleep 300`;
  const first = start();
  await world.create(Chore, "one", { spec: { script } });
  await expect.poll(() => linesOf(pids).join()).toMatch(/\d/);
  expect(leftovers()).toContain("extravars");

  await first.kill("SIGKILL");
  start();
  await world.until(Chore, "one", RESTING);
  expect(readFileSync(overlaps, "utf8")).toBe("");
  expect(leftovers()).toEqual([]);
});

test("requeue_after stops the run, and status is written", async () => {
  const { world, Chore, start, leftovers } = await createProject();
  start();
  const late = join(world.folder, "late");
  await world.create(Chore, "one", { spec: { comeBack: "1h30m", script: `sleep 20; touch ${late}` } });
  const { status } = await world.until(Chore, "one", RESTING);
  expect(status).toMatchObject({ phase: "Running", skipped: 1 });
  expect(status.machine.timers["Running.Waiting/period"].delay).toBe(5_400_000);
  expect(spawnSync("ps", ["-eo", "args"]).stdout.toString()).not.toContain(join(world.folder, "tmp"));
  expect([existsSync(late), leftovers()]).toEqual([false, []]);
});

test("a run that takes too long is stopped with all that it has started", async () => {
  const { world, Chore, start, leftovers } = await createProject();
  // Ansible may need longer than any short timeout to get to its first task, so a script stands in for it.
  const pids = join(world.folder, "pids");
  writeFileSync(
    join(world.folder, "ansible-playbook"),
    `#!/bin/sh\ntrap '' TERM\nsleep 300 &\necho $! >> ${pids}\nwait\n`,
    { mode: 0o755 },
  );
  const operator = start(["--run-timeout", "2s"], { PATH: `${world.folder}:${process.env.PATH}` });
  await world.create(Chore, "one");
  await expect.poll(() => linesOf(pids).join()).toMatch(/\d/);
  await world.untilCondition(Chore, "one", "Failure", { message: expect.stringContaining("stopped after 2 s") });
  await expect.poll(() => isAlive(linesOf(pids)[0]!)).toBe(false);

  await world.delete(Chore, "one");
  expect((await operator.kill("SIGTERM")).code).toBe(0);
  expect([linesOf(pids).filter(isAlive), leftovers()]).toEqual([[], []]);
});

test("a library's handlers, Ansible's arguments, artifacts and metrics work on a built-in kind", async () => {
  const { world, start } = await createProject();
  const [watches, events, artifacts] = ["watches.yaml", "events", "artifacts"].map((name) =>
    join(world.folder, name),
  ) as [string, string, string];
  writeFileSync(watches, `- { version: v1, kind: Secret, playbook: ${FIXTURES}/playbooks/secret.yml }`);
  const flags = ["--watches-file", watches, "--artifacts-dir", artifacts, "--ansible-args='--skip-tags skipped'"];
  const more = ["--ansible-log-events", "Everything", "--metrics-bind-address", ":0", "--playbook-metrics-port", "0"];
  const operator = start([...flags, ...more], { EVENTS: events }, `${FIXTURES}/with-handlers.ts`);
  await world.create(Secret, "one", { stringData: { key: "open sesame" } });
  await expect
    .poll(() => world.events())
    .toMatchObject([{ reason: "Failed", message: "The key [hidden] is refused." }]);

  const { port } = operator.logs().find(({ msg }) => msg === "Serving /metrics.");
  const metrics = await (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
  expect(metrics).toContain('ansible_operator_reconcile_result{GVK="/v1, Kind=Secret",result="failed"} ');
  expect(metrics).toContain("ansible_operator_build_info{");
  // The handler alone has slept that long.
  expect(Number(/^ansible_operator_reconciles_sum\S+ \S+ (.*)/m.exec(metrics)?.[1])).toBeGreaterThan(0.4);

  expect(
    linesOf(events)
      .filter((line) => /task_start|on_ok|on_failed|stats/.test(line))
      .slice(0, 5)
      .map((line) => line.trim()),
  ).toEqual([
    "one playbook_on_task_start First",
    "one runner_on_ok First",
    "one playbook_on_task_start Third",
    "one runner_on_failed Third",
    "one playbook_on_stats",
  ]);
  expect(operator.logs().find(({ jobEvent }) => jobEvent === "runner_on_ok").data.res.msg).toBe("[hidden]");
  expect(operator.output.stderr).toContain("a handler's own fault");
  expect(operator.output.stderr).not.toContain("sesame");
  expect(readdirSync(join(artifacts, "v1/Secret", world.namespace, "one"), { recursive: true })).toContainEqual(
    expect.stringMatching(/Z\/stdout$/),
  );
});

test("without ansible-runner the operator does not start", async () => {
  const { world, start } = await createProject();
  const { code, stderr } = await start([], { PATH: world.folder }).ended;
  expect([code, stderr]).toEqual([1, expect.stringContaining("There is no ansible-runner on PATH.")]);
});

import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { findOperatorDefinition } from "../../../src/runtime/operator.ts";
import operator, { stuntIn } from "../../fixtures/unruly.ts";
import { ROOT, startCli } from "../../support/cli.ts";
import { conditionOf, createWorld, unique } from "../../support/world.ts";

const group = `${unique("stunts")}.example.com`;
const Stunt = stuntIn(group);

async function setUp() {
  const world = await createWorld();
  await world.install(...(findOperatorDefinition(operator) as any).controllers({ options: { group } }));
  const args = ["run", "test/fixtures/unruly.ts", "--group", group, "-n", world.namespace];
  const env = { KUBECONFIG: world.cluster.kubeconfig };
  return { world, args, env };
}

test("an exception or a rejection that nothing catches is the failure of its object alone", async () => {
  const { world, args, env } = await setUp();
  for (const act of ["throw later", "reject later", "throw meanwhile"]) {
    await world.create(Stunt, act.replace(" ", "-"), { spec: { act } });
  }
  const running = startCli(args, env);
  const message = "The task act left code running, which threw: Nobody catches this.";
  for (const name of ["throw-later", "reject-later"]) {
    await world.untilCondition(Stunt, name, "Stalled", { reason: "UncaughtError", message });
    expect(conditionOf(await world.get(Stunt, name), "Ready").status).toBe("False");
  }
  await world.untilCondition(Stunt, "throw-meanwhile", "Reconciling", {
    reason: "TaskFailed",
    message: "Nobody catches this.",
  });
  await expect
    .poll(() => running.output.stderr)
    .toMatch(/"object":"[^"]*\/throw-later".*unruly\.ts:\d+.*left code running/);

  await world.create(Stunt, "calm");
  await world.untilCondition(Stunt, "calm", "Ready");
  await world.patch(Stunt, "throw-later", { spec: { act: "nothing" } });
  await world.untilCondition(Stunt, "throw-later", "Ready");
  expect((await running.kill("SIGTERM")).code).toBe(0);
});

test("objects that are too large or too deep are stalled, and a small heap serves the others", async () => {
  const { world, args, env } = await setUp();
  const items = Array.from({ length: 400_000 }, () => ({}));
  // The server would fill in each default, and so refuse the object, if the entries were those of `items`.
  const names = Array.from({ length: 6 }, (_, index) => `wide-${index}`);
  for (const name of names) await world.create(Stunt, name, { spec: { anything: items } });
  const deep = `{"apiVersion":"${Stunt.apiVersion}","kind":"Stunt","metadata":{"name":"deep"},"spec":{"anything":${"[".repeat(9000)}${"]".repeat(9000)}}}`;
  const path = `/apis/${Stunt.apiVersion}/namespaces/${world.namespace}/stunts`;
  writeFileSync(join(world.folder, "deep.json"), deep);
  await world.kubectl("create", "--raw", path, "-f", join(world.folder, "deep.json"));
  await world.create(Stunt, "calm");

  startCli(args, env, ["--max-old-space-size=96"]);
  await world.untilCondition(Stunt, "calm", "Ready");
  const untilTooLarge = (name: string, message: RegExp) =>
    world.untilCondition(Stunt, name, "Stalled", { reason: "TooLarge", message: expect.stringMatching(message) });
  await untilTooLarge("deep", /^spec is nested 9,001 levels deep, and the limit is 256/);
  for (const name of names) {
    await untilTooLarge(name, /^spec holds 400,003 values, and the limit for a whole object is 100,000/);
  }
  // Nothing of what was left unread is lost.
  const length = await world.kubectl("get", "--raw", `${path}/wide-0`, "-v=0").then(
    (text) => text.length,
    (error) => error.stdout.length,
  );
  expect(length).toBeGreaterThan(1_000_000);

  await world.patch(Stunt, "wide-0", { spec: { anything: null } });
  await world.untilCondition(Stunt, "wide-0", "Ready");
}, 180_000);

test("a log that nobody reads holds up neither the controller nor its shutdown, and the gap is told of later", async () => {
  const { world, args, env } = await setUp();
  const start = () => {
    const child = spawn(process.execPath, [`${ROOT}dist/src/cli/main.js`, ...args], { cwd: ROOT, env });
    onTestFinished(() => void child.kill("SIGKILL"));
    return child;
  };
  const child = start();
  await world.create(Stunt, "noisy", { spec: { act: "log" } });
  await world.untilCondition(Stunt, "noisy", "Ready");
  let tail = "";
  child.stderr.setEncoding("utf8").on("data", (chunk) => (tail = (tail + chunk).slice(-2000)));
  await expect.poll(() => tail).toMatch(/\d+ log lines were dropped/);

  child.stderr.pause();
  await world.patch(Stunt, "noisy", { spec: { items: [] } });
  await world.until(Stunt, "noisy", { status: { observedGeneration: 2 } });
  child.kill("SIGTERM");
  expect(await once(child, "exit")).toEqual([0, null]);
});

test("SIGTERM has a handler while the controllers still load, without which the first process of a container ignores it", async () => {
  const { world } = await setUp();
  const module = join(world.folder, "slow.mjs");
  writeFileSync(module, 'console.error("loading"); await new Promise((resolve) => setTimeout(resolve, 600_000));');
  const running = startCli(["run", module]);
  await running.untilSays("loading");
  expect((await running.kill("SIGTERM")).code).toBe(143);
});

import { Secret } from "kubactor";
import { expect, test } from "vitest";
import { PASSWORD } from "../fixtures/rig.ts";
import {
  accessibilityFaults,
  activeOf,
  button,
  createRigWorld,
  inspect,
  openPage,
  tab,
  textOf,
  textsOf,
  whyOf,
} from "../support/browser.ts";
import { runCli } from "../support/cli.ts";

test("transitions show as they happen, and the timeline can be stepped through", async () => {
  const world = await createRigWorld();
  await world.run();
  await world.rig("one");
  const page = await openPage((await inspect(world)).url + world.objectHash("one"));
  const events = page.locator(".step-event");
  const taken = page.locator(".label.taken text");

  await activeOf(page).toEqual(["Idle"]);
  // One entry of history stands for both.
  await textsOf(taken).toEqual(["done", "always [hasManual]"]);
  for (const size of [1, 2, 3, 4]) {
    await world.patch(world.Rig, "one", { spec: { note: `Size ${size}` } });
    await textsOf(events).toHaveLength(2 + 2 * size);
  }
  await world.command(world.Rig, "one", "Start");
  await activeOf(page).toEqual(["Running.Motor.Turning", "Running.Upkeep.Resting"]);
  await textsOf(taken).toEqual(["Start"]);
  expect((await world.get(world.Rig, "one")).status.machine.history).toHaveLength(8);
  await textsOf(events).toHaveLength(11);

  await button(page, "Earlier step").click();
  await activeOf(page).toEqual(["Idle"]);
  await page.keyboard.press("[");
  await activeOf(page).toEqual(["Building"]);
  await textsOf(taken).toEqual(["resource.changed"]);
  await page.reload();
  await activeOf(page).toEqual(["Building"]);
  await page.keyboard.press("]");
  await activeOf(page).toEqual(["Idle"]);
  await button(page, "Now").click();
  await activeOf(page).toHaveLength(2);

  await world.delete(world.Rig, "one");
  await page.getByText(`Rig ${world.namespace}/one has been deleted`).waitFor();
  await world.rig("one");
  await textsOf(events).toEqual(["start", "build.done"]);
});

test("it shows context, spec, conditions, Events and dependents, and a Secret's data never leaves the cluster", async () => {
  const world = await createRigWorld();
  const controller = await world.run();
  await world.rig("one", { note: "first line\nsecond line" });
  await world.rig("another");
  await world.command(world.Rig, "one", "Stop");
  await expect.poll(world.events).toHaveLength(1);
  await controller.stop();
  const annotations = { "kubectl.kubernetes.io/last-applied-configuration": PASSWORD };
  await world.patch(Secret, "one", { metadata: { annotations } });
  const accepts: unknown[] = [];
  world.proxy.intercept(
    ({ url }) => url.includes("/secrets"),
    (exchange) => (accepts.push(exchange.accept), exchange.pass()),
  );
  const page = await openPage((await inspect(world)).url + world.objectHash("one"));
  const panel = page.locator(".panel .scroll");

  await textOf(page.getByRole("region", { name: "Conditions" })).toMatch(/Ready\s*False\s*Idle/);
  await textOf(page.getByRole("region", { name: "Last command" })).toContain("Idle does not accept Stop");
  await tab(page, "Spec");
  await textOf(panel.locator("pre")).toBe("first line\nsecond line");
  await tab(page, "Context");
  await textOf(panel).toBe("serial: 42");
  await tab(page, "Events");
  await textOf(panel).toMatch(/CommandRefused\s*Warning/);
  await tab(page, "Dependents");
  await page.reload();
  await textsOf(panel.locator(".card b")).toEqual([`${world.namespace}/one`, `${world.namespace}/one`]);
  await panel.getByText("Content").click();
  await textOf(panel).toMatch(/manual: Page one.*Its data is never read/);
  expect(await accessibilityFaults(page)).toEqual([]);

  const sent: string = await page.evaluate(`new Promise((resolve) =>
    new EventSource("api/stream?kind=${world.id}&namespace=${world.namespace}&object=one").addEventListener("view", ({ data }) =>
      JSON.parse(data).dependents[1].total && resolve(data)))`);
  expect([sent.includes(PASSWORD), sent.includes(btoa(PASSWORD))]).toEqual([false, false]);
  expect(accepts.length).toBeGreaterThan(0);
  expect(accepts.filter((accept) => !String(accept).includes("as=PartialObjectMetadata"))).toEqual([]);
});

test("an integer beyond 2^53 is shown with its exact digits", async () => {
  const world = await createRigWorld();
  const controller = await world.run();
  await world.rig("one");
  await controller.stop();
  await world.patchStatus(world.Rig, "one", { machine: { context: { serial: 9_007_199_254_740_993n } } });
  const page = await openPage((await inspect(world)).url + world.objectHash("one"));
  await tab(page, "Context");
  await textOf(page.locator(".panel .scroll")).toBe("serial: 9007199254740993");
});

test("timers count down, and one that repeats shows a period only if its delay is fixed, though its rounds are not stored", async () => {
  const world = await createRigWorld();
  await world.run();
  await world.rig("one", { period: 1500 });
  await world.command(world.Rig, "one", "Start");
  const page = await openPage((await inspect(world)).url + world.objectHash("one"));
  const timers = page.getByRole("region", { name: "Timers" });

  await textOf(timers).toMatch(
    /Resting\/period\s*in \ds\s*It repeats after a delay that is computed each time, and was 1s 500ms when last stored\. Rounds/,
  );
  expect(await timers.textContent()).not.toContain("Every");
  await world.annotate(JSON.stringify(await world.chart(), (key, value) => (key === "computed" ? undefined : value)));
  await textOf(timers).toMatch(/Resting\/period\s*in \ds\s*Every 1s 500ms\. Rounds that change nothing are not stored/);
  await world.command(world.Rig, "one", "Stop");
  await whyOf(page).toMatch(/^Waiting for the timer Cooling\/600000, due in \d+m\.$/);
  expect(await timers.textContent()).not.toMatch(/Every|It repeats/);
  const left = async () => {
    const [, minutes, seconds = 0] = /(\d+)m(?: (\d+)s)?/.exec((await page.getByRole("timer").textContent())!)!;
    return Number(minutes) * 60 + Number(seconds);
  };
  const first = await left();
  await expect.poll(left).toBeLessThan(first);
});

test("one sentence says why it is waiting, and describe says the same", async () => {
  const world = await createRigWorld();
  const { Rig } = world;
  const controller = await world.run();
  const { url } = await inspect(world);
  const page = await openPage(url);
  async function expectWhy(name: string, sentence: RegExp) {
    await page.goto(url + world.objectHash(name));
    await whyOf(page).toMatch(sentence);
    const { stdout } = await runCli(["describe", `rig.${world.group}/${name}`], { KUBECONFIG: world.kubeconfigFor() });
    expect(/^Why: +(.*)$/m.exec(stdout)?.[1]).toMatch(sentence);
  }

  await world.rig("flaky", { build: "fails" }, "Building");
  await expectWhy("flaky", /^The task Building\/build failed: The crane is busy\. A running controller retries it\.$/);
  await world.rig("idle");
  await expectWhy("idle", /^Waiting for the command Start, or for a change of the resource\.$/);
  await world.rig("held", { build: "hangs" }, "Building");
  await world.patch(Rig, "held", { spec: { note: "later" } });
  await expectWhy(
    "held",
    /^The state Building holds back the latest change \(generation 2\)\. Waiting for a state that takes it\.$/,
  );
  await world.patch(Rig, "held", { metadata: { annotations: { "kubactor.dev/paused": "true" } } });
  await expectWhy("held", /^The resource is paused\. Remove the annotation kubactor.dev\/paused to resume it\.$/);
  await world.rig("doomed", {}, "Idle", { finalizers: ["example.com/backup"] });
  await world.delete(Rig, "doomed");
  await expectWhy(
    "doomed",
    /^The resource is being deleted\. Waiting for these finalizers to be removed: example.com\/backup\.$/,
  );

  await controller.stop();
  await world.patch(Rig, "idle", { spec: { note: "unheard" } });
  await whyOf(await openPage(url + world.objectHash("idle"))).toBe(
    "Waiting for the controller to take the latest change (generation 2).",
  );
  const longAgo = "2020-01-01T00:00:00";
  const timers = { "Cooling/600000": { at: `${longAgo}Z` } };
  await world.patchStatus(Rig, "flaky", { machine: { state: "Cooling", tasks: null, timers } });
  await expectWhy("flaky", /^No controller has responded to the timer Cooling\/600000 for \d+d/);
});

test("the timeline lists commands with sender and outcome, and marks what is missing, as describe does", async () => {
  const world = await createRigWorld();
  await world.run();
  await world.rig("one");
  const { url } = await inspect(world);
  const page = await openPage(url + world.objectHash("one"));
  const steps = page.locator(".timeline li");
  const describe = async () =>
    (await runCli(["describe", `rig.${world.group}/one`], { KUBECONFIG: world.kubeconfigFor() })).stdout.split(
      "Timeline:",
    )[1];
  for (let round = 1; round <= 16; round++) {
    await world.patch(world.Rig, "one", { spec: { note: `Round ${round}` } });
    await world.until(world.Rig, "one", { status: { phase: "Idle", observedGeneration: round + 1 } });
  }
  await world.command(world.Rig, "one", "Stop", { by: "ada" });
  await world.command(world.Rig, "one", "Start", { by: "bob" });
  await world.command(world.Rig, "one", "Tune", { by: "eve", data: { level: 1 } });

  // A page that was open has seen it all.
  await textsOf(steps).toHaveLength(37);
  expect(await page.locator(".step-gap").count()).toBe(0);
  await page.reload();
  await textsOf(steps).toHaveLength(34);
  await textsOf(page.locator(".step-gap")).toEqual(["Earlier steps are not on record"]);
  expect((await steps.allTextContents()).slice(-3)).toEqual([
    expect.stringMatching(/^Stop from adaIdle does not accept Stop\.refused \d/),
    expect.stringMatching(/^Start from bobMotor\.Turning, Upkeep\.Restingaccepted \d/),
    expect.stringMatching(/^Tune from eveNo change of stateaccepted \d/),
  ]);
  expect(await accessibilityFaults(page)).toEqual([]);
  const lines = (await describe())!.trim().split("\n");
  expect([lines.length, lines[0], ...lines.slice(-3)]).toEqual([
    35,
    expect.stringMatching(/^… +earlier steps are not on record$/),
    expect.stringContaining("stayed in Idle  (Stop from ada, refused: Idle does not accept Stop.)"),
    expect.stringMatching(/Idle → Running.*\(Start from bob, accepted\)/),
    expect.stringMatching(/stayed in Running.*\(Tune from eve, accepted\)/),
  ]);
});

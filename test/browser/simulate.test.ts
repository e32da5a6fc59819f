import { expect, test } from "vitest";
import {
  accessibilityFaults,
  activeOf,
  button,
  confirm,
  openPage,
  startVisualizer,
  tab,
  textOf,
  whyOf,
} from "../support/browser.ts";
import { gate } from "../support/world.ts";

// These processes see no kubeconfig.

test("a machine is stepped by hand through task outcomes, dependents, commands, events and time", async () => {
  const { url } = await startVisualizer(["inspect", "--simulate", "test/fixtures/rig.ts"]);
  const page = await openPage(url);
  const click = (name: string) => button(page, name).click();

  await activeOf(page).toEqual(["Building"]);
  await click("Throw");
  await whyOf(page).toContain("failed and is being retried: A simulated failure.");
  await page.getByText("A result of your own…").click();
  await page.getByLabel("A result of your own").fill("{oops");
  await click("Finish with this");
  await textOf(page.getByRole("alert")).toContain("is not JSON");
  await page.getByLabel("A result of your own").fill("1234");
  await click("Finish with this");
  await whyOf(page).toBe("Waiting for a guard to pass (hasManual).");
  await page.getByText("A ConfigMap…").click();
  await click("Put the ConfigMap");
  await activeOf(page).toEqual(["Idle"]);
  await confirm(page, "Start");
  await click("Overheated");
  await activeOf(page).toEqual(["Running.Motor.Hot", "Running.Upkeep.Resting"]);
  expect(await accessibilityFaults(page)).toEqual([]);

  await click("+1m");
  await click("Until Running.Upkeep.Resting/period, in 59m");
  await activeOf(page).toEqual(["Running.Motor.Hot", "Running.Upkeep.Checking"]);
  await click("Finish");
  await activeOf(page).toEqual(["Running.Motor.Hot", "Running.Upkeep.Resting"]);
  await button(page, "Tune").click();
  await page.getByLabel("level").fill("9");
  await click("Send Tune");
  await textOf(page.getByRole("dialog")).toContain("that is too loud.");
  await click("Cancel");

  await click("Delete it");
  await activeOf(page).toEqual(["Dismantling"]);
  await click("Restart the controller");
  await page.getByText("10 moves").waitFor();
  await click("Finish");
  await whyOf(page).toBe("It is gone.");
  await click("Undo");
  await activeOf(page).toEqual(["Dismantling"]);
  await tab(page, "Context");

  const copy = await openPage(page.url());
  await activeOf(copy).toEqual(["Dismantling"]);
  await textOf(copy.locator(".panel .scroll")).toBe("serial: 1234");
  await copy.goto(`${url}#/rig.rigs.example.com?moves=[{"do":"finish","task":"Idle/none"}]`);
  await textOf(copy.locator("main")).toContain("Move 1 cannot be made: The task Idle/none is not running.");
});

test("an integer beyond 2^53 keeps its digits in the spec's editor, in the URL and in the answer", async () => {
  // The spec of this kind may hold anything.
  const page = await openPage((await startVisualizer(["inspect", "--simulate", "ansible"])).url);
  await page.getByText("Its spec…").click();
  await page.getByLabel("Its spec").fill('{"sizes": [9007199254740993, {}]}');
  await button(page, "Save the spec").click();
  await page.getByText("1 move").waitFor();
  expect(await page.getByLabel("Its spec").inputValue()).toBe('{\n  "sizes": [\n    9007199254740993,\n    {}\n  ]\n}');
  await button(page, "Change it").click();
  await page.getByText("2 moves").waitFor();
  await tab(page, "Spec");
  await textOf(page.locator(".panel .scroll")).toContain("0: 9007199254740993");
});

test("Terraform's examples take a simulated claim to Applied", async () => {
  const page = await openPage(
    (await startVisualizer(["inspect", "--simulate", "terraform", "--flow", "plan-first"])).url,
  );
  for (const state of ["Open.Checking", "Open.Planning", "Open.Planned", "Applying.Verifying", "Applying.Running"]) {
    await activeOf(page).toEqual([state]);
    if (state === "Open.Planned") await confirm(page, "Approve");
    else await button(page, "Result: succeeded").click();
  }
  await activeOf(page).toEqual(["Applied.Resting"]);
  await tab(page, "Events");
  await textOf(page.locator(".panel")).toContain("The claim is applied.");
});

test("a free permit is granted, and time passes until a schedule is due", async () => {
  const { url } = await startVisualizer(["inspect", "--simulate", "test/fixtures/reboots.ts"]);
  const page = await openPage(url);
  await activeOf(page).toEqual(["Rebooting.Draining"]);
  await confirm(page, "Resume");
  await activeOf(page).toEqual(["Running"]);
  await button(page, "Until Running/nightly, in 3h").click();
  await activeOf(page).toEqual(["Rebooting.Draining"]);

  await page.goBack();
  await activeOf(page).toEqual(["Running"]);
  await page.goBack();
  await page.getByText("0 moves").waitFor();
  expect(await page.getByRole("dialog").count()).toBe(0);
});

test("no click is lost while earlier ones are unanswered, and Back undoes them one by one", async () => {
  const page = await openPage((await startVisualizer(["inspect", "--simulate", "website"])).url);
  await page.getByText("0 moves").waitFor();
  const answers = gate();
  await page.route("**/api/simulate", (route) => answers.passed.then(() => route.continue()));
  for (const name of ["+1s", "+1m", "+1m", "+1h", "Pause"]) await button(page, name).click();
  answers.open();

  await page.getByText("5 moves").waitFor();
  const moves = () => JSON.parse(new URLSearchParams(page.url().split("?")[1]).get("moves")!);
  const waits = [1000, 60_000, 60_000, 3_600_000].map((milliseconds) => ({ do: "wait", milliseconds }));
  expect(moves()).toEqual([...waits, { do: "pause" }]);
  await page.goBack();
  await page.getByText("4 moves").waitFor();
  expect(moves()).toEqual(waits);
});

test("an object that the server refuses can be given another spec", async () => {
  const page = await openPage((await startVisualizer(["inspect", "--simulate", "test/fixtures/gate.ts"])).url);
  await textOf(page.getByRole("alert")).toMatch(/The Gate cannot be created.*spec\.code/);
  expect(await accessibilityFaults(page)).toEqual([]);
  await page.getByLabel("Its spec").fill('{"code": "12"}');
  await button(page, "Create it").click();
  await textOf(page.getByRole("alert")).toContain('"12"');
  await page.getByLabel("Its spec").fill('{"code": "1234"}');
  await button(page, "Create it").click();
  await activeOf(page).toEqual(["Shut"]);
});

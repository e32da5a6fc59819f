import { defineController, defineResource } from "kubactor";
import { expect, test } from "vitest";
import { assign, setup } from "xstate";
import { z } from "zod";
import { accessibilityFaults, button, createRigWorld, inspect, openPage, textOf } from "../support/browser.ts";

const data = z.object({
  options: z.object({ dry: z.boolean().optional(), deep: z.object({ tag: z.string().optional() }) }),
  comment: z.string(),
  title: z.string().min(1).max(5),
  reviewer: z.string().nullable().describe("Who has read it."),
  suffix: z.string().default("-x"),
  count: z.int().min(1).max(9).nullable(),
  ratio: z.number().optional(),
  size: z.union([z.literal("s"), z.literal(2)]).optional(),
  owner: z.object({ name: z.string(), age: z.int() }).optional(),
  backup: z.object({ bucket: z.string().min(1) }).nullable(),
});

test("a form can send what its schema allows, and sends exactly what was typed", async () => {
  const world = await createRigWorld();
  const Rig = defineResource({
    group: world.group,
    version: "v1",
    kind: "Rig",
    spec: z.object({}),
    status: z.object({ got: z.string().optional() }),
    commands: { Set: data },
  });
  const machine = setup({ types: Rig.types<{ got?: string }>() }).createMachine({
    context: ({ input }) => input,
    initial: "Idle",
    states: { Idle: { on: { Set: { actions: assign({ got: ({ event }) => JSON.stringify(event.data) }) } } } },
  });
  const controller = defineController({ resource: Rig, machine, status: ({ got }) => ({ got }) });
  await world.install(controller);
  await world.start(controller);
  await world.rig("one");
  const page = await openPage((await inspect(world)).url + world.objectHash("one"));
  const dialog = page.getByRole("dialog");
  const received = async () => {
    await dialog.waitFor({ state: "detached" });
    return JSON.parse((await world.get(Rig, "one")).status.got);
  };
  const expectRefused = async (message: string) => {
    await button(page, "Send Set").click();
    await textOf(dialog.getByRole("alert")).toContain(message);
  };
  const ifBlank = (name: string) => dialog.locator(".field", { hasText: name }).getByLabel("If blank");

  await button(page, "Set").click();
  await expect.poll(() => dialog.locator(":is(input, textarea, select):invalid").count()).toBe(1);
  await dialog.getByLabel("title").fill("a");
  await button(page, "Send Set").click();
  const blank = { options: { deep: {} }, comment: "", title: "a", reviewer: null, count: null, backup: null };
  expect(await received()).toEqual({ ...blank, suffix: "-x" });

  await button(page, "Set").click();
  await dialog.getByLabel("title").fill("too long");
  await expectRefused("title must have at most 5 characters.");
  await dialog.getByLabel("title").fill("a");
  await dialog.getByLabel("ratio").pressSequentially("1,5");
  await expectRefused("ratio must be a number");
  await dialog.getByLabel("ratio").fill("1.5");
  await dialog.getByLabel("count").fill("2.5");
  await expectRefused("count must be a whole number.");
  await dialog.getByLabel("count").fill("3");
  await dialog.getByLabel("owner.name").fill("Ada");
  await expectRefused("owner.age needs a value.");
  expect(await accessibilityFaults(page)).toEqual([]);

  await dialog.getByLabel("owner.name").fill("");
  await dialog.getByLabel("owner.age").fill("0");
  await dialog.getByLabel("size").selectOption("2");
  await ifBlank("suffix").selectOption("send an empty text");
  await dialog.getByLabel("reviewer").fill("null");
  await page.evaluate(`addEventListener("wheel", () => (window.hasScrolled = true), { passive: false })`);
  await dialog.getByLabel("count").click();
  await page.mouse.wheel(0, -120);
  await expect.poll(() => page.evaluate("window.hasScrolled")).toBe(true);
  await dialog.getByLabel("comment").pressSequentially(" one\n\ntwo\n");
  await page.keyboard.press("Control+Enter");
  expect(await received()).toEqual({
    ...blank,
    comment: " one\n\ntwo\n",
    reviewer: "null",
    suffix: "",
    count: 3,
    ratio: 1.5,
    size: 2,
    owner: { name: "", age: 0 },
  });
});

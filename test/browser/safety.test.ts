import { once } from "node:events";
import { request } from "node:http";
import { createServer } from "node:net";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { button, createRigWorld, inspect, openPage, tab, textOf, textsOf, whyOf } from "../support/browser.ts";
import { runCli } from "../support/cli.ts";
import { createWorld } from "../support/world.ts";

const MARKUP = `"'><img src=x onerror=alert(1)><script>alert(2)</script>`;

test("it serves only on loopback, with its token, to its own host name and its own page", async () => {
  const world = await createWorld();
  const [{ url }, other] = await Promise.all([inspect(world), inspect(world)]);
  const { hostname, port, pathname: root } = new URL(url);
  const ask = async (path: string, headers = {}, body?: string) => {
    const method = body === undefined ? "GET" : "POST";
    const [answer] = await once(request({ hostname, port, path, headers, method }).end(body), "response");
    return { status: answer.statusCode, headers: answer.headers, text: await text(answer) };
  };

  expect(url).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/[0-9a-f]{36}\/$/);
  // Had it bound every address, this one would be taken too.
  const neighbour = createServer();
  onTestFinished(() => void neighbour.close());
  if (process.platform === "linux") await once(neighbour.listen(Number(port), "127.0.0.2"), "listening");

  const page = await ask(root);
  expect(page.status).toBe(200);
  expect(page.headers["content-security-policy"]).toMatch(
    /^default-src 'none'; script-src 'self'; style-src 'self';.*frame-ancestors 'none'/,
  );
  expect(page.headers["referrer-policy"]).toBe("no-referrer");
  expect((await ask(root, { host: `localhost:${port}`, origin: `http://localhost:${port}` })).status).toBe(200);

  const refused = await Promise.all([
    ask("/"),
    ask("/api/stream"),
    ask(`${new URL(other.url).pathname}api/stream`),
    ask(`${root.slice(0, -2)}/`),
    ask(root, { host: `rebound.example.com:${port}` }),
    ask(`${root}api/command`, { origin: "http://example.com" }, "{}"),
    ask(`${root}api/command`, { origin: new URL(other.url).origin }, "{}"),
    ask(`${root}api/command`, { origin: "null" }, "{}"),
  ]);
  expect(refused.map(({ status }) => status)).toEqual(refused.map(() => 403));
  expect(refused.filter((answer) => answer.text.includes(root.slice(1, -1)))).toEqual([]);

  expect((await ask(`${root}assets/..%2F..%2Fserver%2Fguard.js`)).status).toBe(404);
  expect((await ask(`${root}api/command`, {}, "x".repeat(300_000))).status).toBe(413);
  expect(await ask(`${root}api/command`, {}, '{"kind":7}')).toMatchObject({
    status: 422,
    text: expect.stringContaining("request.kind"),
  });
  const elsewhere = JSON.stringify({ kind: "secret", name: "a", uid: "b", type: "Go" });
  expect((await ask(`${root}api/command`, {}, elsewhere)).text).toBe("There is no kind secret with a chart.");

  const clash = await runCli(["inspect", "--port", port], { KUBECONFIG: world.kubeconfigFor() });
  expect([clash.code, clash.stderr]).toEqual([
    1,
    expect.stringMatching(/cannot listen on port \d+.*Choose another port/),
  ]);
});

test("text from an object or a chart stays text", async () => {
  const world = await createRigWorld();
  await world.run();
  await world.rig("one", { build: "fails", note: MARKUP }, "Building");
  const chart = await world.chart();
  chart.states.splice(1, 0, {
    path: MARKUP,
    tags: [MARKUP],
    transitions: [{ on: "event", name: MARKUP, guard: MARKUP, targets: ["Idle"] }],
  });
  chart.states[0].transitions.push({ on: "event", name: MARKUP, targets: [MARKUP] });
  const schema = {
    type: "object",
    properties: { [MARKUP]: { enum: [MARKUP], description: MARKUP }, ["__proto__"]: 7 },
  };
  chart.commands.push({ name: MARKUP, description: MARKUP, data: { required: false, schema } });
  await world.annotate(JSON.stringify(chart));
  const page = await openPage((await inspect(world)).url + world.fleetHash);
  const injected = page.locator("main img, main script");

  await textsOf(page.locator(".chart .name")).toContain(`${MARKUP.slice(0, 39)}…`);
  await textOf(page.locator(".row-why")).toContain(MARKUP);
  await page.locator(".first-page").click();
  await textOf(page.locator(".cause h2")).toContain(MARKUP);
  expect(await injected.count()).toBe(0);
  await page.locator(".cause a").click();
  await whyOf(page).toContain(MARKUP);
  for (const name of ["Tree", "Spec", "Events"]) {
    await tab(page, name);
    await textOf(page.getByRole("group", { name })).toContain(MARKUP);
    expect(await injected.count()).toBe(0);
  }
  await button(page, MARKUP).click();
  await textsOf(page.locator("dialog option")).toEqual(["", MARKUP]);
  expect(await injected.count()).toBe(0);
});

test("a malformed or huge annotation gets a message, its objects are still listed, and mending it shows at once", async () => {
  const world = await createRigWorld();
  await world.run();
  await world.rig("one");
  const chart = await world.chart();
  const page = await openPage((await inspect(world)).url + world.fleetHash);
  const many = Array.from({ length: 3000 }, (_, index) => ({ path: `S${index}` }));

  for (const [annotation, message] of [
    ["{not json", "it is not usable JSON"],
    [`${"[".repeat(100_000)}${"]".repeat(100_000)}`, "nested over 64 deep"],
    [JSON.stringify({ ...chart, states: "none" }), "chart.states: Invalid input"],
    [
      JSON.stringify({ ...chart, states: [{ path: "" }, ...many] }),
      "the chart has 3001 states, over the limit of 2000",
    ],
    [JSON.stringify({ ...chart, states: chart.states.slice(0, 2) }), "it leads to a state that it lacks"],
    [JSON.stringify({ format: 2 }), "from a newer kubactor"],
  ] as const) {
    await world.annotate(annotation);
    await textOf(page.locator(".canvas")).toContain(message);
  }
  await page.locator(".row").click();
  await textOf(page.locator(".state-name")).toContain("Idle");
  await world.annotate(JSON.stringify(chart));
  await page.locator('.active[data-state="Idle"]').waitFor();
});

test("an object with nonsense for a status spoils nothing", async () => {
  const world = await createRigWorld();
  const machines = { odd: { state: 7 }, stray: { format: 1, version: 1, state: "Nowhere" }, newer: { format: 9 } };
  for (const [name, machine] of Object.entries(machines)) {
    await world.create(world.Rig, name);
    await world.patchStatus(world.Rig, name, { machine });
  }
  const { url } = await inspect(world);
  const page = await openPage(url + world.fleetHash);
  await textsOf(page.locator(".row-why")).toEqual(
    expect.arrayContaining([
      expect.stringContaining("The checkpoint cannot be read: status.machine."),
      expect.stringContaining("from a newer kubactor"),
      expect.stringContaining("is in the state Nowhere, which this chart does not have"),
    ]),
  );
  await page.goto(`${url}#/%E0%A4/%/%?step=%`);
  await page.getByText("No chart for").waitFor();
});

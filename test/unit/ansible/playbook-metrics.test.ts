import { Gauge, Registry } from "prom-client";
import { expect, onTestFinished, test } from "vitest";
import { servePlaybookMetrics } from "../../../machines/ansible/metrics/playbook-metrics.ts";

async function serve() {
  const [registry, stop] = [new Registry(), new AbortController()];
  onTestFinished(() => stop.abort());
  const port = await servePlaybookMetrics(registry, 0, stop.signal);
  const post = async (body: object | string) => {
    const answer = await fetch(`http://127.0.0.1:${port}/metrics`, {
      method: "POST",
      body: typeof body === "string" ? body : JSON.stringify(body),
    });
    return `${answer.status} ${await answer.text()}`.trim();
  };
  return { registry, post };
}

test("each type is updated, and a gauge can be set to 0", async () => {
  const { registry, post } = await serve();
  for (const body of [
    { name: "runs", description: "Runs.", counter: { increment: true }, gauge: null },
    { name: "runs", counter: { add: 2 } },
    { name: "level", gauge: { set: 5 } },
    { name: "level", gauge: { set: 0 } },
    { name: "depth", gauge: { add: 4 } },
    { name: "depth", gauge: { decrement: true } },
    { name: "size", histogram: { observe: 2 } },
    { name: "lag", summary: { observe: 7 } },
  ]) {
    expect(await post(body)).toBe("200");
  }
  expect((await registry.metrics()).split("\n")).toEqual(
    expect.arrayContaining(["# HELP runs Runs.", "runs 3", "level 0", "depth 3", "size_sum 2", "lag_sum 7"]),
  );
});

test("bad input gets 400 with the cause", async () => {
  const { registry, post } = await serve();
  new Gauge({ name: "own", help: "The operator's.", registers: [registry] }).set(1);
  await post({ name: "runs", counter: {} });
  expect(await post("{")).toMatch(/^400 .*JSON/);
  expect(await post("x".repeat(20_000))).toBe("400 A metric may take at most 16 KiB.");
  expect(await post({ name: "a b", gauge: {} })).toMatch(/^400 .*name of a metric/);
  expect(await post({ name: "a", gauge: {}, counter: {} })).toMatch(/^400 Give exactly one/);
  expect(await post({ name: "runs", gauge: {} })).toBe("400 runs is a metric of another type.");
  expect(await post({ name: "runs", counter: { add: -1 } })).toMatch(/^400 /);
  expect(await post({ name: "own", gauge: { set: 2 } })).toMatch(/^400 .*already been registered/);
});

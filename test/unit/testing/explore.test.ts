import { pbkdf2, randomUUID } from "node:crypto";
import { promisify } from "node:util";
import { ConfigMap, Deployment, defineController, Secret } from "kubactor";
import { explore, type Fault, type Simulation } from "kubactor/testing";
import { expect, test } from "vitest";
import { setup } from "xstate";
import website from "../../../machines/website/index.ts";
import { Website } from "../../../machines/website/resource.ts";
import { dropOneFault, samplePoints } from "../../../src/testing/explore/schedule.ts";
import { FAULT_KINDS } from "../../../src/testing/harness/faults.ts";
import { addOven, heat, Oven, oven } from "./oven.ts";

const only = (...kinds: string[]) => FAULT_KINDS.filter((kind) => !kinds.includes(kind));
const publish = (cluster: Simulation) => cluster.create(Website, { metadata: { name: "a" }, spec: { html: "" } });

/** What follows the fault in the trace of one run. */
async function aftermath(fault: Fault) {
  let trace = "";
  const scenario = async (cluster: Simulation) => {
    await publish(cluster);
    await cluster.until(Website, "a", "Live");
    trace = cluster.trace();
  };
  await explore(website, scenario, { replay: [fault] });
  const lines = trace.split("\n").map((line) => line.slice(12));
  return lines.slice(lines.findIndex((line) => line.startsWith(fault)) + 1).join("\n");
}

test.each<[Fault, RegExp]>([
  ["crash-before-write@2", /^a new process starts\n.*starts in Publishing/],
  ["crash-after-write@2", /^a new process starts\n.*Live → Publishing \(dependents.changed\)/],
  ["crash-before-task@1", /^a new process starts[^]*apply configmaps/],
  ["crash-after-task@1", /^a new process starts(?![^]*apply configmaps)/],
  ["lost-request@1", /the request was lost[^]*apply configmaps/],
  ["lost-answer@2", /the answer was lost(?![^]*write websites)/],
  ["conflict@2", /^write websites\/a\/status \(Live\)/],
  ["stale-cache@1", /the watches catch up\n.*starts in Publishing/],
  ["missed-event@1", /the watches catch up\n.*starts in Publishing/],
  ["lost-status@1", /starts in Publishing[^]*write websites/],
])("%s does what its name says", async (fault, expected) => {
  expect(await aftermath(fault)).toMatch(expected);
});

test("a seed gives the same runs each time, also with work on the thread pool, and another seed others", async () => {
  const tracesOf = async (seed: number) => {
    const traces: string[] = [];
    const scenario = async (cluster: Simulation) => {
      cluster.replace(Oven, heat, async ({ kube, resource: { metadata } }) => {
        await promisify(pbkdf2)("a", "b", 1 + Math.floor(Math.random() * 3000), 8, "sha256");
        await kube.apply(ConfigMap, { metadata: { name: metadata.name } });
      });
      await cluster.crash(() => addOven(cluster, "a").then(() => addOven(cluster, "b")));
      traces.push(cluster.trace());
    };
    await explore(oven, scenario, { seed, combined: 4, skip: only("crash-after-task", "crash-before-task") });
    return traces;
  };
  const traces = await tracesOf(7);
  expect(traces.some((trace) => (trace.match(/ ! /g) ?? []).length > 1)).toBe(true);
  expect(await tracesOf(7)).toEqual(traces);
  expect(await tracesOf(8)).not.toEqual(traces);
});

test("a test that holds a task and plays the kubelet can be explored", async () => {
  const deploy = Oven.task(({ kube }) => {
    const labels = { app: "a" };
    const template = { metadata: { labels }, spec: { containers: [{ name: "a", image: "a" }] } };
    return kube.apply(Deployment, { metadata: { name: "a" }, spec: { selector: { matchLabels: labels }, template } });
  });
  const machine = setup({ types: Oven.types(), actors: { deploy } }).createMachine({
    context: ({ input }) => input,
    initial: "Deploying",
    states: {
      Deploying: { invoke: { src: "deploy", onDone: "Starting" } },
      Starting: {
        always: {
          guard: ({ context }) => context.dependents.get(Deployment, "a")?.status?.replicas === 1,
          target: "Up",
        },
      },
      Up: {},
    },
  });
  const scenario = async (cluster: Simulation) => {
    const held = cluster.hold(Oven, deploy);
    await addOven(cluster);
    await held.reached();
    await held.release();
    await cluster.until(Oven, "a", "Starting");
    await cluster.edit(Deployment, "a", { status: { replicas: 1 } });
    await cluster.until(Oven, "a", "Up");
  };
  const { schedules } = await explore(defineController({ resource: Oven, machine, owns: [Deployment] }), scenario, {
    combined: 5,
  });
  expect(schedules).toBeGreaterThan(40);
});

test("a random value is reported as such, with the option that accepts it", async () => {
  const scenario = async (cluster: Simulation) => {
    await cluster.create(Secret, { metadata: { name: "a" }, stringData: { "tls.key": randomUUID() } });
    await publish(cluster);
  };
  await expect(explore(website, scenario)).rejects.toThrow('give the option volatile: ["Secret.data.tls.key"]');
  await explore(website, scenario, { volatile: ["Secret.data.*"], replay: ["conflict@1"] });
});

test("allow is asked about each other end, and what the outside world holds in maps and sets is compared", async () => {
  const scenario = async (cluster: Simulation, { runs }: { runs: Map<string, Set<number>> }) => {
    cluster.replace(Website, "publish", ({ runId }) => (runs.set(runId, new Set([1])), "url"));
    await publish(cluster);
  };
  const options = { outside: () => ({ runs: new Map() }), replay: ["crash-after-task@1"] as Fault[] };
  await expect(explore(website, scenario, options)).rejects.toThrow("outside: runs.<id> #2 is [1], not absent");
  const asked: unknown[] = [];
  await explore(website, scenario, {
    ...options,
    allow: ({ faults, fields, outside, get }) =>
      asked.push([faults, fields, outside.runs.size, get(Website, "a")?.status?.url]) > 0,
  });
  expect(asked).toEqual([[["crash-after-task@1"], ["outside.runs.<id> #2"], 2, "url"]]);
});

test("shrinking leaves out each fault in turn, and then looks for the later ones earlier", () => {
  const candidates = [...dropOneFault(["conflict@1", "lost-answer@4"])];
  expect(candidates.slice(0, 3)).toEqual([["lost-answer@4"], ["conflict@1"], ["lost-answer@3"]]);
});

test("a scenario or an option that cannot be explored says why", async () => {
  const failing = () => Promise.reject(new Error("Wrong."));
  await expect(explore(website, failing)).rejects.toThrow("The scenario fails with no fault.\n\nWrong.");
  await expect(explore(website, async () => {})).rejects.toThrow("no point where a fault could strike");
  let runs = 0;
  await expect(explore(website, async (cluster) => runs++ || publish(cluster))).rejects.toThrow(
    "do not take the same course",
  );
  await expect(explore(website, publish, { replay: ["conflict@99"] })).rejects.toThrow("never reaches conflict@99");
  await expect(explore(website, publish, { replay: ["conflict" as Fault] })).rejects.toThrow('such as "conflict@2"');
  await expect(explore(website, publish, { skip: ["crash" as "conflict"] })).rejects.toThrow('names no fault "crash"');
  await expect(explore(website, publish, { combined: -1 })).rejects.toThrow("must be whole numbers");
});

test("a sample has every kind of fault, spread over the run", async () => {
  const conflicts = Array.from({ length: 10 }, (_, index): Fault => `conflict@${index + 1}`);
  const sampled = samplePoints([...conflicts, "lost-status@1"], 2, 1);
  expect(sampled).toEqual([
    expect.stringMatching(/^conflict@[1-5]$/),
    expect.stringMatching(/^conflict@([6-9]|10)$/),
    "lost-status@1",
  ]);
  const skip = only("crash-before-write", "lost-answer");
  expect(await explore(website, publish, { sample: 1, combined: 0, skip })).toHaveProperty("schedules", 2);
  await expect(explore(website, publish, { sample: 0 })).rejects.toThrow("sample must be a whole number from 1 up");
});

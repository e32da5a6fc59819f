import { readFileSync, writeFileSync } from "node:fs";
import { defineController } from "kubactor";
import { explore, fuzz, type Simulation } from "kubactor/testing";
import { expect, test } from "vitest";
import { setup } from "xstate";
import website from "../../../machines/website/index.ts";
import { Website } from "../../../machines/website/resource.ts";
import { examples, Shop } from "../../fixtures/fuzz/planted-bugs.ts";
import { runCli } from "../../support/cli.ts";
import { projectWith } from "../../support/compile.ts";

const hello = { metadata: { name: "hello" }, spec: { html: "one" } };
const publish = (cluster: Simulation) => cluster.create(Website, hello);

test("states that an always passes through, guarded transitions and child machines are told apart", async () => {
  const helper = setup({ types: Shop.types() }).createMachine({
    context: ({ input }) => input,
    initial: "Waiting",
    states: { Waiting: { after: { 1000: "Done" } }, Lost: {}, Done: { type: "final" } },
  });
  // Each process makes its machine anew.
  const createController = () => {
    const machine = setup({
      types: Shop.types(),
      actors: { helper },
      guards: { isLarge: ({ context }) => context.resource.spec.replicas > 3 },
    }).createMachine({
      context: ({ input }) => input,
      initial: "Choosing",
      states: {
        Choosing: { always: [{ guard: "isLarge", target: "Large" }, { target: "Helping" }] },
        Large: { initial: "Inner", states: { Inner: {} }, on: { Resume: "Live" } },
        Helping: { invoke: { src: "helper", onDone: "Live", onError: "Large" } },
        Live: { tags: "ready", on: { Suspend: {} } },
      },
    });
    return defineController({ resource: Shop, machine });
  };
  const { unreached } = await fuzz(createController, {
    examples,
    replay: (cluster) => cluster.create(Shop, examples[0]!),
  });
  expect(unreached.states).toEqual(["Shop Large", "Shop Large.Inner", "Shop helper>Lost"]);
  expect(unreached.transitions).toContain("Shop Large: Resume → Live");
  expect(unreached.text).toBe(`Shop: the runs reached 5 of 8 states and 3 of 6 transitions. They never reached:
  the state Large
  the state helper>Lost
  Choosing: always [isLarge] → Large
  Helping: helper.error → Large`);
});

test("the diagram marks what neither explore nor fuzz has reached, and refuses the coverage of another chart", async () => {
  const folder = projectWith({ "other.json": "{}" });
  const [explored, fuzzed] = [`${folder}/new/explore.json`, `${folder}/fuzz.json`];
  const { unreached } = await explore(website, publish, { replay: ["conflict@1"], coverageFile: explored });
  expect(unreached.states).toEqual(["Website Suspended"]);
  const replay = (cluster: Simulation) => publish(cluster).then(() => cluster.send(Website, "hello", "Suspend"));
  await fuzz(website, { examples: [hello], replay, coverageFile: fuzzed });
  writeFileSync(`${folder}/old.json`, readFileSync(fuzzed, "utf8").replace(/"chart":"/, "$&x"));

  const draw = (...files: string[]) => runCli(["diagram", "website", ...files.flatMap((file) => ["--coverage", file])]);
  const [one, both, old, other] = await Promise.all([
    draw(explored),
    draw(explored, fuzzed),
    draw(`${folder}/old.json`),
    draw(`${folder}/other.json`),
  ]);
  const listMarked = (svg: string) =>
    [...svg.matchAll(/(?:<g class="unreached">\s*<g class="state|line-\w+ unreached").*?<text[^>]*>([^<]*)/g)].map(
      ([, text]) => text,
    );
  expect(new Set(listMarked(one.stdout))).toEqual(
    new Set(["Suspended", "resource.changed", "dependents.changed", "Suspend", "Resume"]),
  );
  expect(one.stdout).toContain("Never reached: 1 of 3 states, 4 of 5 transitions");
  expect(listMarked(both.stdout)).not.toContain("Suspended");
  expect(both.stdout).toContain("Never reached: 0 of 3 states, 3 of 5 transitions");
  expect(old.stderr).toContain("is about another version of the chart of Website");
  expect(other.stderr).toContain("is not what the option coverageFile");
});

test("explore reports each distinct failure once, and then what it never reached", async () => {
  const scenario = async (cluster: Simulation, seen: { runs: number }) => {
    cluster.replace(Website, "publish", () => (seen.runs++, "url"));
    await publish(cluster);
    await cluster.until(Website, "hello", "Live");
    if (cluster.trace().includes("! conflict")) throw new Error(`It met a conflict after ${cluster.now()} ms.`);
  };
  const { message } = await explore(website, scenario, { outside: () => ({ runs: 0 }), combined: 3 }).catch(
    (error) => error,
  );
  expect(message).toMatch(/^There are 2 distinct failures\./);
  expect(message.match(/outside: runs is|It met a conflict/g)).toEqual(["outside: runs is", "It met a conflict"]);
  expect(message).toMatch(/They never reached:\n {2}the state Suspended\n.*\n.*$/);
});

test.for([
  ["slow-start@1", /! slow-start@1.*\n(.*\n)* +2 s +the task publish of Website hello runs/],
  ["slow-task@1", /apply configmaps.*\n.*! slow-task@1.*\n.*> wait.*\n +2 s +write websites/],
  ["slow-write@1", /! slow-write@1.*\n.*> wait.*\n.*the slow writes arrive\n.*apply configmaps/],
] as const)("explore can be asked for %s, which does what its name says", async ([fault, trace]) => {
  const traces: string[] = [];
  const scenario = async (cluster: Simulation) => {
    await publish(cluster);
    await cluster.until(Website, "hello", "Live");
    traces.push(cluster.trace());
  };
  await explore(website, scenario, { replay: [fault] });
  expect(traces.at(-1)).toMatch(trace);
});

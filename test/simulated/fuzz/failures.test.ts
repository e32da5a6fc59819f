import { ConfigMap, Secret } from "kubactor";
import { type FuzzOptions, fuzz, type Simulation, simulate } from "kubactor/testing";
import { expect, test } from "vitest";
import { createShop, examples, fuzzShop, PLANTED_BUGS, Shop } from "../../fixtures/fuzz/planted-bugs.ts";
import { compile, projectWith } from "../../support/compile.ts";

const [books] = examples as [(typeof examples)[0]];
const create = (cluster: Simulation) => cluster.create(Shop, books);
const messageOf = (run: Promise<unknown>) =>
  run.then(
    () => expect.unreachable("It passed."),
    ({ message }: Error) => message,
  );
const check = (controller: ReturnType<typeof createShop>, options: Partial<FuzzOptions> = {}) =>
  fuzz(controller, { examples, replay: create, ...options });

/** The option as it is printed, and what a test makes of that text. */
function paste(message: string) {
  const [text] = /^ {2}replay: [^]*?^ {2}\},$/m.exec(message) ?? expect.unreachable(message);
  // oxlint-disable-next-line typescript/no-implied-eval -- Running the printed text is the point.
  return { text, options: new Function("Shop", "ConfigMap", `return { ${text} };`)(Shop, ConfigMap) };
}

test("a failure is shrunk, and the printed scenario compiles, and fails in the same way when it is pasted", async () => {
  const variant = PLANTED_BUGS["an edit that is lost while a task runs"]!(false);
  const message = await messageOf(fuzzShop(variant, { skip: ["command", "pause", "restart", "copy"], runs: 25 }));
  const { text, options } = paste(message);
  expect(text.split("\n").length).toBeLessThanOrEqual(6);

  const replayed = await messageOf(fuzzShop(variant, options));
  expect(replayed).toMatch(/^The children differ[^]* ! slow-/);
  expect(message).toContain(replayed);
  await fuzzShop(PLANTED_BUGS["an edit that is lost while a task runs"]!(true), options);
  // It is an ordinary scenario too.
  await (await simulate(variant.controller)).play(options.replay);

  const source = `import { ConfigMap, type Controller, defineResource } from "kubactor";
import { fuzz } from "kubactor/testing";
import { z } from "zod";
const spec = z.object({ title: z.string(), pages: z.array(z.string()).default([]), replicas: z.int().default(1), tls: z.object({ issuer: z.string() }).optional() });
const Shop = defineResource({ group: "example.com", version: "v1", kind: "Shop", spec });
declare const controller: Controller;
export const kinds = [ConfigMap];
await fuzz(controller, { examples: [], ${text} });`;
  expect(await compile(projectWith({ "pasted.ts": source }))).toBe("");
});

test("each distinct failure is reported once, and the same for a seed", async () => {
  const controller = createShop(
    { states: { Live: { tags: "ready", on: { "resource.changed": "Publishing" } } } },
    {
      async publish({ resource: { metadata, spec }, kube }) {
        await kube.apply(ConfigMap, {
          metadata: { name: `${metadata.name}.${JSON.stringify(spec).length}` },
          data: { title: spec.title },
        });
        await kube.unowned.apply(Secret, {
          metadata: { name: metadata.name },
          stringData: { a: "b" },
        });
      },
    },
  );
  const skip = ["command", "pause", "restart", "copy", "time", "delete"] as const;
  const run = () => messageOf(fuzz(controller, { examples, skip, runs: 14 }));
  const message = await run();
  expect(message).toMatch(/^There are \d distinct failures/);
  for (const finding of [
    /Secret \S+ still exists/g,
    /ConfigMap \S+ exists, and should not/g,
    /cluster\.\w+\(ConfigMap/g,
  ]) {
    expect(message.match(finding), message).toHaveLength(1);
  }
  expect(await run()).toBe(message);
});

test("a seed decides the lives, and they have every kind of move and no text that the examples lack", async () => {
  const livesOf = async (seed: number, runs: number) => {
    const [clusters, specs] = [[] as Simulation[], new Set<string>()];
    await fuzz(createShop(), {
      examples,
      seed,
      runs,
      setUp(cluster) {
        clusters.push(cluster);
        cluster.invariant("specs are noted", ({ list }) =>
          list(Shop).forEach(({ spec }) => specs.add(JSON.stringify(spec))),
        );
      },
    });
    return { traces: clusters.map((cluster) => cluster.trace().split("the checks begin")[0]), specs };
  };
  const { traces, specs } = await livesOf(1, 30);
  const moves = [
    "edit the spec of Shop",
    "edit the metadata of Shop",
    "send ",
    "advance",
    "delete Shop",
    "ConfigMap",
    "(restart|crash)",
    "create Shop \\w+-b",
  ];
  for (const move of [...moves.map((text) => `> (.* )?${text}`), "! slow-", "! crash-"]) {
    expect(traces.join()).toMatch(new RegExp(move));
  }
  const texts = new Set([...specs].flatMap((spec) => spec.match(/"[^"]*"/g) ?? []));
  expect([...texts].filter((text) => !JSON.stringify(examples).includes(text))).toEqual([]);
  expect(specs.size).toBeGreaterThan(15);

  const few = (await livesOf(1, 4)).traces;
  expect(few).toEqual(traces.slice(0, few.length));
  expect((await livesOf(2, 4)).traces).not.toEqual(few);
});

const stamp = (value: () => unknown) => ({
  publish: ({ resource, kube }: any) =>
    kube.apply(ConfigMap, { metadata: { name: resource.metadata.name }, data: { stamp: String(value()) } }),
});

test("a child that each poll rewrites is not quiet, unless its field is volatile or allowed", async () => {
  const controller = createShop(
    { states: { Live: { tags: "ready", after: { 10_000: "Publishing" } } } },
    stamp(Math.random),
  );
  await expect(check(controller)).rejects.toThrow(
    "never quiet. They keep writing:\n  ConfigMap default/books: data.stamp",
  );
  await check(controller, { volatile: ["ConfigMap.data"] });
  const asked: unknown[] = [];
  await check(controller, { allow: ({ check, fields }) => asked.push([check, fields]) > 0 });
  expect(asked).toContainEqual(["quiet", ["ConfigMap.data.stamp"]]);
});

test.for<[string, () => ReturnType<typeof createShop>, string]>([
  ["a random value that each restart renews", () => createShop({}, stamp(Math.random)), "Each restart writes"],
  [
    "a task with a mistake in its code",
    () => createShop({}, { publish: ({ resource }: any) => resource.spec.theme.colour }),
    "Shop books has a task that keeps throwing",
  ],
  [
    "a status function that throws",
    () => createShop({}, {}, { status: (context: any) => ({ url: context.site.url }) }),
    "Shop books stalls with StatusFailed",
  ],
  [
    "an action that throws",
    () => createShop({ entry: ({ context }: any) => context.site.url }),
    "A step throws. The action entry failed: Cannot read",
  ],
  [
    "a clean-up that keeps failing",
    () =>
      createShop(
        {
          on: { "resource.deleting": ".Removing" },
          states: { Removing: { invoke: { src: "remove", onDone: "Gone" } }, Gone: { type: "final" } },
        },
        { remove: () => Promise.reject(new Error("No such bucket.")) },
      ),
    "Shop books is never deleted. It is in Removing.",
  ],
])("%s is found", async ([, createController, says]) => {
  await expect(check(createController())).rejects.toThrow(says);
});

test("an invariant from setUp fails a life", async () => {
  const setUp = (cluster: Simulation) => cluster.invariant("there is one Shop", ({ list }) => list(Shop).length <= 1);
  const message = await messageOf(fuzz(createShop(), { examples, setUp, runs: 2 }));
  expect(message).toContain('The invariant "there is one Shop" does not hold');
  expect(paste(message).text.match(/cluster\.\w+/g)).toEqual(["cluster.create", "cluster.create"]);
});

test("work that may reach outside is not run, unless it is replaced or the test vouches for it", async () => {
  const { controller } = PLANTED_BUGS["a task that is not safe to repeat"]!(true);
  await expect(check(controller)).rejects.toThrow(
    "may reach outside the cluster:\n  Shop: the task order, the task cancel\n",
  );
  const setUp = (cluster: Simulation) => cluster.replace(Shop, "order", () => {});
  await expect(check(controller, { setUp })).rejects.toThrow("\n  Shop: the task cancel\n");

  const calls: string[] = [];
  const validated = createShop({}, {}, { validate: () => void calls.push("validate") });
  await expect(check(validated)).rejects.toThrow("\n  Shop: validate\n");
  expect(calls).toEqual([]);
  await check(validated, { realTasks: true });
  expect(calls).toContain("validate");
});

test.for<[object, string]>([
  [{ examples: [] }, "fuzz needs the option examples"],
  [{ examples: ["nowhere"] }, "nowhere, which does not exist"],
  [{ examples: [{ spec: {} }] }, "must be an object with metadata.name"],
  [{ examples: [{ metadata: { name: "a" }, spec: {} }] }, "The example Shop a is not valid. spec.title"],
  [{ examples: [{ ...books, metadata: { name: "Not a name" } }] }, "The example Shop Not a name is refused"],
  [{ examples: [{ ...books, kind: "Store" }] }, "needs its apiVersion and kind"],
  [
    { examples: [{ apiVersion: "v1", kind: "Secret", metadata: { name: "a" } }] },
    "No controller serves any of the examples",
  ],
  [{ runs: 0 }, "runs from 1 up"],
  [{ skip: ["edits"] }, 'names no move or fault "edits"'],
  [{ replay: ["conflict@1"] }, "The option replay needs a scenario"],
  [{ run: 5 }, '"run" is not an option of fuzz'],
  [{ replay: async (cluster: any) => cluster.inject("conflict") }, 'such as "conflict@2"'],
])("the options %j are refused", async ([options, says]) => {
  await expect(check(createShop(), options)).rejects.toThrow(says);
});

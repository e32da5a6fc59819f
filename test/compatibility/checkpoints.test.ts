import { readdirSync, readFileSync } from "node:fs";
import { ConfigMap } from "kubactor";
import { simulate } from "kubactor/testing";
import { describe, expect, onTestFinished, test } from "vitest";
import { listLeafPaths } from "../../src/core/chart/state-nodes.ts";
import { restoreCheckpoint } from "../../src/core/checkpoint/progress.ts";
import { getCompiled } from "../../src/core/controller.ts";
import { readMailbox } from "../../src/resource/mailbox.ts";
import { parseObject } from "../../src/resource/resource.ts";
import { composeIn } from "../fixtures/composed.ts";
import { builtInControllers } from "../support/built-in.ts";
import { ROOT } from "../support/cli.ts";

// Each folder holds objects as a release stored them, one to a line. Add to them, and never change one.

const FOLDER = `${ROOT}compatibility/checkpoints`;
/** No step ends in these. */
const PASSED_THROUGH = [
  "Serving.Syncing.Done",
  "Operating.Installing.configmap.Waiting",
  "Operating.Installing.configmap.Ready",
];

const controllers = (await builtInControllers()).filter(({ durable }) => durable);
/** These stand for a user's controllers with child machines and messages. */
const composed = composeIn("example.com");
const known = [...controllers, getCompiled(composed.orders), getCompiled(composed.ledgers)];
const fixtures = readdirSync(FOLDER, { recursive: true, encoding: "utf8" })
  .filter((file) => file.endsWith(".jsonl"))
  .flatMap((file) =>
    readFileSync(`${FOLDER}/${file}`, "utf8")
      .trim()
      .split("\n")
      .map((line) => {
        const object = JSON.parse(line);
        // Ansible's machine serves any kind.
        const kind = file.endsWith("/ansible.jsonl") ? "Greeting" : object.kind;
        const controller = known.find(({ resource }) => resource.kind === kind)!;
        return { file, object, controller, states: listLeafPaths(object.status.machine.state) };
      }),
  );

/** Where the migration of Terraform's version 1 is meant to put these states of an approved claim. */
const MOVED_CLAIMS: Record<string, unknown> = {
  "Open.Applied.Resting": { Applied: "Resting" },
  "Open.Applied.CheckingDrift": { Applied: "CheckingDrift" },
  "Open.Protected": "Protected",
};

/** A stored machine with its empty members filled in, and likewise those of its children. */
function withEmptyMembers({ children, ...stored }: any): any {
  const filled = Object.entries(children ?? {}).map(([id, child]) => [id, withEmptyMembers(child)]);
  const whole = { context: {}, historyStates: {}, tasks: {}, timers: {}, ...stored };
  return children ? { ...whole, children: Object.fromEntries(filled) } : whole;
}

/** What a stored checkpoint must open as. */
function expectedOf({ kind, status: { machine } }: any) {
  const { format: _format, version, uid: _uid, writeId: _writeId, ...stored } = machine;
  const whole = { history: [], ...withEmptyMembers(stored) };
  if (kind !== "TFApplyClaim" || version > 1) return whole;
  const renamed = (records: object) => JSON.parse(JSON.stringify(records).replaceAll("Open.Applied.", "Applied."));
  const [before] = whole.historyStates["Open.before"] ?? [];
  return {
    ...whole,
    state: MOVED_CLAIMS[listLeafPaths(whole.state).join()] ?? whole.state,
    tasks: renamed(whole.tasks),
    timers: renamed(whole.timers),
    historyStates: before in MOVED_CLAIMS ? {} : whole.historyStates,
  };
}

test.for([
  [
    "Open.Applied.CheckingDrift",
    { state: { Adopted: "CheckingDrift" }, tasks: { "Adopted.CheckingDrift/checkDrift": { runId: "sim0000000163" } } },
  ],
  ["Open.Error", { state: { Open: "UnapprovedError" } }],
] as const)("a claim of version 1 in %s with no approval still needs one", ([state, expected]) => {
  const { object, controller } = fixtures.find(({ states }) => states.includes(state))!;
  const { machine } = object.status;
  const unapproved = { ...machine, context: { ...machine.context, approved: undefined } };
  expect(
    restoreCheckpoint(controller, unapproved, { uid: machine.uid, deleting: false }, () => "new").checkpoint,
  ).toMatchObject(expected);
});

describe("a stored checkpoint opens whole", () => {
  test.for(fixtures)("$file $states", ({ object, controller }) => {
    const { uid, deletionTimestamp } = object.metadata;
    const { checkpoint } = restoreCheckpoint(
      controller,
      object.status.machine,
      { uid, deleting: !!deletionTimestamp },
      () => "new",
    );
    expect(checkpoint).toEqual(expectedOf(object));
    expect(parseObject(controller.resource, object).invalid).toBeUndefined();
  });
});

test("a stored Order goes on with its child machines, and each message in a stored mailbox is booked once", async () => {
  const { Ledger, Order, ledgers, orders } = composed;
  const [ledger, order] = fixtures.filter(({ file }) => file.endsWith("/composed.jsonl")).map(({ object }) => object);
  expect(order.status.machine.format).toBe(2);
  expect(readMailbox(ledger).map(({ data, outcome }) => [data, outcome])).toEqual([
    ["jam", "accepted"],
    ["tea", undefined],
  ]);
  const cluster = await simulate([ledgers, orders]);
  onTestFinished(() => cluster.stop());
  await cluster.crash(async () => {
    for (const [kind, { metadata, spec, status }] of [
      [Ledger, ledger],
      [Order, order],
    ]) {
      await cluster.create(kind, { metadata: { name: metadata.name }, spec });
      await cluster.edit(kind, metadata.name, { status });
    }
  });
  await cluster.edit(ConfigMap, "oil", { data: { approved: "yes" } });
  await cluster.until(Order, "a", "Done");
  const { status }: any = await cluster.get(Ledger, "main");
  expect([status.booked, status.mailbox]).toEqual([["egg", "ham", "jam", "oil", "tea"], undefined]);
});

test.for(controllers)("each state of $name has a stored checkpoint", ({ chart }) => {
  const own = fixtures.filter(({ controller }) => controller.chart.machine.config === chart.machine.config);
  const covered = [...own.flatMap(({ states }) => states), ...PASSED_THROUGH];
  const leaves = [...chart.nodes].filter(([, { type }]) => type === "atomic" || type === "final");
  expect(leaves.length).toBeGreaterThan(2);
  expect(leaves.map(([path]) => path).filter((path) => !covered.includes(path))).toEqual([]);
});

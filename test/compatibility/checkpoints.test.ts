import { readdirSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { listLeafPaths } from "../../src/core/chart/state-nodes.ts";
import { restoreCheckpoint } from "../../src/core/checkpoint/progress.ts";
import { getCompiled } from "../../src/core/controller.ts";
import { parseObject } from "../../src/resource/resource.ts";
import { composeIn } from "../fixtures/composed.ts";
import { defineTraced } from "../fixtures/traced.ts";
import { builtInControllers } from "../support/built-in.ts";
import { servers } from "./servers.ts";
import { FOLDER, readStored } from "./stored.ts";
import { suites } from "./suites.ts";

/** No step ends in these. */
const PASSED_THROUGH = [
  "Serving.Syncing.Done",
  "Operating.Installing.configmap.Waiting",
  "Operating.Installing.configmap.Ready",
];

const controllers = (await builtInControllers()).filter(({ durable }) => durable);
const { orders, ledgers } = composeIn("example.com");
/** These stand for a user's controllers. */
const samples = [orders, ledgers, servers, suites, ...defineTraced("example.com").controllers].map(getCompiled);
const fixtures = readdirSync(FOLDER, { recursive: true, encoding: "utf8" })
  .filter((file) => file.endsWith(".jsonl"))
  .flatMap((file) =>
    readStored(file)
      .filter(({ status }) => status?.machine)
      .map((object) => {
        // Ansible's machine serves any kind.
        const kind = file.endsWith("/ansible.jsonl") ? "Greeting" : object.kind;
        const controller = [...controllers, ...samples].find(({ resource }) => resource.kind === kind)!;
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
  const { format: _format, version, uid: _uid, writeId: _writeId, ...members } = machine;
  // The runtime reads these two by itself, which resume.test.ts covers.
  const { trace: _trace, dependentsHash: _dependentsHash, ...stored } = members;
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

test.for(controllers)("each state of $name has a stored checkpoint", ({ chart }) => {
  const own = fixtures.filter(({ controller }) => controller.chart.machine.config === chart.machine.config);
  const covered = [...own.flatMap(({ states }) => states), ...PASSED_THROUGH];
  const leaves = [...chart.nodes].filter(([, { type }]) => type === "atomic" || type === "final");
  expect(leaves.length).toBeGreaterThan(2);
  expect(leaves.map(([path]) => path).filter((path) => !covered.includes(path))).toEqual([]);
});

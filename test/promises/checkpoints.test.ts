import { readdirSync, readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { leavesOf } from "../../src/core/nodes.ts";
import { open } from "../../src/core/progress.ts";
import { parseObject } from "../../src/resource/resource.ts";
import { builtInControllers } from "../support/built-in.ts";
import { ROOT } from "../support/cli.ts";

// Each folder holds objects as a release stored them, one to a line. Add to them, and never change one.

const FOLDER = `${ROOT}promises/checkpoints`;
/** No step ends in these. */
const PASSED_THROUGH = [
  "Serving.Syncing.Done",
  "Operating.Installing.configmap.Waiting",
  "Operating.Installing.configmap.Ready",
];

const controllers = (await builtInControllers()).filter(({ durable }) => durable);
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
        const controller = controllers.find(({ resource }) => resource.kind === kind)!;
        return { file, object, controller, states: leavesOf(object.status.machine.state) };
      }),
  );

describe("a stored checkpoint opens whole", () => {
  test.for(fixtures)("$file $states", ({ object, controller }) => {
    const { uid, deletionTimestamp } = object.metadata;
    const { format: _format, version: _version, uid: _uid, writeId: _writeId, ...stored } = object.status.machine;
    const { checkpoint } = open(controller, object.status.machine, { uid, deleting: !!deletionTimestamp }, () => "new");
    // When a machine gets a migration, this must compare with what that is meant to give.
    expect(checkpoint).toEqual({ context: {}, historyStates: {}, tasks: {}, timers: {}, history: [], ...stored });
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

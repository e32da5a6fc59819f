import fc from "fast-check";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import {
  type AnyMachineSnapshot,
  assign,
  createActor,
  fromPromise,
  SimulatedClock,
  sendParent,
  sendTo,
  spawnChild,
} from "xstate";
import { activeNodes } from "../../../src/core/chart/chart.ts";
import type { MachineState } from "../../../src/core/checkpoint/checkpoint.ts";
import { listRuns } from "../../../src/core/checkpoint/machine-tree.ts";
import { build, COMMANDS, charts, type Move, moves, type Sketch } from "./generated-charts.ts";
import { buildTree, nameTask, type TreeSketch, trees } from "./generated-trees.ts";
import { StepHarness, chart as chartOf, compile, EPOCH, nest, note, started } from "./harness.ts";

// Set these for a longer or another search.
const RUNS = Number(process.env.EQUIVALENCE_RUNS ?? 150);
const SEED = Number(process.env.EQUIVALENCE_SEED ?? 1);

const FEATURES = [
  "nested",
  "parallel",
  "final",
  "onDone",
  "shallow history",
  "deep history",
  "guard",
  "reenter",
  "wildcard",
  "command",
  "always",
  "raise",
  "delayed raise",
  "cancel",
  "after",
  "task done",
  "task error",
];

const atDepths = (depths: number[], features: string[]) =>
  depths.flatMap((depth) => features.map((feature) => `${feature} at depth ${depth}`));

/** An event counts for the machine that takes it. */
const TREE_FEATURES = [
  ...atDepths([0, 1], ["spawnChild", "stopChild", "id used again", "invoke done", "spawned done"]),
  ...atDepths([0, 1], ["sendParent", "delayed sendParent"]),
  ...atDepths([1, 2], ["sendTo", "delayed sendTo", "always", "after", "task done", "task error"]),
];

/** Something that runs a chart. */
interface Player {
  command(type: string, data: number | undefined): void;
  tick(milliseconds: number): void;
  settle(task: string, succeeds: boolean, value: number): unknown;
  view(): { state: unknown; context: unknown; tasks: string[]; actions: string[] };
}

function liveActor(sketch: Sketch, used: (feature: string) => void): Player {
  const actions: string[] = [];
  const pending = new Map<string, { resolve(value: number): void; reject(value: number): void }>();
  const task = (name: string) =>
    fromPromise(({ signal }) => {
      signal.addEventListener("abort", () => pending.delete(name));
      return new Promise((resolve, reject) => pending.set(name, { resolve, reject }));
    });
  const clock = new SimulatedClock();
  const machine = build(sketch, { task, used, ran: (line) => actions.push(line), keepFailuresFromWildcards: true });
  const actor = createActor(machine, { clock }).start();
  return {
    command: (type, data) => actor.send({ type, data }),
    tick: (milliseconds) => clock.increment(milliseconds),
    async settle(name, succeeds, value) {
      pending.get(name)?.[succeeds ? "resolve" : "reject"](value);
      pending.delete(name);
      await new Promise(setImmediate);
    },
    view() {
      const { value, context } = actor.getSnapshot();
      return { state: value, context, tasks: [...pending.keys()].sort(), actions: actions.splice(0) };
    },
  };
}

function core(sketch: Sketch, restarts: boolean): Player {
  const actions: string[] = [];
  const machine = build(sketch, {
    task: () => fromPromise(async () => {}),
    used: () => {},
    ran: (line) => actions.push(line),
    keepFailuresFromWildcards: false,
  });
  const harness = new StepHarness(compile(machine));
  const { chart } = harness.controller;
  harness.step();
  return {
    command: (type, data) => harness.send(type, { data }),
    tick: (milliseconds) => harness.tick(milliseconds),
    settle: (name, succeeds, value) => (succeeds ? harness.finish(name, value) : harness.fail(value, name)),
    view() {
      expect(harness.last.stall).toBeUndefined();
      if (restarts) harness.restart();
      const { state, context, tasks } = harness.checkpoint;
      // Clean-up states are told from others by what is reachable, so nothing may be reached that was not foreseen.
      const unforeseen = activeNodes(chart, state).filter((node) => !chart.ordinary.has(node));
      expect(unforeseen.map(({ id }) => id)).toEqual([]);
      const running = Object.entries(tasks).flatMap(([id, { done }]) => (done ? [] : chart.tasks.get(id)!.name));
      return { state, context, tasks: running.sort(), actions: actions.splice(0) };
    },
  };
}

function liveTree(sketch: TreeSketch, used: (feature: string) => void): Player {
  const actions: string[] = [];
  const pending = new Set<{ name: string; resolve(value: number): void; reject(value: number): void }>();
  const task = fromPromise<number, string>(
    ({ input: name, signal }) =>
      new Promise((resolve, reject) => {
        const run = { name, resolve, reject };
        pending.add(run);
        signal.addEventListener("abort", () => pending.delete(run));
      }),
  );
  const clock = new SimulatedClock();
  const machine = buildTree(sketch, { task, used, ran: (line) => actions.push(line), ignoreReplacedChildren: true });
  const actor = createActor(machine, { clock }).start();
  const stateOf = ({ value, context, children }: AnyMachineSnapshot): object => {
    const running = Object.entries<any>(children)
      .map(([id, child]) => [id, child?.getSnapshot()])
      .filter(([, snapshot]) => snapshot?.machine && snapshot.status === "active");
    return { value, context, children: Object.fromEntries(running.map(([id, child]) => [id, stateOf(child)])) };
  };
  return {
    command: (type, data) => actor.send({ type, data }),
    tick: (milliseconds) => clock.increment(milliseconds),
    async settle(name, succeeds, value) {
      const run = [...pending].find((other) => other.name === name)!;
      pending.delete(run);
      run[succeeds ? "resolve" : "reject"](value);
      await new Promise(setImmediate);
    },
    view() {
      const snapshot = actor.getSnapshot();
      const tasks = [...pending].map(({ name }) => name).sort();
      return { state: stateOf(snapshot), context: snapshot.context, tasks, actions: actions.splice(0) };
    },
  };
}

function coreTree(sketch: TreeSketch, restarts: boolean): Player {
  const actions: string[] = [];
  const harness = started(
    buildTree(sketch, {
      task: fromPromise(async () => {}),
      used: () => {},
      ran: (line) => actions.push(line),
      ignoreReplacedChildren: false,
    }),
  );
  const runs = () =>
    listRuns(harness.controller.chart, harness.checkpoint)
      .filter(({ record }) => !record.done)
      .map(({ path, task, record: { runId } }) => ({ name: nameTask(path, task.node.key), path, task, runId }));
  const stateOf = ({ state, context, children = {} }: MachineState): object => {
    const running = Object.entries(children).filter(([, { done }]) => !done);
    return { value: state, context, children: Object.fromEntries(running.map(([id, child]) => [id, stateOf(child)])) };
  };
  return {
    command: (type, data) => harness.send(type, { data }),
    tick: (milliseconds) => harness.tick(milliseconds),
    settle(name, succeeds, value) {
      const run = runs().find((other) => other.name === name)!;
      harness.step({}, [succeeds ? { ...run, type: "done", output: value } : { ...run, type: "failed", error: value }]);
    },
    view() {
      expect(harness.last.stall).toBeUndefined();
      if (restarts) harness.restart();
      const tasks = runs().map(({ name }) => name);
      const { checkpoint } = harness;
      return {
        state: stateOf(checkpoint),
        context: checkpoint.context,
        tasks: tasks.sort(),
        actions: actions.splice(0),
      };
    },
  };
}

function play(player: Player, { type, index }: Move, tasks: string[]) {
  const task = tasks[index % tasks.length];
  if (type === "tick") return player.tick(50 * (1 + (index % 8)));
  if (type !== "command" && task) return player.settle(task, type === "resolve", index);
  const command = COMMANDS[index % COMMANDS.length]!;
  return player.command(command, command === "Set" ? index : undefined);
}

/** Plays the same moves on a live actor and on the core. Returns how many of the sketches used each feature. */
async function comparePlayers<T>(
  sketches: fc.Arbitrary<T>,
  createLive: (sketch: T, used: (feature: string) => void) => Player,
  createCore: (sketch: T, restarts: boolean) => Player,
) {
  const chartsUsing = new Map<string, number>();
  const property = fc.asyncProperty(sketches, moves, async (sketch, script) => {
    const used = new Set<string>();
    const live = createLive(sketch, (feature) => used.add(feature));
    const [steady, restarted] = [createCore(sketch, false), createCore(sketch, true)];
    const compare = () => {
      const expected = live.view();
      expect(steady.view(), "with no restart").toEqual(expected);
      expect(restarted.view(), "with a restart after every step").toEqual(expected);
      return expected;
    };

    let { tasks } = compare();
    for (const move of script) {
      for (const player of [live, steady, restarted]) await play(player, move, tasks);
      ({ tasks } = compare());
    }
    for (const feature of used) chartsUsing.set(feature, (chartsUsing.get(feature) ?? 0) + 1);
  });
  // Shrinking a chart takes minutes, and the difference in the actions already shows where the two parted.
  await fc.assert(property, { seed: SEED, numRuns: RUNS, endOnFailure: true });
  return chartsUsing;
}

describe("Guarantee 9, a feature of XState either survives a restart or is refused", () => {
  it("gives generated charts the states, context, tasks and actions of a live actor, restarted or not", async () => {
    const chartsUsing = await comparePlayers(charts, liveActor, core);
    for (const feature of FEATURES) expect(chartsUsing.get(feature), feature).toBeGreaterThan(RUNS / 10);
  });

  it("does the same for generated child machines, two levels deep", async () => {
    // XState warns of each event for a child that has ended.
    const warn = vi.spyOn(console, "warn").mockImplementation(() => {});
    onTestFinished(() => warn.mockRestore());
    const chartsUsing = await comparePlayers(trees, liveTree, coreTree);
    for (const feature of TREE_FEATURES) expect(chartsUsing.get(feature), feature).toBeGreaterThan(RUNS / 10);
  });

  it("takes always transitions that regions enable at once in the chart's order, where a live actor's varies", () => {
    const opened = ({ context }: any) => context.notes?.includes("open");
    const region = (name: string, before: object = {}) =>
      nest({ ...before, Closed: { always: { guard: opened, target: "Open", actions: note(name) } }, Open: {} });
    const machine = chartOf(
      { Z: region("Z", { Late: { on: { Stop: "Closed" } } }), A: region("A") },
      { type: "parallel", on: { Go: { actions: note("open") } } },
    );
    const [actor, steady, restarted] = [createActor(machine).start(), started(machine), started(machine)];
    for (const type of ["Stop", "Go"]) {
      actor.send({ type });
      steady.send(type);
      restarted.restart().send(type);
    }
    expect(actor.getSnapshot().context.notes).toEqual(["open", "A", "Z"]);
    expect(steady.context.notes).toEqual(["open", "Z", "A"]);
    expect(restarted.context).toEqual(steady.context);
  });

  it("drops the end of a child whose id has passed to a new child, which a live actor takes for the new one's", () => {
    const child = chartOf({
      Working: { on: { Go: "Done" } },
      Done: { type: "final", entry: sendParent({ type: "Again" }) },
    });
    const Waiting = {
      invoke: { id: "kid", src: "child", onDone: "Over" },
      on: { Go: { actions: sendTo("kid", { type: "Go" }) }, Again: { target: "Waiting", reenter: true } },
    };
    const machine = chartOf({ Waiting, Over: {} }, {}, { actors: { child } });
    const [actor, harness] = [createActor(machine).start(), started(machine)];
    for (const player of [{ send: (type: string) => actor.send({ type }) }, harness]) player.send("Go");
    expect(actor.getSnapshot().value).toBe("Over");
    expect(harness.checkpoint).toMatchObject({ state: "Waiting", children: { kid: { state: "Working" } } });
  });

  it("takes the timers and always transitions of several children in the order of their ids, restarted or not", () => {
    const report = sendParent(({ context }: any) => ({ type: "Report", name: context.name }));
    const child = chartOf(
      {
        Timing: { after: { 100: { target: "Watching", actions: report } } },
        Watching: {
          always: { guard: ({ context }: any) => context.now > EPOCH + 100, target: "Done", actions: report },
        },
        Done: {},
      },
      { context: ({ input }: any) => input },
    );
    const Parent = {
      entry: ["z", "a"].map((name) => spawnChild("child", { id: name, input: { name } })),
      on: { Report: { actions: assign({ heard: ({ context, event }: any) => (context.heard ?? "") + event.name }) } },
    };
    const machine = chartOf({ Parent }, {}, { actors: { child } });
    for (const harness of [started(machine), started(machine).restart()]) {
      harness.tick(100);
      harness.tick(100);
      expect(harness.context.heard).toBe("azaz");
    }
  });
});
